"""A remote file as the seekable stream that h5py, zipfile and pyarrow take."""

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Buffer

FORESEEN_PIECE_BYTES = 1 << 20
MOST_FORESEEN_BYTES = 32 << 20
FORESEEN_SHARE = 4  # a run of reads is expected to go on for this part of its length so far
SMALL_GAP_BYTES = 1 << 18  # does not end a run: HDF5's index lies between its chunks


class RangeReader(io.RawIOBase):
    """A file of `size` bytes, each read of which is one call of `fetch(start, length)`.

    While it is read in order, `foresee(start, length)` is told what is likely to be read next.
    """

    def __init__(
        self,
        fetch: Callable[[int, int], memoryview],
        foresee: Callable[[int, int], None],
        size: int,
    ) -> None:
        self._fetch, self._foresee = fetch, foresee
        self._size = size
        self._position = 0
        self._run = range(0)  # the bytes of the latest reads that followed each other
        self._foreseen_until = 0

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
            self._look_ahead(self._position, self._position + length)
            target[:length] = self._fetch(self._position, length).cast("B")
        self._position += length
        return length

    def _look_ahead(self, start: int, stop: int) -> None:
        if abs(start - self._run.stop) > SMALL_GAP_BYTES:
            self._run, self._foreseen_until = range(start, start), stop
        likely_until = stop + min(len(self._run) // FORESEEN_SHARE, MOST_FORESEEN_BYTES)
        self._run = range(self._run.start, stop)
        piece = max(self._foreseen_until, stop)
        while piece + FORESEEN_PIECE_BYTES <= min(likely_until, self._size):
            self._foresee(piece, FORESEEN_PIECE_BYTES)
            piece += FORESEEN_PIECE_BYTES
        self._foreseen_until = piece

    def readall(self) -> bytes:
        """The rest in one request, where the base class would make many small ones."""
        data = bytearray(self._bytes_left())
        self.readinto(data)
        return bytes(data)

    def _bytes_left(self) -> int:
        return max(0, self._size - self._position)
