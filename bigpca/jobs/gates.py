"""The gates that keep an update from learning a fault."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from bigpca.jobs.scoring import outlier_gate
from bigpca.options import Options
from bigpca.sources.dataset import Dataset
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

    def rows_in(self, dataset: Dataset) -> tuple[Rows, ...] | None:
        """The held rows; None, for all new rows, if the data has been moved since."""
        present = {str(source.location) for source in dataset.sources}
        return self.rows if all(rows.source in present for rows in self.rows) else None

    def save(self, location: Location) -> None:
        beside(location, "held").write(json.dumps(asdict(self)).encode())

    @staticmethod
    def clear(location: Location) -> None:
        beside(location, "held").delete()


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
