"""Summing rows into moments that hold only the scatter's diagonal."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.accumulator import Accumulator
from bigpca.linalg.arithmetic import TILE_BYTES, Arithmetic, no_float_warnings
from bigpca.linalg.centring import Shift, sparse_shift
from bigpca.linalg.matrices import is_sparse, tiles
from bigpca.linalg.moments import Moments
from bigpca.linalg.origin import rough_mean, spaced_rows
from bigpca.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Sparse columns are centred only if this share of them is not 0. With a share p, mean² is at most
# p / (1 - p) times the variance, so leaving the others uncentred costs about one digit at most.
NEARLY_FULL = 0.9


class Variances(Accumulator):
    """The diagonal (d,) alone, for data too wide for the whole matrix. Always float64, on a CPU."""

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        super().__init__(width, arithmetic)
        self._sums = np.zeros(width)  # Σ w (x - origin)
        self._squares = np.zeros(width)  # Σ w (x - origin)²
        self._shift: Shift | None = None  # chosen from the first rows

    def add(self, rows: Matrix, weights: np.ndarray | None = None) -> None:
        if not rows.shape[0]:
            return
        with no_float_warnings():
            if self._shift is None:
                self._shift = Shift(_choose_origin(rows), Arithmetic())
            if is_sparse(rows):
                self._add_sparse(sparse_shift(rows, self._shift.origin), weights)
            else:
                self._add_dense(rows, weights, self._shift)
        self._count_rows(rows, weights)

    def _add_sparse(self, shifted: "csr_array", weights: np.ndarray | None) -> None:
        values = shifted.data.astype(np.float64)
        weighted = values
        if weights is not None:
            weighted = values * np.repeat(weights, np.diff(shifted.indptr))
        self._sums += np.bincount(shifted.indices, weighted, minlength=self.width)
        self._squares += np.bincount(shifted.indices, weighted * values, minlength=self.width)

    def _add_dense(self, rows: np.ndarray, weights: np.ndarray | None, shift: Shift) -> None:
        height = Arithmetic().tile_rows(self.width, at_least=8, cache_bytes=TILE_BYTES // 2)
        buffer = np.empty((min(height, len(rows)), self.width))
        for place, tile in tiles(rows, height):
            shifted = shift.subtract(tile, out=buffer[: len(tile)])
            tile_weights = np.ones(len(tile)) if weights is None else weights[place]
            self._sums += tile_weights @ shifted
            self._squares += tile_weights @ np.square(shifted, out=shifted)

    def moments(self) -> Moments | None:
        if self._shift is None:
            return None
        return self._about_mean(self._shift.origin, self._sums, self._squares)


def _choose_origin(rows: Matrix) -> np.ndarray:
    """A rough mean (d,) of rows (n, d), but 0 where subtracting it would fill in sparse rows."""
    some = spaced_rows(rows)
    origin = rough_mean(some)
    if is_sparse(rows):
        origin[(some != 0).mean(axis=0) < NEARLY_FULL] = 0
    return origin
