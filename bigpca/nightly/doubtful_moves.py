"""Moves that only the model's moments can settle, since it has no digests of those files.

A first row tells little where days begin alike. But if certain new files are the missing ones,
then they and the files that stayed add up to the stored moments.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import reduce
from itertools import combinations, islice

from bigpca.engine.executor import Executor
from bigpca.linalg.moments import Moments
from bigpca.nightly.changes import Changes
from bigpca.nightly.contents import Content
from bigpca.nightly.likeness import Candidate
from bigpca.nightly.lookalikes import refuse_lookalikes
from bigpca.nightly.reading_rules import OldRows
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import RowRange, Segment
from bigpca.readers.dataset import Dataset

MOST_SUBSETS = 2000  # of the new files, that are tried


def checked_changes(
    old: FittedModel, dataset: Dataset, known_new: Set[str], options: Options, executor: Executor
) -> Changes:
    """The changes, with doubtful moves put to the test. It is an error if a doubt remains."""
    assert old.ledger is not None
    changes = Changes.find(old.ledger, dataset, options.window)
    if options.refit:
        return changes
    strangers = set(known_new) & changes.guessed.keys()
    found: dict[str, str] = {}
    if changes.guessed or changes.deleted:
        refuted, found = _tested_moves(old, dataset, changes, options, executor)
        strangers = {*strangers, *refuted} - {*found.values()}
    if found or strangers:
        changes = Changes.find(old.ledger, dataset, options.window, strangers, settled=found)
    unsettled = {new: name for new, name in changes.guessed.items() if new not in found.values()}
    refuse_lookalikes(replace(changes, guessed=unsettled), options.keep_vanished, known_new)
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


def _sources_of(segment: Segment) -> set[str]:
    return {rows.source for rows in segment.rows}


def _can_be_tested(segment: Segment, missing: Sequence[str], changes: Changes) -> bool:
    has_digests = any(Content.in_stamp(changes.ledger.sources[name].stamp) for name in missing)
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
        moments = [found for rows in parts if rows and (found := reader.moments(rows))]
        total = reduce(Moments.merge, moments) if moments else None
        if len(moves) == len(missing) and reader.are_as_stored(total, segment):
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
