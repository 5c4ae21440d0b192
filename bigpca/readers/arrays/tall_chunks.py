"""dask arrays whose chunks are taller than a band of whole rows can be.

To cut such bands, dask holds a whole row of chunks. Where that does not fit, each chunk is written
to scratch space as it is computed, and the bands are read from there.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.filesystem import Location
from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.arrays.objects import object_grid
from bigpca.readers.arrays.regions import Region
from bigpca.readers.arrays.scratch import ScratchGrid

if TYPE_CHECKING:
    import dask.array
    from dask.delayed import Delayed


class RowsOf(NamedTuple):
    """A dask array, and its first sample axis."""

    array: "dask.array.Array"
    axis: int

    @property
    def slab_bytes(self) -> int:
        others = (size for axis, size in enumerate(self.array.shape) if axis != self.axis)
        return int(math.prod(others) * self.array.dtype.itemsize)

    @property
    def tallest_chunk(self) -> int:
        return int(max(self.array.chunks[self.axis]))

    @property
    def is_in_memory(self) -> bool:
        """Whether its chunks are there already, as those of a numpy array are."""
        first = self.array.dask.get((self.array.name, *[0] * self.array.ndim))
        return isinstance(getattr(first, "value", first), np.ndarray)


@dataclass(frozen=True, eq=False)
class TallChunks:
    """`pack` makes a band's value from a block of each array."""

    arrays: Sequence[RowsOf]
    pack: Callable[..., object]

    def row_of_chunks_bytes(self, band_slabs: int) -> int:
        """What dask holds while it cuts bands of so many slabs."""
        taller = [rows for rows in self.arrays if rows.tallest_chunk > band_slabs]
        return sum(rows.tallest_chunk * rows.slab_bytes for rows in taller if not rows.is_in_memory)

    @property
    def chunk_bytes(self) -> int:
        return max(math.prod(array.chunksize) * array.dtype.itemsize for array, _ in self.arrays)

    def copies(self, folder: Location) -> list["ChunkCopy"]:
        return [ChunkCopy(folder / str(number), rows) for number, rows in enumerate(self.arrays)]

    def fill(self, copies: Sequence["ChunkCopy"], threads: int) -> None:
        """In one graph, so that what the chunks have in common is computed once."""
        import dask.array

        with ThreadPoolExecutor(threads) as pool:
            arrays = [array for array, _ in self.arrays]
            dask.array.store(arrays, copies, lock=False, scheduler="threads", pool=pool)  # type: ignore[arg-type]

    def band(self, copies: Sequence["ChunkCopy"], start: int, stop: int) -> "Delayed":
        from dask.delayed import delayed

        return delayed(partial(_read_band, self.pack, copies, start, stop))()


def _read_band(
    pack: Callable[..., object], copies: Sequence["ChunkCopy"], start: int, stop: int
) -> object:
    blocks = []
    for copy in copies:
        blocks += [np.array(block) for block in copy.regions([copy.along(copy.axis, start, stop)])]
    return pack(*blocks)


def real_dtype(array: "dask.array.Array") -> np.dtype:
    """That of the blocks' rows, once they are masked or widened. `_meta` is an empty block."""
    if isinstance(array._meta, np.ndarray):
        return object_grid(array._meta).dtype
    return array.dtype


class ChunkCopy(ScratchGrid):
    """A file for each chunk of a dask array, however uneven those are."""

    def __init__(self, folder: Location, rows: RowsOf) -> None:
        dtype = real_dtype(rows.array).newbyteorder("=")
        form = SlicedGrid(np.broadcast_to(np.empty((), dtype), rows.array.shape))
        super().__init__(folder, form, rows.axis, thickness=1)
        edges = (itertools.accumulate(lengths, initial=0) for lengths in rows.array.chunks)
        self._file_starts = [sorted(set(each))[:-1] for each in edges]  # a chunk may be empty

    def __setitem__(self, region: Region, chunk: np.ndarray) -> None:
        grid = object_grid(chunk)
        [values] = grid.regions([grid.along(0, 0, len(chunk))])
        self.fill(_OneRegion(values), region)


class _OneRegion(SlicedGrid):
    """The values of the one region that it will be asked for."""

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        yield np.asarray(self.values)
