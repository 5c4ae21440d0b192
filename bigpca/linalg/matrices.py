"""What dense and sparse rows have in common."""

from typing import Any

import numpy as np


def is_sparse(values: Any) -> bool:
    return hasattr(values, "indptr")


def densified(values: Any) -> np.ndarray:
    return values.toarray() if is_sparse(values) else values


def row_slice(values: Any, start: int, stop: int) -> Any:
    """Rows as a view; scipy's own slicing would copy them."""
    if not is_sparse(values):
        return values[start:stop]
    if start == 0 and stop >= values.shape[0]:
        return values
    pointers = values.indptr[start : stop + 1]
    stored = slice(pointers[0], pointers[-1])
    rows = type(values)((len(pointers) - 1, values.shape[1]), dtype=values.dtype)
    rows.data, rows.indices = values.data[stored], values.indices[stored]
    rows.indptr = pointers - pointers[0]
    return rows


def tiles(values: Any, height: int) -> Any:
    """Each tile's slice and rows, in tiles of even height."""
    count = -(-values.shape[0] // height)
    height = -(-values.shape[0] // count) if count else 1
    for start in range(0, values.shape[0], height):
        yield slice(start, start + height), row_slice(values, start, start + height)


def as_float64(rows: Any, copy: bool = True) -> tuple[Any, np.ndarray]:
    """The rows in float64, and their stored values."""
    if not is_sparse(rows):
        rows = rows.astype(np.float64, copy=copy)
        return rows, rows
    values = rows.data.astype(np.float64, copy=copy)
    rows = type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
    return rows, rows.data


def row_sums(like: Any, values: np.ndarray) -> np.ndarray:
    """Sums by row of values that are laid out as those of `like`."""
    if not is_sparse(like):
        return values.sum(axis=1)
    sums, stored = np.zeros(like.shape[0]), np.diff(like.indptr) > 0
    sums[stored] = np.add.reduceat(values, like.indptr[:-1][stored])
    return sums
