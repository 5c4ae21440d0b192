"""`Grid`: all that a format has to implement for its dense arrays to be read as rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bigpca.readers.arrays.regions import Region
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

    @abstractmethod
    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Each region's values in turn, valid until the next."""

    def read_bytes(self, region_bytes: int) -> int:
        """The memory that reading a region of this size takes, the result included."""
        # The last region and the next, and a chunk both as stored and decoded.
        return 2 * region_bytes + 2 * self.chunk_bytes

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    def along(self, axis: int, start: int, stop: int) -> Region:
        """The region that is whole on all axes but one."""
        region = [slice(0, size) for size in self.shape]
        region[axis] = slice(start, stop)
        return tuple(region)

    def read_all(self) -> np.ndarray:
        """A copy of all the values, for a small grid."""
        everything = tuple(slice(0, size) for size in self.shape)
        [values] = [np.array(part) for part in self.regions([everything])]
        return values

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """As `Source.stamp`, for `length` indices of an axis. None leaves it to the file's."""
        return None

    def absence(self, axis: int) -> Absence:
        """As `Source.absence`, in indices of an axis."""
        return Absence()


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
