"""Which rows a model holds, so that an update can tell new rows from old."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple, TypeVar

from bigpca.engine.batches import ScanCounts
from bigpca.errors import InputError
from bigpca.linalg.moments import Moments
from bigpca.readers.checksums import Checksum, ChecksumPiece, continued
from bigpca.readers.contents import Content, ContentPiece, extended
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.shared_times import TimeRange
from bigpca.readers.source import Stamp

Piece = TypeVar("Piece", ContentPiece, ChecksumPiece)

UNCOUNTED = -1  # the length in a snapshot that was taken before its source was read
NO_CHECKSUM = Checksum()


class RowRange(NamedTuple):
    """Rows of the source at a path or URL."""

    source: str
    start: int
    stop: int


class StretchDigest(NamedTuple):
    """Of consecutive rows of a source. Models store these fields, in this order."""

    start: int
    stop: int
    digest: int  # of their values and their order
    row_before: int = 0  # the digest of that row, or 0 at the start of the source


def joined(ranges: Iterable[RowRange]) -> tuple[RowRange, ...]:
    """The same rows in order, with ranges that touch made one."""
    result: list[RowRange] = []
    for rows in sorted(ranges):
        last = result[-1] if result else None
        if last and last.source == rows.source and last.stop >= rows.start:
            result[-1] = last._replace(stop=max(last.stop, rows.stop))
        else:
            result.append(rows)
    return tuple(result)


def without(ranges: Iterable[RowRange], removed: Iterable[RowRange]) -> tuple[RowRange, ...]:
    holes = {name: list(group) for name, group in groupby(joined(removed), lambda r: r.source)}
    result = []
    for name, start, stop in ranges:
        own = holes.get(name, [])
        first = bisect_right(own, start, key=lambda hole: hole.stop)
        for hole in own[first : bisect_right(own, stop, key=lambda hole: hole.start)]:
            result.append(RowRange(name, start, min(stop, hole.start)))
            start = max(start, hole.stop)
        result.append(RowRange(name, start, stop))
    return tuple(rows for rows in result if rows.start < rows.stop)


def intersection(first: Sequence[RowRange], second: Iterable[RowRange]) -> tuple[RowRange, ...]:
    return without(first, without(first, second))


def ranges_of(dataset: Dataset) -> tuple[RowRange, ...]:
    """The chosen rows of a data set whose lengths are known. Objects have no names, and so none."""
    if not dataset.is_stored:
        return ()
    return tuple(
        RowRange(str(dataset.sources[number].location), start, stop)
        for number, start, stop in dataset.spans
        if stop is not None and stop > start
    )


def spans_of(ranges: Iterable[RowRange], dataset: Dataset) -> list[Span]:
    """Those of the rows whose sources are in the data set."""
    numbers = {str(source.location): number for number, source in enumerate(dataset.sources)}
    return sorted(
        Span(numbers[name], start, stop) for name, start, stop in ranges if name in numbers
    )


@dataclass(frozen=True)
class Segment:
    """Rows that enter and leave the model together: one update's with `--window`, else all."""

    rows: tuple[RowRange, ...]
    moments: Moments | None  # None from the solvers that form no scatter matrix
    has_lost_rows: bool = False  # some of the rows in the moments cannot be read again


def rows_in(segments: Iterable[Segment]) -> tuple[RowRange, ...]:
    return joined(rows for segment in segments for rows in segment.rows)


def total_moments(segments: Iterable[Segment]) -> Moments:
    parts = [segment.moments for segment in segments if segment.moments]
    if not parts:
        raise InputError("no usable row is left in the model.")
    return reduce(Moments.merge, parts)


def as_one_segment(segments: Sequence[Segment], moments: Moments | None) -> Segment:
    """`moments` are those of all the segments' rows."""
    return Segment(rows_in(segments), moments, any(segment.has_lost_rows for segment in segments))


@dataclass(frozen=True, kw_only=True)
class SourceSnapshot:
    """A source as it was when the model last read it."""

    n_rows: int
    stamp: Stamp | None
    content: Content | None = None
    checksum: Checksum = NO_CHECKSUM
    first_row_digest: str | None = None
    files_digest: str | None = None  # of the sizes and versions of all its files, if one was taken
    absent_rows: tuple[tuple[int, int], ...] = ()  # those that had no stored chunk even then
    knows_absent_rows: bool = True  # or else its format was not searched for them
    slab_rows: int | None = None
    weights_digest: str | None = None  # of its rows' weights, if those are given apart
    time_range: TimeRange | None = None  # of a table's labels, if they are times
    skipped: tuple[StretchDigest, ...] = ()  # in order
    is_copy: bool = False  # another source has these rows, and they count there
    is_gone: bool = False
    # The model's rows when it vanished, each as (start, stop). None if that was not recorded.
    lost_rows: tuple[tuple[int, int], ...] | None = None
    reading_rules: tuple[str, ...] = ()  # see `Source.reading_rules`
    is_alphabetical: bool = False  # its rows were numbered with `part-10` before `part-9`

    @property
    def is_covered(self) -> bool:
        """Whether all its rows have gone into its digests or its checksum."""
        if self.content is None:
            return False
        return max(self.content.n_rows, self.checksum.n_rows) >= self.n_rows

    @property
    def is_skipped(self) -> bool:
        """Whether all its rows were."""
        return 0 < self.n_rows <= sum(rows.stop - rows.start for rows in self.skipped)

    @classmethod
    def take(
        cls, dataset: Dataset, number: int, n_rows: int, stamp: Stamp | None
    ) -> "SourceSnapshot":
        """Of the first `n_rows` rows of one source of a data set."""
        return cls(
            n_rows=n_rows,
            stamp=stamp,
            absent_rows=tuple(dataset.sources[number].absence().rows),
            slab_rows=dataset.sources[number].slab_rows,
            weights_digest=dataset.weights_digest(number, n_rows),
            reading_rules=dataset.sources[number].reading_rules,
        )


def snapshots_of(
    dataset: Dataset, stamps: Sequence[Stamp | None], counts: ScanCounts
) -> dict[str, SourceSnapshot]:
    """Of a data set that was stamped, and then read whole."""
    times, snapshots = counts.time_ranges, {}
    for number, source in enumerate(dataset.sources):
        if source.location:
            taken = SourceSnapshot.take(
                dataset, number, dataset.lengths[number] or 0, stamps[number]
            )
            snapshots[str(source.location)] = replace(taken, time_range=times.get(number))
    return completed_snapshots(snapshots, dataset, counts)


def completed_snapshots(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset, counts: ScanCounts
) -> dict[str, SourceSnapshot]:
    """Snapshots from before a pass, with the lengths and digests that it has found."""
    completed, first_rows = dict(snapshots), dict(counts.first_row_digests)
    contents, checksums = _by_source(counts.contents), _by_source(counts.checksums)
    for number, source in enumerate(dataset.sources):
        if snapshot := snapshots.get(name := str(source.location)):
            if snapshot.n_rows == UNCOUNTED:
                snapshot = replace(snapshot, n_rows=dataset.lengths[number] or 0)
            if number in first_rows:
                snapshot = replace(snapshot, first_row_digest=first_rows[number])
            completed[name] = replace(
                snapshot,
                content=extended(snapshot.content, contents[number]),
                checksum=continued(snapshot.checksum, checksums[number]),
            )
    return completed


def _by_source(pieces: Iterable[Piece]) -> Mapping[int, list[Piece]]:
    grouped = defaultdict(list)
    for piece in pieces:
        grouped[piece.source].append(piece)
    return grouped


@dataclass(frozen=True)
class Ledger:
    segments: tuple[Segment, ...]
    sources: Mapping[str, SourceSnapshot]

    @property
    def has_moments(self) -> bool:
        return all(segment.moments is not None for segment in self.segments)
