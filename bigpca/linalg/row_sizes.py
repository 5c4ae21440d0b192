"""The squared length of each analysed row."""

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.linalg.centring import Standardization
from bigpca.linalg.row_errors import squared_norms
from bigpca.linalg.sparse_products import sweeping_rows
from bigpca.linalg.tile_standardizer import TileStandardizer
from bigpca.matrices import as_float64, is_sparse, memory_order, row_sums, tiles
from bigpca.types import Matrix


class RowSizes:
    """Safe to share between threads. It works on the CPU."""

    def __init__(self, standardization: Standardization, float32: bool) -> None:
        self._standardization = standardization
        self._arithmetic = Arithmetic(float32=float32)
        self._standardizer = TileStandardizer(standardization, 0.0, self._arithmetic)

    def __call__(self, rows: Matrix) -> np.ndarray:
        """‖(x - mean) / scale‖² (n,) of rows (n, d)."""
        with no_float_warnings():
            return self._of_sparse(rows) if is_sparse(rows) else self._of_dense(rows)

    def _of_dense(self, rows: np.ndarray) -> np.ndarray:
        count, width = rows.shape
        height = min(count, self._arithmetic.tile_rows(width, at_least=1))
        buffer = np.empty((height, width), self._arithmetic.dtype, memory_order(rows))
        sizes = np.empty(count, self._arithmetic.dtype)
        for place, tile in tiles(rows, height):
            squared_norms(self._standardizer.analysed(tile, buffer[: len(tile)]), sizes[place])
        return sizes.astype(np.float64)

    def _of_sparse(self, rows: Matrix) -> np.ndarray:
        """With D = diag(1/scale), that is ‖Dx‖² - 2 xᵀD²m + ‖Dm‖²."""
        mean, weights = self._standardization.mean, self._standardization.scale**-2.0
        weighted_mean = mean * weights
        sizes = np.full(rows.shape[0], mean @ weighted_mean)
        for place, tile in tiles(rows, sweeping_rows(rows)):
            copy, values = as_float64(tile)
            sizes[place] -= 2 * (copy @ weighted_mean)
            np.square(values, out=values)
            is_scaled = self._standardization.is_scaled
            sizes[place] += copy @ weights if is_scaled else row_sums(copy, values)
        return sizes
