"""A source's blocks with their columns in a data set's order. Sparse ones stay sparse."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bigpca.readers.decisions.labels import LACKING
from bigpca.readers.decisions.values import float_holding
from bigpca.readers.source import Block

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def reordered(
    blocks: Iterator[Block], order: np.ndarray, height: int, blank: float
) -> Iterator[Block]:
    """These columns of each block, copied `height` rows at a time. Those LACKING are `blank`."""
    lacking = np.flatnonzero(order == LACKING)
    for values, weights, labels in blocks:
        # Cutting a sparse block copies it, and most are only a little taller than `height`.
        step = height if isinstance(values, np.ndarray) else height * 3 // 2
        for start in range(0, values.shape[0], step):
            rows = slice(start, start + step)
            piece = values if values.shape[0] <= step else values[rows]
            columns = (
                _dense(piece, order) if isinstance(piece, np.ndarray) else _sparse(piece, order)
            )
            if len(lacking) and np.isnan(blank):
                columns = columns.astype(float_holding(columns.dtype), copy=False)
                columns[:, lacking] = blank
            elif len(lacking) and isinstance(columns, np.ndarray):
                columns[:, lacking] = blank
            yield Block(
                columns,
                weights=None if weights is None else weights[rows],
                labels=None if labels is None else labels[rows],
            )


def _dense(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    if values.flags.c_contiguous:
        return values.take(order, axis=1, mode="clip")  # which skips the bounds check
    return values[:, order]


def _sparse(values: "csr_array", order: np.ndarray) -> "csr_array":
    """LACKING is -1, which picks a last column of zeros that costs nothing to add."""
    n_rows, width = values.shape
    padded = type(values)((values.data, values.indices, values.indptr), shape=(n_rows, width + 1))
    columns = padded[:, order]
    if (np.diff(order[order != LACKING]) > 0).all():
        columns.has_sorted_indices = True
    columns.sort_indices()  # blocks are canonical
    return columns
