"""The data turned on its side for the Gram route: one pass stores it in panels of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigpca.engine.feed import Fold
from bigpca.engine.folds import Run, dense_tiles
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.filesystem.location import Request
from bigpca.linalg.centring import Standardization
from bigpca.linalg.matrices import densified, is_sparse
from bigpca.readers.arrays.scratch import read_scratch
from bigpca.readers.dataset import Partition
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Source


@dataclass(frozen=True)
class Band:
    """Some rows: in memory, or in a file that holds them panel after panel."""

    height: int
    dtype: str
    weights: np.ndarray | None
    rows: Any = None
    key: str = ""


@dataclass(frozen=True)
class Stack:
    parts: tuple[Any, ...]

    def merge(self, other: "Stack") -> "Stack":
        return Stack(self.parts + other.parts)


@dataclass(frozen=True)
class PanelFold(Fold):
    folder: Location | None  # None where the rows are in memory already, and stay valid
    panel_width: int

    def run(self, partition: Partition) -> Run:
        bands = []
        while batch := (yield):
            batch = batch.weighty()
            whole = [(slice(0, None), batch.rows)] if batch.rows.shape[0] else []
            for place, rows in (
                dense_tiles(batch.rows) if is_sparse(batch.rows) and self.folder else whole
            ):
                weights = None if batch.weights is None else batch.weights[place].copy()
                described = (rows.shape[0], rows.dtype.str, weights)
                if self.folder is None:
                    bands.append(Band(*described, rows=rows))
                else:
                    key = f"{batch.source}-{batch.start}-{place.start}"
                    self._store(rows, self.folder / key)
                    bands.append(Band(*described, key=key))
        return Stack(tuple(bands))

    def _store(self, rows: np.ndarray, file: Location) -> None:
        height = len(rows)
        with borrowed((rows.size,), rows.dtype) as flat:
            for left in range(0, rows.shape[1], self.panel_width):
                panel = rows[:, left : left + self.panel_width]
                flat[left * height :][: panel.size].reshape(panel.shape)[...] = panel
            file.write(flat.view(np.uint8).data)


class PanelSource(Source):
    """Row j is feature j of every analysed row, times the roots of the rows' weights."""

    def __init__(
        self, fold: PanelFold, bands: tuple[Band, ...], standardization: Standardization
    ) -> None:
        self.folder, self.step, self.bands, self.standardization = (
            fold.folder,
            fold.panel_width,
            bands,
            standardization,
        )
        self.n_rows, self.height = len(standardization.mean), sum(band.height for band in bands)
        self.schema = Schema.plain(np.float64, self.height)
        self.read_bytes = 3 * 8 * self.height * self.step
        weights = [band.weights for band in bands if band.weights is not None]
        self.roots = np.sqrt(np.concatenate(weights))[:, None] if weights else None

    def _pieces(self, left: int, right: int) -> Iterator[np.ndarray]:
        if self.folder is None:
            yield from (densified(band.rows[:, left:right]) for band in self.bands)
            return
        sizes = [band.height * np.dtype(band.dtype).itemsize for band in self.bands]
        requests = [
            Request(band.key, left * size, (right - left) * size)
            for band, size in zip(self.bands, sizes, strict=True)
        ]
        for band, data in zip(self.bands, read_scratch(self.folder, requests, 32), strict=True):
            yield np.frombuffer(data, band.dtype).reshape(band.height, -1)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        width = len(self.standardization.mean)
        stop = width if stop is None else stop
        for left in range(start - start % self.step, stop, self.step):
            right, top = min(left + self.step, width), 0
            standardization = self.standardization[left:right]
            with borrowed((self.height, right - left), np.float64) as panel:
                for piece in self._pieces(left, right):
                    standardization.analysed(piece, panel[top : top + len(piece)])
                    top += len(piece)
                if self.roots is not None:
                    panel *= self.roots
                yield Block(panel.T[max(0, start - left) : stop - left])


@dataclass(frozen=True)
class TimesFold(Fold):
    """The rows times a matrix, kept in memory."""

    matrix: np.ndarray

    def run(self, partition: Partition) -> Run:
        parts = []
        while batch := (yield):
            parts.append(batch.rows @ self.matrix)
        return Stack((np.concatenate(parts),))
