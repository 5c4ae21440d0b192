"""New files that may be vanished ones, renamed and edited.

Taking one for new would count its rows twice, and taking it for old would miss a day. Where the
rows cannot tell, the update stops, and the user does.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from bigpca.errors import InputError
from bigpca.nightly.changes import Changes
from bigpca.nightly.contents import Content
from bigpca.nightly.likeness import LOST, Candidate, by_first_row, is_vague
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.tracing import is_copy
from bigpca.pca.ledger import SourceSnapshot

FOUND_MARKS = 2 / 3  # of a file's own, in another, for that to be an edited copy
FEWEST_MARKS = 4


class Doubt(NamedTuple):
    new: str  # a file that may be the vanished one
    old: str
    why: str


def refuse_lookalikes(changes: Changes, keep_vanished: bool, known_new: Collection[str]) -> None:
    """`known_new` are the files that the user has said are new, or that a gate holds."""
    if not changes.ledger.has_moments:  # then all the rows are read again, each once
        return
    doubts = [*_weak_guesses(changes, keep_vanished), *_like_lost_files(changes, keep_vanished)]
    refuse_doubts(doubts, changes, known_new)


def refuse_doubts(doubts: Iterable[Doubt], changes: Changes, known_new: Collection[str]) -> None:
    for new, old, why in doubts:
        if new not in known_new:
            # An edit to rows that vanished on an earlier night can no longer be taken in.
            is_too_late = old in changes.ledger.sources and changes.ledger.sources[old].is_gone
            remedy = "take it out of the input" if is_too_late else "give it its old name back"
            raise InputError(
                f"{new} may be {old}, which has vanished: {why}.\n"
                f"If it is, {remedy}, or fit the rows that are there with --refit. If it is new, "
                "say so once, by adding --accept and --only with its path."
            )


def unrecognisable(changes: Changes) -> list[str]:
    """The files that vanish tonight with nothing on record that tells them from other days."""
    snapshots, names = changes.ledger.sources, {rows.source for rows in changes.vanished}
    alike = by_first_row(snapshots) if names else {}
    return [
        name
        for name in sorted(names - sources_by_name(changes.dataset).keys())
        if is_vague(snapshots[name])
        and len(alike.get(snapshots[name].first_row_digest or "", ())) > 1
    ]


def _weak_guesses(changes: Changes, keep_vanished: bool) -> Iterator[Doubt]:
    """Moves that the moments could not test, and on which it depends which rows the model has."""
    snapshots, numbers = changes.ledger.sources, list(sources_by_name(changes.dataset))
    alike = by_first_row(snapshots) if changes.guessed else {}
    all_begin_apart = len(snapshots) > 2 and all(len(names) == 1 for names in alike.values())
    for new, old in changes.guessed.items():
        if new in changes.rewritten and not keep_vanished:
            continue
        before = snapshots[new]
        has_own_first_row = len(snapshots) > 1 and alike.get(before.first_row_digest or "") == [new]
        candidate = Candidate(changes.dataset, numbers.index(new))
        if not (has_own_first_row and (all_begin_apart or candidate.has_stamp(before))):
            yield Doubt(new, old, "it begins with the same row")


def _like_lost_files(changes: Changes, keep_vanished: bool) -> Iterator[Doubt]:
    snapshots, present = changes.ledger.sources, sources_by_name(changes.dataset)
    tonight = {rows.source for rows in changes.vanished if keep_vanished} - present.keys()
    earlier = {
        name
        for name, snapshot in snapshots.items()
        if name not in present and not changes.window and (snapshot.stamp or {}).get(LOST)
    }
    if not (tonight or earlier):
        return
    marks = _own_marks(snapshots)
    wanted = [mark for half in _flat(marks) for mark in half]
    for span in changes.new:
        candidate = Candidate(changes.dataset, span.source)
        if candidate.name in snapshots or (rows := candidate.rows) is None:
            continue
        start, found = rows.content(1), rows.among(wanted)
        for name in sorted(tonight | earlier):
            before = snapshots[name]
            content = Content.in_stamp(before.stamp)
            if content and content.columns == rows.columns:
                # The same values at other times are another day.
                is_repeat = start.first_row == content.first_row and start.has_other_label(content)
                if not is_repeat and any(
                    _are_mostly_in(half, found) for half in marks.get(name, ())
                ):
                    yield Doubt(candidate.name, name, "it has most of its rows")
            elif why := _resemblance(candidate, before):
                yield Doubt(candidate.name, name, why)


def _own_marks(snapshots: Mapping[str, SourceSnapshot]) -> dict[str, list[list[int]]]:
    """Each source's marks, less those that another has too, as of a start-up that recurs."""
    marks = {
        name: content.marks_by_half
        for name, snapshot in snapshots.items()
        if (content := Content.in_stamp(snapshot.stamp)) and not is_copy(snapshot)
    }
    counts = Counter(mark for half in _flat(marks) for mark in half)
    return {
        name: [[mark for mark in half if counts[mark] == 1] for half in halves]
        for name, halves in marks.items()
    }


def _flat(marks: Mapping[str, list[list[int]]]) -> Iterator[list[int]]:
    return (half for halves in marks.values() for half in halves)


def _are_mostly_in(marks: list[int], found: set[int]) -> bool:
    return len(marks) >= FEWEST_MARKS and len(found.intersection(marks)) >= FOUND_MARKS * len(marks)


def _resemblance(candidate: Candidate, before: SourceSnapshot) -> str | None:
    """For a source without digests. Its times tell most, and otherwise its first row."""
    if before.time_range and (times := candidate.times):
        return "it begins at the same time" if times.first == before.time_range.first else None
    # Once a file is gone, its first row would stop every later day that begins alike.
    if not before.is_gone and before.first_row_digest in candidate.first_rows:
        return "it begins with the same row"
    return None
