"""The kernels on their own, against the plain formulas."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.krylov import KrylovState
from bigpca.linalg.products import ScatterProduct
from bigpca.linalg.scatter import PANEL, new_accumulator
from bigpca.linalg.spectrum import ComponentTarget


@pytest.fixture(params=["dense", "sparse", "compiled"])
def kernel(request):
    """How to store the rows, and the arithmetic."""
    if request.param == "compiled":
        pytest.importorskip("numba")
    store = np.asarray if request.param == "dense" else csr_array
    return store, Arithmetic(compiled=request.param == "compiled")


def weighted_rows():
    """Mostly 0, with one full column far from 0; their weights, mean and scatter."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 12)) * (random.random((500, 12)) < 0.2)
    rows[:, 3] = random.normal(1e4, 1, 500)
    weights = random.random(500) + 0.5
    mean = np.average(rows, axis=0, weights=weights)
    return rows, weights, mean, (rows - mean).T @ ((rows - mean) * weights[:, None])


@pytest.mark.parametrize("diagonal", [False, True])
def test_every_accumulator_gives_the_scatter_and_skips_empty_blocks(kernel, diagonal):
    store, arithmetic = kernel
    rows, weights, mean, scatter = weighted_rows()
    sums = new_accumulator(store(rows), arithmetic, diagonal)
    sums.add(store(rows[:0]), weights[:0])
    assert sums.moments() is None
    for part in (slice(0, 130), slice(130, 500)):
        sums.add(store(rows[part]), weights[part])
    moments = sums.moments()
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-12)
    expected = scatter.diagonal() if diagonal else scatter
    np.testing.assert_allclose(moments.scatter, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_a_panel_beyond_the_range_of_float32_is_done_in_float64(size):
    rows = np.random.default_rng(0).normal(size=(200, PANEL + 2)).astype(np.float32)
    rows[:, 0] *= size
    sums = new_accumulator(rows, Arithmetic(float32=True))
    sums.add(rows)
    expected = len(rows) * rows.astype(np.float64).var(axis=0)
    np.testing.assert_allclose(sums.moments().diagonal, expected, rtol=1e-5)


def test_the_product_is_the_scaled_scatter_times_the_vectors(kernel):
    store, arithmetic = kernel
    rows, weights, mean, scatter = weighted_rows()
    scale = rows.std(axis=0)
    vectors = np.random.default_rng(1).normal(size=(12, 3))
    standardization = Standardization(mean=mean, residue=np.zeros(12), scale=scale)
    product = ScatterProduct(standardization, scale, vectors, arithmetic)
    assert product.total() is None
    for part in (slice(0, 130), slice(130, 500)):
        product.add(store(rows[part]), weights[part])
    expected = scatter / np.outer(scale, scale) @ vectors
    np.testing.assert_allclose(product.total(), expected, rtol=0, atol=1e-10)


def test_krylov_deflates_to_reach_small_and_repeated_eigenvalues():
    values = np.concatenate([[1, 1, 1, 1e-8, 1e-8], 1e-9 / np.arange(1, 296)])
    state = KrylovState.start(
        ComponentTarget(5, rank=300), width=300, total=values.sum(), tolerance=1e-9, capacity=64
    )
    while state.result is None:
        state = state.advance(values[:, None] * state.block)
    np.testing.assert_array_equal(state.locked_values.round(), [1, 1, 1])
    np.testing.assert_allclose(state.result.values[:5], values[:5], rtol=1e-9)
