"""Compiled loops over CSR tiles. Importing numba is slow, so only large sparse jobs come here."""

from typing import Any

import numpy as np
from numba import njit

# Fused multiply-add is the only liberty: the order of every sum is as written.
compiled: Any = njit(cache=True, nogil=True, fastmath={"contract"})  # type: ignore[call-overload]
Array = np.ndarray
CACHE_BYTES = 256 << 10
ONE, TWO, THREE, FOUR = map(np.uint64, (1, 2, 3, 4))  # a plain int would make an index signed


def arrays(tile: Any, dtype: Any) -> tuple[Array, Array, Array]:
    """A tile in the few types that are compiled. Unsigned indices need no wraparound check."""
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
    """Scale rows by `roots`; centre the columns that have a slot into `dense`; return the rest."""
    light_pointers = np.zeros_like(pointers)
    light_indices, light_values = np.empty_like(indices), np.empty_like(values)
    count = 0
    for row in range(len(roots)):
        for slot in range(len(origin)):
            dense[row, slot] = -origin[slot] * roots[row]
        for at in range(pointers[row], pointers[row + 1]):
            slot = slots[indices[at]]
            if slot >= 0:
                dense[row, slot] = (values[at] - origin[slot]) * roots[row]
            else:
                light_indices[count], light_values[count] = indices[at], values[at] * roots[row]
                count += 1
        light_pointers[row + 1] = count
    return light_pointers, light_indices[:count], light_values[:count]


@compiled
def by_columns(pointers: Array, indices: Array, width: int) -> tuple[Array, Array, Array]:
    """Each column's start, then for its entries in turn their rows and places in the CSR arrays."""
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
    """upper += triu(XᵀX), one output row at a time, which stays cached."""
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
    for left in range(0, len(upper), 16):
        for row in range(left, len(upper)):
            for column in range(left, min(left + 16, row)):
                upper[row, column] = upper[column, row]


@compiled
def add_times(pointers: Array, indices: Array, values: Array, matrix: Array, out: Array) -> None:
    """out += X @ matrix, one band of the matrix at a time, which stays cached."""
    cursors, width = pointers[:-1].astype(np.int64), matrix.shape[1]
    bands = min(matrix.nbytes // CACHE_BYTES, len(values) // (24 * len(out) + 1)) + 1
    for band in range(1, bands + 1):
        edge = len(matrix) * band // bands
        for row in range(len(out)):
            at, stop = cursors[row], np.int64(pointers[row + 1])
            # Four entries at a time save three in four of the loads and stores of `out`.
            while at + 4 <= stop and indices[at] < edge:
                a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
                p, q, r, s = indices[at], indices[at + 1], indices[at + 2], indices[at + 3]
                for j in range(width):
                    out[row, j] += (
                        a * matrix[p, j] + b * matrix[q, j] + c * matrix[r, j] + d * matrix[s, j]
                    )
                at += 4
            while at < stop and band == bands:
                a, p = values[at], indices[at]
                for j in range(width):
                    out[row, j] += a * matrix[p, j]
                at += 1
            cursors[row] = at


@compiled
def add_transposed_times(
    pointers: Array, indices: Array, values: Array, matrix: Array, out: Array
) -> None:
    """out += Xᵀ @ matrix, one band of `out` at a time."""
    cursors, width = pointers[:-1].astype(np.int64), matrix.shape[1]
    bands = min(out.nbytes // CACHE_BYTES, len(values) // (8 * len(matrix) + 1)) + 1
    for band in range(1, bands + 1):
        edge = len(out) * band // bands
        for row in range(len(matrix)):
            at, stop = cursors[row], np.int64(pointers[row + 1])
            while at < stop and indices[at] < edge:
                a, p = values[at], indices[at]
                for j in range(width):
                    out[p, j] += a * matrix[row, j]
                at += 1
            cursors[row] = at
