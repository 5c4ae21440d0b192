"""A zarr array as a grid."""

import hashlib
import itertools
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath, ZipStore

from bigpca.errors import BigpcaError, InputError
from bigpca.sources.arrays import Grid, Region
from bigpca.sources.source import BLOCK_BYTES, Absence, Stamp
from bigpca.sources.zarr_chunks import ChunkDecoder, ShardIndex, chunk_indices
from bigpca.storage import Entry, Location
from bigpca.storage.buffers import borrowed
from bigpca.storage.location import Request

HASHED_BYTES = 128 << 20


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
        self._absences: dict[int, Absence] = {}
        self._listing: dict[tuple[int, ...], Entry] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_listing": None}

    def read_bytes(self, region_bytes: int) -> int:
        if self._decoder is None:
            return 2 * region_bytes + 3 * max(self.chunk_bytes, region_bytes)
        copies = self._decoder.copies + (self.chunks[1:] != self.shape[1:])
        if self.location.is_remote:
            copies += 2 * self._ahead() + 1
        return max(region_bytes, self.chunk_bytes) + copies * self.chunk_bytes

    def _ahead(self) -> int:
        return min(64, max(1, 2 * BLOCK_BYTES // self.chunk_bytes))

    def _key(self, index: tuple[int, ...]) -> str:
        return self.metadata.encode_chunk_key(index)

    @contextmanager
    def _blaming(self, what: Any) -> Iterator[None]:
        try:
            yield
        except (BigpcaError, MemoryError, PermissionError):
            raise
        except Exception as error:  # every codec has its own way to fail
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
        pending = iter(requests)
        request = None

        def current() -> str:
            return f"chunk {request.key if request else ''}"

        for region, chunks in zip(regions, indices, strict=True):
            # Whole chunks along the first axis, so that even the last decodes straight into place.
            height = self.chunks[0]
            top, bottom = region[0].start // height * height, -(-region[0].stop // height) * height
            padded = (slice(top, bottom), *region[1:])
            with borrowed(tuple(s.stop - s.start for s in padded), self.dtype) as out:
                with self._blaming(current):
                    for index in chunks:
                        request = next(pending)
                        self._place(next(stream) if request else None, index, padded, out, decoder)
                yield out[region[0].start - top : region[0].stop - top]

    def _place(
        self, data: Any, index: Sequence[int], region: Region, out: Any, decoder: ChunkDecoder
    ) -> None:
        inside, into = [], []
        for i, size, span in zip(index, self.chunks, region, strict=True):
            low, high = max(i * size, span.start), min((i + 1) * size, span.stop)
            inside.append(slice(low - i * size, high - i * size))
            into.append(slice(low - span.start, high - span.start))
        target = out[tuple(into)]
        if data is None and self.complete:
            raise ValueError("it is missing")
        if data is None:
            target[...] = self.fill_value
        else:
            decoder.decode(data, tuple(inside), target)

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

    def _stored(self) -> dict[tuple[int, ...], Entry]:
        """The files that exist, by their index; listed once."""
        if self._listing is None:
            everything = chunk_indices(self.along(0, 0, self.shape[0]), self._unit)
            keys = [self._key(index) for index in everything]
            if is_zip(self.location):
                with zipfile.ZipFile(str(self.location)) as archive:
                    files = {
                        item.filename.removeprefix(f"{self.path}/"): Entry(
                            item.file_size, str(item.CRC)
                        )
                        for item in archive.infolist()
                    }
                entries = [files.get(key) for key in keys]
            elif self._folder.can_list:
                entries = list(map(self._folder.walk().get, keys))
            else:
                entries = self._folder.each(lambda key: (self._folder / key).stat(), keys)
            self._listing = {i: e for i, e in zip(everything, entries, strict=True) if e}
        return self._listing

    def absence(self, axis: int) -> Absence:
        if axis not in self._absences:
            self._absences[axis] = self._find_absence(axis)
        return self._absences[axis]

    def _find_absence(self, axis: int) -> Absence:
        chunks = self._shards.chunks if self._shards else self.chunks
        present = np.zeros([-(-n // c) for n, c in zip(self.shape, chunks, strict=True)], bool)
        if self._shards:
            for shard, table in self._shard_tables(list(self._stored())).items():
                part = present[self._shards.extent(shard)]
                part[...] = (table[..., 1] >= 0)[tuple(slice(size) for size in part.shape)]
        elif self._stored():
            present[tuple(np.array(list(self._stored())).T)] = True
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
        files = [(i, *e) for i, e in self._stored().items() if i[axis] * self._unit[axis] < whole]
        digest.update(repr(files).encode())
        step = self.chunks[axis] * max(1, BLOCK_BYTES // (self.chunks[axis] * slab_bytes or 1))
        bands = [self.along(axis, at, min(at + step, length)) for at in range(whole, length, step)]
        for band in bands:
            pieces = [band]
            if step * slab_bytes > 2 * BLOCK_BYTES:  # then chunk by chunk, to bound the memory
                pieces = [self._overlap(index, band) for index in chunk_indices(band, self.chunks)]
            for values in self.regions(pieces):
                digest.update(np.ascontiguousarray(values).data)
        return {"digest": digest.hexdigest()[:32]}

    def _overlap(self, chunk: Sequence[int], region: Region) -> Region:
        return tuple(
            slice(max(i * size, span.start), min((i + 1) * size, span.stop))
            for i, size, span in zip(chunk, self.chunks, region, strict=True)
        )
