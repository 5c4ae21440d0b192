"""Blocks of a dask collection, each a source of its own."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.readers.arrays.array_source import SampledGrid
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.arrays.objects import object_grid
from bigpca.readers.arrays.tall_chunks import RowsOf, TallChunks, real_dtype
from bigpca.readers.decisions.axes import unlabelled_schema
from bigpca.readers.schema import Schema
from bigpca.readers.source import Absence, Block, Selection, Source
from bigpca.types import Matrix

if TYPE_CHECKING:
    import dask.array
    from dask.delayed import Delayed

LARGEST_BLOCK_BYTES = 128 << 20  # dask's own default for a chunk
BLOCK_COPIES = 3  # the block, and what dask made it from
SMALL_BLOCKS_BYTES = 32 << 20  # a task takes small blocks together: `Dataset.partitions`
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
        self.read_bytes = BLOCK_COPIES * block_bytes
        self.tall_chunks: TallChunks | None = None  # that it is cut from
        self.first_slab = 0  # among theirs

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "deferred": None, "tall_chunks": None}  # they travel in the graph

    def thinly_from(self, deferred: "Delayed | None") -> Self:
        """The same rows, from a value for which this process holds no row of chunks."""
        source = copy.copy(self)
        source.deferred, source.read_bytes = deferred, self.relayout_bytes or self.read_bytes
        source.relayout_bytes = None
        return source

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
        array.shape, real_dtype(array), selection.sample_dims, "the input"
    )
    first_axis = axes[0]
    if any(math.isnan(size) for axis, size in enumerate(array.shape) if axis != first_axis):
        return dask_sources(array.copy().compute_chunk_sizes(), selection)
    original = RowsOf(array, first_axis)
    array = chunked_along_one_axis(original, largest_block_bytes(selection))
    if has_sparse_blocks(array):
        block_schema = Schema.plain(schema.dtype, schema.n_features, density=ASSUMED_DENSITY)
    else:
        block_schema = schema
    reader = partial(_block_source, axes)
    sources = []
    for block, length in zip(array.to_delayed().ravel(), array.chunks[first_axis], strict=True):
        n_rows = None if math.isnan(length) else length * schema.slab_rows
        sources.append(DeferredSource(block, reader, block_schema, n_rows))
    count_held_blocks(
        sources, None if has_sparse_blocks(array) else TallChunks([original], _itself)
    )
    share_absence(sources, absence(first_axis))
    return sources


def _itself(block: np.ndarray) -> np.ndarray:
    return block


def count_held_blocks(
    sources: Sequence[DeferredSource], chunks: TallChunks | None, cache_bytes: int = 0
) -> None:
    """Add to `read_bytes` of consecutive sources what dask holds besides each one's own block."""
    lengths = [source.n_rows for source in sources if source.n_rows is not None]
    if len(lengths) < len(sources) or not any(lengths):
        return
    schema = sources[0].schema
    together = min(SMALL_BLOCKS_BYTES, sum(lengths) * schema.row_bytes)
    row_of_chunks = chunks.row_of_chunks_bytes(max(lengths) // schema.slab_rows) if chunks else 0
    first_row = 0
    for source, n_rows in zip(sources, lengths, strict=True):
        other_blocks = max(0, together - n_rows * schema.row_bytes)
        source.read_bytes += BLOCK_COPIES * other_blocks + cache_bytes
        if chunks and row_of_chunks:
            source.tall_chunks, source.first_slab = chunks, first_row // schema.slab_rows
            # To write a chunk takes as much as to read a block, and a copy with its rows in order.
            to_write = (BLOCK_COPIES + 1) * chunks.chunk_bytes + cache_bytes
            source.relayout_bytes = max(source.read_bytes, to_write)
            source.read_bytes += 2 * row_of_chunks  # the chunks, and the pieces cut from them
        first_row += n_rows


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


def has_sparse_blocks(array: "dask.array.Array") -> bool:
    # `_meta` is an empty array of the blocks' type. dask has no public way to tell that type,
    # short of computing a block.
    return hasattr(array._meta, "nnz")


def largest_block_bytes(selection: Selection) -> int:
    """Not a share of the budget, or the budget that a refusal names would be too small in turn."""
    return SMALL_BLOCKS_BYTES if selection.memory else LARGEST_BLOCK_BYTES


def chunked_along_one_axis(rows: RowsOf, most_bytes: int) -> "dask.array.Array":
    """The array rechunked so that each block is whole on all axes but that of the rows."""
    array, axis = rows
    other_axes = [other for other in range(array.ndim) if other != axis]
    if all(array.numblocks[other] == 1 for other in other_axes):
        return array
    chunks: dict[int, int | tuple[int, ...]] = dict.fromkeys(other_axes, -1)  # -1 is a whole axis
    if max(array.chunks[axis]) * rows.slab_bytes > most_bytes:
        # No band crosses from one row of chunks into the next, or both would be held.
        most = max(1, most_bytes // rows.slab_bytes)
        lengths = array.chunks[axis]
        chunks[axis] = tuple(min(most, n - at) for n in lengths for at in range(0, n, most))
    return array.rechunk(chunks)


def _block_source(sample_axes: tuple[int, ...], block: Matrix) -> Source:
    """The rows of a computed block."""
    if isinstance(block, np.ndarray) and (block.ndim != 2 or sample_axes != (0,)):
        length = block.shape[sample_axes[0]]
        block = next(SampledGrid(object_grid(block), sample_axes).rows([0, length]))
    return matrix_source(block)
