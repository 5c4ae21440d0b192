"""Reading a 1-d grid in lengths that ignore its chunks."""

import itertools
import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bigpca.readers.arrays.base import Grid
from bigpca.readers.schema import NUMERIC_KINDS

PIECE_BYTES = 1 << 20  # read from the grid at once, unless a chunk is larger
TEXT_BYTES = 96  # a short label as a Python object


def _item_bytes(grid: Grid) -> int:
    return grid.dtype.itemsize if grid.dtype.kind in NUMERIC_KINDS else TEXT_BYTES


def _piece_length(grid: Grid) -> int:
    """How many values are read at once: a whole number of chunks."""
    chunk_length = grid.chunks[0]
    return chunk_length * max(1, PIECE_BYTES // (chunk_length * _item_bytes(grid)))


def cursor_bytes(grid: Grid) -> int:
    """What a cursor holds, apart from the values that it hands out."""
    return grid.read_bytes(min(_piece_length(grid), grid.shape[0]) * _item_bytes(grid))


class _TextPiece(NamedTuple):
    start: int
    values: np.ndarray


# Decoding text holds the GIL, and one chunk of labels serves many tasks in a row.
_last_text_piece: WeakKeyDictionary[Grid, _TextPiece] = WeakKeyDictionary()
_text_lock = threading.Lock()


def _read_text(grid: Grid, start: int, stop: int) -> np.ndarray:
    """A range that lies within one piece. That piece is kept for the next call."""
    length = _piece_length(grid)
    piece_start = start - start % length
    with _text_lock:
        if grid in _last_text_piece and _last_text_piece[grid].start != piece_start:
            del _last_text_piece[grid]  # before the next is read, so as not to hold both
        if grid not in _last_text_piece:
            piece_stop = min(piece_start + length, grid.shape[0])
            [values] = grid.regions([(slice(piece_start, piece_stop),)])
            _last_text_piece[grid] = _TextPiece(piece_start, values)
        return _last_text_piece[grid].values[start - piece_start : stop - piece_start].copy()


class Cursor:
    """Hands out the values from `start` to `stop` in turn. Each chunk is decoded once."""

    def __init__(self, grid: Grid, start: int, stop: int) -> None:
        length = _piece_length(grid)
        next_piece_start = start - start % length + length
        spans = list(itertools.pairwise([start, *range(next_piece_start, stop, length), stop]))
        if grid.dtype.kind in NUMERIC_KINDS:
            self._pieces = grid.regions([(slice(*span),) for span in spans])
        else:
            self._pieces = (_read_text(grid, *span) for span in spans)
        self._dtype = grid.dtype
        self._unread = np.empty(0, grid.dtype)

    def take(self, count: int) -> np.ndarray:
        """A copy of the next values, (count,)."""
        out = np.empty(count, self._dtype)
        filled = 0
        while filled < count:
            if not len(self._unread):
                self._unread = next(self._pieces)
            part = self._unread[: count - filled]
            self._unread = self._unread[len(part) :]
            out[filled : filled + len(part)] = part
            filled += len(part)
        return out


def read_range(grid: Grid, start: int, stop: int) -> np.ndarray:
    """A copy of these values of a 1-d grid."""
    return Cursor(grid, start, stop).take(stop - start)
