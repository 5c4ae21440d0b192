"""What has happened to a data set since a model last read it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bigpca.errors import InputError
from bigpca.nightly.file_states import files_digest
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.skips import with_skips_followed
from bigpca.nightly.tracing import trace
from bigpca.pca.ledger import (
    NO_CHECKSUM,
    UNCOUNTED,
    Ledger,
    RowRange,
    Segment,
    SourceSnapshot,
    intersection,
    rows_in,
    without,
)
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.source import Source


def within_window(segments: Sequence[Segment], window: int | None) -> list[Segment]:
    """The segments that stay when one more is added."""
    first = max(0, len(segments) + 1 - window) if window else 0
    return list(segments[first:])


@dataclass(frozen=True, kw_only=True)
class Changes:
    dataset: Dataset  # with the lengths that the ledger still vouches for
    ledger: Ledger
    window: int | None
    files_digests: tuple[str | None, ...]  # of the sources, as they are now
    untouched: frozenset[int]  # sources whose snapshots stay as they are
    new: tuple[Span, ...]
    rewritten: frozenset[str]  # sources whose old rows changed
    edited_skips: tuple[
        RowRange, ...
    ]  # skipped stretches of those, which have changed and are back
    deleted: tuple[RowRange, ...]  # rows that were seen, and whose files or chunks are gone
    copies: Mapping[str, int]  # sources that were found to repeat others' rows, with their lengths
    guessed: Mapping[str, str]  # the old names of sources taken for moved on little evidence
    known_new: frozenset[str] = frozenset()  # the user has said so, or a gate holds them

    @classmethod
    def find(
        cls,
        ledger: Ledger,
        dataset: Dataset,
        window: int | None,
        strangers: Collection[str] = (),
        settled: Mapping[str, str] | None = None,
    ) -> "Changes":
        """`strangers` are sources that are known not to be moved ones, `settled` known moves."""
        storage = dataset.sources[0].location
        assert storage is not None
        digests = tuple(storage.each(files_digest, dataset.sources))
        traced, present = (
            trace(ledger, dataset, digests, window, strangers, settled or {}),
            sources_by_name(dataset),
        )
        ledger = traced.ledger
        deleted = [rows for rows in rows_in(ledger.segments) if rows.source not in present]
        known_lengths: dict[int, int] = {}
        rewritten, untouched = set(), set()
        for number, source in enumerate(dataset.sources):
            name, length = str(source.location), dataset.lengths[number]
            before = ledger.sources.get(name)
            if name in traced.copies:
                known_lengths[number] = traced.copies[name]
                continue
            if before is None:
                continue
            _refuse_renumbered_rows(name, before, dataset.sources[number].slab_rows)
            if _has_other_weights(before, dataset, number):
                rewritten.add(name)
            elif name in traced.untouched:
                untouched.add(number)
                known_lengths[number] = before.n_rows
                continue
            elif length is not None and length < before.n_rows:
                rewritten.add(name)
            elif name in traced.changed:
                rewritten.add(name)
                absent_now = [RowRange(name, *rows) for rows in source.absence().rows]
                deleted += without(
                    absent_now, [RowRange(name, *rows) for rows in before.absent_rows]
                )
        rewritten |= _can_be_read_again(traced.unsure, ledger, deleted)
        ledger, edited_skips = with_skips_followed(ledger, dataset, rewritten)
        return cls(
            dataset=dataset.with_lengths(known_lengths),
            ledger=ledger,
            window=window,
            files_digests=digests,
            untouched=frozenset(untouched),
            new=tuple(
                span for span in _unseen(ledger, dataset) if span.source not in known_lengths
            ),
            rewritten=frozenset(rewritten),
            edited_skips=without(edited_skips, deleted),
            deleted=tuple(deleted),
            copies=traced.copies,
            guessed=traced.guessed,
        )

    def with_counts(self, dataset: Dataset) -> "Changes":
        """For the same data set, once all its lengths are known."""
        new = tuple(span for span in dataset.only(self.new).spans if (span.length or 0) > 0)
        return replace(self, dataset=dataset, new=new)

    @cached_property
    def vanished(self) -> tuple[RowRange, ...]:
        """The rows that are no longer there, but that the model will still hold after tonight."""
        gone = list(self.deleted)
        for source, length in zip(self.dataset.sources, self.dataset.lengths, strict=True):
            before = self.ledger.sources.get(str(source.location))
            if before and length is not None and length < before.n_rows:
                gone.append(RowRange(str(source.location), length, before.n_rows))
        segments = self.ledger.segments
        model_rows = rows_in(within_window(segments, self.window) if self.new else segments)
        return intersection(model_rows, gone)

    @cached_property
    def under_other_rules(self) -> frozenset[str]:
        """The sources that are now read by other rules than when the model took their rows."""
        before = self.ledger.sources
        return frozenset(
            name
            for name, source in sources_by_name(self.dataset).items()
            if name in before and _has_other_rules(before[name], source)
        )

    @property
    def _shortened(self) -> set[str]:
        return {rows.source for rows in self.vanished} - {rows.source for rows in self.deleted}

    def refuse_rewritten_table(self) -> None:
        """A table with a log moves rows between files, so the new files may hold old rows."""
        if not any(source.is_rewritten_by_table for source in self.dataset.sources):
            return
        present = sources_by_name(self.dataset)
        known = self.ledger.sources
        gone = [name for name in known if name not in present and not known[name].is_gone]
        if gone and self.new:
            raise InputError(
                f"{gone[0]} has left its table, by a compaction, overwrite or deletion, so there "
                "is no telling which rows are new.\nFit the table's current rows with --refit."
            )

    def vanished_error(self) -> InputError:
        count = sum(rows.stop - rows.start for rows in self.vanished)
        if self._shortened:
            return InputError(
                f"{min(self._shortened)} has become shorter, so {count:,} rows of the model have "
                "vanished.\nFit the rows that are left with --refit."
            )
        name, start, stop = self.vanished[0]
        return InputError(
            f"{count:,} rows that the model holds have vanished, starting with rows {start} to "
            f"{stop - 1} of {name}.\nKeep their moments in the model with --keep-vanished, or fit "
            "the rows that are left with --refit."
        )

    def old_segments(self, keep_vanished: bool, refit: bool) -> list[Segment]:
        """The model's segments. Those that have to be read again are without moments."""
        if keep_vanished and self._shortened:
            raise InputError(
                f"{min(self._shortened)} has become shorter, so there is no telling which of its "
                "rows are new.\nFit the rows that are there with --refit."
            )
        present, segments = sources_by_name(self.dataset), []
        for segment in self.ledger.segments:
            left = without(segment.rows, self.vanished)
            if refit:
                segments.append(
                    Segment(tuple(rows for rows in left if rows.source in present), None)
                )
            else:
                segments.append(self._kept_or_stale(segment, left))
        if any(segment.has_lost_rows and segment.moments is None for segment in segments):
            raise InputError(
                "this model stores no moments, so it cannot keep vanished rows. Use --refit."
            )
        return [segment for segment in segments if segment.rows or segment.has_lost_rows]

    def _kept_or_stale(self, segment: Segment, left: tuple[RowRange, ...]) -> Segment:
        """`left` are those of its rows that have not vanished."""
        names = {rows.source for rows in segment.rows}
        with_vanished = {rows.source for rows in self.vanished}
        changed = names & (self.rewritten - with_vanished)
        if not changed:
            return Segment(left, segment.moments, segment.has_lost_rows or left != segment.rows)
        if segment.has_lost_rows or names & with_vanished:
            raise InputError(
                f"old rows of {min(changed)} have changed, but the model also holds rows that "
                "cannot be read again.\nFit the rows that are there with --refit."
            )
        return Segment(left, None)

    def snapshots(self, only: Sequence[RowRange] | None = None) -> dict[str, SourceSnapshot]:
        """Of the sources as they are now, before any is read.

        If `only` is given, new rows count as seen only as far as those go.
        """
        taken = self._snapshots_of_absent_sources()
        for number, source in enumerate(self.dataset.sources):
            name = str(source.location)
            if number in self.untouched:
                taken[name] = self._renewed_snapshot(number)
            elif snapshot := self._new_snapshot(number, only):
                taken[name] = snapshot
        return taken

    def _renewed_snapshot(self, number: int) -> SourceSnapshot:
        source = self.dataset.sources[number]
        before = self.ledger.sources[str(source.location)]
        has_same_rules = before.reading_rules == source.reading_rules  # which digests depend on
        return replace(
            before,
            content=before.content if has_same_rules else None,
            checksum=before.checksum if has_same_rules else NO_CHECKSUM,
            files_digest=self.files_digests[number],
            is_gone=False,
            lost_rows=None,
            knows_absent_rows=True,
            reading_rules=source.reading_rules,
        )

    def _new_snapshot(self, number: int, only: Sequence[RowRange] | None) -> SourceSnapshot | None:
        """None if the model will have seen none of the source's rows."""
        source, length = self.dataset.sources[number], self.dataset.lengths[number]
        name, files_digest = str(source.location), self.files_digests[number]
        before = self.ledger.sources.get(name)
        if only is not None:
            ends = [rows.stop for rows in only if rows.source == name]
            if before:
                ends.append(before.n_rows)
            if not ends:
                return None
            length = max(ends) if length is None else min(length, max(ends))
            files_digest = None  # they may hold more rows, which the next update has to look for
        snapshot = replace(
            SourceSnapshot.take(self.dataset, number, length or 0, source.stamp(length)),
            n_rows=UNCOUNTED if length is None else length,
            files_digest=files_digest,
            is_copy=name in self.copies,
        )
        if before is None:
            return snapshot
        if name not in self.rewritten:
            snapshot = replace(snapshot, content=before.content, checksum=before.checksum)
        return replace(
            snapshot,
            first_row_digest=before.first_row_digest,
            time_range=before.time_range,
            skipped=before.skipped,
            is_alphabetical=before.is_alphabetical,
        )

    def _snapshots_of_absent_sources(self) -> dict[str, SourceSnapshot]:
        """Each notes which of its rows the model holds, in case it comes back."""
        present, lost = sources_by_name(self.dataset), defaultdict(list)
        for name, start, stop in self.vanished:
            lost[name].append((start, stop))
        absent = {}
        for name, snapshot in self.ledger.sources.items():
            if name not in present and snapshot.is_gone:
                absent[name] = snapshot
            elif name not in present:
                absent[name] = replace(snapshot, is_gone=True, lost_rows=tuple(lost[name]))
        return absent


def _unseen(ledger: Ledger, dataset: Dataset) -> Iterator[Span]:
    for number, (source, length) in enumerate(zip(dataset.sources, dataset.lengths, strict=True)):
        before = ledger.sources.get(str(source.location))
        if before is None or length is None or length > before.n_rows:
            yield Span(number, before.n_rows if before else 0, length)


def _can_be_read_again(
    names: frozenset[str], ledger: Ledger, deleted: Sequence[RowRange]
) -> set[str]:
    """Those of the model's sources that share a segment with no row that is gone."""
    gone, readable, blocked = {rows.source for rows in deleted}, set(), set()
    for segment in ledger.segments:
        sources = {rows.source for rows in segment.rows}
        if segment.has_lost_rows or sources & gone:
            blocked |= sources & names
        else:
            readable |= sources & names
    return readable - blocked


def _has_other_rules(before: SourceSnapshot, source: Source) -> bool:
    if before.reading_rules != source.reading_rules:
        return True
    return not before.knows_absent_rows and tuple(source.absence().rows) != before.absent_rows


def _has_other_weights(before: SourceSnapshot, dataset: Dataset, number: int) -> bool:
    if not before.weights_digest:
        return False
    return before.weights_digest != dataset.weights_digest(number, before.n_rows)


def _refuse_renumbered_rows(name: str, before: SourceSnapshot, slab_rows: int) -> None:
    if before.slab_rows not in (None, slab_rows):
        raise InputError(
            f"{name} has changed along a sample axis other than the first, so its rows have new "
            "numbers.\nStart a new model, and name the axis that grows first in --sample-dims."
        )
