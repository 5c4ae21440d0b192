"""The gates that keep an update from learning a fault."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bigpca.filesystem import Location
from bigpca.jobs.changes import moves_among
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.results.destination import beside
from bigpca.results.record import Fitted, Rows, Seen


def _version(fitted: Fitted) -> list[Any]:
    """Changes whenever an update is published, and not when limits are calibrated."""
    seen = fitted.ledger.sources.values() if fitted.ledger else ()
    return [fitted.model.count, fitted.model.total_variance, sum(entry.n_rows for entry in seen)]


@dataclass(frozen=True)
class Hold:
    """Rows that tripped a gate. It lies beside the model, which has to stay as it was.

    Without it, enough good rows arriving later would dilute the fault until it passed.
    """

    model: list[Any]
    gates: list[Any]
    rows: tuple[Rows, ...]
    reason: str
    stamps: Mapping[str, Any] = field(default_factory=dict)  # of the rows' sources

    @classmethod
    def of(
        cls,
        model: Fitted,
        options: Options,
        rows: tuple[Rows, ...],
        seen: Mapping[str, Seen],
        reason: str,
        earlier: "Hold | None",
    ) -> "Hold":
        gates = [options.max_outliers, options.max_drift]
        if earlier:
            gates = [
                then if now is None else now for now, then in zip(gates, earlier.gates, strict=True)
            ]
        stamps = {item.source: seen[item.source].stamp for item in rows}
        return cls(_version(model), gates, rows, reason, stamps)

    @classmethod
    def load(cls, location: Location, model: Fitted) -> "Hold | None":
        stored = json.loads(beside(location, "held").read() or "null")
        if not stored or stored["model"] != _version(model):
            return None
        return cls(**{**stored, "rows": tuple(Rows(*rows) for rows in stored["rows"])})

    def within(self, dataset: Dataset) -> "Hold | None":
        """The hold on its rows under their present names; None if all were taken away."""
        present = {str(source.location): source for source in dataset.sources}
        held = {rows.source: rows.stop for rows in self.rows}
        missing = {n: (self.stamps.get(n), stop) for n, stop in held.items() if n not in present}
        moves = moves_among(missing, [source for n, source in present.items() if n not in held])
        moved = (rows._replace(source=moves.get(rows.source, rows.source)) for rows in self.rows)
        left = tuple(rows for rows in moved if rows.source in present)
        return replace(self, rows=left) if left or not self.stamps else None

    def save(self, location: Location) -> None:
        beside(location, "held").write(json.dumps(asdict(self)).encode())

    @staticmethod
    def clear(location: Location) -> None:
        beside(location, "held").delete()


def outlier_gate(limit: float | None, facts: dict[str, Any]) -> str | None:
    """Why the gate on outliers trips, if it does."""
    if limit is None:
        return None
    if (share := facts.get("outlier_fraction") or 0) > limit:
        return f"{share:.1%} of the rows are outliers, above --max-outliers {limit:g}"
    # With --missing drop-rows, one dead sensor would otherwise silence the gate.
    if (dropped := facts.get("dropped_fraction", 0)) > max(limit, 0.5):
        worst = next(iter(facts["missing_by_column"]))
        return f"{dropped:.1%} of the rows cannot be judged: they lack values, mostly of {worst!r}"
    return None


def gate_reason(options: Options, facts: dict[str, Any], hold: Hold | None) -> str | None:
    """Why the new rows may not enter the model, if they may not."""
    angle = (facts.get("drift") or {}).get("max_principal_angle", 0)
    reason = outlier_gate(options.max_outliers, facts)
    if reason is None:  # a fault can also arrive in place of old rows
        reason = outlier_gate(
            options.max_outliers, {"outlier_fraction": facts.get("reread_outlier_fraction")}
        )
    if reason is None and options.max_drift is not None and angle > options.max_drift:
        reason = (
            f"the components would turn by {angle:.3g}°, above --max-drift {options.max_drift:g}"
        )
    if reason is None and hold:  # it stands until one of its gates is loosened
        pairs = zip((options.max_outliers, options.max_drift), hold.gates, strict=True)
        if not any(None not in (now, then) and now > then for now, then in pairs):
            return hold.reason
    return reason
