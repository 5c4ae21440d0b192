"""Rows that tripped a gate, on record in a file beside the model, which has to stay as it was.

Without the record, enough good rows arriving later would dilute a fault until it passed.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bigpca.filesystem import Location
from bigpca.nightly.moves import find_moves, renamed, sources_by_name
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import RowRange
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Stamp
from bigpca.results.format import HoldDocument
from bigpca.results.migrations import current_hold
from bigpca.results.transaction import beside


@dataclass(frozen=True, kw_only=True)
class HeldRows:
    rows: tuple[RowRange, ...]
    stamps: Mapping[str, Stamp | None]  # of the rows' sources
    reason: str
    max_outliers: float | None  # the gates, as they stood when they tripped
    max_drift: float | None

    def within(self, dataset: Dataset) -> "HeldRows | None":
        """The hold on its rows under their present names; None if all were taken away."""
        if not self.stamps:  # it is old rows that changed
            return self
        present, ends = sources_by_name(dataset), {rows.source: rows.stop for rows in self.rows}
        missing = {
            name: (self.stamps.get(name), end) for name, end in ends.items() if name not in present
        }
        moves = find_moves(
            missing, [source for name, source in present.items() if name not in ends]
        )
        left = tuple(rows for rows in renamed(self.rows, moves) if rows.source in present)
        return replace(self, rows=left) if left else None


def _version(fitted: FittedModel) -> list[float]:
    """Changes whenever an update is published, and not when limits are calibrated."""
    snapshots = fitted.ledger.sources.values() if fitted.ledger else ()
    return [fitted.model.count, fitted.model.total_variance, sum(s.n_rows for s in snapshots)]


def load_hold(model: Location, fitted: FittedModel) -> HeldRows | None:
    text = beside(model, "held").read()
    if not text:
        return None
    document = current_hold(json.loads(text))
    if document["model"] != _version(fitted):  # its job died before it could clear it
        return None
    max_outliers, max_drift = document["gates"]
    return HeldRows(
        rows=tuple(RowRange(source, start, stop) for source, start, stop in document["rows"]),
        stamps=document["stamps"],
        reason=document["reason"],
        max_outliers=max_outliers,
        max_drift=max_drift,
    )


def save_hold(model: Location, fitted: FittedModel, held: HeldRows) -> None:
    document = HoldDocument(
        model=_version(fitted),
        gates=[held.max_outliers, held.max_drift],
        rows=[(rows.source, rows.start, rows.stop) for rows in held.rows],
        reason=held.reason,
        stamps=held.stamps,
    )
    beside(model, "held").write(json.dumps(document).encode())


def clear_hold(model: Location) -> None:
    beside(model, "held").delete()
