"""Reading a 1-d grid in lengths that ignore its chunks."""

import itertools

import numpy as np

from bigpca.sources.arrays import Grid

PIECE_BYTES = 1 << 20
TEXT_BYTES = 96  # a short label as a Python object


def _item_bytes(grid: Grid) -> int:
    return grid.dtype.itemsize if grid.dtype.kind in "biuf" else TEXT_BYTES


def _piece(grid: Grid) -> int:
    return grid.chunks[0] * max(1, PIECE_BYTES // (grid.chunks[0] * _item_bytes(grid)))


def cursor_bytes(grid: Grid) -> int:
    """What a cursor holds, apart from the values that it hands out."""
    return grid.read_bytes(min(_piece(grid), grid.shape[0]) * _item_bytes(grid))


class Cursor:
    """Hands out the values from `start` to `stop` in turn. Each chunk is decoded once."""

    def __init__(self, grid: Grid, start: int, stop: int) -> None:
        piece = _piece(grid)
        edges = [start, *range(start - start % piece + piece, stop, piece), stop]
        self._pieces = grid.regions([(slice(*pair),) for pair in itertools.pairwise(edges)])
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
