"""Compiled loops over CSR tiles. Importing numba is slow, so only large sparse jobs come here.

A tile X (n, d) is passed as its `pointers` (n + 1,), `indices` (nnz,) and `values` (nnz,). Each
row's indices are sorted and distinct.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from scipy.sparse import csr_array

P = ParamSpec("P")
R = TypeVar("R")
Array = np.ndarray

CACHE_BYTES = 448 << 10  # of a dense matrix, worked on at a time
# Every band is another walk over the rows, which pays only if a row has about this many entries
# in each. Both are empirical, and affect only speed.
ENTRIES_PER_BAND = 24
ENTRIES_PER_TRANSPOSED_BAND = 8
MIRROR_COLUMNS = 16  # transposed at a time, so that they stay in cache
ONE, TWO, THREE, FOUR = map(np.uint64, (1, 2, 3, 4))  # a plain int would make an index signed


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Fused multiply-add is the only liberty: the order of every sum is as written.

    numba keeps the machine code beside this file, or in the user's cache if that is read-only.
    """
    try:
        return njit(function, cache=True, nogil=True, fastmath={"contract"})
    except RuntimeError:  # it can write to neither, so each process compiles for itself
        return njit(function, nogil=True, fastmath={"contract"})


def csr_arrays(tile: "csr_array", dtype: DTypeLike) -> tuple[Array, Array, Array]:
    """Pointers, indices and values, in the few types that are compiled."""
    # Unsigned indices need no wraparound check.
    indices = np.ascontiguousarray(tile.indices, np.int32).view(np.uint32)
    return tile.indptr.astype(np.uint64), indices, np.ascontiguousarray(tile.data, dtype)


@compiled
def split(
    pointers: Array,
    indices: Array,
    values: Array,
    roots: Array,
    slots: Array,
    origin: Array,
    dense: Array,
) -> tuple[Array, Array, Array]:
    """Split X, with its rows scaled by `roots` (n,), into dense and sparse columns.

    The h columns whose `slots` (d,) are not -1 go into `dense` (n, ≥ h), less `origin` (h,). The
    other columns are returned as pointers, indices and values.
    """
    sparse_pointers = np.zeros_like(pointers)
    sparse_indices, sparse_values = np.empty_like(indices), np.empty_like(values)
    count = 0
    for row in range(len(roots)):
        for slot in range(len(origin)):
            dense[row, slot] = -origin[slot] * roots[row]
        for at in range(pointers[row], pointers[row + 1]):
            slot = slots[indices[at]]
            if slot >= 0:
                dense[row, slot] = (values[at] - origin[slot]) * roots[row]
            else:
                sparse_indices[count] = indices[at]
                sparse_values[count] = values[at] * roots[row]
                count += 1
        sparse_pointers[row + 1] = count
    return sparse_pointers, sparse_indices[:count], sparse_values[:count]


@compiled
def by_columns(pointers: Array, indices: Array, width: int) -> tuple[Array, Array, Array]:
    """X by columns: their starts (d + 1,), and each entry's row and place in `values` (nnz,)."""
    # A counting sort. Counting two places along makes starts[c + 1] the cursor of column c, which
    # ends up at the start of column c + 1.
    counts = np.zeros(width + 2, np.uint64)
    for column in indices:
        counts[column + 2] += 1
    starts = np.cumsum(counts)
    rows, places = np.empty_like(indices), np.empty_like(indices)
    for row in range(len(pointers) - 1):
        for at in range(pointers[row], pointers[row + 1]):
            cursor = starts[indices[at] + 1]
            rows[cursor], places[cursor] = row, at
            starts[indices[at] + 1] += 1
    return starts[:-1], rows, places


@compiled
def add_scatter(pointers: Array, indices: Array, values: Array, upper: Array) -> None:
    """upper (d, d) += triu(XᵀX), one output row at a time, which stays cached."""
    starts, rows, places = by_columns(pointers, indices, len(upper))
    for column in range(len(upper)):
        total = upper[column]
        for entry in range(starts[column], starts[column + 1]):
            at, stop = np.uint64(places[entry]), pointers[rows[entry] + 1]
            value = values[at]
            # A row's indices differ, so four loads need not wait for each other's stores.
            while at + FOUR <= stop:
                p, q, r, s = indices[at], indices[at + ONE], indices[at + TWO], indices[at + THREE]
                a, b = total[p] + value * values[at], total[q] + value * values[at + ONE]
                c, d = total[r] + value * values[at + TWO], total[s] + value * values[at + THREE]
                total[p], total[q], total[r], total[s] = a, b, c, d
                at += FOUR
            for rest in range(at, stop):
                total[indices[rest]] += value * values[rest]


@compiled
def mirror(upper: Array) -> None:
    """Copy the upper triangle of a matrix (d, d) into the lower one."""
    for left in range(0, len(upper), MIRROR_COLUMNS):
        for row in range(left, len(upper)):
            for column in range(left, min(left + MIRROR_COLUMNS, row)):
                upper[row, column] = upper[column, row]


@compiled
def add_times(pointers: Array, indices: Array, values: Array, matrix: Array, out: Array) -> None:
    """out (n, b) += X @ matrix (d, b), one band of the matrix at a time, which stays cached."""
    cursors = pointers[:-1].copy()  # each row's next entry
    width = matrix.shape[1]
    worthwhile = len(values) // (ENTRIES_PER_BAND * len(out) + 1)
    bands = min(matrix.nbytes // CACHE_BYTES, worthwhile) + 1
    for band in range(1, bands + 1):
        band_stop = len(matrix) * band // bands
        for row in range(len(out)):
            at, stop = cursors[row], pointers[row + 1]
            # Four entries at a time save three in four of the loads and stores of `out`.
            while at + FOUR <= stop and indices[at] < band_stop:
                a, b, c, d = values[at], values[at + ONE], values[at + TWO], values[at + THREE]
                p, q, r, s = indices[at], indices[at + ONE], indices[at + TWO], indices[at + THREE]
                for j in range(width):
                    out[row, j] += (
                        a * matrix[p, j] + b * matrix[q, j] + c * matrix[r, j] + d * matrix[s, j]
                    )
                at += FOUR
            while at < stop and band == bands:  # the last one to three entries of the row
                a, p = values[at], indices[at]
                for j in range(width):
                    out[row, j] += a * matrix[p, j]
                at += ONE
            cursors[row] = at


@compiled
def add_transposed_times(
    pointers: Array, indices: Array, values: Array, matrix: Array, out: Array
) -> None:
    """out (d, b) += Xᵀ @ matrix (n, b), one band of `out` at a time."""
    cursors = pointers[:-1].copy()  # each row's next entry
    width = matrix.shape[1]
    worthwhile = len(values) // (ENTRIES_PER_TRANSPOSED_BAND * len(matrix) + 1)
    bands = min(out.nbytes // CACHE_BYTES, worthwhile) + 1
    for band in range(1, bands + 1):
        band_stop = len(out) * band // bands
        for row in range(len(matrix)):
            at, stop = cursors[row], pointers[row + 1]
            # Two entries at a time share their loads of `matrix`.
            while at + TWO <= stop and indices[at] < band_stop:
                a, b = values[at], values[at + ONE]
                first, second = out[indices[at]], out[indices[at + ONE]]
                for j in range(width):
                    factor = matrix[row, j]
                    first[j] += a * factor
                    second[j] += b * factor
                at += TWO
            if at < stop and band == bands:  # the last entry of the row
                a, first = values[at], out[indices[at]]
                for j in range(width):
                    first[j] += a * matrix[row, j]
            cursors[row] = at
