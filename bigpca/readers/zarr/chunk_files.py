"""The files of a zarr array: which of them exist, and where in them each chunk lies."""

import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import zarr

from bigpca.errors import InputError
from bigpca.filesystem import Entry, Location
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.regions import ChunkIndex, chunk_corner, chunk_counts
from bigpca.readers.limits import MOST_CHUNKS, check_limit
from bigpca.readers.zarr.chunks import blaming
from bigpca.readers.zarr.shards import ShardIndex
from bigpca.readers.zarr.store import is_zip

DIGITS = re.compile(r"[0-9]+")
LISTED_AT_ONCE = 10_000  # files that are held as Python objects
# Before a web server is asked about more files than this, a few of them are tried.
MOST_UNSAMPLED_FILES = 10**5
SAMPLED_FILES = 100


class FileListing:
    """The index, size and version of each file that exists, in a few dozen bytes for each."""

    def __init__(self, ndim: int, files: Iterable[tuple[ChunkIndex, Entry]]) -> None:
        numbers = [np.empty((0, ndim + 1), np.int64)]
        versions: list[np.ndarray] = [np.empty(0, np.dtypes.StringDType())]
        unread = iter(files)
        while batch := list(itertools.islice(unread, LISTED_AT_ONCE)):
            numbers.append(np.array([(*index, entry.size) for index, entry in batch], np.int64))
            versions.append(np.array([entry.version for _, entry in batch], versions[0].dtype))
        table = np.concatenate(numbers)
        c_order = np.lexsort(table.T[::-1])
        self.indices = table[c_order, :-1]  # (n, ndim)
        self._sizes = table[c_order, -1]
        self._versions = np.concatenate(versions)[c_order]

    def __iter__(self) -> Iterator[tuple[ChunkIndex, int, str]]:
        """Each file's index, size and version, in C order."""
        for index, size, version in zip(self.indices, self._sizes, self._versions, strict=True):
            yield tuple(index.tolist()), int(size), version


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
        """The indices (n, ndim) of the chunks that are stored; and the shape of such a chunk."""
        listing = self.listing()
        if self.shard_index is None:
            return listing.indices, self.file_shape
        counts = chunk_counts(self._array_shape, self._chunk_shape)
        check_limit(math.prod(counts), MOST_CHUNKS, "chunks", self.folder)
        stored = [np.empty((0, len(counts)), np.int64)]
        shards = [index for index, _, _ in listing]
        for shard, table in self._shard_tables(self.shard_index, shards).items():
            indices = np.argwhere(table[..., 1] >= 0) + chunk_corner(shard, self.shard_index.counts)
            stored.append(indices[(indices < counts).all(axis=1)])  # the last shard may overhang
        return np.concatenate(stored), self._chunk_shape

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
            check_limit(math.prod(self._file_counts), MOST_CHUNKS, "chunks", self.folder)
            self._listing = FileListing(len(self._file_counts), self._chunk_entries())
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
        self._refuse_empty_claim()
        return self._asked_for(np.ndindex(self._file_counts))

    def _asked_for(self, indices: Iterable[ChunkIndex]) -> Iterator[tuple[str, Entry | None]]:
        """A web server has to be asked about each file."""
        unasked = map(self.key, indices)
        while keys := list(itertools.islice(unasked, LISTED_AT_ONCE)):
            entries = self.folder.each(lambda key: (self.folder / key).stat(), keys)
            yield from zip(keys, entries, strict=True)

    def _refuse_empty_claim(self) -> None:
        n_files = math.prod(self._file_counts)
        if n_files <= MOST_UNSAMPLED_FILES:
            return
        places = np.random.default_rng(0).integers(n_files, size=SAMPLED_FILES)
        sample = np.transpose(np.unravel_index(places, self._file_counts)).tolist()
        if not any(entry for _, entry in self._asked_for(map(tuple, sample))):
            raise InputError(
                f"{self.folder} claims {n_files:,} chunks, and has none of {SAMPLED_FILES} that "
                "were tried at random.\nLet the job that writes it finish, or correct its shape."
            )
