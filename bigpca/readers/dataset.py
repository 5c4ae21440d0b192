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
from bigpca.readers.decisions import named_joins
from bigpca.readers.decisions.joining import (
    Orders,
    check_feature_columns,
    check_variables,
    like_the_first,
    on_model_grid,
    with_named_features,
)
from bigpca.readers.decisions.labels import LACKING
from bigpca.readers.decisions.ranges import may_be_range
from bigpca.readers.decisions.shared_axes import sample_dims_of_all
from bigpca.readers.partitions import (
    Partition,
    Span,
    group_spans,
    running_totals,
    split_span,
    total_length,
)
from bigpca.readers.registry import open_sources
from bigpca.readers.reordering import reordered
from bigpca.readers.row_variables import RowVariable, labels_digest
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Selection, Source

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
    is_joined: bool = False  # by --join: a feature that a source lacks is then 0, and not NaN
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
        fitted_names: named_joins.FittedNames | None = None,
    ) -> "Dataset":
        """Files may differ in features other than the `needed` ones, if those are given.

        With `cells`, the features are the cells of the selection's model, taken from each file.
        Those (d,) bools say which it must have. Any other that it lacks is read as NaN.
        Under the selection's `join`, the features are `fitted_names` if there is a model.
        """
        sources = _open_in_one_order(data, selection)
        model = selection.model
        if not sources:
            name = locate(data) if isinstance(data, str | os.PathLike) else "the input"
            raise InputError(f"{name} has 0 rows.")
        if not selection.sample_dims and (dims := sample_dims_of_all(sources, model)):
            sources = open_sources(data, replace(selection, sample_dims=dims))
        check_variables(sources, selection)
        if model is not None and cells is not None:
            return cls._aligned(sources, *on_model_grid(sources, model, cells))
        join = selection.join if all(source.schema.names for source in sources) else None
        if join and fitted_names:
            dataset = cls._aligned(sources, *named_joins.with_model(sources, fitted_names, join))
            return replace(dataset, is_joined=True)
        if needed and _have_different_names(sources):
            return cls._aligned(sources, *with_named_features(sources, tuple(needed)))
        if join and model is None and len({source.schema.names for source in sources}) > 1:
            dataset = cls._aligned(sources, *named_joins.with_each_other(sources, join))
            dataset = replace(dataset, is_joined=True)
        else:
            dataset = cls.of(sources)
        if model is None:
            check_feature_columns(sources, dataset.schema, dataset.orders, selection)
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

    def absent_features(self) -> np.ndarray:
        """A bool (d,) for each feature: whether --join puts 0 for it in any chosen row."""
        is_absent = np.zeros(self.schema.n_features, bool)
        for number in {span.source for span in self.spans} if self.is_joined else ():
            if number in self.orders:
                is_absent |= self.orders[number] == LACKING
        return is_absent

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
            blank = 0 if self.is_joined else np.nan
            blocks = reordered(blocks, self.orders[span.source], self._reordered_rows, blank)
        for block in blocks:
            values, weights = block.values, block.weights
            if weights is None and self.weights_column:
                raise InputError(f"{self.name} has no column {self.weights_column!r} of weights.")
            if self.weights is not None:
                weights = self.weights.first_column(row, row + values.shape[0])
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
        """A hash of the weights that were given apart for a source's first rows, and of labels."""
        labels = labels_digest(self.row_variables, source, n_rows)
        if self.weights is None:
            return labels or None
        start = self.offsets[source] or 0
        stop = min(start + n_rows, self.weights.n_rows or 0)
        digest = hashlib.sha256(labels.encode())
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


def _open_in_one_order(data: object, selection: Selection) -> Sequence[Source]:
    """A range of columns means the same ones in every table, whatever order each has them in."""

    def opened(selection: Selection) -> Sequence[Source]:
        return surveyed(lambda survey: open_sources(data, replace(selection, survey=survey)))

    chosen = (*selection.columns, *selection.exclude)
    if selection.for_model or not chosen:
        return opened(selection)
    sources = opened(selection)
    if any(map(may_be_range, chosen)) and len({s.schema.table_columns for s in sources}) > 1:
        sources = opened(replace(selection, column_order=named_joins.table_columns_in_any(sources)))
    if selection.join and any(source.selects_columns for source in sources):
        named_joins.check_chosen_columns(sources, selection)
    return sources


def _have_different_names(sources: Sequence[Source]) -> bool:
    """Whether all name their features, but not all the same ones."""
    name_sets = set()
    for source in sources:
        if source.schema.names is None:
            return False
        name_sets.add(frozenset(source.schema.names))
    return len(name_sets) > 1
