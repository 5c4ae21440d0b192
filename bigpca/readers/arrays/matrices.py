"""Dense and sparse matrices in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bigpca.readers.arrays.grids import SlicedGrid, unlabelled_source
from bigpca.readers.schema import Schema, check_numeric
from bigpca.readers.source import BLOCK_BYTES, Block, Source


def canonical(matrix: Any) -> Any:
    """A csr_array with sorted, unique indices. The caller's matrix is left as it is."""
    from scipy.sparse import csr_array

    rows = csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.astype(np.float64) if rows.dtype.kind in "iu" else rows.copy()  # sums may wrap
        rows.sum_duplicates()
    return rows


class SparseSource(Source):
    in_memory = True

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsr()
        self.n_rows, width = matrix.shape
        density = self.matrix.nnz / (matrix.shape[0] * width or 1)
        self.schema = Schema.plain(check_numeric(matrix.dtype, "the input"), width, density=density)
        self.step, self.read_bytes = 1, 4 * BLOCK_BYTES

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.matrix.shape[0] if stop is None else stop
        height = max(1, BLOCK_BYTES // self.schema.row_bytes)
        for top in range(start, stop, height):
            yield Block(canonical(self.matrix[top : min(top + height, stop)]))


def matrix_source(values: Any, sample_dims: Sequence[str | int] = ()) -> Source:
    if hasattr(values, "tocsr"):
        return SparseSource(values)
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return unlabelled_source(SlicedGrid(np.asarray(values)), sample_dims)
