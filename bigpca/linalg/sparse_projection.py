"""Scores and squared sizes of sparse rows, in float64, without centring them.

With D = diag(1/scale), the analysed row is D(x - m). Its scores are WᵀDx - WᵀDm, and its squared
size is ‖Dx‖² - 2 xᵀD²m + ‖Dm‖². Only the stored values of x enter.
"""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.row_errors import FLOAT64_BY_DIFFERENCE
from bigpca.linalg.sparse_products import for_kernels, sparse_times
from bigpca.matrices import as_float64, row_sums

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseProjector:
    def __init__(self, model: Model, arithmetic: Arithmetic) -> None:
        self._model = model
        self._arithmetic = arithmetic
        standardization, k = model.standardization, model.n_components
        self._inverse_squared_scale = standardization.scale**-2.0  # (d,) the diagonal of D²
        # The columns DW and D²m, so that one product gives WᵀDx and xᵀD²m.
        weighted_mean = standardization.mean * self._inverse_squared_scale
        self._loadings = for_kernels(
            np.column_stack([(model.components / standardization.scale).T, weighted_mean])
        )
        mean_products = standardization.mean @ self._loadings
        self._mean_scores = mean_products[:k]  # WᵀDm
        self._mean_size = mean_products[k]  # ‖Dm‖²

    def project_tile(
        self, tile: "csr_array", scores: np.ndarray, errors: np.ndarray, t2: np.ndarray
    ) -> np.ndarray:
        """Fill scores (n, k), errors (n,) and T² (n,). Returns which rows (n,) are accurate."""
        model, k = self._model, self._model.n_components
        float64_tile, values = as_float64(tile)
        products = sparse_times(float64_tile, self._loadings, self._arithmetic)
        np.subtract(products[:, :k], self._mean_scores, out=scores)

        np.square(values, out=values)
        if model.standardization.is_scaled:
            values *= self._inverse_squared_scale.take(tile.indices)
        sizes = row_sums(tile, values) - 2 * products[:, k] + self._mean_size
        squared_scores = scores**2
        errors[:] = sizes - squared_scores.sum(axis=1)
        t2[:] = squared_scores @ model.inverse_variance

        # A complete model's errors are 0 anyway, but its scores can still cancel against the mean.
        smallest_result = sizes if model.is_complete else errors
        return smallest_result >= FLOAT64_BY_DIFFERENCE * (sizes + self._mean_size)
