"""Skipped rows stay out for as long as they are the same rows.

A model knows its rows by their positions, which an edit to their file can shift. So each stretch
that is skipped gets a digest, to show an edit, and is found again by the row before it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from bigpca.nightly.hashed_rows import places_after, stretch_digests
from bigpca.nightly.likeness import Candidate
from bigpca.pca.ledger import (
    Ledger,
    RowRange,
    SourceSnapshot,
    StretchDigest,
    intersection,
    joined,
    rows_in,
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
            in_order = tuple(sorted([*recorded[name].skipped, *added]))
            recorded[name] = replace(recorded[name], skipped=in_order)
    return recorded


def found_again(
    stretches: Sequence[StretchDigest], dataset: Dataset, number: int
) -> tuple[list[StretchDigest], list[StretchDigest]]:
    """Stretches of a source that has changed, as they are now: the intact, and the edited."""
    length = Candidate(dataset, number).length

    def placed(starts: Mapping[StretchDigest, int]) -> dict[StretchDigest, StretchDigest]:
        there = [rows for rows, start in starts.items() if start < length]
        places = [(starts[r], min(length, starts[r] + r.stop - r.start)) for r in there]
        return dict(zip(there, stretch_digests(dataset, number, places), strict=True))

    now = placed({rows: rows.start for rows in stretches})
    if sought := [rows for rows in stretches if now.get(rows) != rows]:
        found = places_after(sought, dataset, number)
        # A row that occurs twice tells no place.
        now |= placed({r: found[r.row_before][0] for r in sought if len(found[r.row_before]) == 1})
    intact = [rows for then, rows in now.items() if rows.digest == then.digest]
    return intact, [rows for then, rows in now.items() if rows.digest != then.digest]


def with_skips_followed(
    ledger: Ledger, dataset: Dataset, rewritten: Collection[str]
) -> tuple[Ledger, list[RowRange]]:
    """The ledger with its skipped stretches in their present places, and those that were edited.

    The edited ones are no longer skipped, but count among the old rows of their sources.
    """
    returned: list[RowRange] = []
    for number, source in enumerate(dataset.sources):
        name = str(source.location)
        if not (name in rewritten and ledger.sources[name].skipped and is_cheap_to_hash(source)):
            continue
        if any(rows.source == name for rows in rows_in(ledger.segments)):
            intact, edited = found_again(ledger.sources[name].skipped, dataset, number)
            ledger = _skipping(ledger, name, intact, Candidate(dataset, number).length)
            returned += intersection(joined(ranges_in(name, edited)), rows_in(ledger.segments))
    return ledger, returned


def with_rows_left_out(ledger: Ledger, dataset: Dataset, left_out: Sequence[RowRange]) -> Ledger:
    """With these of its old rows skipped."""
    segments = (replace(part, rows=without(part.rows, left_out)) for part in ledger.segments)
    return Ledger(tuple(segments), with_skipped_rows(ledger.sources, dataset, left_out))


def ranges_in(name: str, stretches: Sequence[StretchDigest]) -> list[RowRange]:
    return [RowRange(name, rows.start, rows.stop) for rows in stretches]


def _skipping(ledger: Ledger, name: str, stretches: Sequence[StretchDigest], length: int) -> Ledger:
    """With these as a source's skipped stretches. The places that they leave join the model."""
    before, skipped = ledger.sources[name], ranges_in(name, stretches)
    # Rows that were put in further up can push a stretch past the rows that were seen.
    n_seen = max([before.n_rows, *(rows.stop for rows in stretches)])
    places = [*ranges_in(name, before.skipped), RowRange(name, before.n_rows, n_seen)]
    freed = without(places, [*skipped, RowRange(name, length, max(length, n_seen))])

    ends = {  # of the source's rows in each segment, the oldest first
        i: max(stops)
        for i, part in enumerate(ledger.segments)
        if (stops := [rows.stop for rows in part.rows if rows.source == name])
    }
    taken: dict[int, list[RowRange]] = defaultdict(list)
    for rows in freed:  # so that they leave a window together with their neighbours
        taken[next((i for i, end in ends.items() if end >= rows.start), max(ends))].append(rows)
    segments = [
        replace(part, rows=joined([*without(part.rows, skipped), *taken[i]]))
        for i, part in enumerate(ledger.segments)
    ]
    snapshot = replace(before, n_rows=n_seen, skipped=tuple(sorted(stretches)))
    return Ledger(tuple(segments), {**ledger.sources, name: snapshot})
