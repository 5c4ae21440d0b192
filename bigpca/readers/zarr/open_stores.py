"""A zarr store that the program has open, as a location. Its arrays are then read as on disk."""

import asyncio
import io
import itertools
import posixpath
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NoReturn, Self

import zarr
from zarr.abc.store import RangeByteRequest, Store
from zarr.buffer import default_buffer_prototype

# Not in zarr's public API. But a store's client may be bound to the event loop that this uses.
from zarr.core.sync import sync

from bigpca.errors import StorageError
from bigpca.filesystem import ByteBuffer, Entry, Location
from bigpca.filesystem.location import R, Request, T
from bigpca.readers.decisions.which_rows import ZARR_METADATA_FILES

REQUESTS_AT_ONCE = 16


def reopened(node: zarr.Array | zarr.Group) -> zarr.Array | zarr.Group:
    """The node as it is now: a handle keeps an old shape."""
    if isinstance(node, zarr.Group):
        return open_group(node.store, node.path, can_list=location_of(node).can_list)
    opening = zarr.AsyncArray.open(node.store_path, zarr_format=node.metadata.zarr_format)
    return zarr.Array(sync(opening))


def open_group(store: Store, path: str, can_list: bool) -> zarr.Group:
    """Without asking for a read-only copy of the store, which not every store can give."""
    place = zarr.storage.StorePath(store, path)
    use_consolidated = False if can_list else None  # it goes stale
    opening = zarr.AsyncGroup.open(place, zarr_format=None, use_consolidated=use_consolidated)
    return zarr.Group(sync(opening))


def location_of(node: zarr.Array | zarr.Group) -> "StoreLocation":
    """The root of a node's store."""
    try:
        names = StoreLocation(node.store, node.path).children()
    except Exception:  # every store has its own way to refuse
        names = []
    # Stores on web servers claim that they can list, and then find nothing.
    return StoreLocation(node.store, can_list=not ZARR_METADATA_FILES.isdisjoint(names))


class StoreLocation(Location):
    """A key of a store, for reading. Its files have no versions, so no model can track them."""

    is_remote = True

    def __init__(self, store: Store, key: str = "", can_list: bool = True) -> None:
        self.store = store
        self.key = key
        self._can_list = can_list

    def __str__(self) -> str:
        return f"{self.key!r} in the input" if self.key else "the input"

    @property
    def can_list(self) -> bool:
        return self._can_list

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def parent(self) -> Self:
        return type(self)(self.store, posixpath.dirname(self.key), self.can_list)

    def __truediv__(self, key: str) -> Self:
        return type(self)(self.store, f"{self.key}/{key}".strip("/"), self.can_list)

    def stat(self) -> Entry | None:
        if not sync(self.store.exists(self.key)):
            return None
        return Entry(sync(self.store.getsize(self.key)), version="")

    def children(self) -> list[str]:
        return sorted(sync(_listed(self.store.list_dir, self.key)))

    def files(self) -> Iterator[tuple[str, Entry]]:
        """With a size of 0: a store lists only names, and would have to be asked about each."""
        prefix = f"{self.key}/" if self.key else ""
        for key in set(sync(_listed(self.store.list_prefix, prefix))):  # a zip may repeat one
            yield key.lstrip("/").removeprefix(prefix), Entry(0, version="")

    def read(self) -> bytes | None:
        [data] = self.stream([Request("")], ahead=1)
        return None if data is None else bytes(data)

    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[memoryview | None]:
        unsent = iter(requests)
        while batch := list(itertools.islice(unsent, ahead)):
            yield from sync(self._get_all(batch))

    async def _get_all(self, requests: list[Request]) -> list[memoryview | None]:
        return await asyncio.gather(*map(self._get, requests))

    async def _get(self, request: Request) -> memoryview | None:
        span = None
        if request.size is not None:
            span = RangeByteRequest(request.start, request.start + request.size)
        data = await self.store.get((self / request.key).key, default_buffer_prototype(), span)
        return None if data is None else data.as_numpy_array().data.cast("B")

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(action, items))

    def open(self) -> BinaryIO:
        return _StoreFile(self)  # type: ignore[return-value]  # it has all that readers use

    def zarr_store(self, read_only: bool = True) -> Store:
        assert not self.key  # a store cannot be cut down to one of its folders
        return self.store

    def write(self, *parts: ByteBuffer) -> None:
        self._refuse_to_write()

    def copy_to(self, target: Self) -> None:
        self._refuse_to_write()

    def move_in(self, path: Path) -> None:
        self._refuse_to_write()

    def delete(self) -> None:
        self._refuse_to_write()

    def delete_if_empty(self) -> None:
        self._refuse_to_write()

    def _refuse_to_write(self) -> NoReturn:
        raise StorageError(f"{self} is only for reading.")


class _StoreFile(io.RawIOBase):
    """Ranges of one key, such as the index of a shard."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        assert whence == io.SEEK_SET
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        [data] = self._location.stream([Request("", self._position, size)], ahead=1)
        self._position += size
        return bytes(data or b"")


async def _listed(listing: Callable[[str], AsyncIterator[str]], prefix: str) -> list[str]:
    return [key async for key in listing(prefix)]
