"""Lists and iterators of batches, and lists of variables."""

import io

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from reference import assert_exact, assert_model, assert_result, signal, svd

import bigpca
from bigpca.readers import spooled

ROWS = signal(300, 8)
NAMES = list("abcdefgh")
CONTAINERS = {
    "numpy": np.asarray,
    "sparse": scipy.sparse.csr_array,
    "dask": da.from_array,
    "pandas": lambda rows: pd.DataFrame(rows, columns=NAMES),
}
TIMES = pd.date_range("2020", periods=300)
CUBE = xr.DataArray(
    ROWS.reshape(300, 2, 4), {"time": TIMES, "lat": [0, 30], "lon": range(4)}, name="sst"
)


def assert_fit(pca, rows):
    assert pca.n_samples_ == len(rows)
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("cuts", [10, [1, 120, 299]])
def test_a_list_holds_batches_of_rows(container, cuts, out):
    batches = [CONTAINERS[container](rows) for rows in np.split(ROWS, cuts)]
    bigpca.run(batches, out, k=3)
    assert_result(out, ROWS, 3)
    np.testing.assert_allclose(bigpca.PCA(3).fit_transform(batches), svd(ROWS).scores(3), atol=1e-9)


def test_a_list_of_vectors_holds_rows():
    for rows in (list(ROWS), ROWS.tolist(), [pd.Series(row) for row in ROWS]):
        assert_fit(bigpca.PCA(3).fit(rows), ROWS)


def test_a_model_of_images_takes_a_list_of_them():
    images = ROWS.reshape(300, 2, 4)
    pca = bigpca.PCA(3).fit(images)
    np.testing.assert_allclose(pca.transform(list(images[:5])), pca.transform(images[:5]))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_fit_takes_an_iterator(container, solver, monkeypatch):
    monkeypatch.setattr(spooled, "KEPT_IN_MEMORY", 100)
    monkeypatch.setattr(spooled, "BLOCK_BYTES", 1000)
    batches = (CONTAINERS[container](rows) for rows in np.split(ROWS, [1, 120, 299]))
    assert_fit(bigpca.PCA(3, solver=solver).fit(batches), ROWS)


@pytest.mark.usefixtures("small_tasks")
def test_a_loader_may_reuse_its_buffer(model, tmp_path):
    class Loader:
        def __iter__(self):
            buffer = np.empty((30, 8))
            for buffer[...] in np.split(ROWS, 10):
                yield buffer

    bigpca.fit(Loader(), model, k=3, scratch=tmp_path / "scratch")
    assert_model(model, ROWS)
    assert not list((tmp_path / "scratch").iterdir())


def test_batches_are_matched_by_name_and_may_have_gaps_and_weights():
    frame = pd.DataFrame(ROWS, columns=NAMES).assign(site="x", count=np.arange(300) % 2 * 1.0)
    frame.loc[201, "c"] = np.nan
    pca = bigpca.PCA(3, missing="drop-rows", sample_weights="count", index="site")
    kept = np.delete(ROWS[1::2], 100, axis=0)
    assert_fit(pca.fit(iter([frame[:100], frame[100:].iloc[:, ::-1]])), kept)
    with pd.read_csv(io.StringIO(frame.to_csv(index=False)), chunksize=70) as chunks:
        assert_fit(pca.fit(chunks), kept)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "no batches"),
        (list(ROWS), "axis of rows and one of features"),
        ([(ROWS, None)], "batch 0 is a tuple"),
        ([ROWS, ROWS[:, :5]], "batch 1 does not fit.*5, not 8"),
        (["a.zarr"], "as a list"),
    ],
)
def test_bad_batches_are_named(batches, message):
    with pytest.raises(bigpca.InputError, match=message):
        bigpca.PCA(2).fit(iter(batches))


def test_a_refusal_leaves_an_iterator_untouched(out):
    batches = iter([ROWS])
    with pytest.raises(bigpca.InputError, match="Only fit takes one"):
        bigpca.run(batches, out)
    bigpca.fit(ROWS, out)
    with pytest.raises(FileExistsError):
        bigpca.fit(batches, out)
    assert next(batches) is ROWS


@pytest.mark.parametrize("names", [("u", "v"), (None, None), ("sst", "sst")])
def test_data_arrays_with_the_same_times_are_variables(names):
    north, south = CUBE[:, :1].rename(names[0]), CUBE[::-1, 1:].rename(names[1])
    pca = bigpca.PCA(3).fit([north, south])
    assert_fit(pca, ROWS)
    np.testing.assert_allclose(pca.transform([north, south]), svd(ROWS).scores(3), atol=1e-9)


def test_data_arrays_with_other_times_are_batches(out):
    for parts in ([CUBE[:100], CUBE[100:]], [CUBE[:150], CUBE[150:]], list(CUBE)):
        bigpca.run(parts, out, k=3, overwrite=True)
        assert_result(out, ROWS, 3)
        np.testing.assert_array_equal(xr.open_zarr(out).time, TIMES)
    assert_fit(bigpca.PCA(3).fit(iter([CUBE[:100], CUBE[100:]])), ROWS)


def test_variables_must_share_their_times():
    with pytest.raises(bigpca.InputError, match="differ along time"):
        bigpca.PCA(2).fit([CUBE[:150], CUBE[150:].rename("wind")])
