"""Telling from marks, the samples of sources' rows, whether one is an edited copy of another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from bigpca.pca.ledger import SourceSnapshot
from bigpca.readers.contents import MARKS

FOUND_MARKS = 2 / 3  # of a file's own, in another, for that to be an edited copy
FEWEST_MARKS = 4
SHARED_MARKS = 3 / 4  # of each half of the columns, for two files that are both there

Marks = list[list[int]]  # of the even columns, and of the odd


def own_marks(snapshots: Mapping[str, SourceSnapshot]) -> dict[str, Marks]:
    """Each source's marks, less those that another has too, as of a start-up that recurs."""
    marks = _marks_by_source(snapshots)
    counts = Counter(flat(marks.values()))
    return {
        name: [[mark for mark in half if counts[mark] == 1] for half in halves]
        for name, halves in marks.items()
    }


def flat(marks: Iterable[Marks]) -> list[int]:
    return [mark for halves in marks for half in halves for mark in half]


def are_mostly_in(marks: Marks, found: set[int]) -> bool:
    """One half of the columns is enough, as after an edit to a whole column."""
    return any(
        len(half) >= FEWEST_MARKS and len(found.intersection(half)) >= FOUND_MARKS * len(half)
        for half in marks
    )


def near_twins(snapshots: Mapping[str, SourceSnapshot]) -> Iterator[tuple[str, ...]]:
    """Pairs of sources that have nearly all their marks in common, and with no third."""
    owners = defaultdict(list)
    for name, halves in _marks_by_source(snapshots).items():
        for side, half in enumerate(halves):
            for mark in half:
                owners[side, mark].append(name)
    shared = Counter((side, tuple(names)) for (side, _), names in owners.items() if len(names) == 2)
    for side, pair in shared:
        if side == 0 and min(shared[0, pair], shared[1, pair]) >= SHARED_MARKS * MARKS:
            yield pair


def _marks_by_source(snapshots: Mapping[str, SourceSnapshot]) -> dict[str, Marks]:
    return {
        name: content.marks_by_half
        for name, snapshot in snapshots.items()
        if (content := snapshot.content) and not snapshot.is_copy
    }
