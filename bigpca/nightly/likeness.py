"""Whether a source begins with the rows of a snapshot, whatever either is called."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property

from bigpca.nightly.file_states import may_be_backdated
from bigpca.nightly.hashed_rows import HashedRows, checksums, comes_to_life
from bigpca.pca.ledger import RowRange, SourceSnapshot
from bigpca.readers.checksums import Checksum
from bigpca.readers.dataset import Dataset
from bigpca.readers.shared_times import TimeRange, has_time_labels, open_time_range


class Likeness(IntEnum):
    OTHER = 0
    UNSURE = 1  # nothing speaks against it, but not all the rows were compared
    LIKELY = 2  # its first rows are the same, and the checksum of all the others
    SAME = 3


def is_vague(snapshot: SourceSnapshot) -> bool:
    """Whether it has neither full digests nor times, so that little but its start tells."""
    return not (snapshot.is_covered or snapshot.time_range)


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
    """One of today's sources. It is read only as far as a question needs."""

    def __init__(self, dataset: Dataset, number: int) -> None:
        self.dataset, self.number, self.source = dataset, number, dataset.sources[number]
        self.name = str(self.source.location)
        # The lengths of the snapshots that it may be compared with: one reading serves them all.
        self.lengths_to_check: set[int] = set()
        self._checksums: dict[int, Checksum | None] = {}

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
        return {rows.first_row_digest, rows.whole.first_row} if rows else set()

    def snapshot(self) -> SourceSnapshot:
        """Of its content alone."""
        if self.rows is None:
            return SourceSnapshot(n_rows=0, stamp=None)
        content = self.rows.whole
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

    def has_checksum(self, checksum: Checksum) -> bool:
        if checksum.n_rows not in self._checksums:
            lengths = {checksum.n_rows, *self.lengths_to_check}
            self._checksums |= dict.fromkeys(lengths)  # None for those that are too long
            self._checksums |= checksums(self.dataset, self.number, lengths)
        return self._checksums[checksum.n_rows] == checksum

    def is_telling(self, n_rows: int) -> bool:
        """Whether no other source begins with these rows by chance, as two idle days would."""
        if self.rows is None:
            return False
        if self.rows.is_telling(n_rows):
            return True
        return n_rows > self.rows.whole.n_rows and comes_to_life(self.dataset, self.number, n_rows)

    def likeness(self, before: SourceSnapshot, *, is_elsewhere: bool) -> Likeness:
        """By the rows alone. A source that `is_elsewhere` may have been converted on its way."""
        of_start = self._likeness_of_start(before, is_elsewhere)
        if of_start is Likeness.SAME or (of_start is Likeness.UNSURE and self.has_bytes(before)):
            return Likeness.SAME
        if of_start is Likeness.OTHER or self.length < before.n_rows:
            return Likeness.OTHER
        if self.rows is None or before.checksum.n_rows < before.n_rows:
            return Likeness.UNSURE
        return Likeness.LIKELY if self.has_checksum(before.checksum) else Likeness.OTHER

    def likeness_in_place(self, before: SourceSnapshot) -> Likeness:
        """To the snapshot of its own name, when its files may have been touched."""
        has_stamp = self.has_stamp(before)
        if has_stamp and not may_be_backdated(self.source):
            return Likeness.SAME
        if before.reading_rules != self.source.reading_rules:  # which its digests depend on
            return Likeness.SAME if has_stamp else Likeness.UNSURE
        likeness = self.likeness(before, is_elsewhere=False)
        if likeness in (Likeness.SAME, Likeness.OTHER):
            return likeness
        if likeness is Likeness.UNSURE and "crc32c" in (before.stamp or {}):  # it would match
            return Likeness.OTHER
        return Likeness.SAME if has_stamp else likeness

    def _likeness_of_start(self, before: SourceSnapshot, is_elsewhere: bool) -> Likeness:
        rows, content = self.rows, before.content
        if rows is None:
            return Likeness.UNSURE
        if content is None or content.columns != rows.whole.columns:  # only the first rows compare
            known = first_rows(before)
            begins_alike = not known or not known.isdisjoint(self.first_rows)
            return Likeness.UNSURE if begins_alike or self.has_bytes(before) else Likeness.OTHER
        found = rows.content(content.n_rows)
        may_be_rounded = is_elsewhere and rows.is_telling(found.n_rows)
        begins_alike = found.exact == content.exact or (
            may_be_rounded and found.rounded == content.rounded
        )
        if not begins_alike or found.has_other_label(content):
            return Likeness.OTHER
        return Likeness.SAME if content.n_rows >= before.n_rows else Likeness.UNSURE
