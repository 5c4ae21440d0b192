"""Ranges of rows, and cutting and grouping them into what one task reads."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    """Rows of one source. `stop` is None while its length is unknown."""

    source: int  # its place in `Dataset.sources`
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
        return total_length(self.spans)


def _sum_if_known(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a + b


def running_totals(lengths: Sequence[int | None]) -> tuple[int | None, ...]:
    """0 and the sum after each length. From the first unknown length on, they are unknown."""
    totals: list[int | None] = [0]
    for length in lengths:
        totals.append(_sum_if_known(totals[-1], length))
    return tuple(totals)


def total_length(spans: Sequence[Span]) -> int | None:
    return running_totals([span.length for span in spans])[-1]


def split_span(span: Span, rows: int, cuts: Sequence[int], multiple: int) -> list[Span]:
    """Even pieces of about `rows` rows, which begin at the nearest of the source's `cuts`."""
    assert span.stop is not None
    if isinstance(cuts, range) and multiple % cuts.step == 0:
        cuts = cuts[:: multiple // cuts.step]
    n_pieces = math.ceil((span.stop - span.start) / rows)
    even_edges = np.linspace(span.start, span.stop, n_pieces + 1)[1:-1].tolist()
    edges = {span.start, span.stop, *(_nearest(cuts, edge) for edge in even_edges)}
    inside = sorted(edge for edge in edges if span.start <= edge <= span.stop)
    return [Span(span.source, start, stop) for start, stop in itertools.pairwise(inside)]


def _nearest(cuts: Sequence[int], row: float) -> int:
    after = bisect.bisect(cuts, row)
    return min(cuts[after - 1 : after + 1], key=lambda cut: abs(cut - row))


def _may_follow(last: Span, span: Span, largest_hole: int) -> bool:
    return last.source != span.source or 0 < span.start - (last.stop or 0) <= largest_hole


def group_spans(spans: Sequence[Span], rows: int, largest_hole: int = 0) -> list[Partition]:
    """A partition for each span, except that small sources share one of up to `rows` rows.

    So do spans of one source with a small hole between them, which is then read past.
    """
    groups: list[list[Span]] = []
    rows_in_group: int | None = None
    for span in spans:
        together = _sum_if_known(rows_in_group, span.length)
        if (
            together is not None
            and together <= rows
            and _may_follow(groups[-1][-1], span, largest_hole)
        ):
            groups[-1].append(span)
            rows_in_group = together
        else:
            groups.append([span])
            rows_in_group = span.length
    first_rows = running_totals([total_length(group) for group in groups])[:-1]
    return [Partition(tuple(group), first) for group, first in zip(groups, first_rows, strict=True)]
