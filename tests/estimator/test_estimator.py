from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
import zarr
from reference import arrays, assert_exact, signal, svd
from sklearn import decomposition
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import bigpca
from bigpca import PCA, InputError
from bigpca.engine import host


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.parametrize("estimator", [PCA(), PCA(1, standardize=True, whiten=True)], ids=repr)
def test_scikit_learn_checks(estimator):
    outcomes = [check["status"] for check in check_estimator(estimator, on_skip=None)]
    assert outcomes.count("passed") > 40
    assert set(outcomes) <= {"passed", "skipped"}


@pytest.mark.parametrize("k", [3, 0.9, None])
def test_attributes_are_scikit_learns(k):
    rows = signal(200, 10)
    ours, theirs = PCA(k).fit(rows), decomposition.PCA(k, svd_solver="full").fit(rows)
    for name in (name for name in vars(theirs) if name.endswith("_") and name[0] != "_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name
        )
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-9)
    np.testing.assert_allclose(ours.score_samples(rows), theirs.score_samples(rows))
    assert ours.score(rows) == pytest.approx(theirs.score(rows))


def test_score_samples_is_a_density_when_whitened_too():
    rows = signal(200, 6)
    pca = PCA(2, whiten=True).fit(rows)
    extra = pca.explained_variance_ - pca.noise_variance_
    covariance = pca.components_.T * extra @ pca.components_ + pca.noise_variance_ * np.eye(6)
    expected = scipy.stats.multivariate_normal(pca.mean_, covariance).logpdf(rows)
    np.testing.assert_allclose(pca.score_samples(rows), expected)


def test_pipeline_and_set_output():
    frame = pd.DataFrame(signal(100, 6), columns=list("abcdef"), index=range(5, 105))
    pipeline = make_pipeline(PCA(2), LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(frame, frame["a"]).score(frame, frame["a"]) > 0.5
    scores = pipeline[0].transform(frame[list("fedcba")])
    assert (list(scores.columns), list(scores.index)) == (["pca0", "pca1"], list(frame.index))
    np.testing.assert_allclose(scores, svd(frame).scores(2))
    with pytest.raises(InputError, match="lacks 'f'"):
        pipeline[0].transform(frame.rename(columns={"f": "g"}))


def test_data_in_memory_gives_arrays_and_other_data_dask(store):
    rows = signal(300, 8)
    pca, path = PCA(3).fit(rows), store(rows)
    in_memory = zarr.create_array({}, data=rows, chunks=(50, 8))
    for data in (path, zarr.open_array(path, mode="r"), in_memory, da.from_array(rows, 40)):
        np.testing.assert_allclose(PCA(3).fit(data).components_, pca.components_, atol=1e-12)
        for method in (pca.transform, pca.reconstruction_error, pca.score_samples, pca.outlier):
            assert isinstance(method(data), da.Array)
            np.testing.assert_allclose(method(data).compute(), method(rows), atol=1e-10)
    rebuilt = pca.inverse_transform(pca.transform(path))
    np.testing.assert_allclose(rebuilt.compute(), pca.inverse_transform(pca.transform(rows)))
    for data in (rows.tolist(), xr.DataArray(rows), np.asfortranarray(rows)):
        assert isinstance(pca.transform(data), np.ndarray)
        np.testing.assert_allclose(pca.transform(data), pca.transform(rows), atol=1e-10)


def test_a_large_array_in_memory_is_transformed_on_threads():
    rows = signal(60_000, 64, dtype=np.float32)
    np.testing.assert_allclose(
        PCA(3, threads=2).fit_transform(rows), svd(rows).scores(3), atol=1e-4
    )


@pytest.mark.parametrize("options", [{}, {"standardize": True}])
def test_partial_fit_is_exact_from_a_first_batch_of_one_row(options):
    rows = signal(500, 12, rank=6) + 1e6
    pca = PCA(6, **options)
    for batch in np.split(rows, [1, 3, 4, 100, 350]):
        pca.partial_fit(batch)
    assert pca.n_samples_seen_ == 500
    assert_exact(pca.explained_variance_, pca.components_, svd(rows, **options), 1e-9)


def test_partial_fit_keeps_signs_and_continues_a_saved_model(out):
    rows = signal(900, 12)
    pca = PCA(4).fit(rows[:300])
    pca.save(out)
    loaded = bigpca.load(out).partial_fit(rows[300:])
    assert ((loaded.components_ * pca.components_).sum(axis=1) > 0.9).all()
    assert_exact(loaded.explained_variance_, loaded.components_, svd(rows), 1e-9)
    with pytest.raises(InputError, match="`standardize` conflicts"):
        loaded.set_params(standardize=True).partial_fit(rows)


def test_save_and_load(out, store, tmp_path):
    frame = pd.DataFrame(signal(400, 6), columns=list("abcdef")).assign(c=np.nan)
    pca = PCA(2, standardize=True, whiten=True, feature_weights=np.arange(1.0, 7)).fit(frame)
    pca.save(out)
    loaded = bigpca.load(out)
    assert (loaded.q_limit_, list(loaded.feature_names_in_)) == (pca.q_limit_, list("abcdef"))
    np.testing.assert_array_equal(loaded.transform(frame), pca.transform(frame))
    np.testing.assert_array_equal(clone(loaded).fit(frame).components_, pca.components_)
    bigpca.transform(store(frame.to_numpy()), tmp_path / "scores.zarr", model=out)
    np.testing.assert_allclose(arrays(tmp_path / "scores.zarr")["scores"], pca.transform(frame))
    with pytest.raises(FileExistsError, match="overwrite"):
        PCA(1).fit(frame).save(out)


def test_an_unfitted_estimator_says_so():
    for method in ("transform", "inverse_transform", "explain", "save"):
        with pytest.raises(NotFittedError):
            getattr(PCA(), method)(np.ones((2, 2)))


def test_the_input_is_left_as_it_was():
    rows = np.abs(signal(100, 6))
    rows.flags.writeable = False
    assert PCA(2, log1p=True, normalize_l2=True).fit_transform(rows).shape == (100, 2)


def test_a_small_fit_on_several_threads(monkeypatch):
    monkeypatch.setattr("bigpca.engine.host.core_count", lambda: 3)
    rows = signal(20_000, 50) + 1e6
    pca, planned = PCA(4).fit(rows), PCA(4, threads=1).fit(rows)
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)
    assert pca.q_limit_ == pytest.approx(planned.q_limit_)
    rows[-1, 3] = np.inf
    with pytest.raises(InputError, match="infinity at row 19999, column 3"):
        PCA(4).fit(rows)


def test_tasks_share_a_chunk_of_scores(monkeypatch, tmp_path):
    monkeypatch.setattr("bigpca.pca.score.RECONSTRUCTION_TASK_VALUES", 300)
    rows = signal(500, 20)
    rows[:, 4] = rows[77] = np.nan
    pca = PCA(3).fit(rows)
    scores = zarr.create_array(tmp_path / "z.zarr", data=pca.transform(rows), chunks=(500, 3))
    lazy = pca.inverse_transform(scores)
    assert lazy.numblocks[0] == 1
    np.testing.assert_allclose(lazy, scores[:] @ pca.components_ + pca.mean_)
    monkeypatch.setattr("bigpca.estimator.outputs.LAZY_BLOCK_BYTES", 4000)
    assert pca.inverse_transform(scores).numblocks[0] == 10
    np.testing.assert_allclose(pca.inverse_transform(scores), lazy)


def test_any_thread_can_limit_blas_after_a_job():
    def counts():
        return [library.num_threads for library in host._blas().lib_controllers]

    def limited():
        with host.blas_threads(1):
            return counts()

    before = counts()
    with threadpool_limits(3):
        PCA(2, threads=2).fit(signal(50, 6))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(limited).result() == [1] * len(before)
        assert counts() == [3] * len(before)
        assert limited() == [1] * len(before)
    assert counts() == before


def test_a_model_is_loaded_with_fewer_components(model):
    rows = signal(100, 6)
    bigpca.fit(rows, model, k=4)
    expected = PCA(2).fit(rows).reconstruction_error(rows)
    np.testing.assert_allclose(bigpca.load(model, k=2).reconstruction_error(rows), expected)
    with pytest.raises(InputError, match="more components than the 4"):
        bigpca.load(model, k=5)
