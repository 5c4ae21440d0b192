"""Whether a source begins with the rows of a snapshot, whatever either is called."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property

from bigpca.nightly.hashed_rows import HashedRows
from bigpca.pca.ledger import RowRange, SourceSnapshot
from bigpca.readers.dataset import Dataset
from bigpca.readers.shared_times import TimeRange, has_time_labels, open_time_range


class Likeness(IntEnum):
    OTHER = 0
    UNSURE = 1  # nothing speaks against it, but not all the rows were compared
    SAME = 2


def is_vague(snapshot: SourceSnapshot) -> bool:
    """Whether it has neither digests nor times, so that little but its first row tells."""
    return not (snapshot.content or snapshot.time_range)


def lost_rows(name: str, snapshot: SourceSnapshot) -> list[RowRange]:
    """Those that the model kept when this source vanished."""
    lost = [(0, snapshot.n_rows)] if snapshot.lost_rows is None else snapshot.lost_rows
    return [RowRange(name, start, stop) for start, stop in lost]


def first_rows(snapshot: SourceSnapshot) -> set[str]:
    """The digests by which its first row can be looked up."""
    content = snapshot.content
    known = (snapshot.first_row_digest, content.first_row if content else None)
    return {each for each in known if each}


def by_first_row(snapshots: Mapping[str, SourceSnapshot]) -> dict[str, list[str]]:
    """Their names. Those whose first row is not on record are under ""."""
    names: dict[str, list[str]] = {}
    for name, snapshot in snapshots.items():
        for key in first_rows(snapshot) or {""}:
            names.setdefault(key, []).append(name)
    return names


class Candidate:
    """One of today's sources. It is read at most once, and only if a question needs that."""

    def __init__(self, dataset: Dataset, number: int) -> None:
        self.dataset, self.number, self.source = dataset, number, dataset.sources[number]
        self.name = str(self.source.location)

    @cached_property
    def rows(self) -> HashedRows | None:
        return HashedRows.of(self.dataset, self.number)

    @cached_property
    def length(self) -> int:
        length = self.dataset.lengths[self.number]
        if length is not None:
            return length
        if self.rows and self.rows.is_whole:
            return self.rows.hashes.n_rows
        return self.source.count_rows()

    @cached_property
    def times(self) -> TimeRange | None:
        has_times = has_time_labels(self.dataset)
        return open_time_range(self.dataset, self.number) if has_times else None

    @property
    def first_rows(self) -> set[str]:
        rows = self.rows
        return {rows.first_row_digest, rows.content(1).first_row} if rows else set()

    def snapshot(self) -> SourceSnapshot:
        """Of its content alone."""
        if self.rows is None:
            return SourceSnapshot(n_rows=0, stamp=None)
        content = self.rows.content()
        return SourceSnapshot(n_rows=content.n_rows, stamp=None, content=content)

    def has_stamp(self, before: SourceSnapshot) -> bool:
        length = self.dataset.lengths[self.number]
        if length is not None and length < before.n_rows:
            return False
        return self.source.unchanged(before.stamp, before.n_rows)

    def has_bytes(self, before: SourceSnapshot) -> bool:
        """Whether a checksum in the stamp, where the format has one, shows the same text."""
        stamp = before.stamp or {}
        timeless = {key: value for key, value in stamp.items() if key != "version"}
        return "crc32c" in stamp and self.source.unchanged(timeless, before.n_rows)

    def likeness(self, before: SourceSnapshot, *, is_elsewhere: bool) -> Likeness:
        """By the rows alone. A source that `is_elsewhere` may have been converted on its way."""
        rows, content = self.rows, before.content
        if rows and content and content.columns == rows.columns:
            found = rows.content(content.n_rows)
            may_be_rounded = is_elsewhere and rows.is_telling(found.n_rows)
            begins_alike = found.exact == content.exact or (
                may_be_rounded and found.rounded == content.rounded
            )
            if not begins_alike or found.has_other_label(content):
                return Likeness.OTHER
            if content.n_rows >= before.n_rows:
                return Likeness.SAME
        elif rows and before.first_row_digest not in (None, rows.first_row_digest):
            begins_alike = False
        else:
            begins_alike = True
        if self.has_bytes(before):
            return Likeness.SAME
        return Likeness.UNSURE if begins_alike and self.length >= before.n_rows else Likeness.OTHER
