"""Finding the sources that a model knows under their present names.

A source is sought if its name is gone, or now holds other rows, as after a log's rotation. It is
looked for among the sources that no snapshot accounts for.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from bigpca.nightly.likeness import Candidate, Likeness, by_first_row
from bigpca.pca.ledger import RowRange, SourceSnapshot
from bigpca.readers.dataset import Dataset
from bigpca.readers.format import CODEC_BY_SUFFIX
from bigpca.readers.source import Source


class Move(NamedTuple):
    name: str  # the present one
    likeness: Likeness  # OTHER if it was changed as well as moved


def sources_by_name(dataset: Dataset) -> dict[str, Source]:
    return {str(source.location): source for source in dataset.sources}


def renamed(ranges: Iterable[RowRange], moves: Mapping[str, str]) -> tuple[RowRange, ...]:
    return tuple(rows._replace(source=moves.get(rows.source, rows.source)) for rows in ranges)


def stem(name: str) -> str:
    """A file's name without its folder, format and compression."""
    rest, suffix = os.path.splitext(os.path.basename(name))
    return os.path.splitext(rest)[0] if suffix.lower() in CODEC_BY_SUFFIX else rest


def match(
    sought: Mapping[str, SourceSnapshot],
    candidates: Iterable[Candidate],
    only_if_sure: Collection[str] = (),
    shared_first_rows: Collection[str] = (),
) -> dict[str, Move]:
    """Pairs the sought with candidates, one to one and the likeliest first.

    `shared_first_rows` are the digests of rows with which several sources begin.
    """
    if not sought:
        return {}
    index, pairs, free = by_first_row(sought), [], []
    lengths = {snapshot.n_rows for snapshot in sought.values()}
    for candidate in candidates:
        free.append(candidate.name)
        candidate.lengths_to_check |= lengths
        keys = {"", *candidate.first_rows} if candidate.rows else index.keys()
        for name in {name for key in keys for name in index.get(key, ())} - {candidate.name}:
            before, is_namesake = sought[name], stem(name) == stem(candidate.name)
            is_hinted = is_namesake and name not in only_if_sure and not before.is_gone
            likeness = _likeness(candidate, before, is_hinted, shared_first_rows)
            if likeness >= (Likeness.LIKELY if name in only_if_sure else Likeness.UNSURE):
                pairs.append((likeness, is_namesake, before.n_rows, name, candidate.name))
    moves: dict[str, Move] = {}
    taken = set()
    for likeness, _, _, name, new_name in sorted(pairs, reverse=True):
        if name not in moves and new_name not in taken:
            moves[name] = Move(new_name, likeness)
            taken.add(new_name)
    left = [name for name in sought if name not in moves and not sought[name].is_gone]
    return moves | _namesakes(left, set(free) - taken - sought.keys(), moves)


def _likeness(
    candidate: Candidate, before: SourceSnapshot, is_hinted: bool, shared: Collection[str]
) -> Likeness:
    """`is_hinted` if their names agree. Rows that other sources might have too need some hint."""
    likeness, rows = candidate.likeness(before, is_elsewhere=True), candidate.rows
    if likeness is Likeness.OTHER:
        return likeness
    if likeness >= Likeness.LIKELY and (is_hinted or candidate.is_telling(before.n_rows)):
        return likeness
    content = before.content
    is_comparable = bool(rows and content and content.columns == rows.whole.columns)
    is_telling = is_comparable and candidate.is_telling(before.n_rows)
    stamp = before.stamp or {}
    if candidate.has_stamp(before):
        # Two files may share a size and a time. The many chunks of two stores do not.
        is_sure = is_hinted or is_telling or not rows or "size" not in stamp
        return Likeness.SAME if is_sure else likeness
    if rows is None or likeness >= Likeness.LIKELY:
        return Likeness.OTHER
    has_own_first_row = (
        before.first_row_digest is not None and before.first_row_digest not in shared
    )
    has_other_text = "crc32c" in stamp and candidate.source.n_rows is None
    is_likely = is_telling or (has_own_first_row and (is_hinted or not has_other_text))
    if is_likely or (is_hinted and candidate.length == before.n_rows):
        return Likeness.UNSURE
    return Likeness.OTHER


def _namesakes(
    left: Iterable[str], free: Collection[str], moves: Mapping[str, Move]
) -> dict[str, Move]:
    """Missing files whose rows changed on their way, as in a conversion that drops digits.

    Such a file has kept its name, and either has another format or lies where its folder went.
    """
    folders = {
        os.path.dirname(name): os.path.dirname(move.name)
        for name, move in moves.items()
        if stem(name) == stem(move.name)
    }
    by_stem: dict[str, list[str]] = {}
    for name in free:
        by_stem.setdefault(stem(name), []).append(name)
    found = {}
    for name in left:
        namesakes = by_stem.get(stem(name), [])
        fitting = [n for n in namesakes if os.path.dirname(n) == folders.get(os.path.dirname(name))]
        fitting = fitting or [n for n in namesakes if os.path.basename(n) != os.path.basename(name)]
        if len(fitting) == 1:
            found[name] = Move(fitting[0], Likeness.OTHER)
            namesakes.remove(fitting[0])
    return found
