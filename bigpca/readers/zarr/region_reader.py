"""Regions of a zarr array, put together from chunks that bigpca decodes itself."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.regions import (
    ChunkIndex,
    Region,
    chunk_corner,
    chunk_counts,
    chunk_indices,
    chunk_ranges,
    relative_to,
)
from bigpca.readers.source import BLOCK_BYTES
from bigpca.readers.zarr.chunk_files import ChunkFiles
from bigpca.readers.zarr.chunks import ChunkDecoder, blaming

ASSEMBLY_BYTES = 1 << 20  # small chunks are decoded this much at a time, which fits in the cache
REQUEST_BYTES = 3 << 20  # the keys and indices of one task's small chunks
MOST_CHUNKS_AHEAD = 64


@dataclass(frozen=True)
class RegionReader:
    """Reads an array of this shape, chunking and (native) dtype."""

    files: ChunkFiles
    decoder: ChunkDecoder
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    fill_value: object

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    @property
    def chunks_ahead(self) -> int:
        """How many chunks remote storage is asked for before they are needed."""
        return min(MOST_CHUNKS_AHEAD, max(1, 2 * BLOCK_BYTES // self.chunk_bytes))

    def read_bytes(self, region_bytes: int) -> int:
        """As `Grid.read_bytes`."""
        is_remote = self.files.location.is_remote
        chunks_held = self.decoder.copies
        if is_remote:
            chunks_held += 2 * self.chunks_ahead + 1
        total = chunks_held * self.chunk_bytes

        chunks_hold_whole_rows = self.chunks[1:] == self.shape[1:]
        if self.decoder.is_raw and chunks_hold_whole_rows and region_bytes == self.chunk_bytes:
            return total  # it is read where it lies
        total += max(int(region_bytes * self._padding()), self.chunk_bytes)
        if not (chunks_hold_whole_rows and self.decoder.dtype.isnative):
            total += max(ASSEMBLY_BYTES, self.chunk_bytes)
        if self.chunk_bytes < ASSEMBLY_BYTES and not is_remote:
            total += REQUEST_BYTES
        return total

    def _padding(self) -> float:
        """How much wider rows are in whole chunks, since the last of those may overhang."""
        counts = chunk_counts(self.shape, self.chunks)
        padding = 1.0
        for axis in range(1, len(self.shape)):
            if self.shape[axis]:
                padding *= counts[axis] * self.chunks[axis] / self.shape[axis]
        return padding

    def regions(self, regions: Sequence[Region], complete: bool) -> Iterator[np.ndarray]:
        """As `Grid.regions`. If the array is `complete`, an absent chunk is an error."""
        indices = [index for region in regions for index in chunk_indices(region, self.chunks)]
        with closing(_ChunkStream(self, indices, complete)) as stream:
            for region in regions:
                ranges = chunk_ranges(region, self.chunks)
                counts = [len(touched) for touched in ranges]
                corner = chunk_corner([touched.start for touched in ranges], self.chunks)
                wanted = relative_to(region, corner)
                if self.decoder.is_raw and math.prod(counts) == 1:
                    yield stream.next_as_stored()[wanted]
                    continue
                whole_chunks = tuple(n * size for n, size in zip(counts, self.chunks, strict=True))
                with borrowed(whole_chunks, self.dtype) as out:
                    if math.prod(counts[1:]) == 1 and self.decoder.dtype.isnative:
                        stream.decode_into(out)  # the chunks lie end to end in the region too
                    elif out.size:
                        self._assemble(stream, counts, out)
                    yield out[wanted]

    def _assemble(self, stream: "_ChunkStream", counts: list[int], out: np.ndarray) -> None:
        """Decode a cache's worth of chunks at a time, and move them into place in one copy."""
        by_chunk = _view_by_chunk(out, counts, self.chunks)
        batch_chunks = max(1, ASSEMBLY_BYTES // self.chunk_bytes)
        # A batch is `step` chunks along `axis`, and all of them along the later axes.
        axis = next(i for i in range(len(counts)) if math.prod(counts[i + 1 :]) <= batch_chunks)
        step = min(counts[axis], batch_chunks // math.prod(counts[axis + 1 :]))
        with borrowed((step, *by_chunk.shape[axis + 1 :]), self.decoder.dtype) as buffer:
            for outer in np.ndindex(*counts[:axis]):
                for start in range(0, counts[axis], step):
                    target = by_chunk[outer][start : start + step]
                    batch = buffer[: len(target)]
                    stream.decode_into(batch)
                    target[...] = batch


def _view_by_chunk(values: np.ndarray, counts: Sequence[int], chunks: Sequence[int]) -> np.ndarray:
    """An array of whole chunks, viewed with the shape (*counts, *chunks)."""
    interleaved: list[int] = []
    for count, size in zip(counts, chunks, strict=True):
        interleaved += [count, size]
    axes = range(len(interleaved))
    return values.reshape(interleaved).transpose(*axes[::2], *axes[1::2])


class _ChunkStream:
    """The chunks with these indices, each to be taken in turn."""

    def __init__(self, array: RegionReader, indices: Sequence[ChunkIndex], complete: bool) -> None:
        requests = array.files.requests(indices)
        self._array = array
        self._complete = complete
        self._requests = iter(requests)
        self._bytes = array.files.folder.stream(filter(None, requests), array.chunks_ahead)
        self._current: Request | None = None

    def close(self) -> None:
        self._bytes.close()

    def _describe_current(self) -> str:
        return f"chunk {self._current.key if self._current else ''}"

    def _next_bytes(self) -> bytes | memoryview | None:
        """None for an absent chunk."""
        self._current = next(self._requests)
        data = next(self._bytes) if self._current else None
        if data is None and self._complete:
            raise ValueError("it is missing")
        return data

    def next_as_stored(self) -> np.ndarray:
        """The next chunk, which needs no decoding, without a copy."""
        array = self._array
        with blaming(array.files.folder, self._describe_current):
            data = self._next_bytes()
            if data is None:
                return np.full(array.chunks, array.fill_value, array.dtype)
            return np.frombuffer(data, array.dtype).reshape(array.chunks)

    def decode_into(self, out: np.ndarray) -> None:
        """Fill a contiguous array with the next few chunks, one after the other."""
        array, size = self._array, self._array.chunk_bytes
        memory = out.reshape(-1).view(np.uint8).data
        with blaming(array.files.folder, self._describe_current):
            for start in range(0, len(memory), size):
                target = memory[start : start + size]
                data = self._next_bytes()
                if data is None:
                    np.frombuffer(target, out.dtype)[:] = array.fill_value
                else:
                    array.decoder.decode(data, target)
                    del data  # before the next is read
