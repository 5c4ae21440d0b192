"""obstore retries a refused request, but not every connection that breaks midway."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from obstore.exceptions import GenericError

T = TypeVar("T")

ATTEMPTS = 4
FINAL_CAUSES = r"after \d+ retries|NoSuchBucket|Header missing|416 Range"


def _is_final(error: GenericError) -> bool:
    """Whether trying again is pointless. obstore tells the cause in its message only."""
    return re.search(FINAL_CAUSES, str(error)) is not None


def retried(request: Callable[[], T]) -> T:
    """The answer to a request, which is sent again if its connection breaks."""
    for _ in range(ATTEMPTS - 1):
        try:
            return request()
        except GenericError as error:
            if _is_final(error):
                raise
    return request()


async def retried_async(request: Callable[[], Awaitable[T]]) -> T:
    """As `retried`, for a coroutine."""
    for _ in range(ATTEMPTS - 1):
        try:
            return await request()
        except GenericError as error:
            if _is_final(error):
                raise
    return await request()
