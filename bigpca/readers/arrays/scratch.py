"""An uncompressed copy of a grid, cut thin along one axis."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bigpca.errors import StorageError
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.source import BLOCK_BYTES


def read_scratch(folder: Location, requests: Sequence[Request], ahead: int = 8) -> Iterator[Any]:
    """The bytes of each request in turn, valid until the next."""
    for request, data in zip(requests, folder.stream(requests, ahead), strict=True):
        if data is None or len(data) != request.size:
            raise StorageError(f"the scratch copy in {folder} is damaged.")
        yield data


class ScratchGrid(Grid):
    """One file for each group of the original's chunks, with `axis` outermost.

    Any range of that axis is then one range of bytes in each file.
    """

    def __init__(self, folder: Location, like: Grid, axis: int, thickness: int) -> None:
        self.folder, self.axis, self.shape, self.dtype = folder, axis, like.shape, like.dtype
        part = list(like.chunks)
        for i in reversed(range(len(part))):  # gather small chunks into files worth opening
            room = max(1, BLOCK_BYTES // (math.prod(part) * self.dtype.itemsize))
            part[i] = min(self.shape[i], part[i] * room)
        self.part = tuple(part)
        self.chunks = tuple(thickness if i == axis else size for i, size in enumerate(part))

    def read_bytes(self, region_bytes: int) -> int:
        return 2 * region_bytes

    def parts(self, start: int = 0, stop: int | None = None) -> list[Region]:
        """The regions of the files that hold this range of the axis."""
        spans = [
            [slice(at, min(at + step, size)) for at in range(0, size, step)]
            for size, step in zip(self.shape, self.part, strict=True)
        ]
        last = self.shape[self.axis] if stop is None else stop
        spans[self.axis] = [s for s in spans[self.axis] if s.start < last and s.stop > start]
        return list(itertools.product(*spans))

    @staticmethod
    def _key(part: Region) -> str:
        return ".".join(str(span.start) for span in part)

    def fill(self, original: Grid, part: Region) -> None:
        for values in original.regions([part]):
            ordered = np.ascontiguousarray(np.moveaxis(values, self.axis, 0), self.dtype)
            (self.folder / self._key(part)).write(ordered.data)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        axis = self.axis
        for region in regions:
            start, stop = region[axis].start, region[axis].stop
            shape = (stop - start, *self.shape[:axis], *self.shape[axis + 1 :])
            requests, places = [], []
            for part in self.parts(start, stop):
                low, high = max(start, part[axis].start), min(stop, part[axis].stop)
                others = part[:axis] + part[axis + 1 :]
                stride = math.prod(s.stop - s.start for s in others) * self.dtype.itemsize
                offset = (low - part[axis].start) * stride
                requests.append(Request(self._key(part), offset, (high - low) * stride))
                places.append((slice(low - start, high - start), *others))
            with borrowed(shape, self.dtype) as out:
                for place, data in zip(places, read_scratch(self.folder, requests), strict=True):
                    out[place] = np.frombuffer(data, self.dtype).reshape(out[place].shape)
                yield np.moveaxis(out, 0, axis)
