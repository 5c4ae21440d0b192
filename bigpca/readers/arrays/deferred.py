"""Blocks of a dask collection, each a source of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bigpca.readers.arrays.array_source import SampledGrid
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.arrays.objects import object_grid
from bigpca.readers.decisions.axes import unlabelled_schema
from bigpca.readers.schema import Schema
from bigpca.readers.source import Absence, Block, Selection, Source
from bigpca.types import Matrix

if TYPE_CHECKING:
    import dask.array
    from dask.delayed import Delayed

LARGEST_BLOCK_BYTES = 128 << 20  # dask's own default for a chunk
ASSUMED_DENSITY = 0.1  # of sparse blocks: the true one is unknown until they are computed


class DeferredSource(Source):
    """Rows that dask computes. `reader` is picklable and makes a source of the computed value."""

    def __init__(
        self,
        deferred: "Delayed | None",
        reader: Callable[..., Source],
        schema: Schema,
        n_rows: int | None,
    ) -> None:
        self.deferred = deferred
        self.reader = reader
        self.schema = schema
        self.n_rows = n_rows
        self.absent = Absence()  # of the stored array that dask reads, where that is known
        self.step = n_rows or 1
        block_bytes = LARGEST_BLOCK_BYTES if n_rows is None else n_rows * schema.row_bytes
        self.read_bytes = 3 * block_bytes  # the block, and what dask made it from

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "deferred": None}  # it travels in the graph

    def absence(self) -> Absence:
        return self.absent

    def bind(self, value: object) -> Source:
        return self.reader(value)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        raise TypeError("a deferred source is read through `bind`")


def dask_sources(
    array: "dask.array.Array",
    selection: Selection,
    absence: Callable[[int], Absence] = lambda axis: Absence(),
) -> Sequence[DeferredSource]:
    """A source for each block of rows. Their lengths may be unknown, which dask marks with NaN.

    `absence` is as `Grid.absence`.
    """
    schema, axes = unlabelled_schema(
        array.shape, _real_dtype(array), selection.sample_dims, "the input"
    )
    first_axis = axes[0]
    if any(math.isnan(size) for axis, size in enumerate(array.shape) if axis != first_axis):
        return dask_sources(array.copy().compute_chunk_sizes(), selection)
    array = chunked_along_one_axis(array, first_axis)
    if has_sparse_blocks(array):
        block_schema = Schema.plain(schema.dtype, schema.n_features, density=ASSUMED_DENSITY)
    else:
        block_schema = schema
    reader = partial(_block_source, axes)
    sources = []
    for block, length in zip(array.to_delayed().ravel(), array.chunks[first_axis], strict=True):
        n_rows = None if math.isnan(length) else length * schema.slab_rows
        sources.append(DeferredSource(block, reader, block_schema, n_rows))
    share_absence(sources, absence(first_axis))
    return sources


def share_absence(sources: Sequence[DeferredSource], absent: Absence) -> None:
    """Give each of consecutive sources its part of what is absent from their first sample axis."""
    if not absent.chunks or not sources:
        return
    ranges = np.array(absent.rows, np.int64).reshape(-1, 2) * sources[0].schema.slab_rows
    first_row, chunks = 0, absent.chunks
    for source in sources:
        n_rows = source.n_rows or 0
        own = (ranges - first_row).clip(0, n_rows)
        source.absent = Absence(list(map(tuple, own[own[:, 0] < own[:, 1]].tolist())), chunks)
        first_row, chunks = first_row + n_rows, 0  # the chunks are counted once


def _real_dtype(array: "dask.array.Array") -> np.dtype:
    """That of the blocks' rows, once they are masked or widened. See `has_sparse_blocks`."""
    if isinstance(array._meta, np.ndarray):
        return object_grid(array._meta).dtype
    return array.dtype


def has_sparse_blocks(array: "dask.array.Array") -> bool:
    # `_meta` is an empty array of the blocks' type. dask has no public way to tell that type,
    # short of computing a block.
    return hasattr(array._meta, "nnz")


def chunked_along_one_axis(array: "dask.array.Array", axis: int) -> "dask.array.Array":
    """A dask array rechunked so that each block is whole on all axes but one."""
    other_axes = [other for other in range(array.ndim) if other != axis]
    if all(array.numblocks[other] == 1 for other in other_axes):
        return array
    chunks = dict.fromkeys(other_axes, -1)  # dask's mark for a whole axis
    slab_bytes = math.prod(array.shape[other] for other in other_axes) * array.dtype.itemsize
    if max(array.chunks[axis]) * slab_bytes > LARGEST_BLOCK_BYTES:
        chunks[axis] = max(1, LARGEST_BLOCK_BYTES // slab_bytes)
    return array.rechunk(chunks)


def _block_source(sample_axes: tuple[int, ...], block: Matrix) -> Source:
    """The rows of a computed block."""
    if isinstance(block, np.ndarray) and (block.ndim != 2 or sample_axes != (0,)):
        length = block.shape[sample_axes[0]]
        block = next(SampledGrid(object_grid(block), sample_axes).rows([0, length]))
    return matrix_source(block)
