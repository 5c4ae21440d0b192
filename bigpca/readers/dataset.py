"""Sources end to end as one data set."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.column_survey import surveyed
from bigpca.readers.decisions.joining import (
    Orders,
    check_feature_columns,
    check_variables,
    like_the_first,
    on_model_grid,
    with_named_features,
)
from bigpca.readers.decisions.labels import LACKING
from bigpca.readers.decisions.shared_axes import sample_dims_of_all
from bigpca.readers.decisions.values import float_holding
from bigpca.readers.partitions import (
    Partition,
    Span,
    group_spans,
    running_totals,
    split_span,
    total_length,
)
from bigpca.readers.registry import open_sources
from bigpca.readers.row_variables import RowVariable
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Selection, Source
from bigpca.types import Matrix

DASK_PARTITION_BYTES = 32 << 20  # dask holds all the blocks of a partition at once
LARGEST_HOLE = 1 << 14  # skipped rows that cost less to read past than a table does to open again
REORDERED_BYTES = 8 << 20  # of a block, at a time


@dataclass(frozen=True)
class Dataset:
    """The rows of an input, or some of them, with every source's features in one order."""

    sources: tuple[Source, ...]
    schema: Schema
    lengths: tuple[int | None, ...]  # of the sources; None until one has been counted
    chosen: tuple[Span, ...] | None = None  # None for every row
    # For each source whose columns are in another order: where it has the schema's features.
    orders: Orders = field(default_factory=dict)
    weights: Source | None = None  # given apart from the data, one for each of its rows
    weights_column: str | None = None  # that the sources were asked for
    # For the steps that need them: by name, and then for each source.
    row_variables: Mapping[str, tuple[RowVariable, ...]] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        data: object,
        selection: Selection,
        needed: Sequence[str] = (),
        cells: np.ndarray | None = None,
    ) -> "Dataset":
        """Files may differ in features other than the `needed` ones, if those are given.

        With `cells`, the features are the cells of the selection's model, taken from each file.
        Those (d,) bools say which it must have. Any other that it lacks is read as NaN.
        """
        sources = surveyed(lambda survey: open_sources(data, replace(selection, survey=survey)))
        model = selection.model
        if not sources:
            name = locate(data) if isinstance(data, str | os.PathLike) else "the input"
            raise InputError(f"{name} has 0 rows.")
        if not selection.sample_dims and (dims := sample_dims_of_all(sources, model)):
            sources = open_sources(data, replace(selection, sample_dims=dims))
        check_variables(sources, selection)
        if model is not None and cells is not None:
            return cls._aligned(sources, *on_model_grid(sources, model, cells))
        if needed and _have_different_names(sources):
            return cls._aligned(sources, *with_named_features(sources, tuple(needed)))
        dataset = cls.of(sources)
        if model is None:
            check_feature_columns(sources, dataset.orders, selection)
        return dataset

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Dataset":
        """The data set of sources that all have the features of the first."""
        return cls._aligned(sources, *like_the_first(sources))

    @classmethod
    def _aligned(cls, sources: Sequence[Source], schema: Schema, orders: Orders) -> "Dataset":
        if not schema.n_features:
            raise InputError(f"{sources[0].location or 'the input'} has no numeric features.")
        lengths = tuple(source.n_rows for source in sources)
        return cls(tuple(sources), schema, lengths, orders=orders)

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """The chosen rows."""
        if self.chosen is None:
            return tuple(Span(number, 0, length) for number, length in enumerate(self.lengths))
        return tuple(
            span._replace(stop=self.lengths[span.source]) if span.stop is None else span
            for span in self.chosen
        )

    @cached_property
    def n_rows(self) -> int | None:
        return total_length(self.spans)

    @cached_property
    def offsets(self) -> tuple[int | None, ...]:
        """The number, in the whole data set, of each source's first row; and last, the total."""
        return running_totals(self.lengths)

    @property
    def name(self) -> str:
        """For messages."""
        if not self.is_stored:
            return "the input"
        if len(self.sources) == 1:
            return str(self.sources[0].location)
        return f"{self.sources[0].location} (and {len(self.sources) - 1} more)"

    @property
    def is_stored(self) -> bool:
        return self.sources[0].location is not None

    @property
    def is_deferred(self) -> bool:
        return self.sources[0].deferred is not None

    @property
    def in_memory(self) -> bool:
        return self.sources[0].in_memory

    def only(self, spans: Sequence[Span]) -> "Dataset":
        """The same sources, with only these rows chosen."""
        return replace(self, chosen=tuple(spans))

    def with_lengths(self, lengths: Mapping[int, int]) -> "Dataset":
        """The same data set, now that some sources (by their numbers) have been counted."""
        if not lengths:
            return self
        updated = tuple(lengths.get(number, old) for number, old in enumerate(self.lengths))
        return replace(self, lengths=updated)

    def reader(self, number: int, bound: object) -> Source:
        """A source, ready to be read. `bound` is the computed value of a deferred one."""
        source = self.sources[number]
        return source if bound is None else source.bind(bound)

    def blocks(self, span: Span, labels: bool = False, bound: object = None) -> Iterator[Block]:
        """A span's rows, with features in the schema's order and weights from wherever they are."""
        row = (self.offsets[span.source] or 0) + span.start
        blocks = self.reader(span.source, bound).blocks(span.start, span.stop, labels)
        if span.source in self.orders:
            blocks = _reordered(blocks, self.orders[span.source], self._reordered_rows)
        for block in blocks:
            values, weights = block.values, block.weights
            if weights is None and self.weights_column:
                raise InputError(f"{self.name} has no column {self.weights_column!r} of weights.")
            if self.weights is not None:
                weights = _read_column(self.weights, row, row + values.shape[0])
            row += values.shape[0]
            yield Block(values, weights, block.labels)

    def blocks_on_driver(self, span: Span, labels: bool = False) -> Iterator[Block]:
        """As `blocks`, outside a task: what dask makes the rows from is computed here and now."""
        deferred = self.sources[span.source].deferred
        return self.blocks(span, labels, None if deferred is None else deferred.compute())

    @property
    def _reordered_rows(self) -> int:
        return max(1, REORDERED_BYTES // self.schema.row_bytes)

    @property
    def reordering_bytes(self) -> int:
        """What a reader holds besides `Source.read_bytes`: its last piece, and the next."""
        if not self.orders:
            return 0
        n_rows = min(self._reordered_rows, self.n_rows or self._reordered_rows)
        return 2 * n_rows * self.schema.row_bytes

    def weights_digest(self, source: int, n_rows: int) -> str | None:
        """A hash of the weights that were given apart for a source's first rows."""
        if self.weights is None:
            return None
        start = self.offsets[source] or 0
        stop = min(start + n_rows, self.weights.n_rows or 0)
        digest = hashlib.sha256()
        for block in self.weights.blocks(start, stop):
            digest.update(block.values.astype(np.float64).tobytes())
        return digest.hexdigest()[:16]

    def partitions(self, rows: int, multiple: int = 1) -> list[Partition]:
        """Partitions of about this many rows, cut at multiples of `multiple` if that is free."""
        pieces = []
        for span in self.spans:
            if span.length is not None and span.length > rows:
                pieces += split_span(span, rows, self.sources[span.source].cuts(), multiple)
            elif span.length != 0:
                pieces.append(span)
        if self.is_deferred:
            rows = min(rows, DASK_PARTITION_BYTES // self.schema.row_bytes)
        return group_spans(pieces, rows, LARGEST_HOLE if self.schema.table_columns else 0)


def _have_different_names(sources: Sequence[Source]) -> bool:
    """Whether all name their features, but not all the same ones."""
    name_sets = set()
    for source in sources:
        if source.schema.names is None:
            return False
        name_sets.add(frozenset(source.schema.names))
    return len(name_sets) > 1


def _reordered(blocks: Iterator[Block], order: np.ndarray, height: int) -> Iterator[Block]:
    """These columns of each block, copied `height` rows at a time."""
    lacking = np.flatnonzero(order == LACKING)
    for values, weights, labels in blocks:
        for start in range(0, values.shape[0], height):
            rows = slice(start, start + height)
            columns = _columns_of(values[rows], order)
            if len(lacking):
                columns = columns.astype(float_holding(columns.dtype), copy=False)
                columns[:, lacking] = np.nan
            yield Block(
                columns,
                weights=None if weights is None else weights[rows],
                labels=None if labels is None else labels[rows],
            )


def _columns_of(values: Matrix, order: np.ndarray) -> Matrix:
    if isinstance(values, np.ndarray) and values.flags.c_contiguous:
        return values.take(order, axis=1, mode="clip")  # which skips the bounds check
    values = values[:, order]
    if not isinstance(values, np.ndarray):
        values.sort_indices()  # blocks are canonical
    return values


def _read_column(source: Source, start: int, stop: int) -> np.ndarray:
    """Rows of a source that has one feature, as floats (stop - start,)."""
    parts = [block.values[:, 0].copy() for block in source.blocks(start, stop)]
    return np.concatenate([np.empty(0), *parts])
