"""zarr's stores over obstore, which cope with all that bigpca's own reads do."""

import asyncio
from collections.abc import AsyncGenerator
from functools import partial
from typing import TYPE_CHECKING, Self

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest
from zarr.storage import ObjectStore

from bigpca.filesystem.location import Location, Request
from bigpca.filesystem.retrying import retried_async

if TYPE_CHECKING:
    import obstore.store


class RetryingStore(ObjectStore):
    """Retries the two requests that reading an array makes."""

    def __init__(
        self, store: "obstore.store.ObjectStore", folder: Location, *, read_only: bool
    ) -> None:
        super().__init__(store, read_only=read_only)
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)  # zarr's messages would otherwise hold a signed URL

    def with_read_only(self, read_only: bool = False) -> Self:
        return type(self)(self.store, self.folder, read_only=read_only)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return await retried_async(partial(super().get, key, prototype, byte_range))

    async def list_dir(self, prefix: str) -> AsyncGenerator[str, None]:
        list_dir = super().list_dir

        async def whole_listing() -> list[str]:  # so that a retry yields no name twice
            return [name async for name in list_dir(prefix)]

        for name in await retried_async(whole_listing):
            yield name


class FolderStore(RetryingStore):
    """Reads through its folder, which has the local copy and knows a web server's habits."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await asyncio.to_thread(self._read, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self.folder / key).stat) is not None

    def _read(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        if byte_range is None:
            return self._answer(Request(key))
        if isinstance(byte_range, RangeByteRequest):
            start, end = byte_range.start, byte_range.end
        elif (entry := (self.folder / key).stat()) is None:
            return None
        elif isinstance(byte_range, OffsetByteRequest):
            start, end = byte_range.offset, entry.size
        else:
            start, end = max(0, entry.size - byte_range.suffix), entry.size
        return self._answer(Request(key, start, end - start))

    def _answer(self, request: Request) -> bytes | None:
        (data,) = self.folder.stream([request], ahead=1)
        return None if data is None else bytes(data)
