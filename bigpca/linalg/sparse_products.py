"""Products of a sparse tile with a dense matrix, by the compiled kernels or by scipy."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bigpca.counting import round_up
from bigpca.linalg.arithmetic import TILE_BYTES, Arithmetic

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPARSE_TILE_ROWS = 4096
CACHE_LINE_BYTES = 64
REGISTER_BYTES = 32


def for_kernels(matrix: np.ndarray) -> np.ndarray:
    """A copy of a matrix (d, b), with columns of zeros added to fill whole SIMD registers.

    It begins on a cache line, as numpy's own arrays do not. That saves the kernels a quarter.
    """
    height, width = matrix.shape
    shape = (height, round_up(width, REGISTER_BYTES // matrix.itemsize))
    size = math.prod(shape) * matrix.itemsize
    memory = np.zeros(size + CACHE_LINE_BYTES, np.uint8)
    skipped = -memory.ctypes.data % CACHE_LINE_BYTES
    padded = memory[skipped : skipped + size].view(matrix.dtype).reshape(shape)
    padded[:, :width] = matrix
    return padded


def sweeping_rows(rows: "csr_array") -> int:
    """How many of these rows (n, d) stay in cache, in float64, while they are swept repeatedly."""
    count, width = rows.shape
    values = max(TILE_BYTES // 8, 4 * width)  # each tile also sweeps some vectors (d,)
    return max(1, values * count // max(1, rows.nnz))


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
