"""A source under a new name, with the stamp of one that is missing, was moved and is not new."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bigpca.pca.ledger import Ledger, RowRange
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Source, Stamp


def sources_by_name(dataset: Dataset) -> dict[str, Source]:
    return {str(source.location): source for source in dataset.sources}


def find_moves(
    missing: Mapping[str, tuple[Stamp | None, int]], unknown: Sequence[Source]
) -> dict[str, str]:
    """The new names of missing sources, each known by its stamp and the rows that this covers."""
    moves: dict[str, str] = {}
    for source in unknown:
        for old_name, (stamp, n_rows) in missing.items():
            is_long_enough = source.n_rows is None or source.n_rows >= n_rows
            if old_name not in moves and is_long_enough and source.unchanged(stamp, n_rows):
                moves[old_name] = str(source.location)
                break
    return moves


def renamed(ranges: Iterable[RowRange], moves: Mapping[str, str]) -> tuple[RowRange, ...]:
    return tuple(rows._replace(source=moves.get(rows.source, rows.source)) for rows in ranges)


def following_moves(ledger: Ledger, dataset: Dataset) -> Ledger:
    """The ledger with its sources under their present names."""
    present = sources_by_name(dataset)
    missing = {
        name: (snapshot.stamp, snapshot.n_rows)
        for name, snapshot in ledger.sources.items()
        if name not in present and not snapshot.is_gone
    }
    unknown = [present[name] for name in sorted(present.keys() - ledger.sources.keys())]
    moves = find_moves(missing, unknown)
    return Ledger(
        segments=tuple(replace(part, rows=renamed(part.rows, moves)) for part in ledger.segments),
        sources={moves.get(name, name): snapshot for name, snapshot in ledger.sources.items()},
    )
