"""Products of a sparse tile with a dense matrix, by the compiled kernels or by scipy."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPARSE_TILE_ROWS = 4096


def sparse_times(tile: "csr_array", matrix: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """tile (n, d) @ matrix (d, b), in the matrix's dtype."""
    if not arithmetic.compiled:
        return tile.astype(matrix.dtype, copy=False) @ matrix
    from bigpca.linalg import sparse_kernels as kernels

    out = np.zeros((tile.shape[0], matrix.shape[1]), matrix.dtype)
    kernels.add_times(*kernels.csr_arrays(tile, matrix.dtype), matrix, out)
    return out


def add_sparse_transposed_times(
    tile: "csr_array", matrix: np.ndarray, out: np.ndarray, arithmetic: Arithmetic
) -> None:
    """out (d, b) += tileᵀ (d, n) @ matrix (n, b)."""
    if not arithmetic.compiled:
        out += tile.astype(matrix.dtype, copy=False).T @ matrix
        return
    from bigpca.linalg import sparse_kernels as kernels

    kernels.add_transposed_times(*kernels.csr_arrays(tile, matrix.dtype), matrix, out)
