"""What a pass finds out about new rows for the gates. None of it grows with the rows."""

from dataclasses import dataclass

import numpy as np

from bigpca.linalg.model import Model
from bigpca.monitoring.onset import Onset
from bigpca.monitoring.runs import Runs


@dataclass(frozen=True, kw_only=True)
class RowSums:
    """Weighted sums over some analysed rows, by feature (d,) or by component (k,)."""

    weight: float
    values: np.ndarray
    squares: np.ndarray
    scores: np.ndarray  # (k,)
    squared_scores: np.ndarray  # (k,)
    error: np.ndarray  # each feature's part in the reconstruction errors
    t2: np.ndarray

    @classmethod
    def of(cls, model: Model, rows: np.ndarray, weights: np.ndarray) -> "RowSums":
        """Of rows (n, d) with weights (n,)."""
        analysed = model.analysed_within_range(rows)
        scores = analysed @ model.components.T
        residuals = analysed - scores @ model.components
        if model.is_complete:  # nothing is discarded, so the rest is rounding
            residuals[:] = 0
        whitened = (scores * np.sqrt(model.inverse_variance)) @ model.components
        return cls(
            weight=float(weights.sum()),
            values=weights @ analysed,
            squares=weights @ analysed**2,
            scores=weights @ scores,
            squared_scores=weights @ scores**2,
            error=weights @ residuals**2,
            t2=weights @ whitened**2,
        )

    @classmethod
    def empty(cls, model: Model) -> "RowSums":
        return cls.of(model, np.empty((0, model.width)), np.empty(0))

    def merge(self, other: "RowSums") -> "RowSums":
        return RowSums(
            weight=self.weight + other.weight,
            values=self.values + other.values,
            squares=self.squares + other.squares,
            scores=self.scores + other.scores,
            squared_scores=self.squared_scores + other.squared_scores,
            error=self.error + other.error,
            t2=self.t2 + other.t2,
        )


@dataclass(frozen=True, kw_only=True)
class Flagged:
    """The rows that one model flags."""

    count: int
    sums: RowSums  # without the on/off events among them
    onset: Onset

    def merge(self, later: "Flagged") -> "Flagged":
        return Flagged(
            count=self.count + later.count,
            sums=self.sums.merge(later.sums),
            onset=self.onset.merge(later.onset),
        )


@dataclass(frozen=True, kw_only=True)
class Findings:
    sums: np.ndarray  # (d,) weighted, of all the rows
    runs: Runs
    flagged: tuple[Flagged, ...]  # by the model, and then by its baseline if it has one

    def merge(self, later: "Findings") -> "Findings":
        return Findings(
            sums=self.sums + later.sums,
            runs=self.runs.merge(later.runs),
            flagged=tuple(map(Flagged.merge, self.flagged, later.flagged)),
        )
