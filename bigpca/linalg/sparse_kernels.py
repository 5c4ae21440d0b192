"""Compiled loops over CSR tiles. Importing numba is slow, so only large sparse jobs come here."""

from typing import Any

import numpy as np
from numba import njit

# Fused multiply-add is the only liberty: the order of every sum is as written.
compiled: Any = njit(cache=True, nogil=True, fastmath={"contract"})  # type: ignore[call-overload]
Array = np.ndarray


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
def scatter(
    pointers: Array,
    indices: Array,
    values: Array,
    roots: Array,
    dense: Array,
    sums: Array,
    upper: Array,
    cross: Array,
) -> None:
    """upper += triu(XᵀX) and cross += Xᵀ dense, one output row at a time, which stays cached."""
    starts = np.zeros(len(sums) + 1, np.int64)
    for column in indices:
        starts[column + 1] += 1
    starts = np.cumsum(starts)
    cursors = starts.copy()
    rows, places = np.empty_like(indices), np.empty_like(indices)
    for row in range(len(roots)):
        for at in range(pointers[row], pointers[row + 1]):
            cursor = cursors[indices[at]]
            rows[cursor], places[cursor] = row, at
            cursors[indices[at]] = cursor + 1
    for column in range(len(sums)):
        light, heavy = upper[column], cross[column]
        for entry in range(starts[column], starts[column + 1]):
            row, first = rows[entry], np.uint64(places[entry])
            value = values[first]
            sums[column] += value * roots[row]
            for at in range(first, pointers[row + 1]):
                light[indices[at]] += value * values[at]
            partner = dense[row]
            for slot in range(len(heavy)):
                heavy[slot] += value * partner[slot]


@compiled
def mirror(upper: Array) -> None:
    for left in range(0, len(upper), 16):
        for row in range(left, len(upper)):
            for column in range(left, min(left + 16, row)):
                upper[row, column] = upper[column, row]


@compiled
def times(pointers: Array, indices: Array, values: Array, matrix: Array) -> Array:
    """X @ matrix. Four entries at a time keep several cache misses in flight."""
    out = np.zeros((len(pointers) - 1, matrix.shape[1]), matrix.dtype)
    for row in range(len(out)):
        total, at, stop = out[row], np.int64(pointers[row]), np.int64(pointers[row + 1])
        while at + 4 <= stop:
            a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
            p, q = matrix[indices[at]], matrix[indices[at + 1]]
            r, s = matrix[indices[at + 2]], matrix[indices[at + 3]]
            for j in range(len(total)):
                total[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]
            at += 4
        for rest in range(at, stop):
            a, p = values[rest], matrix[indices[rest]]
            for j in range(len(total)):
                total[j] += a * p[j]
    return out


@compiled
def add_transposed_times(
    pointers: Array, indices: Array, values: Array, matrix: Array, out: Array
) -> None:
    """out += Xᵀ @ matrix."""
    for row in range(len(matrix)):
        factor = matrix[row]
        for at in range(pointers[row], pointers[row + 1]):
            value, total = values[at], out[indices[at]]
            for j in range(len(factor)):
                total[j] += value * factor[j]
