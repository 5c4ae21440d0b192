"""A remote file as the seekable stream that h5py, zipfile and pyarrow take."""

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Buffer


class RangeReader(io.RawIOBase):
    """A file of `size` bytes, each read of which is one call of `fetch(start, length)`."""

    def __init__(self, fetch: Callable[[int, int], memoryview], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: "Buffer") -> int:
        target = memoryview(buffer).cast("B")
        length = min(len(target), self._bytes_left())
        if length:
            target[:length] = self._fetch(self._position, length).cast("B")
        self._position += length
        return length

    def readall(self) -> bytes:
        """The rest in one request, where the base class would make many small ones."""
        data = bytearray(self._bytes_left())
        self.readinto(data)
        return bytes(data)

    def _bytes_left(self) -> int:
        return max(0, self._size - self._position)
