"""An uncompressed copy of a grid, cut thin along one axis."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.counting import ceil_div
from bigpca.errors import ScratchError
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.source import BLOCK_BYTES


def read_scratch(
    folder: Location, requests: Sequence[Request], ahead: int = 8
) -> Iterator[bytes | memoryview]:
    """The bytes of each request in turn, valid until the next."""
    for request, data in zip(requests, folder.stream(requests, ahead), strict=True):
        if data is None or len(data) != request.size:
            raise ScratchError(f"the scratch copy in {folder} is damaged. Run the command again.")
        yield data


def _file_shape(grid: Grid) -> tuple[int, ...]:
    """The grid's chunks, with small ones gathered into files that are worth opening."""
    shape = list(grid.chunks)
    for axis in reversed(range(len(shape))):
        room = max(1, BLOCK_BYTES // (math.prod(shape) * grid.dtype.itemsize))
        shape[axis] = min(grid.shape[axis], shape[axis] * room)
    return tuple(shape)


def _file_name(region: Region) -> str:
    return ".".join(str(span.start) for span in region)


class ScratchGrid(Grid):
    """One file for each group of the original's chunks, with `axis` outermost.

    Any range of that axis is then one range of bytes in each file. It is read `thickness` indices
    at a time, and whole on the other axes.
    """

    def __init__(self, folder: Location, original: Grid, axis: int, thickness: int) -> None:
        self.folder = folder
        self.axis = axis
        self.shape = original.shape
        self.dtype = original.dtype
        self.file_shape = _file_shape(original)
        self._file_starts = [
            original.chunk_starts(each)[:: max(1, ceil_div(length, original.chunks[each]))]
            for each, length in enumerate(self.file_shape)
        ]
        self.chunks = (*self.file_shape[:axis], thickness, *self.file_shape[axis + 1 :])

    def read_bytes(self, region_bytes: int) -> int:
        return 2 * region_bytes

    def file_regions(self, start: int = 0, stop: int | None = None) -> list[Region]:
        """The regions of the files that hold this range of the axis."""
        if stop is None:
            stop = self.shape[self.axis]
        spans_by_axis = []
        for axis, (size, starts) in enumerate(zip(self.shape, self._file_starts, strict=True)):
            spans = [slice(*edges) for edges in itertools.pairwise([*starts, size])]
            if axis == self.axis:
                spans = [span for span in spans if span.start < stop and span.stop > start]
            spans_by_axis.append(spans)
        return list(itertools.product(*spans_by_axis))

    def fill(self, original: Grid, file_region: Region) -> None:
        """Write one file of the copy."""
        for values in original.regions([file_region]):
            ordered = np.ascontiguousarray(np.moveaxis(values, self.axis, 0), self.dtype)
            (self.folder / _file_name(file_region)).write(ordered.data)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        axis = self.axis
        for region in regions:
            start, stop = region[axis].start, region[axis].stop
            requests, places = self._plan_reads(start, stop)
            shape = (stop - start, *self.shape[:axis], *self.shape[axis + 1 :])
            with borrowed(shape, self.dtype) as out:
                for place, data in zip(places, read_scratch(self.folder, requests), strict=True):
                    out[place] = np.frombuffer(data, self.dtype).reshape(shape_of(place))
                yield np.moveaxis(out, 0, axis)

    def _plan_reads(self, start: int, stop: int) -> tuple[list[Request], list[Region]]:
        """The bytes to read from each file, and their places in the result (`axis` first)."""
        requests, places = [], []
        for file_region in self.file_regions(start, stop):
            held = file_region[self.axis]
            other_axes = file_region[: self.axis] + file_region[self.axis + 1 :]
            low, high = max(start, held.start), min(stop, held.stop)
            stride = math.prod(shape_of(other_axes)) * self.dtype.itemsize
            offset, size = (low - held.start) * stride, (high - low) * stride
            requests.append(Request(_file_name(file_region), offset, size))
            places.append((slice(low - start, high - start), *other_axes))
        return requests, places
