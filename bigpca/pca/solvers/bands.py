"""Panels of columns from an input that can only be read by rows.

The first pass stores each band of rows panel after panel, in scratch space. A panel of all the rows
is then one read from each band.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.gathering import Gathering
from bigpca.engine.reducers.moments import dense_tiles
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.matrices import densified, is_sparse
from bigpca.pca.solvers.transposition import Panels
from bigpca.readers.arrays.scratch import read_scratch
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


@dataclass(frozen=True)
class BandsReducer(Gathering[Band]):
    folder: Location | None  # None where the rows are in memory already, and stay valid
    panel_width: int

    def items(self, batch: Batch) -> list[Band]:
        batch = batch.without_zero_weights()
        if not batch.rows.shape[0]:
            return []
        if self.folder is None:
            return [replace(self._band(batch.rows, batch.weights), rows=batch.rows)]
        tiles = dense_tiles(batch) if is_sparse(batch.rows) else [(0, batch.rows, batch.weights)]
        bands = []
        for top, rows, weights in tiles:
            file = f"{batch.source}-{batch.start}-{top}"
            self._store(rows, self.folder / file)
            bands.append(replace(self._band(rows, weights), file=file))
        return bands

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


class BandPanels(Panels):
    def __init__(self, folder: Location | None, bands: tuple[Band, ...], width: int) -> None:
        self._folder, self._bands = folder, bands
        self.n_rows = sum(band.height for band in bands)
        self.edges = [*range(0, width, bands[0].panel_width), width]
        weights = [band.weights for band in bands if band.weights is not None]
        self.weights = np.concatenate(weights) if weights else None

    def pieces(self, number: int) -> Iterator[np.ndarray]:
        left, right = self.edges[number], self.edges[number + 1]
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
