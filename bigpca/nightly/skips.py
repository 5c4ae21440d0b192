"""Skipped rows stay out for as long as they are the same rows.

A model knows its rows by their positions. So each stretch that is skipped gets a digest, and when
its file changes, that tells a mended stretch from one that the edit has left alone.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from bigpca.nightly.hashed_rows import stretch_digests
from bigpca.nightly.likeness import Candidate
from bigpca.pca.ledger import Ledger, RowRange, SourceSnapshot, joined, spans_of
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


def with_mended_rows(ledger: Ledger, dataset: Dataset, rewritten: Collection[str]) -> Ledger:
    """Other rows in the place of skipped ones count among the old rows of their changed source.

    So they are read with those, and meet the gates with them.
    """
    segments, sources = list(ledger.segments), dict(ledger.sources)
    for number, source in enumerate(dataset.sources):
        name = str(source.location)
        if not (name in rewritten and sources[name].skipped and is_cheap_to_hash(source)):
            continue
        homes = [i for i, part in enumerate(segments) if any(r.source == name for r in part.rows)]
        if not homes:  # its rows have left the window
            continue
        then, length = sources[name].skipped, Candidate(dataset, number).length
        stretches = [(start, min(stop, length)) for start, stop, _ in then if start < length]
        digests, now = {rows.digest for rows in then}, stretch_digests(dataset, number, stretches)
        same = tuple(rows for rows in now if rows.digest in digests)
        mended = [
            RowRange(name, rows.start, rows.stop) for rows in now if rows.digest not in digests
        ]
        home = segments[homes[-1]]
        segments[homes[-1]] = replace(home, rows=joined([*home.rows, *mended]))
        sources[name] = replace(sources[name], skipped=same)
    return Ledger(tuple(segments), sources)
