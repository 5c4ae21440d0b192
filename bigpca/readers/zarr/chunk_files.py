"""The files of a zarr array: which of them exist, and where in them each chunk lies."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import zarr

from bigpca.filesystem import Entry, Location
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.regions import ChunkIndex, chunk_counts
from bigpca.readers.zarr.chunks import blaming
from bigpca.readers.zarr.shards import ShardIndex
from bigpca.readers.zarr.store import is_zip

DIGITS = re.compile(r"[0-9]+")


class FileListing:
    """The size and version of each file that exists, in a few dozen bytes for each."""

    def __init__(self, counts: tuple[int, ...], files: Iterable[tuple[ChunkIndex, Entry]]) -> None:
        self._sizes = np.full(counts, -1)  # which stands for an absent file
        self._versions = np.empty(counts, np.dtypes.StringDType())
        for index, entry in files:
            self._sizes[index] = entry.size
            self._versions[index] = entry.version

    @property
    def exists(self) -> np.ndarray:
        """A bool for each file."""
        return self._sizes >= 0

    def __iter__(self) -> Iterator[tuple[ChunkIndex, int, str]]:
        """Each file's index, size and version, in C order."""
        indices = np.ndindex(self._sizes.shape)
        for index, size, version in zip(
            indices, self._sizes.flat, self._versions.flat, strict=True
        ):
            if size >= 0:
                yield index, int(size), version


class ChunkFiles:
    """Each file holds a chunk or a shard of `array`, which is in the store at `location`."""

    def __init__(self, location: Location, array: zarr.Array) -> None:
        self.location = location
        self.folder = location / array.path
        self.file_shape = array.shards or array.chunks
        self.shard_index = ShardIndex.of(array)
        self._path = array.path
        self._metadata = array.metadata
        self._file_counts = chunk_counts(array.shape, self.file_shape)
        self._array_shape = array.shape
        self._chunk_shape = array.chunks
        self._listing: FileListing | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_listing": None}  # it may be large, and workers do not need it

    def key(self, index: ChunkIndex) -> str:
        """A file's name below the array's folder."""
        # The metadata's classes are not in zarr's public API, but only they know every scheme of
        # naming, since plug-ins may add to those of the specification.
        return self._metadata.encode_chunk_key(index)

    def requests(self, chunks: Sequence[ChunkIndex]) -> list[Request | None]:
        """The bytes that hold each chunk; None for one that its shard lacks."""
        if self.shard_index is None:
            return [Request(self.key(chunk)) for chunk in chunks]
        places = [self.shard_index.locate(chunk) for chunk in chunks]
        tables = self._shard_tables(self.shard_index, list({shard for shard, _ in places}))
        requests: list[Request | None] = []
        for shard, place in places:
            start, size = tables[shard][place].tolist()
            requests.append(Request(self.key(shard), start, size) if size >= 0 else None)
        return requests

    def stored_chunks(self) -> tuple[np.ndarray, tuple[int, ...]]:
        """A bool for each chunk, whether it is stored; and the shape of such a chunk."""
        if self.shard_index is None:
            return self.listing().exists, self.file_shape
        is_stored = np.zeros(chunk_counts(self._array_shape, self._chunk_shape), bool)
        shards = [index for index, _, _ in self.listing()]
        for shard, table in self._shard_tables(self.shard_index, shards).items():
            in_shard = is_stored[self.shard_index.chunks_of(shard)]
            within_array = tuple(slice(count) for count in in_shard.shape)  # the last may overhang
            in_shard[...] = table[..., 1][within_array] >= 0
        return is_stored, self._chunk_shape

    def _shard_tables(
        self, form: ShardIndex, shards: list[ChunkIndex]
    ) -> dict[ChunkIndex, np.ndarray]:
        tables = self.folder.each(partial(self._shard_table, form), shards)
        return dict(zip(shards, tables, strict=True))

    def _shard_table(self, form: ShardIndex, shard: ChunkIndex) -> np.ndarray:
        key = self.key(shard)
        with blaming(self.folder, lambda: f"the index of shard {key}"):
            if is_zip(self.location):
                member = f"{self._path}/{key}".lstrip("/")
                with zipfile.ZipFile(str(self.location)) as archive, archive.open(member) as file:
                    return form.read(file, archive.getinfo(member).file_size)
            entry = (self.folder / key).stat()
            if entry is None:
                return form.empty()
            with (self.folder / key).open() as file:
                return form.read(file, entry.size)

    def listing(self) -> FileListing:
        """The files as they were when this was first asked."""
        if self._listing is None:
            self._listing = FileListing(self._file_counts, self._chunk_entries())
        return self._listing

    def _chunk_entries(self) -> Iterator[tuple[ChunkIndex, Entry]]:
        """Without metadata, stray files, and chunks beyond the array's present shape."""
        for key, entry in self._all_entries():
            index = tuple(map(int, DIGITS.findall(key)))
            if entry is None or len(index) != len(self._file_counts):
                continue
            is_inside = all(i < count for i, count in zip(index, self._file_counts, strict=True))
            if is_inside and self.key(index) == key:
                yield index, entry

    def _all_entries(self) -> Iterable[tuple[str, Entry | None]]:
        if is_zip(self.location):
            with zipfile.ZipFile(str(self.location)) as archive:
                members = archive.infolist()
            prefix = f"{self._path}/"
            return [
                (member.filename.removeprefix(prefix), Entry(member.file_size, str(member.CRC)))
                for member in members
            ]
        if self.folder.can_list:
            return self.folder.files()
        # A web server has to be asked about each file.
        keys = [self.key(index) for index in np.ndindex(self._file_counts)]
        entries = self.folder.each(lambda key: (self.folder / key).stat(), keys)
        return zip(keys, entries, strict=True)
