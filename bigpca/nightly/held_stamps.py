"""What a hold keeps of its sources, in order to find them again and to see if they have changed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bigpca.nightly.hashed_rows import stretch_digests
from bigpca.nightly.likeness import Candidate, Likeness
from bigpca.nightly.moves import Move, match
from bigpca.pca.ledger import RowRange, SourceSnapshot, spans_of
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
    return {**(snapshot.stamp or {}), **digests}


def with_tail(stamp: Stamp | None, rows: RowRange, dataset: Dataset) -> Stamp | None:
    """For rows that follow old ones in their source. Those may change while these stay."""
    tail = _digest_of(rows, dataset) if rows.start else None
    return {**(stamp or {}), "tail": tail} if tail else stamp


def has_tail(stamp: Stamp | None, rows: RowRange, dataset: Dataset) -> bool:
    """Whether these rows are still those of `with_tail`."""
    return bool(stamp and "tail" in stamp and stamp["tail"] == _digest_of(rows, dataset))


def _digest_of(rows: RowRange, dataset: Dataset) -> Json:
    [span] = spans_of([rows], dataset)
    if not is_cheap_to_hash(dataset.sources[span.source]):
        return None
    [digest] = stretch_digests(dataset, span.source, [(rows.start, rows.stop)])
    return list(digest)


def _held_snapshot(held: Stamp | None, n_rows: int) -> SourceSnapshot:
    stamp = {key: value for key, value in (held or {}).items() if key != "tail"}
    content, checksum = stamp.pop("content", None), stamp.pop("checksum", None)
    return SourceSnapshot(
        n_rows=n_rows,
        stamp=stamp or None,
        content=Content._make(content) if isinstance(content, list) else None,
        checksum=Checksum._make(checksum) if isinstance(checksum, list) else Checksum(),
    )


def find_held(
    held: Mapping[str, tuple[Stamp | None, int]], dataset: Dataset, among: Collection[int]
) -> dict[str, Move]:
    """Where held sources are now, each known by its `held_stamp` and the rows that this covers.

    They are looked for `among` some of the sources. Those that are nowhere are left out.
    """
    numbers = {str(dataset.sources[number].location): number for number in among}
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
    return {name: move for name, move in in_place.items() if name not in taken} | moves
