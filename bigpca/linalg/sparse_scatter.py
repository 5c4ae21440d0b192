"""Summing sparse rows into moments with the compiled kernels, in float64.

Columns that are often stored ("dense" ones) are centred and go through BLAS. The rest stay sparse
and uncentred: a column that is mostly 0 has no mean large enough to cost digits.
"""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.accumulator import Accumulator
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.linalg.moments import Moments
from bigpca.linalg.origin import rough_mean, spaced_rows
from bigpca.matrices import tiles

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DENSE_SHARE = 0.3  # of a column that is stored; above it, dense arithmetic is faster (empirical)
TILE_ROWS = 2048


class SparseScatter(Accumulator):
    """The whole scatter matrix (d, d) of sparse rows."""

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        super().__init__(width, arithmetic)
        self._products: SplitProducts | None = None  # the first rows decide the split

    def add(self, rows: "csr_array", weights: np.ndarray | None = None) -> None:
        if not rows.shape[0]:
            return
        with no_float_warnings():
            if self._products is None:
                self._products = SplitProducts(rows)
            for place, tile in tiles(rows, TILE_ROWS):
                roots = np.ones(tile.shape[0]) if weights is None else np.sqrt(weights[place])
                self._products.add_tile(tile, roots)
        self._count_rows(rows, weights)

    def moments(self) -> Moments | None:
        if self._products is None:
            return None
        sums, products = self._products.assemble()
        return self._about_mean(self._products.origin, sums, products)


class SplitProducts:
    """XᵀX in three blocks, for the h dense columns and the sparse ones.

    The dense columns have one more beside them, the roots of the weights. Its products are the
    columns' sums.
    """

    def __init__(self, first_rows: "csr_array") -> None:
        n_rows, width = first_rows.shape
        stored_share = np.bincount(first_rows.indices, minlength=width) / n_rows
        self._dense_columns = np.flatnonzero(stored_share > DENSE_SHARE)  # (h,)
        n_dense = len(self._dense_columns)
        self._slots = np.full(width, -1, np.int32)  # each column's place among the dense, or -1
        self._slots[self._dense_columns] = np.arange(n_dense)
        self._dense_origin = rough_mean(spaced_rows(first_rows))[self._dense_columns]
        self.origin = np.zeros(width)
        self.origin[self._dense_columns] = self._dense_origin
        self._sparse_sparse = np.zeros((width, width))  # the upper triangle
        self._sparse_dense = np.zeros((width, n_dense + 1))
        self._dense_dense = np.zeros((n_dense + 1, n_dense + 1))

    def add_tile(self, tile: "csr_array", root_weights: np.ndarray) -> None:
        """Add the products of a tile (n, d), whose weights have these roots (n,)."""
        from bigpca.linalg import sparse_kernels as kernels

        dense = np.empty((len(root_weights), len(self._dense_dense)))
        dense[:, -1] = root_weights
        stored = kernels.csr_arrays(tile, np.float64)
        sparse = kernels.split(*stored, root_weights, self._slots, self._dense_origin, dense)
        kernels.add_scatter(*sparse, self._sparse_sparse)
        kernels.add_transposed_times(*sparse, dense, self._sparse_dense)
        self._dense_dense += np.dot(dense.T, dense)

    def assemble(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums (d,) and the whole of XᵀX (d, d), put together in the blocks' own memory."""
        from bigpca.linalg import sparse_kernels as kernels

        products = self._sparse_sparse
        kernels.mirror(products)
        all_dense = self._sparse_dense
        all_dense[self._dense_columns] = self._dense_dense[:-1]
        products[:, self._dense_columns] = all_dense[:, :-1]
        products[self._dense_columns] = all_dense[:, :-1].T
        return all_dense[:, -1], products
