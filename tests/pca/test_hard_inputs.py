"""Inputs that break other PCA tools."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reference import arrays, assert_exact, assert_result, signal, svd, with_spectrum

import bigpca
from bigpca import PCA, InputError

reusing_fixtures = settings(
    max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def test_float32_rows_at_a_large_offset():
    pca = PCA(1).fit(np.repeat(np.float32([[10001, 10000], [10000, 10001]]), 50, axis=0))
    np.testing.assert_allclose(pca.components_, [[0.5**0.5, -(0.5**0.5)]])
    np.testing.assert_allclose(pca.explained_variance_, [50 / 99])


@pytest.mark.usefixtures("small_tasks")
def test_tiny_deviations_about_large_means(store, out):
    rows = np.random.default_rng(0).normal([1e5, 2e5], [9e-6, 2e-6], (20_000, 2))
    bigpca.run(store(rows, (137, 2)), out, k=1)
    assert_result(out, rows, 1)
    np.testing.assert_allclose(PCA(2).fit(rows).explained_variance_, [8.1e-11, 4e-12], rtol=0.05)


def test_thirty_million_identical_rows(out):
    row = np.float32([0.1, 1e7 + 1, -3.3])
    summary = bigpca.fit(np.broadcast_to(row, (30_000_000, 3)), out, k=2)
    found = arrays(out)
    np.testing.assert_array_equal(found["mean"], row)
    assert summary["explained_variance"] == summary["explained_variance_ratio"] == [0, 0]
    assert all(np.isfinite(values).all() for values in found.values())


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 0), (np.float32, 300), (np.float32, 0)])
def test_whitening_leaves_null_components_at_zero(dtype, offset):
    rows = with_spectrum(500, 10, [4, 2, 1], offset=offset, dtype=dtype)
    pca = PCA(10, whiten=True).fit(rows)
    scores = pca.transform(rows)
    np.testing.assert_allclose(scores[:, :3].var(axis=0, ddof=1), 1, rtol=1e-5)
    assert not scores[:, 3:].any()
    np.testing.assert_allclose(pca.t2(rows), (scores**2).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.uint32, np.int64, bool])
def test_narrow_types_near_their_largest_value(dtype, store, out):
    draws = np.random.default_rng(0).integers(0, [9, 5, 4, 3, 2, 2], (3000, 6))
    largest = {np.float16: 65504, bool: 1, np.int64: 2**40}.get(dtype) or np.iinfo(dtype).max
    rows = (
        (draws > 0)
        if dtype is bool
        else (largest - draws * (32 if dtype is np.float16 else 1)).astype(dtype)
    )
    bigpca.run(store(rows), out, k=3)
    assert_result(out, rows, 3)
    assert arrays(out)["scores"].dtype == (np.float32 if rows.itemsize < 4 else np.float64)


@pytest.mark.parametrize("constant", [0.1, 0, 1e9 + 0.3])
def test_a_constant_column_standardized(constant, store, out):
    rows = signal(400, 6)
    rows[:, 2] = constant
    bigpca.run(store(rows), out, k=6, standardize=True)
    found = arrays(out)
    assert all(np.isfinite(values).all() for values in found.values())
    assert (found["scale"][2], found["explained_variance"][5]) == (1, 0)
    np.testing.assert_allclose(found["components"][:5, 2], 0, atol=1e-12)


@given(st.integers(2, 60), st.integers(1, 400))
def test_all_eigenvalues_sum_to_the_trace(n, d):
    rows = np.random.default_rng(n * d).normal(size=(n, d))
    assert PCA(min(n, d)).fit(rows).explained_variance_.sum() == pytest.approx(
        rows.var(axis=0, ddof=1).sum()
    )


def test_a_flat_spectrum():
    rows = np.random.default_rng(0).random((1000, 1000))
    pca = PCA(5).fit(rows)
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)


@pytest.mark.usefixtures("small_tasks")
@reusing_fixtures
@given(st.integers(1, 120), st.integers(1, 24), st.integers(1, 8))
def test_any_chunking_and_any_number_of_threads(store, out, height, width, threads):
    rows = signal(101, 20, rank=12)
    bigpca.run(store(rows, (height, width)), out, k=12, threads=threads, overwrite=True)
    assert_result(out, rows, 12)


def test_a_transform_of_one_row(store, out, tmp_path):
    rows = signal(101, 8)
    bigpca.run(store(rows, (10, 8)), out, k=3)
    bigpca.transform(store(rows[40:41]), tmp_path / "one.zarr", model=out)
    for name in ("scores", "reconstruction_error", "t2", "outlier"):
        np.testing.assert_allclose(
            arrays(tmp_path / "one.zarr")[name], arrays(out)[name][40:41], rtol=1e-10
        )


def test_a_dask_array_after_a_filter(out):
    rows = signal(200, 6)
    wanted = (rows[:, 0] > np.median(rows[:, 0])) & (np.arange(200) // 20 != 3)
    filtered = da.from_array(rows, (20, 4))[da.from_array(wanted, 20)]
    assert bigpca.run(filtered, out, k=2)["n_samples"] == wanted.sum()
    assert_result(out, rows[wanted], 2)
    np.testing.assert_allclose(PCA(2).fit_transform(filtered).compute(), arrays(out)["scores"])


def test_sparse_and_standardized_stays_sparse():
    rows = scipy.sparse.random_array((200_000, 300), density=0.002, format="csr", rng=0)
    tracemalloc.start()
    pca = PCA(3, standardize=True, threads=2).fit(rows)
    errors = pca.reconstruction_error(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 300 * 8 / 8
    mean = rows.mean(axis=0)
    covariance = (rows.T @ rows).toarray() / 200_000 - np.outer(mean, mean)
    values = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2)))[::-1]
    np.testing.assert_allclose(pca.explained_variance_, values[:3], rtol=1e-9)
    np.testing.assert_allclose(
        errors[:500], pca.reconstruction_error(rows[:500].toarray()), rtol=1e-9
    )


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 4821])
def test_one_bad_value_is_named(value, word, row, store, out, tmp_path):
    rows = signal(6000, 20)
    rows[row, 17] = rows[5999, 3] = value
    data = store(rows, (100, 8))
    with pytest.raises(
        InputError, match=rf'{word} at row {row}, column 17\.\n.*missing="drop-rows"'
    ):
        bigpca.run(data, out, k=2)
    assert [path.name for path in tmp_path.iterdir()] == ["data0.zarr"]


def test_a_fitted_model_pickles_without_its_rows():
    rows = signal(10_000, 8)
    pca = PCA(2).fit(rows)
    pickled = pickle.dumps(pca)
    assert len(pickled) < 10_000
    np.testing.assert_array_equal(pickle.loads(pickled).outlier(rows), pca.outlier(rows))


def test_signs_do_not_depend_on_the_way_in(store):
    rows = signal(3000, 30, rank=8)
    for threads in (1, 8):
        lazy = PCA(8, threads=threads).fit_transform(store(rows, (100, 30)))
        np.testing.assert_allclose(lazy.compute(), svd(rows).scores(8), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_alone_and_in_a_batch(dtype):
    rows = signal(3000, 30, dtype=dtype)
    pca = PCA(5).fit(rows)
    errors, flags = pca.reconstruction_error(rows), pca.outlier(rows)
    for row in (0, *np.flatnonzero(flags)[:5]):
        assert pca.reconstruction_error(rows[row : row + 1]) == pytest.approx(errors[row], rel=1e-4)
        assert pca.outlier(rows[row : row + 1]) == flags[row]


def test_a_planted_outlier_has_the_highest_error(store, out):
    rows = signal(2000, 20)
    rows[1234] += np.random.default_rng(1).normal(size=20)
    bigpca.run(store(rows), out, k=5)
    assert arrays(out)["reconstruction_error"].argmax() == 1234
    assert arrays(out)["outlier"][1234]


@pytest.mark.usefixtures("small_tasks")
@reusing_fixtures
@given(st.lists(st.integers(0, 50), min_size=3, max_size=12), st.integers(1, 8))
def test_outputs_that_do_not_line_up_lose_no_cell(out, lengths, threads):
    lengths = (*lengths, 10)
    rows = signal(sum(lengths), 6)
    bigpca.run(da.from_array(rows, (lengths, 6)), out, k=3, threads=threads, overwrite=True)
    assert_result(out, rows, 3)


@pytest.mark.parametrize("shards", [None, (200, 6)])
def test_resized_but_not_yet_written(shards, store, out):
    rows = signal(100, 6)
    data = store(rows, (20, 3), shards=shards)
    zarr.open_array(data).resize((160, 6))
    with pytest.raises(InputError, match=r'rows 100 to 159.*\n.*absent_chunks="fill"'):
        bigpca.run(data, out, k=2)
    assert bigpca.run(data, out, k=2, absent_chunks="fill")["absent_chunks"] == 6
    assert_result(out, np.vstack([rows, np.zeros((60, 6))]), 2)


def test_whitening_does_not_change_the_reconstruction():
    rows = signal(300, 10)
    rebuilt = [p.inverse_transform(p.fit_transform(rows)) for p in (PCA(4), PCA(4, whiten=True))]
    np.testing.assert_allclose(*rebuilt)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_untidy_csr(kind, out):
    random = np.random.default_rng(0)
    pointers = np.cumsum([0, *random.integers(0, 9, 200)])
    rows = kind(
        (random.normal(size=pointers[-1]), random.integers(0, 12, pointers[-1]), pointers),
        (200, 12),
    )
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    before = rows.indices.copy()
    bigpca.run(rows, out, k=3)
    np.testing.assert_array_equal(rows.indices, before)
    assert_result(out, rows, 3)


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("k", [2, 6])
def test_blank_rows_deep_in_many_tasks(k, store, out):
    rows = signal(3000, 6)
    rows[[1700, 2950]] = np.nan
    summary = bigpca.run(store(rows, (50, 6)), out, k=k, threads=2)
    assert (summary["skipped_rows"], summary["rows_read"]) == (2, 6000)
    errors = arrays(out)["reconstruction_error"]
    assert np.flatnonzero(np.isnan(errors)).tolist() == [1700, 2950]
    expected = svd(np.delete(rows, [1700, 2950], axis=0)).errors(k)
    np.testing.assert_allclose(np.delete(errors, [1700, 2950]), expected, atol=1e-20)
