"""Products of centred rows with a thin matrix, without densifying sparse rows."""

from typing import Any

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, to_host
from bigpca.linalg.centring import Shift, Standardization, sparse_shift
from bigpca.linalg.matrices import is_sparse, tiles

SPARSE_TILE_ROWS = 4096


def sparse_times(tile: Any, matrix: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    if not arithmetic.compiled:
        return tile.astype(matrix.dtype, copy=False) @ matrix
    from bigpca.linalg import sparse_kernels as kernels

    out = np.zeros((tile.shape[0], matrix.shape[1]), matrix.dtype)
    kernels.add_times(*kernels.arrays(tile, matrix.dtype), matrix, out)
    return out


def add_sparse_transposed_times(
    tile: Any, matrix: np.ndarray, out: np.ndarray, arithmetic: Arithmetic
) -> None:
    if not arithmetic.compiled:
        out += tile.astype(matrix.dtype, copy=False).T @ matrix
        return
    from bigpca.linalg import sparse_kernels as kernels

    kernels.add_transposed_times(*kernels.arrays(tile, matrix.dtype), matrix, out)


def offset_part(standardization: Standardization, deviation: np.ndarray) -> np.ndarray:
    """The mean where it dwarfs the spread, else 0. Sparse rows have to subtract that much."""
    return np.where(np.abs(standardization.mean) > 4 * deviation, standardization.mean, 0)


def product_rows(width: int, arithmetic: Arithmetic) -> int:
    return arithmetic.tile_rows(width, at_least=min(256, max(16, (1 << 23) // width)))


class ScatterProduct:
    """Accumulates S·V, where S is the scatter of the analysed rows and V is d×b."""

    def __init__(
        self,
        standardization: Standardization,
        deviation: np.ndarray,
        vectors: np.ndarray,
        arithmetic: Arithmetic,
    ) -> None:
        self._standardization, self._deviation, self._arithmetic = (
            standardization,
            deviation,
            arithmetic,
        )
        self._exact_vectors = (
            vectors / standardization.scale[:, None] if standardization.is_scaled else vectors
        )
        self._vectors: Any = None

    def _begin(self, sparse: bool) -> None:
        standardization, arithmetic = self._standardization, self._arithmetic
        xp = self._xp = np if sparse else arithmetic.xp
        if sparse:
            self._origin = offset_part(standardization, self._deviation)
        else:
            self._shift = Shift(standardization.mean, arithmetic)
            self._origin, width = self._shift.origin, len(standardization.mean)
            self._tile = xp.empty((product_rows(width, arithmetic), width), arithmetic.dtype)
        # What is left of the mean after the shift is taken off the small factors instead.
        self._rest = (standardization.mean - self._origin) + standardization.residue
        self._rest_scores = xp.asarray(self._rest @ self._exact_vectors, arithmetic.dtype)
        self._vectors = xp.ascontiguousarray(xp.asarray(self._exact_vectors, arithmetic.dtype))
        self._total = xp.zeros(self._vectors.shape)
        self._product = xp.zeros_like(self._vectors)
        self._pending = 0  # sparse rows in `_product`, which joins the float64 total now and then
        self._score_sums = xp.zeros(self._vectors.shape[1])
        del self._exact_vectors

    def add(self, rows: Any, weights: np.ndarray | None) -> None:
        sparse = is_sparse(rows)
        if self._vectors is None:
            self._begin(sparse)
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            for place, tile in tiles(rows, SPARSE_TILE_ROWS if sparse else len(self._tile)):
                self._add_tile(tile, None if weights is None else weights[place])

    def _add_tile(self, tile: Any, weights: np.ndarray | None) -> None:
        if is_sparse(tile):
            tile = sparse_shift(tile, self._origin)
            scores = sparse_times(tile, self._vectors, self._arithmetic)
        else:
            tile = self._shift.subtract(tile, self._tile[: len(tile)])
            scores = tile @ self._vectors
        scores -= self._rest_scores
        if weights is not None:
            scores *= self._xp.asarray(weights[:, None])
        self._score_sums += scores.sum(axis=0, dtype=np.float64)
        if is_sparse(tile):
            add_sparse_transposed_times(tile, scores, self._product, self._arithmetic)
            self._pending += len(scores)
            if self._pending >= SPARSE_TILE_ROWS:
                self._flush()
        else:
            self._total += self._xp.matmul(tile.T, scores, out=self._product)

    def _flush(self) -> None:
        self._total += self._product
        self._product[...], self._pending = 0, 0

    def total(self) -> np.ndarray | None:
        if self._vectors is None:
            return None
        if self._pending:
            self._flush()
        total = to_host(self._total)
        total -= np.outer(self._rest, to_host(self._score_sums))
        total /= self._standardization.scale[:, None]
        return total
