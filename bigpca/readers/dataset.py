"""Sources end to end as one data set, and its division into partitions."""

import bisect
import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.features import column_order, positions, same_values
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.source import Block, Selection, Source
from bigpca.readers.units import are_known, other_units

GROUPED_BYTES = 32 << 20  # dask holds all the blocks of a partition at once


class Span(NamedTuple):
    """Rows of one source. `stop` is None while its length is unknown."""

    source: int
    start: int
    stop: int | None

    @property
    def length(self) -> int | None:
        return None if self.stop is None else self.stop - self.start


class Partition(NamedTuple):
    """What one task reads. `first_row` counts the rows of the partitions before it."""

    spans: tuple[Span, ...]
    first_row: int | None

    @property
    def n_rows(self) -> int | None:
        return _total([span.length for span in self.spans])


def _total(lengths: Sequence[int | None]) -> int | None:
    return None if None in lengths else sum(length or 0 for length in lengths)


def _starts(lengths: Sequence[int | None]) -> tuple[int | None, ...]:
    """Running totals from 0, unknown after the first unknown length."""
    starts: list[int | None] = [0]
    for length in lengths:
        starts.append(_total([starts[-1], length]))
    return tuple(starts)


@dataclass(frozen=True)
class Dataset:
    sources: tuple[Source, ...]
    schema: Schema
    lengths: tuple[int | None, ...]  # of the sources
    chosen: tuple[Span, ...] | None = None  # None for every row
    orders: Mapping[int, np.ndarray] = field(default_factory=dict)  # of columns, where they differ
    weights: Source | None = None  # given apart from the data, one for each of its rows
    weights_column: str | None = None  # that the sources were asked for

    @classmethod
    def open(cls, data: Any, selection: Selection, needed: Sequence[str] = ()) -> "Dataset":
        """Files may differ in features other than the `needed` ones, if those are given."""
        sources = open_sources(data, selection)
        if not sources:
            name = locate(data) if isinstance(data, str | os.PathLike) else "the input"
            raise InputError(f"{name} has 0 rows.")
        names = [source.schema.names for source in sources]
        if needed and None not in names and len({frozenset(own or ()) for own in names}) > 1:
            return cls._of_features(sources, tuple(needed))
        if not selection.sample_dims:
            _refuse_stacked_maps(sources)
        return cls.of(sources)

    @classmethod
    def _of_features(cls, sources: Sequence[Source], names: tuple[str, ...]) -> "Dataset":
        fields = Schema.plain(float, len(names)).fields
        schema, orders = replace(sources[0].schema, fields=fields, names=names), {}
        for number, source in enumerate(sources):
            schema = _joined(schema, source, sources[0])
            mismatch = f"{source.location} does not have the model's features"
            orders[number] = positions(names, source.schema.names or (), mismatch)
        return cls(tuple(sources), schema, tuple(s.n_rows for s in sources), None, orders)

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Dataset":
        schema, orders = sources[0].schema, {}
        for number, source in enumerate(sources):
            if source.schema is not sources[0].schema:
                schema = _joined(schema, source, sources[0])
                order = column_order(schema, source.schema, source.location, sources[0].location)
                if order is not None:
                    orders[number] = order
        if not schema.n_features:
            raise InputError(f"{sources[0].location or 'the input'} has no numeric features.")
        return cls(tuple(sources), schema, tuple(s.n_rows for s in sources), None, orders)

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        if self.chosen is None:
            return tuple(Span(number, 0, length) for number, length in enumerate(self.lengths))
        return tuple(
            span._replace(stop=self.lengths[span.source]) if span.stop is None else span
            for span in self.chosen
        )

    @cached_property
    def n_rows(self) -> int | None:
        return _total([span.length for span in self.spans])

    @cached_property
    def offsets(self) -> tuple[int | None, ...]:
        """The number, in the whole data set, of each source's first row."""
        return _starts(self.lengths)

    @property
    def name(self) -> str:
        return str(self.sources[0].location or "the input") + (
            f" (and {len(self.sources) - 1} more)" if self.sources[1:] and self.is_stored else ""
        )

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
        return replace(self, chosen=tuple(spans))

    def with_lengths(self, lengths: Mapping[int, int]) -> "Dataset":
        if not lengths:
            return self
        return replace(self, lengths=tuple(lengths.get(i, n) for i, n in enumerate(self.lengths)))

    def reader(self, number: int, bound: Any) -> Source:
        """`bound` is the computed value of a deferred source."""
        return self.sources[number] if bound is None else self.sources[number].bind(bound)

    def blocks(self, span: Span, labels: bool = False, bound: Any = None) -> Iterator[Block]:
        reader = self.reader(span.source, bound)
        order, row = self.orders.get(span.source), span.start
        for block in reader.blocks(span.start, span.stop, labels):
            values = block.values if order is None else block.values[:, order]
            if order is not None and hasattr(values, "indptr"):
                values.sort_indices()
            weights = block.weights
            if weights is None and self.weights_column:
                raise InputError(f"{self.name} has no column {self.weights_column!r} of weights.")
            if self.weights is not None:
                top = (self.offsets[span.source] or 0) + row
                parts = self.weights.blocks(top, top + values.shape[0])
                weights = np.concatenate([np.empty(0), *(p.values[:, 0].copy() for p in parts)])
            row += values.shape[0]
            yield Block(values, weights, block.labels)

    def weights_digest(self, source: int, n_rows: int) -> str | None:
        """Of the weights that were given apart for a source's first rows."""
        if self.weights is None:
            return None
        top, digest = self.offsets[source] or 0, hashlib.sha256()
        for block in self.weights.blocks(top, min(top + n_rows, self.weights.n_rows or 0)):
            digest.update(block.values.astype(np.float64).tobytes())
        return digest.hexdigest()[:16]

    def partitions(self, rows: int, multiple: int = 1) -> list[Partition]:
        """Partitions of about this many rows, cut at multiples of `multiple` if that is free."""
        pieces = [piece for span in self.spans for piece in self._cut(span, rows, multiple)]
        if self.is_deferred:
            rows = min(rows, GROUPED_BYTES // self.schema.row_bytes)
        groups: list[list[Span]] = []
        filled: int | None = None
        for piece in pieces:
            joined = _total([filled, piece.length])
            if joined is not None and joined <= rows and groups[-1][-1].source != piece.source:
                groups[-1].append(piece)
                filled = joined
            else:
                groups.append([piece])
                filled = piece.length
        firsts = _starts([_total([span.length for span in group]) for group in groups])
        return [Partition(tuple(g), first) for g, first in zip(groups, firsts, strict=False)]

    def _cut(self, span: Span, rows: int, multiple: int) -> list[Span]:
        if span.stop is None or span.stop - span.start <= rows:
            return [span] if span.length != 0 else []
        cuts = self.sources[span.source].cuts()
        if isinstance(cuts, range) and multiple % cuts.step == 0:
            cuts = cuts[:: multiple // cuts.step]
        count = -(-(span.stop - span.start) // rows)
        edges = {span.start, span.stop}
        for wanted in np.linspace(span.start, span.stop, count + 1)[1:-1].tolist():
            after = bisect.bisect(cuts, wanted)
            edges.add(min(cuts[after - 1 : after + 1], key=lambda cut: abs(cut - wanted)))
        inside = sorted(edge for edge in edges if span.start <= edge <= span.stop)
        return [Span(span.source, *pair) for pair in itertools.pairwise(inside)]

    def sample_coordinates(self) -> dict[str, Coordinate]:
        """The coordinates along the sample axes, for the chosen rows."""
        leading, slab = self.schema.sample_dims[0], self.schema.slab_rows
        found = {}
        for name, coordinate in self.schema.coords.items():
            if leading not in coordinate.dims:
                if set(coordinate.dims) & set(self.schema.sample_dims):
                    found[name] = coordinate
                continue
            if len(self.sources) == 1 and self.chosen is None:
                found[name] = coordinate
                continue
            axis, parts = coordinate.dims.index(leading), []
            for number, start, stop in self.spans:
                part = self.sources[number].schema.coords.get(name)
                if part is not None:
                    wanted = np.arange(start // slab, (stop or 0) // slab)
                    parts.append(replace(part, values=part.values.take(wanted, axis)))
            if parts and len(parts) == len(self.spans):
                from bigpca.readers.cf.coordinates import join_coordinates

                found[name] = join_coordinates(parts, axis)
        return found


def _refuse_stacked_maps(sources: Sequence[Source]) -> None:
    """Files of one map each would be joined along their first axis, such as latitude."""
    first, last = sources[0].schema, sources[-1].schema
    dim = first.sample_dims[0]
    if sources[0].location is None or dim not in first.coords or dim not in last.coords:
        return
    for name in first.coords.keys() & last.coords.keys():
        ours, theirs = first.coords[name], last.coords[name]
        is_time = not ours.dims and ours.is_time
        moves = is_time and (ours.values, ours.attrs) != (theirs.values, theirs.attrs)
        if moves and same_values(first.coords[dim].values, last.coords[dim].values):
            raise InputError(
                f"the files have the same {dim}, and each has one {name}.\n"
                f"For a row from each file, give --sample-dims {name}; or else --sample-dims {dim}."
            )


def _joined(schema: Schema, source: Source, first: Source) -> Schema:
    """The schema of the data set once this source is part of it."""
    other = source.schema
    if (other.density is None, other.sample_shape) != (schema.density is None, schema.sample_shape):
        raise InputError(
            f"{source.location} and {first.location} cannot be one data set: their sample axes "
            "differ, or only one is sparse."
        )
    if (units := other_units(schema, other)) and are_known(units):
        raise InputError(
            f"{source.location} is in {units[1]!r}, but {first.location} is in {units[0]!r}.\n"
            "Convert them to the same units, or give them the same `units` attribute."
        )
    labels = {schema.label_dtype, other.label_dtype}
    kinds = {"n" if t is None else t.kind.replace("u", "i") for t in labels}
    label_dtype = None
    if "n" not in kinds:
        label_dtype = np.result_type(*labels) if len(kinds) == 1 else np.dtype(object)
    return replace(
        schema,
        dtype=np.result_type(schema.dtype, other.dtype),
        density=None if schema.density is None else max(schema.density, other.density or 0),
        label_dtype=label_dtype,
    )
