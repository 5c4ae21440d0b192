"""New files that may be old ones, renamed and edited.

Taking one for new would count its rows twice, and taking it for old would miss a day. Where the
rows cannot tell, the update stops, and the user does.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from bigpca.errors import InputError
from bigpca.nightly.changes import Changes
from bigpca.nightly.likeness import Candidate, by_first_row, is_vague
from bigpca.nightly.marks import are_mostly_in, flat, near_twins, own_marks
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.recording import copy_error
from bigpca.pca.ledger import SourceSnapshot
from bigpca.readers.contents import is_cheap_to_hash


class Doubt(NamedTuple):
    new: str  # a file that may be the vanished one
    old: str
    why: str


def refuse_lookalikes(changes: Changes, keep_vanished: bool) -> None:
    if not changes.ledger.has_moments:  # then all the rows are read again, each once
        return
    doubts = [*_weak_guesses(changes, keep_vanished), *_like_lost_files(changes, keep_vanished)]
    refuse_doubts(doubts, changes)


def refuse_doubts(doubts: Iterable[Doubt], changes: Changes) -> None:
    for new, old, why in doubts:
        if new not in changes.known_new:
            # An edit to rows that vanished on an earlier night can no longer be taken in.
            is_too_late = old in changes.ledger.sources and changes.ledger.sources[old].is_gone
            remedy = "take it out of the input" if is_too_late else "give it its old name back"
            raise InputError(
                f"{new} may be {old}, which has vanished: {why}.\n"
                f"If it is, {remedy}, or fit the rows that are there with --refit. If it is new, "
                "say so once while no rows are held, by adding --accept and --only with its path."
            )


def refuse_known_contents(
    snapshots: Mapping[str, SourceSnapshot], changes: Changes, refit: bool
) -> None:
    """For new sources of which only the pass could take digests, as it has put in `snapshots`."""
    known, present = changes.ledger.sources, sources_by_name(changes.dataset)
    for new in sorted(present.keys() & snapshots.keys() - known.keys() - changes.known_new):
        if is_cheap_to_hash(present[new]):
            continue
        for old, before in known.items():
            if not _begin_alike(snapshots[new], before):
                continue
            if old in present:
                raise copy_error(new, old)
            if changes.ledger.has_moments and not refit:
                refuse_doubts([Doubt(new, old, "it begins with the same rows")], changes)


def refuse_edited_copies(snapshots: Mapping[str, SourceSnapshot], changes: Changes) -> None:
    """A new file beside one with nearly the same rows, as when it was backed up and then mended."""
    present = sources_by_name(changes.dataset)
    unknown = present.keys() - changes.ledger.sources.keys() - changes.known_new
    counted = {name: s for name, s in snapshots.items() if name in present and not s.is_skipped}
    for pair in near_twins(counted) if unknown else ():
        other, new = sorted(pair, key=lambda name: name in unknown)
        ours, theirs = counted[new].content, counted[other].content
        if new not in unknown or not (ours and theirs) or ours.has_other_label(theirs):
            continue
        rows = Candidate(changes.dataset, list(present).index(new)).rows
        if rows and rows.is_varied:
            raise InputError(
                f"{new} has most of the rows of {other}, so those would be counted twice.\n"
                "Take one of the two out of the input. If both are to count, say so once while no "
                "rows are held, by adding --accept and --only with the first one's path."
            )


def _begin_alike(new: SourceSnapshot, old: SourceSnapshot) -> bool:
    ours, theirs = new.content, old.content
    if not (ours and theirs) or ours.rounded != theirs.rounded or ours.has_other_label(theirs):
        return False
    # Rows that have no marks are idle, as the first ones of any other source may be.
    return any(ours.marks_by_half) or new.checksum == old.checksum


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
        if name not in present and not changes.window and snapshot.lost_rows
    }
    if not (tonight or earlier):
        return
    marks = own_marks(snapshots)
    times_tell = _all_begin_at_other_times(snapshots)
    wanted = flat(marks.values())
    for span in changes.new:
        candidate = Candidate(changes.dataset, span.source)
        if candidate.name in snapshots or (rows := candidate.rows) is None:
            continue
        start, found = rows.whole, rows.among(wanted)
        for name in sorted(tonight | earlier):
            before = snapshots[name]
            content = before.content
            if content and content.columns == rows.whole.columns:
                # The same values at other times are another day.
                is_repeat = start.first_row == content.first_row and start.has_other_label(content)
                if not is_repeat and are_mostly_in(marks.get(name, []), found):
                    yield Doubt(candidate.name, name, "it has most of its rows")
                elif rows.has_times and start.first_label == content.first_label and times_tell:
                    yield Doubt(candidate.name, name, "it begins at the same time")
            elif why := _resemblance(candidate, before):
                yield Doubt(candidate.name, name, why)


def _all_begin_at_other_times(snapshots: Mapping[str, SourceSnapshot]) -> bool:
    """Not so the files of several sites, or the members of an ensemble."""
    contents = (snapshot.content for snapshot in snapshots.values() if not snapshot.is_copy)
    labels = [content.first_label for content in contents if content]
    return len(set(labels)) == len(labels)


def _resemblance(candidate: Candidate, before: SourceSnapshot) -> str | None:
    """For a source without digests. Its times tell most, and otherwise its first row."""
    if before.time_range and (times := candidate.times):
        return "it begins at the same time" if times.first == before.time_range.first else None
    # Once a file is gone, its first row would stop every later day that begins alike.
    if not before.is_gone and before.first_row_digest in candidate.first_rows:
        return "it begins with the same row"
    return None
