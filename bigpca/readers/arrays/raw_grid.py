"""An uncompressed array in a file, read by ranges: a map of all of it would stay resident."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.damage import damaged, reading


def run_chunks(shape: Sequence[int], itemsize: int, location: Location) -> tuple[int, ...]:
    """The least contiguous part of a C-order array that is worth a seek."""
    room = (1 << 20 if location.is_remote else 1 << 14) // itemsize
    chunks = []
    for size in reversed(shape):
        chunks.append(max(1, min(size, room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))


class RawGrid(Grid):
    """Values from byte `offset` on. `record_bytes` is the first axis's stride, if it has gaps."""

    def __init__(
        self,
        location: Location,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        fortran: bool = False,
        record_bytes: int | None = None,
    ) -> None:
        self.location, self.offset, self.shape = location, offset, shape
        self.dtype, self._swapped = dtype.newbyteorder("="), not dtype.isnative
        self._order = slice(None, None, -1 if fortran else 1)
        stored = shape[self._order]
        self._strides = [math.prod(stored[i + 1 :]) * dtype.itemsize for i in range(len(stored))]
        if record_bytes is not None:
            self._strides[0] = record_bytes
        self.chunks = run_chunks(stored, dtype.itemsize, location)[self._order]

    def read_bytes(self, region_bytes: int) -> int:
        return region_bytes * (3 if self.location.is_remote else 2) + (1 << 20)

    def _runs(self, region: Region) -> tuple[Iterator[int], int]:
        """The offsets of a region's contiguous runs, and their common size."""
        spans = [range(s.start, s.stop) for s in region]
        offset, size = self.offset, self.dtype.itemsize
        while spans and self._strides[len(spans) - 1] == size:
            span = spans.pop()
            offset, size = offset + span.start * size, size * len(span)
        steps = ([i * n for i in span] for span, n in zip(spans, self._strides, strict=False))
        return (offset + sum(place) for place in itertools.product(*steps)), size

    def _fill(self, file: Any, region: Region, out: np.ndarray) -> None:
        offsets, size = self._runs(region)
        for offset, run in zip(offsets, out.reshape(-1).view("u1").reshape(-1, size), strict=True):
            file.seek(offset)
            if file.readinto(run) < size:
                raise damaged(self.location, f"it ends before byte {offset + size:,}")
        if self._swapped:
            out.byteswap(inplace=True)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        runs = [self._runs(region[self._order]) for region in regions]
        sizes = [math.prod(s.stop - s.start for s in r) * self.dtype.itemsize for r in regions]
        is_contiguous = all(0 < size == run[1] for size, run in zip(sizes, runs, strict=True))
        if not is_contiguous or self._swapped or self.offset % self.dtype.itemsize:
            return self._gathered(regions)
        requests = [Request(self.location.name, next(offsets), size) for offsets, size in runs]
        return self._in_place(regions, requests)

    def _in_place(self, regions: Sequence[Region], requests: list[Request]) -> Iterator[np.ndarray]:
        """Each region is one range of bytes, which needs no copy."""
        with reading(self.location), closing(self.location.parent.stream(requests, 1)) as stream:
            for region, (_, start, size), data in zip(regions, requests, stream, strict=True):
                if data is None or len(data) != size:
                    raise damaged(self.location, f"it ends before byte {start + (size or 0):,}")
                shape = tuple(s.stop - s.start for s in region[self._order])
                values = np.frombuffer(data, self.dtype).reshape(shape)
                yield values.transpose(range(values.ndim)[self._order])

    def _gathered(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with reading(self.location), self.location.open() as file:
            for region in regions:
                stored = region[self._order]
                with borrowed(tuple(s.stop - s.start for s in stored), self.dtype) as out:
                    if out.size:
                        self._fill(file, stored, out)
                    yield out.transpose(range(out.ndim)[self._order])
