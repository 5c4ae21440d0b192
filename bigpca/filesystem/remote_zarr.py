"""zarr's store over obstore, as patient with broken connections as bigpca's own reads."""

from collections.abc import AsyncGenerator
from functools import partial

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import ObjectStore

from bigpca.filesystem.retrying import retried_async


class RetryingStore(ObjectStore):
    """Retries the two requests that reading an array makes."""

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
