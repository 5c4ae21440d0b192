"""Moves that only the model's moments can settle: version 0.2.0 recorded no digests of files.

It has their first rows, which tell little where days begin alike. But if certain new files are the
missing ones, then they and the files that stayed add up to the stored moments.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import combinations, islice

from bigpca.engine.executor import Executor
from bigpca.nightly.changes import Changes
from bigpca.nightly.held_rows import count_of, files_of
from bigpca.nightly.likeness import Candidate, is_vague, lost_rows
from bigpca.nightly.lookalikes import Doubt, refuse_doubts, refuse_lookalikes
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.old_rows import OldRows, differ_in_one_row
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import RowRange, Segment, without
from bigpca.readers.dataset import Dataset

MOST_SUBSETS = 2000  # of the new files, that are tried
# Where days begin alike, any new one may be a lost one. So a model is read again for that only
# while it has few values.
MOST_RECHECKED_CELLS = 1 << 24


def checked_changes(
    old: FittedModel, dataset: Dataset, known_new: Set[str], options: Options, executor: Executor
) -> Changes:
    """The changes, with doubtful moves put to the test. It is an error if a doubt remains."""
    assert old.ledger is not None
    changes = Changes.find(old.ledger, dataset, options.window)
    changes = replace(changes, known_new=frozenset(known_new))
    if options.refit:
        return changes
    strangers = set(known_new) & changes.guessed.keys()
    found: dict[str, str] = {}
    if changes.guessed or changes.deleted:
        refuted, found = _tested_moves(old, dataset, changes, options, executor)
        strangers = {*strangers, *refuted} - {*found.values()}
    if found or strangers:
        changes = Changes.find(old.ledger, dataset, options.window, strangers, settled=found)
        changes = replace(changes, known_new=frozenset(known_new))
    unsettled = {new: name for new, name in changes.guessed.items() if new not in found.values()}
    refuse_lookalikes(replace(changes, guessed=unsettled), options.keep_vanished)
    reader = OldRows(old, changes, options, executor)
    edited = _edited_first_rows(changes, reader) if options.keep_vanished else ()
    refuse_doubts([*edited, *_returned_files(changes, reader)], changes)
    return changes


def _tested_moves(
    old: FittedModel, dataset: Dataset, changes: Changes, options: Options, executor: Executor
) -> tuple[set[str], dict[str, str]]:
    """Guesses that are wrong and moves that are right, where all the other rows are there."""
    assert old.ledger is not None
    strict = changes
    if changes.guessed:
        strict = Changes.find(old.ledger, dataset, options.window, changes.guessed)
    reader = OldRows(old, strict, options, executor)
    found: dict[str, str] = {}
    strangers: set[str] = set()
    for segment in strict.ledger.segments:
        missing = sorted({rows.source for rows in strict.vanished} & _sources_of(segment))
        if not (missing and _can_be_tested(segment, missing, strict)):
            continue
        if moves := _moves_that_add_up(segment, missing, strict, reader):
            found |= moves
        elif len(missing) == 1:  # of several, some may have moved all the same
            strangers |= {new for new, name in changes.guessed.items() if name in missing}
    return strangers, found


def _returned_files(changes: Changes, reader: OldRows) -> list[Doubt]:
    """New files that make up for all the rows that a small model lost on earlier nights."""
    segment, snapshots = changes.ledger.segments[0], changes.ledger.sources
    if changes.window or changes.vanished or not segment.has_lost_rows:
        return []
    present = _sources_of(segment)  # without a window, there is no other
    lost = [
        rows
        for name, snapshot in snapshots.items()
        if snapshot.is_gone and name not in present
        for rows in lost_rows(name, snapshot)
    ]
    whole, names = Segment((*segment.rows, *lost), segment.moments), files_of(lost)
    is_small = count_of(whole.rows) * changes.dataset.schema.n_features <= MOST_RECHECKED_CELLS
    if not (names and is_small and all(is_vague(snapshots[name]) for name in names)):
        return []
    moves = _moves_that_add_up(whole, names, changes, reader)
    if reader.is_filled.any():  # then the moments of any day agree well enough
        return []
    return [Doubt(new, name, "its rows have the same moments") for name, new in moves.items()]


def _edited_first_rows(changes: Changes, reader: OldRows) -> Iterator[Doubt]:
    """New files that are a segment's one missing file, but for the row by which that is known."""
    snapshots, vanished = changes.ledger.sources, {rows.source for rows in changes.vanished}
    for segment in changes.ledger.segments:
        missing = sorted(vanished & _sources_of(segment))
        if len(missing) != 1 or not _can_be_tested(segment, missing, changes):
            continue
        assert segment.moments is not None
        [name] = missing
        n_rows = snapshots[name].n_rows
        if n_rows < 2 or not is_vague(snapshots[name]) or name in sources_by_name(changes.dataset):
            continue
        stayed = tuple(rows for rows in segment.rows if rows.source != name)
        for span in changes.new:
            candidate = Candidate(changes.dataset, span.source)
            if candidate.name in snapshots or candidate.length != n_rows:
                continue
            first = (RowRange(candidate.name, 0, 1),)
            others = reader.total([stayed, without(_rows_as(segment, name, candidate.name), first)])
            if differ_in_one_row(others, reader.moments(first), segment.moments):
                yield Doubt(candidate.name, name, "it has all its rows but the first")


def _sources_of(segment: Segment) -> set[str]:
    return {rows.source for rows in segment.rows}


def _can_be_tested(segment: Segment, missing: Sequence[str], changes: Changes) -> bool:
    has_digests = any(changes.ledger.sources[name].is_covered for name in missing)
    return not (has_digests or segment.has_lost_rows or segment.moments is None)


def _moves_that_add_up(
    segment: Segment, missing: Sequence[str], changes: Changes, reader: OldRows
) -> dict[str, str]:
    """New names for all the missing sources, or for none."""
    snapshots, stand_ins = changes.ledger.sources, {}
    for span in changes.new:
        candidate = Candidate(changes.dataset, span.source)
        if candidate.name not in snapshots:
            alike = [
                name
                for name in missing
                if snapshots[name].first_row_digest in candidate.first_rows
                and snapshots[name].n_rows <= candidate.length
            ]
            if alike:
                stand_ins[candidate.name] = sorted(alike, key=lambda n: -snapshots[n].n_rows)
    if len(stand_ins) < len(missing):
        return {}
    stayed = tuple(rows for rows in segment.rows if rows.source not in missing)
    for subset in islice(combinations(stand_ins, len(missing)), MOST_SUBSETS):
        moves = _paired({name: stand_ins[name] for name in subset})
        parts = [stayed, *(_rows_as(segment, name, new) for name, new in moves.items())]
        if len(moves) == len(missing) and reader.are_as_stored(reader.total(parts), segment):
            return moves
    return {}


def _paired(stand_ins: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each new file takes the longest missing one that it could be, the choosiest first."""
    moves: dict[str, str] = {}
    for new in sorted(stand_ins, key=lambda name: len(stand_ins[name])):
        if name := next((name for name in stand_ins[new] if name not in moves), None):
            moves[name] = new
    return moves


def _rows_as(segment: Segment, name: str, new: str) -> tuple[RowRange, ...]:
    return tuple(rows._replace(source=new) for rows in segment.rows if rows.source == name)
