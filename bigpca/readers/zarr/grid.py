"""A zarr array as a grid."""

import hashlib
import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath, ZipStore

from bigpca.errors import BigpcaError, InputError
from bigpca.filesystem import Entry, Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.grids import Grid, Region, chunk_indices, chunk_overlap, relative_to
from bigpca.readers.source import BLOCK_BYTES, Absence, Stamp
from bigpca.readers.zarr.chunks import ChunkDecoder, ShardIndex
from bigpca.readers.zarr.listing import Listing

DIGITS = re.compile(r"[0-9]+")
HASHED_BYTES = 128 << 20
ASSEMBLY_BYTES = 1 << 20
REQUEST_BYTES = 3 << 20  # the keys and indices of one task's small chunks


def is_zip(location: Location) -> bool:
    return location.name.lower().endswith(".zip")


@contextmanager
def zarr_store(location: Location) -> Iterator[Any]:
    """The read-only zarr store at a location, zipped or not."""
    if not is_zip(location):
        yield location.zarr_store()
    elif location.is_remote:
        raise InputError(f"{location} is zipped. Download it, or unzip it on the server.")
    else:
        with closing(ZipStore(str(location), mode="r")) as store:
            store._sync_open()  # or closing an unused store fails
            yield store


class ZarrGrid(Grid):
    """`array`, which was opened from the store at `location`."""

    def __init__(self, location: Location, array: zarr.Array, complete: bool = False) -> None:
        self.complete = complete  # an absent chunk is then an error, not the fill value
        self.location, self.path = location, array.path
        self.metadata: Any = array.metadata
        self.shape, self.chunks = array.shape, array.chunks
        self.dtype = array.dtype.newbyteorder("=") if array.dtype.kind in "biuf" else array.dtype
        self.fill_value = 0 if array.fill_value is None else array.fill_value
        self._folder = location / self.path
        self._unit = array.shards or array.chunks  # what one file holds
        self._shards = ShardIndex.of(array)
        self._decoder = None if is_zip(location) else ChunkDecoder.of(array)
        if self._shards and not self._decoder and is_zip(location):
            self.chunks = self._unit  # a zip member is read whole
        self.small_reads = self.chunk_bytes < ASSEMBLY_BYTES and not location.is_remote
        self._absences: dict[int, Absence] = {}
        self._listing: Listing | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_listing": None}

    def read_bytes(self, region_bytes: int) -> int:
        if self._decoder is None:
            return 2 * region_bytes + 3 * max(self.chunk_bytes, region_bytes)
        padding = math.prod(
            -(-n // c) * c / n for n, c in zip(self.shape[1:], self.chunks[1:], strict=True) if n
        )
        copies = self._decoder.copies + (2 * self._ahead() + 1) * self.location.is_remote
        whole_rows = self.chunks[1:] == self.shape[1:]
        if self._decoder.is_raw and whole_rows and region_bytes == self.chunk_bytes:
            return copies * self.chunk_bytes  # it is read where it lies
        assembly = max(ASSEMBLY_BYTES, self.chunk_bytes)
        if whole_rows and self._decoder.dtype.isnative:
            assembly = 0
        return (
            max(int(region_bytes * padding), self.chunk_bytes)
            + copies * self.chunk_bytes
            + assembly
            + REQUEST_BYTES * self.small_reads
        )

    def _ahead(self) -> int:
        return min(64, max(1, 2 * BLOCK_BYTES // self.chunk_bytes))

    def _key(self, index: tuple[int, ...]) -> str:
        return self.metadata.encode_chunk_key(index)

    @contextmanager
    def _blaming(self, what: Any) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # every codec has its own way to fail
            if isinstance(error, BigpcaError | MemoryError) or getattr(error, "errno", None):
                raise
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"cannot decode {what()} of {self._folder}: it is corrupt ({cause}).\n"
                "Write that part of the array again, or restore it from a copy."
            ) from error

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        if self._decoder is None:
            return self._through_pipeline(regions)
        return self._in_place(regions, self._decoder)

    def _through_pipeline(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with zarr_store(self.location) as store:
            array = zarr.Array(zarr.AsyncArray(self.metadata, StorePath(store, self.path)))
            for region in regions:
                place = ", ".join(f"{span.start}:{span.stop}" for span in region)
                with self._blaming(f"a chunk in [{place}]".__str__), self.location.guarded():
                    values = np.asarray(array[region], self.dtype)
                yield values

    def _in_place(self, regions: Sequence[Region], decoder: ChunkDecoder) -> Iterator[np.ndarray]:
        indices = [chunk_indices(region, self.chunks) for region in regions]
        requests = self._requests(list(itertools.chain(*indices)))
        stream = self._folder.stream(filter(None, requests), self._ahead())
        pending, size = iter(requests), self.chunk_bytes
        request = None

        def current() -> str:
            return f"chunk {request.key if request else ''}"

        def fetch() -> Any:
            nonlocal request
            request = next(pending)
            data = next(stream) if request else None
            if data is None and self.complete:
                raise ValueError("it is missing")
            return data

        def as_stored() -> np.ndarray:
            with self._blaming(current):
                if (data := fetch()) is None:
                    return np.full(self.chunks, self.fill_value, self.dtype)
                return np.frombuffer(data, self.dtype).reshape(self.chunks)

        def decode(chunks: np.ndarray) -> None:
            """Fill an array that holds the next few chunks, one after the other."""
            memory = chunks.reshape(-1).view(np.uint8).data
            with self._blaming(current):
                for at in range(0, len(memory), size):
                    if (data := fetch()) is None:
                        np.frombuffer(memory[at : at + size], chunks.dtype)[:] = self.fill_value
                    else:
                        decoder.decode(data, memory[at : at + size])
                        del data  # before the next is read

        with closing(stream):
            for region in regions:
                spans = [
                    (s.start // c, -(-s.stop // c), c)
                    for s, c in zip(region, self.chunks, strict=True)
                ]
                counts = [last - first for first, last, _ in spans]
                wanted = relative_to(region, [first * c for first, _, c in spans])
                if decoder.is_raw and math.prod(counts) == 1:
                    yield as_stored()[wanted]
                    continue
                shape = tuple((last - first) * c for first, last, c in spans)
                with borrowed(shape, self.dtype) as out:
                    if math.prod(counts[1:]) == 1 and decoder.dtype.isnative:
                        decode(out)  # the chunks lie end to end in the region too
                    elif out.size:
                        self._assemble(out, counts, decode, decoder.dtype)
                    yield out[wanted]

    def _assemble(self, out: np.ndarray, counts: list[int], decode: Any, dtype: np.dtype) -> None:
        """Decode a cache's worth of chunks at a time, and move them into place in one copy."""
        rank = len(counts)
        split = out.reshape(
            [size for pair in zip(counts, self.chunks, strict=True) for size in pair]
        )
        by_chunk = split.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
        most = max(1, ASSEMBLY_BYTES // self.chunk_bytes)
        axis = next(i for i in range(rank) if math.prod(counts[i + 1 :]) <= most)
        step = min(counts[axis], most // math.prod(counts[axis + 1 :]))
        with borrowed((step, *by_chunk.shape[axis + 1 :]), dtype) as buffer:
            for outer in np.ndindex(*counts[:axis]):
                for at in range(0, counts[axis], step):
                    target = by_chunk[outer][at : at + step]
                    decode(buffer[: len(target)])
                    target[...] = buffer[: len(target)]

    def _requests(self, chunks: Sequence[tuple[int, ...]]) -> list[Request | None]:
        if self._shards is None:
            return [Request(self._key(index)) for index in chunks]
        places = [self._shards.locate(index) for index in chunks]
        tables = self._shard_tables(list({shard for shard, _ in places}))
        extents = [(shard, tables[shard][inner]) for shard, inner in places]
        return [
            Request(self._key(shard), int(start), int(size)) if size >= 0 else None
            for shard, (start, size) in extents
        ]

    def _shard_tables(self, shards: list[tuple[int, ...]]) -> dict[tuple[int, ...], np.ndarray]:
        def table(shard: tuple[int, ...]) -> np.ndarray:
            assert self._shards
            key = self._key(shard)
            with self._blaming(f"the index of shard {key}".__str__):
                if is_zip(self.location):
                    member = f"{self.path}/{key}".lstrip("/")
                    with zipfile.ZipFile(str(self.location)) as archive, archive.open(member) as f:
                        return self._shards.read(f, archive.getinfo(member).file_size)
                entry = (self._folder / key).stat()
                if entry is None:
                    return self._shards.empty()
                with (self._folder / key).open() as file:
                    return self._shards.read(file, entry.size)

        return dict(zip(shards, self._folder.each(table, shards), strict=True))

    def _files(self) -> Iterable[tuple[str, Entry | None]]:
        if is_zip(self.location):
            with zipfile.ZipFile(str(self.location)) as archive:
                return [
                    (
                        item.filename.removeprefix(f"{self.path}/"),
                        Entry(item.file_size, str(item.CRC)),
                    )
                    for item in archive.infolist()
                ]
        if self._folder.can_list:
            return self._folder.files()
        keys = [*map(self._key, chunk_indices(self.along(0, 0, self.shape[0]), self._unit))]
        return zip(
            keys, self._folder.each(lambda key: (self._folder / key).stat(), keys), strict=True
        )

    def _stored(self) -> Listing:
        """Listed once."""
        counts = tuple(-(-size // unit) for size, unit in zip(self.shape, self._unit, strict=True))

        def chunk_files() -> Iterator[tuple[tuple[int, ...], Entry]]:
            for key, entry in self._files():
                index = tuple(map(int, DIGITS.findall(key)))
                inside = len(index) == len(counts) and all(map(int.__lt__, index, counts))
                if entry and inside and self._key(index) == key:
                    yield index, entry

        if self._listing is None:
            self._listing = Listing(counts, chunk_files())
        return self._listing

    def absence(self, axis: int) -> Absence:
        if axis not in self._absences:
            self._absences[axis] = self._find_absence(axis)
        return self._absences[axis]

    def _find_absence(self, axis: int) -> Absence:
        chunks = self._shards.chunks if self._shards else self.chunks
        present = np.zeros([-(-n // c) for n, c in zip(self.shape, chunks, strict=True)], bool)
        if self._shards:
            for shard, table in self._shard_tables([file[0] for file in self._stored()]).items():
                part = present[self._shards.extent(shard)]
                part[...] = (table[..., 1] >= 0)[tuple(slice(size) for size in part.shape)]
        else:
            present = self._stored().present
        self.complete = bool(present.all())
        blank = ~present.any(axis=tuple(i for i in range(present.ndim) if i != axis))
        edges = np.flatnonzero(np.diff(blank, prepend=False, append=False)) * chunks[axis]
        rows = np.minimum(edges, self.shape[axis]).reshape(-1, 2).tolist()
        return Absence([(start, stop) for start, stop in rows], int((~present).sum()))

    def stamp(self, axis: int, length: int) -> Stamp:
        form = (self.shape[:axis], self.shape[axis + 1 :], self._unit, self.dtype, self.fill_value)
        digest = hashlib.sha256(" ".join(map(str, form)).encode())
        # Appending rewrites the last, partial file, so its old rows are known by their values,
        # unless that would take a pass of its own.
        whole = length // self._unit[axis] * self._unit[axis]
        slab_bytes = math.prod(form[0] + form[1]) * self.dtype.itemsize
        if (length - whole) * slab_bytes > HASHED_BYTES:
            whole = length
        files = (file for file in self._stored() if file[0][axis] * self._unit[axis] < whole)
        digest.update(b"[")  # models hold digests of a list's repr
        for number, file in enumerate(files):
            digest.update(f"{', ' * bool(number)}{file!r}".encode())
        digest.update(b"]")
        step = self.chunks[axis] * max(1, BLOCK_BYTES // (self.chunks[axis] * slab_bytes or 1))
        bands = [self.along(axis, at, min(at + step, length)) for at in range(whole, length, step)]
        for band in bands:
            pieces = [band]
            if step * slab_bytes > 2 * BLOCK_BYTES:  # then chunk by chunk, to bound the memory
                pieces = [
                    chunk_overlap(i, self.chunks, band) for i in chunk_indices(band, self.chunks)
                ]
            for values in self.regions(pieces):
                digest.update(np.ascontiguousarray(values).data)
        return {"digest": digest.hexdigest()[:32]}
