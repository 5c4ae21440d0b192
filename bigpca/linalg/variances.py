"""Summing rows into moments that hold only the scatter's diagonal."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.accumulator import Accumulator
from bigpca.linalg.arithmetic import TILE_BYTES, Arithmetic, no_float_warnings
from bigpca.linalg.centring import Shift, sparse_shift
from bigpca.linalg.moments import Moments
from bigpca.linalg.origin import MOST_ROWS, rough_mean, spaced_rows
from bigpca.linalg.sparse_products import sweeping_rows
from bigpca.matrices import as_float64, is_sparse, memory_order, tiles
from bigpca.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Sparse columns are centred only if this share of them is not 0. With a share p, mean² is at most
# p / (1 - p) times the variance, so leaving the others uncentred costs about one digit at most.
NEARLY_FULL = 0.9
FAR_MEAN = 10  # deviations from 0; nearer ones cost two digits at most, and are not centred either
# Of a tile, by the rows' memory order. Either way, numpy's inner loops are then long.
PANEL_COLUMNS = {"C": 4096, "F": 128}


class Variances(Accumulator):
    """The diagonal (d,) alone, for data too wide for the whole matrix. Always float64, on a CPU."""

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        super().__init__(width, arithmetic)
        self._sums = np.zeros(width)  # Σ w (x - origin)
        self._squares = np.zeros(width)  # Σ w (x - origin)²
        self._origin: np.ndarray | None = None  # chosen from the first rows
        self._panels: list[tuple[slice, Shift]] = []  # each with its part of the origin

    def add(self, rows: Matrix, weights: np.ndarray | None = None) -> None:
        if not rows.shape[0]:
            return
        with no_float_warnings():
            if self._origin is None:
                self._origin = choose_origin(rows)
                self._panels = [
                    (columns, Shift(origin, Arithmetic()))
                    for columns, origin in tiles(self._origin, PANEL_COLUMNS[memory_order(rows)])
                ]
            if is_sparse(rows):
                self._add_sparse(sparse_shift(rows, self._origin), weights)
            else:
                self._add_dense(rows, weights)
        self._count_rows(rows, weights)

    def _add_sparse(self, shifted: "csr_array", weights: np.ndarray | None) -> None:
        for place, tile in tiles(shifted, sweeping_rows(shifted)):
            copy, values = as_float64(tile)
            tile_weights = np.ones(tile.shape[0]) if weights is None else weights[place]
            self._sums += copy.T @ tile_weights
            np.square(values, out=values)
            self._squares += copy.T @ tile_weights

    def _add_dense(self, rows: np.ndarray, weights: np.ndarray | None) -> None:
        """A panel of columns at a time, since even a few whole rows may not fit the cache."""
        width = len(self._panels[0][1].origin)
        height = Arithmetic().tile_rows(width, at_least=1, cache_bytes=TILE_BYTES // 2)
        buffer = np.empty((min(height, len(rows)), width), order=memory_order(rows))
        if weights is None:
            weights = np.ones(len(rows))
        for columns, shift in self._panels:
            for place, tile in tiles(rows[:, columns], height):
                shifted = shift.subtract(tile, out=buffer[: len(tile), : tile.shape[1]])
                self._sums[columns] += weights[place] @ shifted
                self._squares[columns] += weights[place] @ np.square(shifted, out=shifted)

    def moments(self) -> Moments | None:
        if self._origin is None:
            return None
        return self._about_mean(self._origin, self._sums, self._squares)


def choose_origin(rows: Matrix) -> np.ndarray:
    """A rough mean (d,) of rows (n, d). Sparse columns get 0 unless they need one."""
    if not is_sparse(rows):
        return rough_mean(spaced_rows(rows))
    some = rows[:: max(1, rows.shape[0] // MOST_ROWS)]
    counts = np.bincount(some.indices, minlength=rows.shape[1])
    origin, full = np.zeros(len(counts)), np.flatnonzero(counts >= NEARLY_FULL * some.shape[0])
    if len(full):
        values = some[:, full].toarray()
        mean = rough_mean(values)
        is_far = ~(np.abs(mean) <= FAR_MEAN * np.abs(values - mean).mean(axis=0))  # or NaN
        origin[full[is_far]] = mean[is_far]
    return origin
