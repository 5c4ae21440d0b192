"""An uncompressed array in a file, read by ranges: a map of all of it would stay resident."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.damage import damaged, reading

T = TypeVar("T")

# The least that is worth a seek, or a request.
LOCAL_RUN_BYTES = 1 << 14
REMOTE_RUN_BYTES = 1 << 20
FILE_BUFFER_BYTES = 1 << 20


def contiguous_chunks(shape: Sequence[int], itemsize: int, is_remote: bool) -> tuple[int, ...]:
    """The shape of the least contiguous part of a C-order array that is worth a seek."""
    room = (REMOTE_RUN_BYTES if is_remote else LOCAL_RUN_BYTES) // itemsize
    chunks = []
    for size in reversed(shape):
        chunks.append(max(1, min(size, room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))


class _ByteRuns(NamedTuple):
    """The contiguous runs of bytes that make up a region. All have the same size."""

    offsets: Iterator[int]
    size: int


class RawGrid(Grid):
    """Values from byte `offset` on. `record_bytes` is the first axis's stride, if it has gaps."""

    def __init__(
        self,
        location: Location,
        *,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        fortran_order: bool = False,
        record_bytes: int | None = None,
    ) -> None:
        self.location = location
        self.offset = offset
        self.shape = shape
        self.dtype = dtype.newbyteorder("=")
        self._is_swapped = not dtype.isnative
        self._fortran_order = fortran_order

        stored_shape = self._in_file_order(shape)
        self._strides = [
            math.prod(stored_shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))
        ]
        if record_bytes is not None:
            self._strides[0] = record_bytes
        chunks = contiguous_chunks(stored_shape, dtype.itemsize, location.is_remote)
        self.chunks = self._in_file_order(chunks)

    @property
    def end(self) -> int:
        """The least size of a file that holds all its values."""
        if 0 in self.shape:
            return 0
        pairs = zip(self._in_file_order(self.shape), self._strides, strict=True)
        return (
            self.offset + sum((size - 1) * stride for size, stride in pairs) + self.dtype.itemsize
        )

    def _in_file_order(self, by_axis: tuple[T, ...]) -> tuple[T, ...]:
        """A Fortran-order array is stored as its transpose in C order."""
        return by_axis[::-1] if self._fortran_order else by_axis

    def _in_array_order(self, values: np.ndarray) -> np.ndarray:
        return values.T if self._fortran_order else values

    def read_bytes(self, region_bytes: int) -> int:
        copies = 3 if self.location.is_remote else 2
        return copies * region_bytes + FILE_BUFFER_BYTES

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        stored_regions = [self._in_file_order(region) for region in regions]
        is_aligned = self.offset % self.dtype.itemsize == 0
        if is_aligned and not self._is_swapped and all(map(self._is_one_run, stored_regions)):
            return self._read_in_place(stored_regions)
        return self._read_gathered(stored_regions)

    def _runs(self, region: Region) -> _ByteRuns:
        spans = [range(span.start, span.stop) for span in region]
        # The last axes merge into one run for as long as each leaves no gap for the next.
        first_offset, size = self.offset, self.dtype.itemsize
        while spans and self._strides[len(spans) - 1] == size:
            span = spans.pop()
            first_offset += span.start * size
            size *= len(span)
        # Each index of the axes that are left begins a run.
        steps_by_axis = []
        for span, stride in zip(spans, self._strides, strict=False):
            steps_by_axis.append([index * stride for index in span])
        offsets = (first_offset + sum(steps) for steps in itertools.product(*steps_by_axis))
        return _ByteRuns(offsets, size)

    def _is_one_run(self, region: Region) -> bool:
        region_bytes = math.prod(shape_of(region)) * self.dtype.itemsize
        return region_bytes > 0 and region_bytes == self._runs(region).size

    def _read_in_place(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Each region is one range of bytes, which needs no copy."""
        ranges = [(next(runs.offsets), runs.size) for runs in map(self._runs, regions)]
        requests = [Request(self.location.name, start, size) for start, size in ranges]
        with reading(self.location), closing(self.location.parent.stream(requests, 1)) as stream:
            for region, (start, size), data in zip(regions, ranges, stream, strict=True):
                if data is None or len(data) != size:
                    raise damaged(self.location, f"it ends before byte {start + size:,}")
                values = np.frombuffer(data, self.dtype).reshape(shape_of(region))
                yield self._in_array_order(values)

    def _read_gathered(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Each region is copied, run by run, into a buffer."""
        with reading(self.location), self.location.open() as file:
            for region in regions:
                with borrowed(shape_of(region), self.dtype) as out:
                    if out.size:
                        self._fill(file, region, out)
                    yield self._in_array_order(out)

    def _fill(self, file: BinaryIO, region: Region, out: np.ndarray) -> None:
        offsets, size = self._runs(region)
        targets = out.reshape(-1).view(np.uint8).reshape(-1, size)
        for offset, target in zip(offsets, targets, strict=True):
            file.seek(offset)
            if file.readinto(target) < size:  # type: ignore[attr-defined]  # BinaryIO omits it
                raise damaged(self.location, f"it ends before byte {offset + size:,}")
        if self._is_swapped:
            out.byteswap(inplace=True)


def refuse_truncated(location: Location, grids: Iterable[RawGrid]) -> None:
    """Refuse a file that is shorter than its header says, before any work by that header."""
    entry = location.stat()
    end = max((grid.end for grid in grids), default=0)
    if entry is not None and entry.size < end:
        cause = f"it ends before byte {end:,}: its header claims more than its {entry.size:,} bytes"
        raise damaged(location, cause)
