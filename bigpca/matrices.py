"""What dense and sparse (CSR) rows have in common. scipy is not imported: it is slow to load."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, TypeGuard

import numpy as np

from bigpca.counting import ceil_div
from bigpca.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def is_sparse(values: object) -> TypeGuard["csr_array"]:
    return hasattr(values, "indptr")


def densified(values: Matrix) -> np.ndarray:
    return values.toarray() if is_sparse(values) else values


def memory_order(rows: Matrix) -> Literal["C", "F"]:
    """The order of a dense buffer into which these rows are copied fastest."""
    if not is_sparse(rows) and rows.strides[0] < rows.strides[1]:
        return "F"
    return "C"


def row_slice(values: Matrix, start: int, stop: int) -> Matrix:
    """`values[start:stop]` as a view; scipy's own slicing would copy."""
    if is_sparse(values):
        return _sparse_row_slice(values, start, stop)
    return values[start:stop]


def _sparse_row_slice(values: "csr_array", start: int, stop: int) -> "csr_array":
    if start == 0 and stop >= values.shape[0]:
        return values
    pointers = values.indptr[start : stop + 1]
    stored = slice(pointers[0], pointers[-1])
    rows = type(values)((len(pointers) - 1, values.shape[1]), dtype=values.dtype)
    rows.data = values.data[stored]
    rows.indices = values.indices[stored]
    rows.indptr = pointers - pointers[0]
    return rows


def tiles(values: Matrix, height: int) -> Iterator[tuple[slice, Matrix]]:
    """Each tile's slice and rows. The tiles are of even height, and at most `height` rows."""
    n_rows = values.shape[0]
    if not n_rows:
        return
    n_tiles = ceil_div(n_rows, height)
    height = ceil_div(n_rows, n_tiles)
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        yield slice(start, stop), row_slice(values, start, stop)


def take_columns(rows: Matrix, columns: np.ndarray) -> Matrix:
    """A copy of `rows[:, columns]`. Sparse rows stay canonical."""
    if is_sparse(rows):
        chosen = rows[:, columns]
        chosen.sort_indices()
        return chosen
    if rows.flags.c_contiguous:  # "clip" skips the bounds check, which makes `take` the faster
        return rows.take(columns, axis=1, mode="clip")
    return rows[:, columns]


def as_float64(rows: Matrix, copy: bool = True) -> tuple[Matrix, np.ndarray]:
    """Rows (n, d) in float64, and a view of their stored values: (n, d), or (nnz,) if sparse."""
    if is_sparse(rows):
        values = rows.data.astype(np.float64, copy=copy)
        sparse = type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
        return sparse, sparse.data
    dense = rows.astype(np.float64, copy=copy)
    return dense, dense


def row_sums(like: Matrix, values: np.ndarray) -> np.ndarray:
    """Sums by row (n,) of values that are laid out as the stored values of `like` (n, d)."""
    if is_sparse(like):
        sums = np.zeros(like.shape[0])
        has_values = np.diff(like.indptr) > 0
        sums[has_values] = np.add.reduceat(values, like.indptr[:-1][has_values])
        return sums
    return values.sum(axis=1)
