"""Letting the disk work while a task computes: a thread brings its next bytes into the page cache.

The thread sends them to the null device, which copies nothing. `posix_fadvise` would need no
thread, but Linux serves that in small pages, which are slower both to fill and to map.
"""

import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bigpca.filesystem.location import Request


def with_read_ahead(prefix: str, requests: Sequence[Request], ahead: int) -> Iterator[Request]:
    """The requests, each on its way from the disk while the `ahead` before it are worked on."""
    if sys.platform != "linux" or not requests or _is_cached(prefix, requests[0]):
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


def _size(file: io.FileIO, request: Request) -> int:
    left = os.fstat(file.fileno()).st_size - request.start
    return left if request.size is None else min(request.size, left)


def _is_cached(prefix: str, request: Request) -> bool:
    """Judged by the last byte, since opening a file may have read its start."""
    with suppress(OSError), io.FileIO(prefix + request.key) as file:
        last = request.start + _size(file, request) - 1
        os.preadv(file.fileno(), [bytearray(1)], last, os.RWF_NOWAIT)
        return True
    return False


def _cache(prefix: str, request: Request) -> None:
    """Any error is left for the read itself to meet."""
    with (
        suppress(OSError),
        io.FileIO(prefix + request.key) as file,
        io.FileIO(os.devnull, "w") as null,
    ):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)  # for larger reads
        os.sendfile(null.fileno(), file.fileno(), request.start, max(0, _size(file, request)))
