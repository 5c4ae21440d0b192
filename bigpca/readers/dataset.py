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
from bigpca.readers.decisions.alignment import (
    column_order,
    join_coordinates,
    joined_schema,
    positions,
)
from bigpca.readers.decisions.axes import refuse_stacked_maps
from bigpca.readers.partitions import (
    Partition,
    Span,
    group_spans,
    running_totals,
    split_span,
    total_length,
)
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.source import Block, Selection, Source
from bigpca.types import Matrix

DASK_PARTITION_BYTES = 32 << 20  # dask holds all the blocks of a partition at once


@dataclass(frozen=True)
class Dataset:
    """The rows of an input, or some of them, with every source's features in one order."""

    sources: tuple[Source, ...]
    schema: Schema
    lengths: tuple[int | None, ...]  # of the sources; None until one has been counted
    chosen: tuple[Span, ...] | None = None  # None for every row
    # For each source whose columns are in another order: where it has the schema's features.
    orders: Mapping[int, np.ndarray] = field(default_factory=dict)
    weights: Source | None = None  # given apart from the data, one for each of its rows
    weights_column: str | None = None  # that the sources were asked for

    @classmethod
    def open(cls, data: object, selection: Selection, needed: Sequence[str] = ()) -> "Dataset":
        """Files may differ in features other than the `needed` ones, if those are given."""
        sources = surveyed(lambda survey: open_sources(data, replace(selection, survey=survey)))
        if not sources:
            name = locate(data) if isinstance(data, str | os.PathLike) else "the input"
            raise InputError(f"{name} has 0 rows.")
        if needed and _have_different_names(sources):
            return cls._of_features(sources, tuple(needed))
        if not selection.sample_dims:
            refuse_stacked_maps(sources)
        return cls.of(sources)

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Dataset":
        """The data set of sources that all have the features of the first."""
        first = sources[0]
        schema = first.schema
        orders = {}
        for number, source in enumerate(sources):
            if source.schema is first.schema:
                continue
            schema = joined_schema(schema, source, first)
            order = column_order(schema, source.schema, source.location, first.location)
            if order is not None:
                orders[number] = order
        if not schema.n_features:
            raise InputError(f"{first.location or 'the input'} has no numeric features.")
        lengths = tuple(source.n_rows for source in sources)
        return cls(tuple(sources), schema, lengths, orders=orders)

    @classmethod
    def _of_features(cls, sources: Sequence[Source], names: tuple[str, ...]) -> "Dataset":
        """The data set of these features only, which each source must have."""
        first = sources[0]
        schema = replace(first.schema, fields=Schema.plain(float, len(names)).fields, names=names)
        orders = {}
        for number, source in enumerate(sources):
            schema = joined_schema(schema, source, first)
            mismatch = f"{source.location} does not have the model's features"
            orders[number] = positions(names, source.schema.names or (), mismatch)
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
        order = self.orders.get(span.source)
        row = (self.offsets[span.source] or 0) + span.start
        for block in self.reader(span.source, bound).blocks(span.start, span.stop, labels):
            values = block.values if order is None else _reordered(block.values, order)
            weights = block.weights
            if weights is None and self.weights_column:
                raise InputError(f"{self.name} has no column {self.weights_column!r} of weights.")
            if self.weights is not None:
                weights = _read_column(self.weights, row, row + values.shape[0])
            row += values.shape[0]
            yield Block(values, weights, block.labels)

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
        return group_spans(pieces, rows)

    def sample_coordinates(self) -> dict[str, Coordinate]:
        """The coordinates along the sample axes, for the chosen rows."""
        sample_dims = self.schema.sample_dims
        is_one_whole_source = len(self.sources) == 1 and self.chosen is None
        found = {}
        for name, coordinate in self.schema.coords.items():
            if set(sample_dims).isdisjoint(coordinate.dims):
                continue
            if is_one_whole_source or sample_dims[0] not in coordinate.dims:
                found[name] = coordinate
                continue
            joined = self._along_spans(name, coordinate.dims.index(sample_dims[0]))
            if joined is not None:
                found[name] = joined
        return found

    def _along_spans(self, name: str, axis: int) -> Coordinate | None:
        """A coordinate whose `axis` is the first sample axis; None if some source lacks it."""
        slab_rows = self.schema.slab_rows
        parts = []
        for span in self.spans:
            whole = self.sources[span.source].schema.coords.get(name)
            if whole is None:
                return None
            indices = np.arange(span.start // slab_rows, (span.stop or 0) // slab_rows)
            parts.append(replace(whole, values=whole.values.take(indices, axis)))
        return join_coordinates(parts, axis) if parts else None


def _have_different_names(sources: Sequence[Source]) -> bool:
    """Whether all name their features, but not all the same ones."""
    name_sets = set()
    for source in sources:
        if source.schema.names is None:
            return False
        name_sets.add(frozenset(source.schema.names))
    return len(name_sets) > 1


def _reordered(values: Matrix, order: np.ndarray) -> Matrix:
    values = values[:, order]
    if not isinstance(values, np.ndarray):
        values.sort_indices()  # blocks are canonical
    return values


def _read_column(source: Source, start: int, stop: int) -> np.ndarray:
    """Rows of a source that has one feature, as floats (stop - start,)."""
    parts = [block.values[:, 0].copy() for block in source.blocks(start, stop)]
    return np.concatenate([np.empty(0), *parts])
