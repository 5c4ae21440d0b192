"""Equal eigenvalues, among which a solver picks the directions with the most rounding."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from reference import svd

import bigpca
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.covariance import unscaled_covariance
from bigpca.linalg.eigen import eigendecompose
from bigpca.linalg.error_bounds import eigenvalue_errors
from bigpca.linalg.scatter import DenseScatter
from bigpca.linalg.spectrum import ComponentTarget


def whitened(n, d, variances=1.0):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(n, d))
    rows -= rows.mean(axis=0)
    rows = rows @ np.linalg.inv(np.linalg.cholesky(rows.T @ rows / (n - 1))).T
    turn = np.linalg.qr(generator.normal(size=(d, d)))[0]
    return ((rows * np.sqrt(variances)) @ turn).astype(np.float32)


def float32_covariance(rows):
    scatter = DenseScatter(rows.shape[1], Arithmetic(float32=True))
    scatter.add(rows)
    return unscaled_covariance(scatter.moments(), len(rows) - 1, is_centred=True)


def assert_promise(values, vectors, rows):
    matrix = np.cov(rows.astype(np.float64).T)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][: len(values)], rtol=1e-6)
    residuals = matrix @ vectors.T - vectors.T * values
    assert np.linalg.norm(residuals, axis=0).max() < 1e-6 * values[0]


def test_wide_whitened_rows():
    rows = whitened(4000, 1500)
    pca = bigpca.PCA(10).fit(rows)
    assert_promise(pca.explained_variance_, pca.components_, rows)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("top", [[], [2] * 300, [300, 300]], ids=["flat", "two levels", "spikes"])
def test_the_error_bound_covers_a_cluster(top, order):
    rows = np.asarray(whitened(2100, 600, np.r_[top, np.ones(600 - len(top))]), order=order)
    covariance = float32_covariance(rows)
    pairs = eigendecompose(covariance, ComponentTarget(10, 600))
    errors = np.abs(pairs.values[:10] - svd(rows).values[:10])
    assert (errors < eigenvalue_errors(covariance, pairs)).all()


def test_distinct_eigenvalues_pay_nothing_for_clusters():
    covariance = float32_covariance(whitened(2100, 200, np.linspace(2, 1, 200)))
    pairs = eigendecompose(covariance, ComponentTarget(10, 200))
    equal = replace(pairs, values=np.full(200, pairs.values[0]))
    assert (
        eigenvalue_errors(covariance, pairs) < eigenvalue_errors(covariance, equal) - 1e-7
    ).all()


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_an_orthogonal_design(solver):
    rows = (scipy.linalg.hadamard(1024)[:, 1:601] * 0.37).astype(np.float32)
    pca = bigpca.PCA(10, solver=solver).fit(rows)
    assert_promise(pca.explained_variance_, pca.components_, rows)


def test_an_iteration_that_stalls_without_lapack_settles_for_the_promise(monkeypatch):
    monkeypatch.setattr("bigpca.linalg.krylov.PATIENCE", 1)
    monkeypatch.setattr("bigpca.linalg.krylov.DEEPEST_BASIS", 2)
    rows = whitened(1000, 400)
    scatter = DenseScatter(400, Arithmetic())
    scatter.add(rows)
    covariance = unscaled_covariance(scatter.moments(), 999, is_centred=True)
    pairs = eigendecompose(covariance, ComponentTarget(5, 400), False, tolerance=1e-6)
    assert_promise(pairs.values[:5], pairs.vectors, rows)
