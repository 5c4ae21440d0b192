"""zarr's store over obstore, as patient with broken connections as bigpca's own reads."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from zarr.storage import ObjectStore

from bigpca.filesystem.location import R
from bigpca.filesystem.retrying import attempts


async def _retried(request: Callable[[], Awaitable[R]]) -> R:
    for attempt in attempts():
        with attempt:
            answer = await request()
            break
    return answer


class RetryingStore(ObjectStore):
    async def get(self, *arguments: Any, **details: Any) -> Any:
        get = super().get
        return await _retried(lambda: get(*arguments, **details))

    async def list_dir(self, prefix: str) -> AsyncGenerator[str, None]:
        list_dir = super().list_dir

        async def names() -> list[str]:
            return [name async for name in list_dir(prefix)]

        for name in await _retried(names):
            yield name
