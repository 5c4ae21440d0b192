"""A matrix together with the labels and weights of its rows, which are stored beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.cursor import TEXT_BYTES, Cursor, cursor_bytes
from bigpca.readers.arrays.regions import Region
from bigpca.readers.schema import NUMERIC_KINDS, Schema
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp
from bigpca.readers.text import as_text


class AnnotationGrid(Grid):
    """A number or a text for each row. A missing one reads as NaN, or as "" in text.

    `values` are codes if there are `categories`. `mask` is true where one is missing.
    """

    def __init__(
        self, values: Grid, *, mask: Grid | None = None, categories: np.ndarray | None = None
    ) -> None:
        self.values = values
        self.mask = mask
        self.categories = categories
        self.shape = values.shape
        self.chunks = values.chunks
        self.dtype = values.dtype if categories is None else categories.dtype
        if self.dtype.kind not in NUMERIC_KINDS:
            self.dtype = np.dtype(object)
        elif mask is not None or categories is not None:
            self.dtype = np.dtype(np.float64)  # which can hold NaN

    def with_categories_as_text(self) -> "AnnotationGrid":
        if self.categories is None:
            return self
        return AnnotationGrid(self.values, mask=self.mask, categories=as_text(self.categories))

    def _converted(self, values: np.ndarray) -> np.ndarray:
        return as_text(values) if self.dtype == object else values.astype(self.dtype)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        missing = "" if self.dtype == object else np.nan
        masks = self.mask.regions(regions) if self.mask else None
        by_code = None
        if self.categories is not None:
            # The code of a missing value is -1, which picks the last entry.
            by_code = np.append(self._converted(self.categories), np.array([missing], self.dtype))
        for values in self.values.regions(regions):
            values = self._converted(values) if by_code is None else by_code[values]
            if masks:
                values[next(masks)] = missing
            yield values

    def stamp(self, axis: int, length: int) -> Stamp | None:
        stamps = [grid.stamp(axis, length) for grid in (self.values, self.mask) if grid]
        categories = [] if self.categories is None else as_text(self.categories).tolist()
        return None if None in stamps else {"parts": stamps, "categories": categories}


@dataclass(frozen=True)
class Annotations:
    """The labels (n,) and weights (n,) of a matrix's rows, and its schema with those."""

    schema: Schema
    labels: Grid
    weights: Grid | None


class AnnotatedSource(Source):
    """The blocks of `matrix`, each with its rows' annotations."""

    def __init__(self, matrix: Source, annotations: Annotations) -> None:
        self.matrix = matrix
        self.annotations = annotations
        self.schema = annotations.schema
        self.n_rows = matrix.n_rows
        self.step = matrix.step
        self.location = matrix.location
        self.in_memory = matrix.in_memory
        self.reading_rules = matrix.reading_rules
        self.revision = matrix.revision

        grids = [grid for grid in (annotations.labels, annotations.weights) if grid]
        rows_in_two_blocks = 2 * BLOCK_BYTES // max(1, self.schema.row_bytes)
        labels_held = min(self.n_rows or 0, rows_in_two_blocks)
        annotation_bytes = sum(map(cursor_bytes, grids)) + labels_held * TEXT_BYTES
        self.read_bytes = matrix.read_bytes + annotation_bytes
        if matrix.relayout_bytes is not None:
            self.relayout_bytes = matrix.relayout_bytes + annotation_bytes

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        annotations = self.annotations
        stop = annotations.labels.shape[0] if stop is None else stop
        weight_cursor = Cursor(annotations.weights, start, stop) if annotations.weights else None
        label_cursor = Cursor(annotations.labels, start, stop) if labels else None
        for block in self.matrix.blocks(start, stop):
            n_rows = block.values.shape[0]
            yield Block(
                block.values,
                weights=weight_cursor.take(n_rows) if weight_cursor else None,
                labels=label_cursor.take(n_rows) if label_cursor else None,
            )

    def all_labels(self) -> np.ndarray:
        return self.annotations.labels.read_all()

    def stamp(self, n_rows: int | None) -> Stamp | None:
        """Labels are left out: they change no model."""
        matrix_stamp = self.matrix.stamp(n_rows)
        weights = self.annotations.weights
        if matrix_stamp is None or weights is None:
            return matrix_stamp
        length = weights.shape[0] if n_rows is None else n_rows
        weights_stamp = weights.stamp(0, length) or super().stamp(n_rows)
        if weights_stamp is None:
            return None
        return {"matrix": matrix_stamp, "weights": weights_stamp}

    def absence(self) -> Absence:
        return self.matrix.absence()

    def relayout(self, scratch: Location) -> Relayout:
        steps, copy = self.matrix.relayout(scratch)
        return Relayout(steps, AnnotatedSource(copy, self.annotations))
