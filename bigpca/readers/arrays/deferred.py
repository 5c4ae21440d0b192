"""Blocks of a dask collection, each a source of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bigpca.readers.arrays.grids import SlicedGrid, Variable, unlabelled_layout
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Selection, Source

LARGEST_BLOCK = 128 << 20


class DeferredSource(Source):
    """Rows that dask computes. `reader` is picklable and makes a source of the computed value."""

    def __init__(
        self,
        deferred: Any,
        reader: Callable[[Any], Source],
        schema: Schema,
        n_rows: int | None,
    ) -> None:
        self.deferred, self.reader, self.schema, self.n_rows = deferred, reader, schema, n_rows
        self.step = n_rows or 1
        block_bytes = LARGEST_BLOCK if n_rows is None else n_rows * schema.row_bytes
        self.read_bytes = 3 * block_bytes  # the block, and what dask made it from

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "deferred": None}  # it travels in the graph

    def bind(self, value: Any) -> Source:
        return self.reader(value)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        raise TypeError("a deferred source is read through `bind`")


def _as_rows(axes: tuple[int, ...], block: Any) -> Source:
    if isinstance(block, np.ndarray) and (block.ndim != 2 or axes != (0,)):
        block = next(Variable(SlicedGrid(block), axes).rows([0, block.shape[axes[0]]]))
    return matrix_source(block)


def row_blocks(array: Any, axis: int) -> Any:
    """A dask array rechunked so that each block is whole on all axes but one."""
    whole: dict[int, Any] = {i: -1 for i in range(array.ndim) if i != axis}
    if all(array.numblocks[i] == 1 for i in whole):
        return array
    slab_bytes = math.prod(array.shape[i] for i in whole) * array.dtype.itemsize
    if max(array.chunks[axis]) * slab_bytes > LARGEST_BLOCK:
        whole[axis] = max(1, LARGEST_BLOCK // slab_bytes)
    return array.rechunk(whole)


def dask_sources(array: Any, selection: Selection) -> Sequence[Source]:
    schema, axes = unlabelled_layout(array.shape, array.dtype, selection.sample_dims, "the input")
    if any(math.isnan(size) for i, size in enumerate(array.shape) if i != axes[0]):
        return dask_sources(array.copy().compute_chunk_sizes(), selection)
    array = row_blocks(array, axes[0])
    lengths = [None if math.isnan(n) else n * schema.slab_rows for n in array.chunks[axes[0]]]
    if hasattr(array._meta, "nnz"):
        # The share of stored values is unknown until a block is computed.
        schema = Schema.plain(schema.dtype, schema.n_features, density=0.1)
    reader = partial(_as_rows, axes)
    blocks = zip(array.to_delayed().ravel(), lengths, strict=True)
    return [DeferredSource(block, reader, schema, length) for block, length in blocks]
