"""The scatter matrix times a few vectors, as Xᵀ(X V), without forming that matrix.

Rows are shifted by an origin near their mean. What is left of the mean is taken off the small
factors instead, and the scale goes into V, so sparse rows stay sparse.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings, to_host
from bigpca.linalg.centring import Shift, Standardization, sparse_shift
from bigpca.linalg.sparse_products import (
    SPARSE_TILE_ROWS,
    add_sparse_transposed_times,
    for_kernels,
    sparse_times,
)
from bigpca.matrices import is_sparse, memory_order, tiles
from bigpca.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A sparse column is centred only if its mean is more than this many deviations from 0. It is then
# nearly full, as at most 1/4² of it can be 0 (Chebyshev). In the others, the mean square is at most
# 17 times the variance, so products lose about one digit at most.
LARGE_MEAN = 4
MOST_TILE_VALUES = 1 << 23  # very wide rows get lower tiles


def product_rows(width: int, arithmetic: Arithmetic) -> int:
    """Rows in a dense tile: enough for BLAS to run at full speed, if memory allows."""
    return arithmetic.tile_rows(width, at_least=min(256, max(16, MOST_TILE_VALUES // width)))


class ScatterProduct:
    """Accumulates S V, where S (d, d) is the scatter of the analysed rows and V is (d, b)."""

    def __init__(
        self,
        standardization: Standardization,
        deviation: np.ndarray,
        vectors: np.ndarray,
        arithmetic: Arithmetic,
        keeps_scores: bool = False,
    ) -> None:
        self.scores: list[np.ndarray] = []  # X V (·, b) of each tile, if they are kept
        self._keeps_scores = keeps_scores
        self._standardization = standardization
        self._deviation = deviation  # (d,) of each feature, in the input's units
        self._vectors = vectors
        self._arithmetic = arithmetic
        self._product: ProductSum | None = None  # dense or sparse, as the first rows are

    def add(self, rows: Matrix, weights: np.ndarray | None) -> None:
        """Add the share of rows (n, d) with weights (n,)."""
        if self._product is None:
            self._product = self._new_sum(rows)
        with no_float_warnings():
            for place, tile in tiles(rows, self._product.tile_rows):
                scores = self._product.add_tile(tile, None if weights is None else weights[place])
                if self._keeps_scores:
                    self.scores.append(to_host(scores))

    def _new_sum(self, rows: Matrix) -> "ProductSum":
        standardization, vectors = self._standardization, self._vectors
        if standardization.is_scaled:
            vectors = vectors / standardization.scale[:, None]
        if is_sparse(rows):
            return SparseProductSum(standardization, self._deviation, vectors, self._arithmetic)
        return DenseProductSum(standardization, vectors, self._arithmetic)

    def total(self) -> np.ndarray | None:
        """S V (d, b), or None if nothing was added. Call it once, at the end."""
        if self._product is None:
            return None
        total = self._product.total()
        total /= self._standardization.scale[:, None]
        return total


class ProductSum(ABC):
    """Σ w (x - mean)(x - mean)ᵀ V, from tiles of x - origin and the remainder, mean - origin."""

    def __init__(
        self, remainder: np.ndarray, vectors: np.ndarray, tile_rows: int, arithmetic: Arithmetic
    ) -> None:
        xp = arithmetic.xp
        self.tile_rows = tile_rows
        self._xp = xp
        self._remainder = remainder  # (d,)
        self._remainder_scores = xp.asarray(remainder @ vectors, arithmetic.dtype)  # (b,)
        self._vectors = xp.ascontiguousarray(xp.asarray(vectors, arithmetic.dtype))  # (d, b)
        self._partial = xp.zeros_like(self._vectors)  # of a few rows, in the working precision
        self._total = xp.zeros(vectors.shape)
        self._score_sums = xp.zeros(vectors.shape[1])

    @abstractmethod
    def add_tile(self, tile: Matrix, weights: np.ndarray | None) -> np.ndarray:
        """Add at most `tile_rows` rows (n, d) with weights (n,). Returns (x - mean)ᵀV (n, b)."""

    @abstractmethod
    def _flush(self) -> None:
        """Add whatever waits to the total."""

    def _centre_and_weigh(self, scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Turns (x - origin)ᵀV into (x - mean)ᵀV, in place (n, b). Returns that times w."""
        scores -= self._remainder_scores
        if weights is not None:
            scores = scores * self._xp.asarray(weights[:, None], scores.dtype)
        self._score_sums += scores.sum(axis=0, dtype=np.float64)
        return scores

    def total(self) -> np.ndarray:
        """The sum (d, b) over all tiles, in float64."""
        self._flush()
        total = to_host(self._total)
        total -= np.outer(self._remainder, to_host(self._score_sums))
        return total


class DenseProductSum(ProductSum):
    def __init__(
        self, standardization: Standardization, vectors: np.ndarray, arithmetic: Arithmetic
    ) -> None:
        width = len(vectors)
        self._shift = Shift(standardization.mean, arithmetic)
        self._is_about_zero = not self._shift.origin.any()
        remainder = standardization.mean_from(self._shift.origin)
        super().__init__(remainder, vectors, product_rows(width, arithmetic), arithmetic)
        # Adding to the total sweeps d×b values, so low tiles wait here to share that.
        self._buffer: np.ndarray | None = None  # laid out as the first rows are
        self._waiting: list[np.ndarray] = []  # the weighted scores of the rows in it

    @property
    def _n_waiting(self) -> int:
        return sum(map(len, self._waiting))

    def add_tile(self, tile: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        is_ready = tile.dtype == self._vectors.dtype and tile.itemsize in tile.strides
        is_in_place = self._is_about_zero and is_ready
        shifted = self._xp.asarray(tile) if is_in_place else self._into_buffer(tile)
        scores = shifted @ self._vectors
        weighted = self._centre_and_weigh(scores, weights)
        if is_in_place:
            self._add_product(shifted, weighted)
        else:
            self._waiting.append(weighted)
            if self._n_waiting + len(tile) > self.tile_rows:  # now, while it is in the cache
                self._flush()
        return scores

    def _into_buffer(self, tile: np.ndarray) -> np.ndarray:
        if self._buffer is None:
            shape = (self.tile_rows, tile.shape[1])
            self._buffer = self._xp.empty(shape, self._vectors.dtype, memory_order(tile))
        if self._n_waiting + len(tile) > self.tile_rows:
            self._flush()
        return self._shift.subtract(tile, out=self._buffer[self._n_waiting :][: len(tile)])

    def _add_product(self, shifted: np.ndarray, weighted: np.ndarray) -> None:
        self._total += self._xp.matmul(shifted.T, weighted, out=self._partial)

    def _flush(self) -> None:
        if self._buffer is not None and self._waiting:
            self._add_product(self._buffer[: self._n_waiting], self._xp.concatenate(self._waiting))
        self._waiting = []


class SparseProductSum(ProductSum):
    def __init__(
        self,
        standardization: Standardization,
        deviation: np.ndarray,
        vectors: np.ndarray,
        arithmetic: Arithmetic,
    ) -> None:
        mean = standardization.mean
        self._origin = np.where(np.abs(mean) > LARGE_MEAN * deviation, mean, 0)
        self._arithmetic = replace(arithmetic, device="cpu")
        self._partial_rows = 0
        remainder = standardization.mean_from(self._origin)
        super().__init__(remainder, vectors, SPARSE_TILE_ROWS, self._arithmetic)
        self._n_vectors = vectors.shape[1]
        self._vectors = for_kernels(self._vectors)
        self._partial = for_kernels(self._partial)

    def add_tile(self, tile: "csr_array", weights: np.ndarray | None) -> np.ndarray:
        shifted = sparse_shift(tile, self._origin)
        scores = sparse_times(shifted, self._vectors, self._arithmetic)[:, : self._n_vectors]
        weighted = for_kernels(self._centre_and_weigh(scores, weights))
        add_sparse_transposed_times(shifted, weighted, self._partial, self._arithmetic)
        self._partial_rows += len(scores)
        if self._partial_rows >= SPARSE_TILE_ROWS:
            self._flush()
        return scores

    def _flush(self) -> None:
        """Move the partial sum into float64. That sweeps d×b values, so small tiles share one."""
        if not self._partial_rows:
            return
        self._total += self._partial[:, : self._n_vectors]
        self._partial[...] = 0
        self._partial_rows = 0
