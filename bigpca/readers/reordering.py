"""A source's blocks with their columns in a data set's order. Sparse ones stay sparse."""

from collections.abc import Iterator

import numpy as np

from bigpca.matrices import is_sparse, take_columns, tiles
from bigpca.readers.decisions.labels import LACKING
from bigpca.readers.decisions.values import float_holding
from bigpca.readers.source import Block
from bigpca.types import Matrix


def reordered(
    blocks: Iterator[Block], order: np.ndarray, height: int, blank: float
) -> Iterator[Block]:
    """These columns of each block, up to `height` rows at a time. Those LACKING are `blank`."""
    for values, weights, labels in blocks:
        for rows, piece in tiles(values, height):
            yield Block(
                _in_order(piece, order, blank),
                weights=None if weights is None else weights[rows],
                labels=None if labels is None else labels[rows],
            )


def _in_order(values: Matrix, order: np.ndarray, blank: float) -> Matrix:
    lacking = np.flatnonzero(order == LACKING)
    if is_sparse(values):  # LACKING is -1, which picks a last column of zeros that costs nothing
        n_rows, width = values.shape
        values = type(values)((values.data, values.indices, values.indptr), (n_rows, width + 1))
    columns = take_columns(values, order)
    if len(lacking) and np.isnan(blank):
        columns = columns.astype(float_holding(columns.dtype), copy=False)
        columns[:, lacking] = blank
    elif len(lacking) and not is_sparse(columns):
        columns[:, lacking] = blank
    return columns
