"""Reading a 1-d grid in lengths that ignore its chunks."""

import itertools
import threading
from weakref import WeakKeyDictionary

import numpy as np

from bigpca.readers.arrays.grids import Grid

PIECE_BYTES = 1 << 20
TEXT_BYTES = 96  # a short label as a Python object


def _item_bytes(grid: Grid) -> int:
    return grid.dtype.itemsize if grid.dtype.kind in "biuf" else TEXT_BYTES


def _piece(grid: Grid) -> int:
    return grid.chunks[0] * max(1, PIECE_BYTES // (grid.chunks[0] * _item_bytes(grid)))


def cursor_bytes(grid: Grid) -> int:
    """What a cursor holds, apart from the values that it hands out."""
    return grid.read_bytes(min(_piece(grid), grid.shape[0]) * _item_bytes(grid))


_last_text: WeakKeyDictionary[Grid, tuple[int, np.ndarray]] = WeakKeyDictionary()
_decoding_text = threading.Lock()


def _text(grid: Grid, piece: int, start: int, stop: int) -> np.ndarray:
    """Decoding text holds the GIL, and one chunk of labels serves many tasks in a row."""
    top = start - start % piece
    with _decoding_text:
        if _last_text.get(grid, (-1,))[0] != top:
            _last_text.pop(grid, None)
            [values] = grid.regions([(slice(top, min(top + piece, grid.shape[0])),)])
            _last_text[grid] = top, values
        return _last_text[grid][1][start - top : stop - top].copy()


class Cursor:
    """Hands out the values from `start` to `stop` in turn. Each chunk is decoded once."""

    def __init__(self, grid: Grid, start: int, stop: int) -> None:
        piece = _piece(grid)
        edges = [start, *range(start - start % piece + piece, stop, piece), stop]
        spans = list(itertools.pairwise(edges))
        if grid.dtype.kind in "biuf":
            self._pieces = grid.regions([(slice(*span),) for span in spans])
        else:
            self._pieces = (_text(grid, piece, *span) for span in spans)
        self._dtype = grid.dtype
        self._held = np.empty(0, grid.dtype)

    def take(self, count: int) -> np.ndarray:
        out = np.empty(count, self._dtype)
        filled = 0
        while filled < count:
            if not len(self._held):
                self._held = next(self._pieces)
            part, self._held = self._held[: count - filled], self._held[count - filled :]
            out[filled : filled + len(part)] = part
            filled += len(part)
        return out


def read_range(grid: Grid, start: int, stop: int) -> np.ndarray:
    return Cursor(grid, start, stop).take(stop - start)
