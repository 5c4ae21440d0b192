"""What a hold keeps of its sources, in order to find them again and to see if they have changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import cast

from bigpca.nightly.changes import Changes
from bigpca.nightly.hashed_rows import stretch_digests
from bigpca.nightly.likeness import Candidate, Likeness
from bigpca.nightly.marks import are_mostly_in, flat, own_marks
from bigpca.nightly.moves import Move, match, sources_by_name
from bigpca.nightly.skips import found_again, ranges_in
from bigpca.pca.ledger import RowRange, SourceSnapshot, StretchDigest, spans_of
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import Content, is_cheap_to_hash
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Stamp
from bigpca.types import Json


def held_stamp(snapshot: SourceSnapshot) -> Stamp | None:
    """The source's own stamp, and its digests."""
    if snapshot.content is None:
        return snapshot.stamp
    digests: Stamp = {"content": list(snapshot.content), "checksum": list(snapshot.checksum)}
    if snapshot.skipped:
        digests = {**digests, "skipped": [list(rows) for rows in snapshot.skipped]}
    return {**(snapshot.stamp or {}), **digests}


def with_tail(stamp: Stamp | None, rows: RowRange, dataset: Dataset) -> Stamp | None:
    """For rows that follow old ones in their source. Those may change while these stay."""
    tail = _digest_of(rows, dataset) if rows.start else None
    return {**(stamp or {}), "tail": tail} if tail else stamp


def has_tail(stamp: Stamp | None, rows: RowRange, dataset: Dataset) -> bool:
    """Whether these rows are still those of `with_tail`."""
    return bool(stamp and "tail" in stamp and stamp["tail"] == _digest_of(rows, dataset))


def still_skipped(stamp: Stamp | None, name: str, dataset: Dataset) -> list[RowRange]:
    """Where a held source that has changed has the skipped stretches of its stamp now."""
    stretches = cast(list[list[int]], (stamp or {}).get("skipped", []))
    if not stretches:
        return []
    number = list(sources_by_name(dataset)).index(name)
    intact, _ = found_again([StretchDigest(*rows) for rows in stretches], dataset, number)
    return ranges_in(name, intact)


def _digest_of(rows: RowRange, dataset: Dataset) -> Json:
    [span] = spans_of([rows], dataset)
    if not is_cheap_to_hash(dataset.sources[span.source]):
        return None
    [digest] = stretch_digests(dataset, span.source, [(rows.start, rows.stop)])
    return list(digest)


def _held_snapshot(held: Stamp | None, n_rows: int) -> SourceSnapshot:
    stamp = {key: value for key, value in (held or {}).items() if key not in ("tail", "skipped")}
    content, checksum = stamp.pop("content", None), stamp.pop("checksum", None)
    return SourceSnapshot(
        n_rows=n_rows,
        stamp=stamp or None,
        content=Content._make(content) if isinstance(content, list) else None,
        checksum=Checksum._make(checksum) if isinstance(checksum, list) else Checksum(),
    )


def find_held(held: Mapping[str, tuple[Stamp | None, int]], changes: Changes) -> dict[str, Move]:
    """Where held sources are now, each known by its `held_stamp` and the rows that this covers.

    Those that are nowhere are left out.
    """
    dataset, with_new_rows = changes.dataset, {span.source for span in changes.new}
    numbers = {
        name: number
        for number, name in enumerate(sources_by_name(dataset))
        if number in with_new_rows or name in changes.rewritten
    }
    sought, in_place = {}, {}
    for name, (stamp, n_rows) in held.items():
        before, likeness = _held_snapshot(stamp, n_rows), Likeness.OTHER
        if name in numbers:
            candidate = Candidate(dataset, numbers[name])
            rules = candidate.source.reading_rules  # a hold does not record those
            likeness = candidate.likeness_in_place(replace(before, reading_rules=rules))
            in_place[name] = Move(name, likeness)
        if likeness is Likeness.OTHER:
            sought[name] = before
    unclaimed = (n for name, n in numbers.items() if name in sought or name not in held)
    moves = match(sought, (Candidate(dataset, number) for number in unclaimed))
    taken = {move.name for move in moves.values()}
    found = {name: move for name, move in in_place.items() if name not in taken} | moves

    missing = {name: before for name, before in sought.items() if name not in found}
    known = {move.name for move in found.values()} | changes.ledger.sources.keys()
    others = (Candidate(dataset, n) for name, n in numbers.items() if name not in known)
    return found | _edited_copies(missing, others, changes.ledger.sources)


def _edited_copies(
    missing: Mapping[str, SourceSnapshot],
    candidates: Iterable[Candidate],
    learned: Mapping[str, SourceSnapshot],
) -> dict[str, Move]:
    """Held sources that were both renamed and edited."""
    if not missing:
        return {}
    marks = own_marks({**learned, **missing})
    found: dict[str, Move] = {}
    wanted = flat(marks.get(name, []) for name in missing)
    for candidate in candidates:
        shared = candidate.rows.among(wanted) if candidate.rows else set()
        for name in sorted(missing.keys() - found.keys()):
            if are_mostly_in(marks.get(name, []), shared):
                found[name] = Move(candidate.name, Likeness.OTHER)
                break
    return found
