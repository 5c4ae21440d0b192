"""The local file that holds what was fetched from remote storage, for as long as there is room."""

import io
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bigpca.filesystem.temporary import nearest_existing

SPARE_BYTES = 1 << 30  # of a disk, which the copy never takes
LAST_BYTES = SPARE_BYTES // 2  # once other files leave less than this, the copy makes way for them
RECORD_BYTES = 600  # of memory, for a range and its file's name and version, as tracemalloc counts
GRACE_SECONDS = 5.0  # by which writing may lag behind fetching before the disk counts as slower
BACKGROUND_FETCHES = 4


def room_in(folder: str) -> int:
    """The bytes that a copy may take: half of what is to spare, since the result needs room too."""
    try:
        return max(0, shutil.disk_usage(nearest_existing(folder)).free - SPARE_BYTES) // 2
    except OSError:
        return 0


class CopyFile:
    """Ranges of bytes, end to end. No failure of it is an error: they can be fetched again.

    The file has no name, so no other user or later job can open it, and it ends with the process.
    """

    def __init__(self, folder: str, room: int, record_memory: int) -> None:
        """It takes at most `room` bytes. Records of what it holds take `record_memory` at most."""
        self.folder = folder
        self.is_keeping = True  # switched off while nothing that is read will be read again
        self.is_closed = False
        self._room = room
        self._records_left = record_memory // RECORD_BYTES
        self._size = 0
        self._lag_seconds = 0.0
        self._file: io.FileIO | None = None  # made by the first range
        self._lock = threading.Lock()
        self._fetchers = ThreadPoolExecutor(BACKGROUND_FETCHES)

    def takes(self, size: int) -> bool:
        """Whether so many more bytes would be kept."""
        has_room = self._size + size <= self._room and self._records_left > 0
        return has_room and self.is_keeping and not self.is_closed

    def in_background(self, fetch: Callable[[], None]) -> None:
        """Call a function that appends, unless the file is closed before its turn comes."""
        with suppress(RuntimeError):  # it has just been closed
            self._fetchers.submit(fetch)

    def append(self, data: memoryview, fetch_seconds: float) -> int | None:
        """Where the bytes now lie; None if they are not kept."""
        if not self.takes(len(data)):
            return None
        # A disk that is slower than the network gets only as much as it can take in passing.
        self._lag_seconds = max(0, self._lag_seconds - fetch_seconds)
        if self._lag_seconds > GRACE_SECONDS:
            return None
        began = time.monotonic()
        with self._lock:
            offset = self._size if self.takes(len(data)) and self._write(data) else None
            if offset is not None:
                self._size += len(data)
                self._records_left -= 1
            self._lag_seconds += time.monotonic() - began
        return offset

    def _write(self, data: memoryview) -> bool:
        try:
            if self._file is None:
                os.makedirs(self.folder, exist_ok=True)
                self._file = tempfile.TemporaryFile(buffering=0, dir=self.folder)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if self._free_bytes() - len(data) >= SPARE_BYTES:
                self._file.seek(self._size)
                if self._file.write(data) == len(data):
                    return True
        except OSError:  # a quota, a limit on file sizes, or a folder that cannot be written
            pass
        self._room = self._size
        return False

    def read_into(self, target: memoryview, offset: int) -> bool:
        """Whether the bytes were still there."""
        with self._lock, suppress(OSError):
            if self._file is None or self.is_closed:
                return False
            if self._free_bytes() >= LAST_BYTES:
                self._file.seek(offset)
                if self._file.readinto(target) == len(target):
                    return True
        self.close()
        return False

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def close(self) -> None:
        """Give the space back."""
        self._fetchers.shutdown(wait=False, cancel_futures=True)
        with self._lock, suppress(OSError):
            self.is_closed = True
            if self._file is not None:
                self._file.close()
