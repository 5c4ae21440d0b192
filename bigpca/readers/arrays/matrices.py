"""Dense and sparse matrices in memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.objects import object_grid
from bigpca.readers.decisions.axes import SampleDims
from bigpca.readers.schema import Schema, check_numeric
from bigpca.readers.source import BLOCK_BYTES, Block, Source

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix


def canonical(matrix: "csr_array | csr_matrix") -> "csr_array":
    """A csr_array with sorted, unique indices. The caller's matrix is left as it is."""
    from scipy.sparse import csr_array

    rows = csr_array(matrix)
    if not rows.has_canonical_format:
        may_overflow = rows.dtype.kind in "iu"  # as duplicates are summed
        rows = rows.astype(np.float64) if may_overflow else rows.copy()
        rows.sum_duplicates()
    return rows


class SparseSource(Source):
    """A scipy matrix (n, d) in compressed-row form."""

    in_memory = True

    def __init__(self, matrix: "csr_array | csr_matrix") -> None:
        n_rows, n_features = matrix.shape
        dtype = check_numeric(matrix.dtype, "the input")
        density = matrix.nnz / max(1, n_rows * n_features)
        self.matrix = matrix
        self.schema = Schema.plain(dtype, n_features, density=density)
        self.n_rows = n_rows
        self.step = 1
        self.read_bytes = 4 * BLOCK_BYTES  # the last block and the next, and a sorted copy of each

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.matrix.shape[0] if stop is None else stop
        block_rows = max(1, BLOCK_BYTES // self.schema.row_bytes)
        for first in range(start, stop, block_rows):
            yield Block(canonical(self.matrix[first : min(first + block_rows, stop)]))


def matrix_source(values: object, sample_dims: SampleDims = ()) -> Source:
    """The rows of a sparse matrix, or of anything that numpy makes an array of."""
    if hasattr(values, "tocsr"):
        return SparseSource(values.tocsr())
    return unlabelled_source(object_grid(values), sample_dims)
