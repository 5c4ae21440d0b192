"""How each feature has behaved in the rows that a model holds."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from bigpca.linalg.moments import Moments
from bigpca.pca.fitted import FittedModel
from bigpca.steps.standardize import ROW_STEP_ROUNDING

# Of a switch's variance over the most that its two levels allow. Cells that were filled in lower
# it; no continuous signal comes near, as a sine wave has 0.5.
SWITCH_VARIANCE = (0.8, 1.05)
# A switch that has never been on is known by its levels alone: 0 and 1, or a percentage.
SWITCH_LEVELS = (0, 100)


class Spread(NamedTuple):
    mean: np.ndarray  # (d,)
    variance: np.ndarray  # (d,)

    @classmethod
    def of(cls, fitted: FittedModel) -> "Spread":
        """From the moments if there are any, since a model that is not centred has no mean."""
        segments = fitted.ledger.segments if fitted.ledger else ()
        parts = [replace(s.moments, scatter=s.moments.diagonal) for s in segments if s.moments]
        if parts:
            moments = reduce(Moments.merge, parts)
            return cls(moments.mean, moments.diagonal / moments.weight)
        model = fitted.model
        share = max(model.weight - model.ddof, 0) / model.weight
        return cls(model.standardization.mean, model.deviation**2 * share)

    @property
    def varies(self) -> np.ndarray:
        """A mask (d,)."""
        return np.sqrt(self.variance) > ROW_STEP_ROUNDING * np.abs(self.mean)

    def is_switch(self, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        """Which features (d,) have only ever been at these two levels.

        Between two levels the variance is at most (mean - low)(high - mean), and reaches that only
        if no value lies between them (Bhatia and Davis).
        """
        most = (self.mean - low) * (high - self.mean)
        least_share, most_share = SWITCH_VARIANCE
        has_switched = (least_share * most <= self.variance) & (self.variance <= most_share * most)
        has_rested = np.isclose(self.mean, low) | np.isclose(self.mean, high)
        are_usual = (SWITCH_LEVELS[0] <= low) & (high <= SWITCH_LEVELS[1])
        return np.where(self.varies, has_switched, has_rested & are_usual)

    @property
    def is_usual_switch(self) -> np.ndarray:
        """Which features (d,) are switches whose levels need not be seen to be known."""
        return self.is_switch(0, 1) | self.is_switch(*SWITCH_LEVELS)

    @property
    def is_mostly_zero(self) -> np.ndarray:
        """Which features (d,) may be counts or events that are 0 in most rows."""
        return (self.mean > 0) & (self.mean**2 < self.variance)
