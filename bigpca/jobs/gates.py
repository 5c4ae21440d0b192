"""The gates that keep an update from learning a fault."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from bigpca.jobs.changes import Changes
from bigpca.options import Options
from bigpca.storage import Location
from bigpca.store.destination import beside
from bigpca.store.record import Fitted, Rows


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

    @classmethod
    def of(
        cls,
        model: Fitted,
        options: Options,
        rows: tuple[Rows, ...],
        reason: str,
        earlier: "Hold | None",
    ) -> "Hold":
        gates = [options.max_outliers, options.max_drift]
        if earlier:
            gates = [
                then if now is None else now for now, then in zip(gates, earlier.gates, strict=True)
            ]
        return cls(_version(model), gates, rows, reason)

    @classmethod
    def load(cls, location: Location, model: Fitted) -> "Hold | None":
        stored = json.loads(beside(location, "held").read() or "null")
        if not stored or stored["model"] != _version(model):
            return None
        return cls(**{**stored, "rows": tuple(Rows(*rows) for rows in stored["rows"])})

    def within(self, changes: Changes) -> "Hold | None":
        """The hold on those of its rows that are still there; None if all were taken away."""
        names = {rows.source: changes.whereabouts(rows.source) for rows in self.rows}
        left = tuple(r._replace(source=name) for r in self.rows if (name := names[r.source]))
        return replace(self, rows=left) if left or not self.rows else None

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
