"""Skipped rows stay out for as long as they are the same rows.

A model knows its rows by their positions, which an edit to their file can shift. So each stretch
that is skipped gets digests, by which it is found again, or is seen to have been edited itself.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from bigpca.nightly.hashed_rows import nearest_starts, stretch_digests
from bigpca.nightly.likeness import Candidate
from bigpca.pca.ledger import (
    Ledger,
    RowRange,
    SourceSnapshot,
    StretchDigest,
    joined,
    spans_of,
    without,
)
from bigpca.readers.contents import is_cheap_to_hash
from bigpca.readers.dataset import Dataset


def with_skipped_rows(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset, skipped: Sequence[RowRange]
) -> dict[str, SourceSnapshot]:
    """The snapshots, with these rows on record as skipped."""
    recorded = dict(snapshots)
    for number, spans in groupby(spans_of(skipped, dataset), key=lambda span: span.source):
        source = dataset.sources[number]
        if is_cheap_to_hash(source):
            name, stretches = str(source.location), [(s.start, s.stop or 0) for s in spans]
            added = stretch_digests(dataset, number, stretches)
            recorded[name] = replace(recorded[name], skipped=(*recorded[name].skipped, *added))
    return recorded


def found_again(
    stretches: Sequence[StretchDigest], dataset: Dataset, number: int
) -> tuple[list[StretchDigest], list[StretchDigest]]:
    """Stretches of a source that has changed, as they are now: the intact, and the edited."""
    length, digests = Candidate(dataset, number).length, {rows.digest for rows in stretches}

    def placed(wanted: Sequence[StretchDigest], starts: Sequence[int]) -> list[StretchDigest]:
        stops = (start + rows.stop - rows.start for rows, start in zip(wanted, starts, strict=True))
        places = {(a, min(b, length)) for a, b in zip(starts, stops, strict=True) if a < length}
        return stretch_digests(dataset, number, sorted(places))

    unmoved = set(stretches).intersection(placed(stretches, [rows.start for rows in stretches]))
    sought = [rows for rows in stretches if rows not in unmoved]
    now = sorted(unmoved.union(placed(sought, nearest_starts(sought, dataset, number))))
    return [r for r in now if r.digest in digests], [r for r in now if r.digest not in digests]


def with_skips_followed(
    ledger: Ledger, dataset: Dataset, rewritten: Collection[str]
) -> tuple[Ledger, list[RowRange]]:
    """The ledger with the skipped stretches in their present places, and those that were edited."""
    all_edited: list[RowRange] = []
    for number, source in enumerate(dataset.sources):
        name = str(source.location)
        if not (name in rewritten and ledger.sources[name].skipped and is_cheap_to_hash(source)):
            continue
        if any(rows.source == name for part in ledger.segments for rows in part.rows):
            intact, edited = found_again(ledger.sources[name].skipped, dataset, number)
            ledger = _skipping(ledger, name, intact + edited, Candidate(dataset, number).length)
            all_edited += ranges_in(name, edited)
    return ledger, all_edited


def with_rows_returned(ledger: Ledger, returned: Collection[RowRange]) -> Ledger:
    """These stretches are no longer skipped, but count among the old rows of their sources."""
    for name in {rows.source for rows in returned}:
        snapshot = ledger.sources[name]
        left = [r for r in snapshot.skipped if RowRange(name, r.start, r.stop) not in returned]
        ledger = _skipping(ledger, name, left, snapshot.n_rows)
    return ledger


def ranges_in(name: str, stretches: Sequence[StretchDigest]) -> list[RowRange]:
    return [RowRange(name, rows.start, rows.stop) for rows in stretches]


def _skipping(ledger: Ledger, name: str, stretches: Sequence[StretchDigest], length: int) -> Ledger:
    """With these as a source's skipped stretches. Its last segment gets the places they leave."""
    before, skipped = ledger.sources[name], ranges_in(name, stretches)
    # Rows that were put in further up can push a stretch past the rows that were seen.
    n_seen = max([before.n_rows, *(rows.stop for rows in stretches)])
    places = [*ranges_in(name, before.skipped), RowRange(name, before.n_rows, n_seen)]
    freed = without(places, [*skipped, RowRange(name, length, max(length, n_seen))])

    home = max(i for i, s in enumerate(ledger.segments) if any(r.source == name for r in s.rows))
    segments = [replace(part, rows=without(part.rows, skipped)) for part in ledger.segments]
    segments[home] = replace(segments[home], rows=joined([*segments[home].rows, *freed]))
    snapshot = replace(before, n_rows=n_seen, skipped=tuple(sorted(stretches)))
    return Ledger(tuple(segments), {**ledger.sources, name: snapshot})
