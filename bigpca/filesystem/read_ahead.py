"""Letting the disk work while a task computes: a thread brings its next bytes into the page cache.

The thread sends them to the null device, which copies nothing. `posix_fadvise` would need no
thread, but Linux serves that in small pages, which are slower both to fill and to map. Bytes
that are cached already cost next to nothing.
"""

import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bigpca.filesystem.location import Request

WORTH_A_THREAD = 2 << 20  # bytes; on smaller reads it takes the GIL more than it helps


def with_read_ahead(prefix: str, requests: Sequence[Request], ahead: int) -> Iterator[Request]:
    """The requests, each on its way from the disk while the `ahead` before it are worked on."""
    if sys.platform != "linux" or not requests or _size(prefix, requests[0]) < WORTH_A_THREAD:
        yield from requests
        return
    room, stopped = threading.Semaphore(ahead + 1), threading.Event()

    def read() -> None:
        for request in requests:
            room.acquire()
            if stopped.is_set():
                return
            _cache(prefix, request)

    threading.Thread(target=read, name="bigpca-read-ahead", daemon=True).start()
    try:
        for request in requests:
            yield request
            room.release()
    finally:
        stopped.set()
        room.release()


def _size(prefix: str, request: Request) -> int:
    """0 for a file that is absent."""
    with suppress(OSError):
        left = max(0, os.stat(prefix + request.key).st_size - request.start)
        return left if request.size is None else min(request.size, left)
    return 0


def _cache(prefix: str, request: Request) -> None:
    """Any error is left for the read itself to meet."""
    with (
        suppress(OSError),
        io.FileIO(prefix + request.key) as file,
        io.FileIO(os.devnull, "w") as null,
    ):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)  # for larger reads
        os.sendfile(null.fileno(), file.fileno(), request.start, _size(prefix, request))
