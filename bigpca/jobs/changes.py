"""What has happened to a data set since a model last read it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from bigpca.errors import InputError
from bigpca.jobs.job import digest
from bigpca.readers.dataset import Dataset, Span
from bigpca.readers.source import Source, Stamp
from bigpca.results.record import Ledger, Rows, Seen, Segment


def state(source: Source) -> str | None:
    """A digest of the sizes and versions of a source's files. While it holds, nothing is read."""
    location = source.location
    if location is None or not location.can_list:
        return None
    if entry := location.stat():
        return digest(entry)
    # A sum needs no order, and so no list of what may be millions of files.
    hashes = (hashlib.sha256(repr((key, *entry)).encode()) for key, entry in location.files())
    return digest(sum(int.from_bytes(each.digest()) for each in hashes))


def joined(rows: Iterable[Rows]) -> tuple[Rows, ...]:
    """The same rows, with neighbours made one."""
    out: list[Rows] = []
    for item in sorted(rows):
        if out and out[-1].source == item.source and out[-1].stop >= item.start:
            item = item._replace(start=out[-1].start, stop=max(item.stop, out.pop().stop))
        out.append(item)
    return tuple(out)


def without(rows: Iterable[Rows], removed: Iterable[Rows]) -> tuple[Rows, ...]:
    holes = {name: [*group] for name, group in groupby(joined(removed), lambda item: item.source)}
    out = []
    for name, start, stop in rows:
        for hole in holes.get(name, ()):
            out.append(Rows(name, start, min(stop, hole.start)))
            start = max(start, hole.stop)
        out.append(Rows(name, start, stop))
    return tuple(item for item in out if item.start < item.stop)


def within_window(segments: Sequence[Segment], window: int | None) -> list[Segment]:
    """The segments that stay when one more is added."""
    return list(segments[max(0, len(segments) + 1 - window) if window else 0 :])


def spans_of(rows: Iterable[Rows], dataset: Dataset) -> list[Span]:
    numbers = {str(source.location): number for number, source in enumerate(dataset.sources)}
    return sorted(Span(numbers[name], start, stop) for name, start, stop in rows if name in numbers)


@dataclass(frozen=True)
class Changes:
    dataset: Dataset  # with the lengths that the ledger still vouches for
    ledger: Ledger
    states: tuple[str | None, ...]
    untouched: frozenset[int]  # sources whose entries in the ledger stay as they are
    new: tuple[Span, ...]
    rewritten: frozenset[str]  # sources whose old rows changed
    missing: tuple[Rows, ...]  # rows that were seen and are no longer there
    window: int | None

    @classmethod
    def find(cls, ledger: Ledger, dataset: Dataset, window: int | None) -> "Changes":
        first = dataset.sources[0].location
        assert first is not None
        states = tuple(first.each(state, dataset.sources))
        ledger = _following_moves(ledger, dataset)
        untouched, lengths, new, rewritten = set(), {}, [], set()
        present = {str(source.location) for source in dataset.sources}
        missing = [
            r for segment in ledger.segments for r in segment.rows if r.source not in present
        ]
        for number, source in enumerate(dataset.sources):
            name, length = str(source.location), dataset.lengths[number]
            seen = ledger.sources.get(name)
            if seen is None:
                new.append(Span(number, 0, length))
            elif seen.slab_rows not in (None, dataset.schema.slab_rows):
                raise InputError(
                    f"{name} has changed along a sample axis other than the first, so its rows "
                    "have new numbers.\nStart a new model, and name the axis that grows first in "
                    "--sample-dims."
                )
            elif seen.weights and seen.weights != dataset.weights_digest(number, seen.n_rows):
                rewritten.add(name)
                new += [Span(number, seen.n_rows, length)] * ((length or 0) > seen.n_rows)
            elif seen.state and seen.state == states[number] and length in (None, seen.n_rows):
                untouched.add(number)
                lengths[number] = seen.n_rows
            elif length is not None and length < seen.n_rows:
                rewritten.add(name)
            else:
                if not source.unchanged(seen.stamp, seen.n_rows):
                    rewritten.add(name)
                    absent = [Rows(name, *rows) for rows in source.absence().rows]
                    missing += without(absent, [Rows(name, *rows) for rows in seen.absent])
                if length != seen.n_rows:
                    new.append(Span(number, seen.n_rows, length))
        parts = (frozenset(untouched), tuple(new), frozenset(rewritten), tuple(missing))
        return cls(dataset.with_lengths(lengths), ledger, states, *parts, window)

    def with_counts(self, dataset: Dataset) -> "Changes":
        """For the same data set, once all its lengths are known."""
        new = tuple(span for span in dataset.only(self.new).spans if (span.length or 0) > 0)
        return replace(self, dataset=dataset, new=new)

    @cached_property
    def vanished(self) -> tuple[Rows, ...]:
        """The missing rows that the model holds, and will still hold after tonight."""
        segments, missing = self.ledger.segments, list(self.missing)
        for source, length in zip(self.dataset.sources, self.dataset.lengths, strict=True):
            seen = self.ledger.sources.get(str(source.location))
            if seen and length is not None and length < seen.n_rows:
                missing.append(Rows(str(source.location), length, seen.n_rows))
        staying = within_window(segments, self.window) if self.new else segments
        used = joined(rows for segment in staying for rows in segment.rows)
        return without(used, without(used, missing))

    @property
    def _shrunk(self) -> set[str]:
        return {rows.source for rows in self.vanished} - {rows.source for rows in self.missing}

    def refuse_vanished(self) -> InputError:
        name, start, stop = self.vanished[0]
        count = sum(rows.stop - rows.start for rows in self.vanished)
        advice = "Keep their moments in the model with --keep-vanished, or fit"
        return InputError(
            f"{count:,} rows that the model holds have vanished, starting with rows {start} to "
            f"{stop - 1} of {name}.\n{'Fit' if self._shrunk else advice} the rows that are left "
            "with --refit."
        )

    def segments(self, keep_vanished: bool, refit: bool) -> list[Segment]:
        """The model's segments. Those that have to be read again are without moments."""
        hit = {rows.source for rows in self.vanished}
        if keep_vanished and self._shrunk:
            raise InputError(
                f"{min(self._shrunk)} has become shorter, so there is no telling which of its rows "
                "are new.\nFit the rows that are there with --refit."
            )
        present = {str(source.location) for source in self.dataset.sources}
        out = []
        for segment in self.ledger.segments:
            names = {rows.source for rows in segment.rows}
            rows = without(segment.rows, self.vanished)
            if refit:
                out.append(Segment(tuple(item for item in rows if item.source in present), None))
            elif names & (self.rewritten - hit):
                if segment.lost or names & hit:
                    raise InputError(
                        f"old rows of {min(names & (self.rewritten - hit))} have changed, but the "
                        "model also holds rows that cannot be read again.\nFit the rows that are "
                        "there with --refit."
                    )
                out.append(Segment(rows, None))
            else:
                out.append(Segment(rows, segment.moments, segment.lost or rows != segment.rows))
        if any(segment.lost and segment.moments is None for segment in out):
            raise InputError(
                "this model stores no moments, so it cannot keep vanished rows. Use --refit."
            )
        return [segment for segment in out if segment.rows or segment.lost]

    def stamped(self, limit: Sequence[Rows] | None = None) -> dict[str, Seen]:
        """The ledger's entries as of now, before any reading; -1 for a length not yet known.

        With a `limit`, new rows count as seen only as far as those go.
        """
        entries = {name: replace(seen, gone=True) for name, seen in self.ledger.sources.items()}
        for number, source in enumerate(self.dataset.sources):
            name, length = str(source.location), self.dataset.lengths[number]
            seen, known = self.ledger.sources.get(name), self.states[number]
            if seen and number in self.untouched:
                entries[name] = replace(seen, gone=False)
                continue
            if limit is not None:
                stops = [rows.stop for rows in limit if rows.source == name]
                stops += [seen.n_rows] if seen else []
                if not stops:
                    continue
                length, known = min(max(stops), max(stops) if length is None else length), None
            head = seen.head if seen else None
            entries[name] = Seen.of(self.dataset, number, length, source.stamp(length), head, known)
        return entries


def moves_among(
    missing: Mapping[str, tuple[Stamp | None, int]], strangers: Sequence[Source]
) -> dict[str, str]:
    """The new names of missing sources, each known by its stamp and the rows that this covers."""
    moves: dict[str, str] = {}
    for source in strangers:
        for old, (stamp, n_rows) in missing.items():
            long_enough = source.n_rows is None or source.n_rows >= n_rows
            if old not in moves and long_enough and source.unchanged(stamp, n_rows):
                moves[old] = str(source.location)
                break
    return moves


def _following_moves(ledger: Ledger, dataset: Dataset) -> Ledger:
    """A source under a new name with the stamp of one that is missing was moved, and is not new."""
    present = {str(source.location): source for source in dataset.sources}
    missing = {
        name: (seen.stamp, seen.n_rows)
        for name, seen in ledger.sources.items()
        if name not in present and not seen.gone
    }
    moves = moves_among(
        missing, [present[name] for name in sorted(present.keys() - ledger.sources.keys())]
    )
    segments = tuple(
        replace(
            segment,
            rows=tuple(r._replace(source=moves.get(r.source, r.source)) for r in segment.rows),
        )
        for segment in ledger.segments
    )
    sources = {moves.get(name, name): seen for name, seen in ledger.sources.items()}
    return Ledger(segments, sources)
