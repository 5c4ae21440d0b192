"""A matrix together with the names and weights that are stored beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.filesystem import Location
from bigpca.readers.arrays.cursor import TEXT_BYTES, Cursor, cursor_bytes
from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.cf.coordinates import as_text
from bigpca.readers.schema import Schema
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp


class Column(Grid):
    """Values, or codes of `categories`, some perhaps masked. A gap reads as NaN, or "" in text."""

    def __init__(
        self, values: Grid, mask: Grid | None = None, categories: np.ndarray | None = None
    ) -> None:
        self.values, self.mask, self.categories = values, mask, categories
        self.shape, self.chunks = values.shape, values.chunks
        self.dtype = values.dtype if categories is None else categories.dtype
        if self.dtype.kind not in "biuf":
            self.dtype = np.dtype(object)
        elif mask is not None or categories is not None:
            self.dtype = np.dtype(np.float64)

    def _converted(self, values: np.ndarray) -> np.ndarray:
        return as_text(values) if self.dtype == object else values.astype(self.dtype)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        gap = "" if self.dtype == object else np.nan
        masks = self.mask.regions(regions) if self.mask else None
        table = None  # code -1 picks the gap at its end
        if self.categories is not None:
            table = np.append(self._converted(self.categories), np.array([gap], self.dtype))
        for values in self.values.regions(regions):
            values = self._converted(values) if table is None else table[values]
            if masks:
                values[next(masks)] = gap
            yield values

    def stamp(self, axis: int, length: int) -> Stamp | None:
        stamps = [grid.stamp(axis, length) for grid in (self.values, self.mask) if grid]
        categories = [] if self.categories is None else as_text(self.categories).tolist()
        return None if None in stamps else {"parts": stamps, "categories": categories}


@dataclass(frozen=True)
class Annotations:
    schema: Schema
    labels: Grid
    weights: Grid | None


class AnnotatedSource(Source):
    def __init__(self, matrix: Source, annotations: Annotations) -> None:
        self.matrix, self.annotations, self.schema = matrix, annotations, annotations.schema
        self.n_rows, self.step, self.location = matrix.n_rows, matrix.step, matrix.location
        self.in_memory = matrix.in_memory
        columns = [grid for grid in (annotations.labels, annotations.weights) if grid]
        height = min(self.n_rows or 0, 2 * BLOCK_BYTES // (self.schema.row_bytes or 1))
        extra = sum(map(cursor_bytes, columns)) + height * TEXT_BYTES
        self.read_bytes = matrix.read_bytes + extra
        self.relayout_bytes = matrix.relayout_bytes and matrix.relayout_bytes + extra

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        notes = self.annotations
        stop = notes.labels.shape[0] if stop is None else stop
        weights = Cursor(notes.weights, start, stop) if notes.weights else None
        names = Cursor(notes.labels, start, stop) if labels else None
        for block in self.matrix.blocks(start, stop):
            height = block.values.shape[0]
            yield Block(block.values, *(c.take(height) if c else None for c in (weights, names)))

    def stamp(self, n_rows: int | None) -> Stamp | None:
        stamp, weights = self.matrix.stamp(n_rows), self.annotations.weights
        if stamp is None or weights is None:
            return stamp
        length = weights.shape[0] if n_rows is None else n_rows
        of_weights = weights.stamp(0, length) or super().stamp(n_rows)
        return of_weights and {"matrix": stamp, "weights": of_weights}

    def absence(self) -> Absence:
        return self.matrix.absence()

    def relayout(self, scratch: Location) -> Relayout:
        steps, copy = self.matrix.relayout(scratch)
        return Relayout(steps, AnnotatedSource(copy, self.annotations))
