"""The data turned on its side, for the Gram route. It is read a panel of columns at a time."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.engine.planning.sizes import MB, ProblemSize
from bigpca.filesystem.buffers import borrowed
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.tile_standardizer import TileStandardizer
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Source

PANEL_BYTES = 32 * MB  # in float64
NARROWEST_PANEL = 256  # columns


def panel_width(size: ProblemSize, multiple: int = 1) -> int:
    wanted = max(NARROWEST_PANEL, PANEL_BYTES // (8 * size.n_rows))
    return min(size.width, multiple * max(1, wanted // multiple))


class Panels(ABC):
    """The n prepared rows, cut between columns. Picklable."""

    n_rows: int
    edges: Sequence[int]  # where each panel begins; and last, the number of features
    weights: np.ndarray | None = None  # (n,)
    read_bytes: int = 0  # that `pieces` holds

    @abstractmethod
    def pieces(self, number: int) -> Iterator[np.ndarray]:
        """The rows (·, columns) of one panel, top to bottom. Each is valid until the next."""

    @property
    def widest(self) -> int:
        return int(np.diff(self.edges).max())


class TransposedSource(Source):
    """Row j is feature j of every analysed row, times the roots of the rows' weights."""

    def __init__(self, panels: Panels, standardization: Standardization, float32: bool) -> None:
        self._panels, self._standardization = panels, standardization
        self._arithmetic = Arithmetic(float32=float32)
        self._roots = None if panels.weights is None else np.sqrt(panels.weights)[:, None]
        self.schema = Schema.plain(self._arithmetic.dtype, panels.n_rows)
        self.n_rows, self.step = panels.edges[-1], panels.widest
        self.read_bytes = bytes_to_transpose(panels.n_rows, self.step) + panels.read_bytes

    def cuts(self) -> Sequence[int]:
        return self._panels.edges[:-1]

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        panels, edges = self._panels, self._panels.edges
        stop = edges[-1] if stop is None else stop
        for number in range(bisect_right(edges, start) - 1, bisect_right(edges, stop - 1)):
            left, right, top = edges[number], edges[number + 1], 0
            standardizer = TileStandardizer(self._standardization[left:right], 0, self._arithmetic)
            with borrowed((panels.n_rows, right - left), self._arithmetic.dtype) as panel:
                for piece in panels.pieces(number):
                    standardizer.analysed(piece, panel[top : top + len(piece)])
                    top += len(piece)
                if self._roots is not None:
                    panel *= self._roots
                yield Block(panel.T[max(0, start - left) : stop - left])


def bytes_to_transpose(n_rows: int, width: int) -> int:
    """A panel as it is read, and as it is analysed."""
    return 2 * 8 * n_rows * width
