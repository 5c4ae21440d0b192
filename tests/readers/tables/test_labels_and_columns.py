"""Tables through the commands: their index, their labels and the choice of columns."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_result, signal
from round_trips import NAMES, exported, rebuilt, saved

import bigpca

ROWS = signal(48, 20)
TABLE = pd.DataFrame(ROWS[:, :6], columns=list("abcdef"))
LABELS = {
    "text": [f"é{i}" for i in range(48)],
    "number": [2**60 + i for i in range(48)],
    "date": pd.date_range("2020-01-01", periods=48, freq="7h").tolist(),
}


def parts(frame, form, folder):
    """Three files, each with its own order of columns; or a frame."""
    if form in ("pandas", "dask"):
        lazy = pytest.importorskip("dask.dataframe").from_pandas
        return frame if form == "pandas" else lazy(frame, npartitions=3)
    folder.mkdir()
    for n in range(3):
        part = frame.iloc[16 * n : 16 * n + 16][list(np.roll(frame.columns, n))]
        saved(part, folder / f"{n}.{form}")
    return folder


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("form", ["csv", "parquet", "pandas", "dask"])
def test_a_table_and_its_index(form, kind, tmp_path, out):
    data = parts(TABLE.assign(id=LABELS[kind], note="x"), form, tmp_path / "parts")
    assert "note" in bigpca.run(data, out, k=3, index="id", exclude="c")["label_columns"]
    assert_result(out, TABLE.drop(columns="c").to_numpy(), 3)
    for result in (xr.open_zarr(out), rebuilt(out)):
        assert result.feature.values.tolist() == list("abdef")
        assert result.id.to_pandas().tolist() == LABELS[kind]
    assert exported(out).id.tolist() == LABELS[kind]
    bare = TABLE[list("fedba")]  # neither the index nor the excluded column is needed later
    bigpca.transform(bare, tmp_path / "new.zarr", model=out)
    assert_result(tmp_path / "new.zarr", TABLE.drop(columns="c").to_numpy(), 3)
    bigpca.transform(bare.assign(id=LABELS[kind]), tmp_path / "named.zarr", model=out)
    assert exported(tmp_path / "named.zarr").id.tolist() == LABELS[kind]


@pytest.mark.parametrize("choice", [{"columns": "e,a,b"}, {"exclude": "c,d,f,note"}])
@pytest.mark.parametrize("form", ["csv", "pandas"])
def test_row_steps_come_between_exclude_and_columns(form, choice, tmp_path, out):
    data = parts(TABLE.assign(note="x"), form, tmp_path / "parts")
    bigpca.run(data, out, k=2, normalize_l2=True, **choice)
    bigpca.transform(TABLE.iloc[:, ::-1], tmp_path / "new.zarr", model=out)
    whole = TABLE if "columns" in choice else TABLE[list("abe")]
    unit = TABLE.div(np.linalg.norm(whole, axis=1), axis=0)
    for result in (out, tmp_path / "new.zarr"):
        assert_result(result, unit[list("abe")].to_numpy(), 2)


@pytest.mark.parametrize("name", [*NAMES, "pca0"])
def test_an_index_named_like_the_results_own(name, out):
    bigpca.run(TABLE.assign(**{name: LABELS["text"]}), out, k=2, index=name)
    assert_result(out, TABLE.to_numpy(), 2)
    assert xr.open_zarr(out)["sample"].values.tolist() == LABELS["text"]
    table = exported(out)
    assert table.row.tolist() == list(range(48)) and table.iloc[:, 1].tolist() == LABELS["text"]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_remarks_on_likely_mistakes(form, tmp_path):
    data = parts(TABLE.assign(total=np.arange(48) * 60), form, tmp_path / "parts")
    remarks = " ".join(bigpca.fit(data, tmp_path / "a.zarr", k=2)["remarks"])
    assert "total alone holds 100%" in remarks
    assert not bigpca.fit(data, tmp_path / "b.zarr", exclude="total", standardize=True)["remarks"]


@pytest.mark.parametrize("names", [list("abcde"), range(5)])
def test_a_table_is_normalized_after_exclude_and_before_columns(names):
    counts = np.random.default_rng(0).poisson(9, (50, 5)).astype(float)
    choice = {"exclude": [names[0]], "columns": [names[2], names[3]], "normalize_total": 1}
    pca = bigpca.PCA(1, **choice).fit(pd.DataFrame(counts, columns=names))
    shares = counts[:, 2:4] / counts[:, 1:].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(pca.mean_, shares.mean(axis=0))
