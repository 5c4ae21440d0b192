"""`Grid`: all that a format has to implement for its dense arrays to be read as rows."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.regions import Indices, Region
from bigpca.readers.source import Absence, Stamp

if TYPE_CHECKING:
    import xarray
    import zarr


class Grid(ABC):
    """A stored N-d array that can be read by regions. Picklable and safe across threads."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]  # the shape of the smallest region that can be read by itself
    in_memory = False  # as `Source.in_memory`
    small_reads = False  # as `Source.small_reads`
    reading_rules: tuple[str, ...] = ()  # as `Source.reading_rules`
    # All that will be read of it: `stamp` and `absence` may ignore the other chunks.
    wanted: Indices = MappingProxyType({})

    @abstractmethod
    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Each region's values in turn, valid until the next. Their dtype may be narrower."""

    def read_bytes(self, region_bytes: int) -> int:
        """The memory that reading a region of this size takes, the result included."""
        # The last region and the next, and a chunk both as stored and decoded.
        return 2 * region_bytes + 2 * self.chunk_bytes

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    def chunk_starts(self, axis: int) -> Sequence[int]:
        """The indices at which chunks begin. They are at most `chunks[axis]` apart."""
        return range(0, self.shape[axis], max(1, self.chunks[axis]))

    def expect_only(self, wanted: Indices) -> None:
        self.wanted = wanted

    def along(self, axis: int, start: int, stop: int) -> Region:
        """The region that is whole on all axes but one."""
        region = [slice(0, size) for size in self.shape]
        region[axis] = slice(start, stop)
        return tuple(region)

    def read_all(self) -> np.ndarray:
        """A copy of all the values, for a small grid."""
        everything = tuple(slice(0, size) for size in self.shape)
        [values] = [np.array(part, self.dtype) for part in self.regions([everything])]
        return values

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """As `Source.stamp`, for `length` indices of an axis. None leaves it to the file's."""
        return None

    def absence(self, axis: int) -> Absence:
        """As `Source.absence`, in indices of an axis."""
        return Absence()

    def linked_files(self) -> Sequence[Location]:
        """The files outside its own that hold its values, such as an HDF5 link's target."""
        return ()


def linked_revision(grids: Iterable[Grid]) -> str:
    """As `Source.revision`: it changes when any of their linked files does."""
    entries = [file.stat() for grid in grids for file in grid.linked_files()]
    return hashlib.sha256(repr(entries).encode()).hexdigest()[:32] if entries else ""


class ConvertedGrid(Grid):
    """Another grid's values, each turned into one of this `dtype` by the subclass's `regions`."""

    def __init__(self, stored: Grid, dtype: np.dtype) -> None:
        self.stored = stored
        self.dtype = dtype
        self.shape = stored.shape
        self.chunks = stored.chunks
        self.in_memory = stored.in_memory
        self.small_reads = stored.small_reads
        self.reading_rules = stored.reading_rules

    def read_bytes(self, region_bytes: int) -> int:
        stored_bytes = math.ceil(region_bytes * self.stored.dtype.itemsize / self.dtype.itemsize)
        copies = 2 if self.in_memory else 1  # fresh arrays, or one buffer
        return self.stored.read_bytes(stored_bytes) + copies * region_bytes

    def chunk_starts(self, axis: int) -> Sequence[int]:
        has_same_axes = self.shape == self.stored.shape
        return self.stored.chunk_starts(axis) if has_same_axes else super().chunk_starts(axis)

    def expect_only(self, wanted: Indices) -> None:
        self.stored.expect_only(wanted)

    def output(self, shape: tuple[int, ...]) -> AbstractContextManager[np.ndarray]:
        """Room for a converted region. Those of a grid in memory have to stay valid."""
        if self.in_memory:
            return nullcontext(np.empty(shape, self.dtype))
        return borrowed(shape, self.dtype)

    def stamp(self, axis: int, length: int) -> Stamp | None:
        return self.stored.stamp(axis, length)

    def absence(self, axis: int) -> Absence:
        return self.stored.absence(axis)

    def linked_files(self) -> Sequence[Location]:
        return self.stored.linked_files()


class SlicedGrid(Grid):
    """An array object that slices as numpy does."""

    def __init__(
        self,
        values: "np.ndarray | zarr.Array | xarray.Variable",
        chunks: tuple[int, ...] | None = None,
    ) -> None:
        self.values = values
        self.shape = values.shape
        self.dtype = values.dtype
        self.chunks = chunks or (1,) * values.ndim
        self.in_memory = isinstance(values, np.ndarray)

    def read_bytes(self, region_bytes: int) -> int:
        if self.in_memory:
            return 1  # a view costs nothing, but a source's `read_bytes` must be positive
        return super().read_bytes(region_bytes)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        return (np.asarray(self.values[region]) for region in regions)
