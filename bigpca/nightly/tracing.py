"""Which of today's sources is which of a ledger's: in place, moved, copied or replaced."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count

from bigpca.nightly.copies import find_copies
from bigpca.nightly.file_states import is_untouched
from bigpca.nightly.likeness import (
    Candidate,
    Likeness,
    by_first_row,
    first_rows,
    lost_rows,
)
from bigpca.nightly.moves import Move, match, renamed, stem
from bigpca.pca.ledger import Ledger, RowRange, SourceSnapshot, joined, rows_in
from bigpca.readers.dataset import Dataset

CANDIDATES_KEPT = 4  # each holds up to 4 MB of hashes


@dataclass(frozen=True, kw_only=True)
class Trace:
    ledger: Ledger  # under the present names
    untouched: frozenset[str]  # whose files are just as they were
    changed: frozenset[str]  # whose old rows are others now
    unsure: frozenset[str]  # that were moved or touched, and whose rows could not all be compared
    guessed: Mapping[str, str]  # the old names of those that little but the first row speaks for
    copies: Mapping[str, int]  # with their lengths; the ledger has yet to learn of these


def trace(
    ledger: Ledger,
    dataset: Dataset,
    digests: Sequence[str | None],
    window: int | None,
    strangers: Collection[str],
    settled: Mapping[str, str],
) -> Trace:
    """`digests` are of the sources' files. `strangers` and `settled` are as in `Changes.find`."""
    numbers = {str(source.location): number for number, source in enumerate(dataset.sources)}
    candidate = lru_cache(CANDIDATES_KEPT)(partial(Candidate, dataset))
    known, untouched, in_place = dict(ledger.sources), set(), {}
    for name in known.keys() & numbers.keys():
        number, before = numbers[name], known[name]
        is_as_long = dataset.lengths[number] in (None, before.n_rows)
        if is_as_long and is_untouched(
            dataset.sources[number], before.files_digest, digests[number]
        ):
            untouched.add(name)
            in_place[name] = Likeness.SAME
        else:
            in_place[name] = candidate(number).likeness_in_place(before)

    sought = {n: s for n, s in known.items() if in_place.get(n, Likeness.OTHER) < Likeness.LIKELY}
    for name in _outdated_copies(known, sought, untouched):
        del known[name]
        sought.pop(name, None)
        untouched.discard(name)
    claimed = {*strangers, *settled.values()}
    unclaimed = [n for n in numbers if (n in sought or n not in known) and n not in claimed]
    moves = match(
        {
            name: snapshot
            for name, snapshot in sought.items()
            if snapshot.n_rows and name not in settled
        },
        (candidate(numbers[name]) for name in unclaimed),
        only_if_sure={name for name in sought if in_place.get(name) is Likeness.UNSURE},
        shared_first_rows={key for key, names in by_first_row(known).items() if len(names) > 1},
    )
    # The moments show which files are old, but not which is which. So their rows are read again.
    moves |= {name: Move(new, Likeness.UNSURE) for name, new in settled.items()}
    names = {name: move.name for name, move in moves.items()}
    changed = {move.name for move in moves.values() if move.likeness is Likeness.OTHER}
    found = {
        name: Move(name, in_place[name]) for name in in_place.keys() & known.keys() - sought.keys()
    }
    doubted = (Likeness.UNSURE, Likeness.LIKELY)
    unsure = {old: move.name for old, move in (found | moves).items() if move.likeness in doubted}

    taken, learned = set(names.values()), {rows.source for rows in rows_in(ledger.segments)}
    for name in sorted(sought.keys() & numbers.keys() - moves.keys()):
        has_other_rows = in_place[name] is Likeness.OTHER
        # Rows that left a window stay out if they are edited, so there it takes a new first row.
        if has_other_rows and window and name not in learned and not known[name].is_skipped:
            has_other_rows = candidate(numbers[name]).first_rows.isdisjoint(first_rows(known[name]))
        if name in taken or (has_other_rows and name not in learned):
            names[name] = _spare_name(name, known)
        else:
            changed.add(name)

    sources = {names.get(name, name): snapshot for name, snapshot in known.items()}
    originals = {
        name: candidate(numbers[name]).snapshot() if name in changed else snapshot
        for name, snapshot in sources.items()
        if name in numbers and not snapshot.is_copy
    }
    unknown = (candidate(number) for name, number in numbers.items() if name not in sources)
    copies = find_copies(dataset, originals, unknown)
    successors = copies.successors
    names = {name: names.get(name, name) for name in known}
    names = {old: successors.get(name, name) for old, name in names.items()}
    changed = {successors.get(name, name) for name in changed}
    unsure = {old: successors.get(name, name) for old, name in unsure.items()}
    followed = Ledger(
        segments=tuple(replace(part, rows=renamed(part.rows, names)) for part in ledger.segments),
        sources={names[name]: snapshot for name, snapshot in known.items()},
    )
    return Trace(
        ledger=followed if window else _with_returned_rows(followed, numbers.keys() - changed),
        untouched=frozenset(untouched - successors.keys()),
        changed=frozenset(changed),
        unsure=frozenset(unsure.values()),
        guessed={
            name: old
            for old, name in unsure.items()
            if not known[old].is_covered and stem(old) != stem(name)
        },
        copies=copies.lengths,
    )


def _outdated_copies(
    known: Mapping[str, SourceSnapshot], sought: Mapping[str, SourceSnapshot], untouched: set[str]
) -> list[str]:
    """Copies that have to be looked at anew: they were touched, or may stand in for an original."""
    index = by_first_row({n: s for n, s in sought.items() if not s.is_copy and not s.is_gone})
    outdated = []
    for name, snapshot in known.items():
        if snapshot.is_copy:
            originals = [sought[n] for key in first_rows(snapshot) for n in index.get(key, ())]
            if name not in untouched or any(s.n_rows <= snapshot.n_rows for s in originals):
                outdated.append(name)
    return outdated


def _spare_name(name: str, known: Collection[str]) -> str:
    """For a snapshot whose name has passed to another file."""
    names = (f"{name} (replaced, {number})" for number in count(1))
    return next(spare for spare in names if spare not in known)


def _with_returned_rows(ledger: Ledger, present: Collection[str]) -> Ledger:
    """Rows that vanished and are back can be read again, so that `--refit` takes them."""
    returned: list[RowRange] = []
    for name, snapshot in ledger.sources.items():
        if snapshot.is_gone and name in present:
            returned += lost_rows(name, snapshot)
    if not returned or not ledger.segments[0].has_lost_rows:
        return ledger
    first, *others = ledger.segments
    first = replace(first, rows=joined([*first.rows, *returned]))
    return replace(ledger, segments=(first, *others))
