"""The data turned on its side, for the Gram route.

One pass stores each band of rows as panels of columns. A panel of all the rows is then one read
from each band.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.moments import dense_tiles
from bigpca.engine.reducers.reducer import Reducer
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.linalg.centring import Standardization
from bigpca.linalg.matrices import densified, is_sparse
from bigpca.readers.arrays.scratch import read_scratch
from bigpca.readers.partitions import Partition
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Source
from bigpca.types import Matrix

READS_AHEAD = 32


@dataclass(frozen=True, kw_only=True)
class Band:
    """Some consecutive rows: in memory, or in a file that holds them panel after panel."""

    height: int
    dtype: np.dtype
    panel_width: int
    weights: np.ndarray | None
    rows: "Matrix | None" = None
    file: str = ""


Bands = tuple[Band, ...]


@dataclass(frozen=True)
class BandsReducer(Reducer[Bands, list[Band]]):
    folder: Location | None  # None where the rows are in memory already, and stay valid
    panel_width: int

    def start(self, partition: Partition) -> list[Band]:
        return []

    def add(self, state: list[Band], batch: Batch) -> list[Band]:
        batch = batch.without_zero_weights()
        if not batch.rows.shape[0]:
            return state
        if self.folder is None:
            state.append(replace(self._band(batch.rows, batch.weights), rows=batch.rows))
            return state
        tiles = dense_tiles(batch) if is_sparse(batch.rows) else [(0, batch.rows, batch.weights)]
        for top, rows, weights in tiles:
            file = f"{batch.source}-{batch.start}-{top}"
            self._store(rows, self.folder / file)
            state.append(replace(self._band(rows, weights), file=file))
        return state

    def _band(self, rows: Matrix, weights: np.ndarray | None) -> Band:
        return Band(
            height=rows.shape[0],
            dtype=rows.dtype,
            panel_width=self.panel_width,
            weights=None if weights is None else weights.copy(),
        )

    def _store(self, rows: np.ndarray, file: Location) -> None:
        height = len(rows)
        with borrowed((rows.size,), rows.dtype) as flat:
            for left in range(0, rows.shape[1], self.panel_width):
                panel = rows[:, left : left + self.panel_width]
                flat[left * height :][: panel.size].reshape(panel.shape)[...] = panel
            file.write(flat.view(np.uint8).data)

    def finish(self, state: list[Band]) -> Bands:
        return tuple(state)

    def merge(self, first: Bands, second: Bands) -> Bands:
        return first + second


class TransposedSource(Source):
    """Row j is feature j of every analysed row, times the roots of the rows' weights."""

    def __init__(
        self, folder: Location | None, bands: Bands, standardization: Standardization
    ) -> None:
        self._folder, self._bands, self._standardization = folder, bands, standardization
        self._height = sum(band.height for band in bands)
        weights = [band.weights for band in bands if band.weights is not None]
        self._roots = np.sqrt(np.concatenate(weights))[:, None] if weights else None
        self.schema = Schema.plain(np.float64, self._height)
        self.n_rows, self.step = len(standardization.mean), bands[0].panel_width
        self.read_bytes = self.bytes_to_read(self._height, self.step)

    @staticmethod
    def bytes_to_read(height: int, panel_width: int) -> int:
        """A panel as it is read, as it is analysed, and the one before it."""
        return 3 * 8 * height * panel_width

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        width = len(self._standardization.mean)
        stop = width if stop is None else stop
        for left in range(start - start % self.step, stop, self.step):
            right, top = min(left + self.step, width), 0
            standardization = self._standardization[left:right]
            with borrowed((self._height, right - left), np.float64) as panel:
                for piece in self._pieces(left, right):
                    standardization.analysed(piece, panel[top : top + len(piece)])
                    top += len(piece)
                if self._roots is not None:
                    panel *= self._roots
                yield Block(panel.T[max(0, start - left) : stop - left])

    def _pieces(self, left: int, right: int) -> Iterator[np.ndarray]:
        """These columns of each band in turn."""
        if self._folder is None:
            for band in self._bands:
                assert band.rows is not None
                yield densified(band.rows[:, left:right])
            return
        requests = []
        for band in self._bands:
            column_bytes = band.height * band.dtype.itemsize
            requests.append(Request(band.file, left * column_bytes, (right - left) * column_bytes))
        buffers = read_scratch(self._folder, requests, READS_AHEAD)
        for band, buffer in zip(self._bands, buffers, strict=True):
            yield np.frombuffer(buffer, band.dtype).reshape(band.height, -1)
