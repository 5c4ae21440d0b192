"""obstore retries a refused request, but not every connection that breaks midway."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from obstore.exceptions import GenericError

ATTEMPTS = 4


@contextmanager
def _forgiving() -> Iterator[None]:
    try:
        yield
    except GenericError as error:
        if re.search(r"after \d+ retries|NoSuchBucket", str(error)):
            raise


def attempts() -> Iterator[AbstractContextManager[None]]:
    """A context for each try of a request. The last one lets every failure out."""
    yield from (_forgiving() for _ in range(ATTEMPTS - 1))
    yield nullcontext()
