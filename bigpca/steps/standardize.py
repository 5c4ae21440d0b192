"""`--standardize`: each feature divided by its standard deviation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.linalg.arithmetic import EPSILON
from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments
from bigpca.steps.step import ScalingStep, StepSettings

# A row step rounds a few times, so a column that should be constant may differ in its last
# three bits. Scaling that up to unit variance would make a feature of pure rounding.
ROW_STEP_ROUNDING = 8 * EPSILON


@dataclass(frozen=True)
class Standardize(ScalingStep):
    """A constant feature keeps the scale 1."""

    rounding: float  # a deviation up to this share of the mean counts as none

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if not settings.options.standardize:
            return None
        return cls(ROW_STEP_ROUNDING if settings.changes_values else 0.0)

    def apply(self, so_far: Standardization, moments: Moments, divisor: float) -> Standardization:
        deviation = np.sqrt(moments.diagonal / divisor)
        varies = deviation > self.rounding * np.abs(moments.mean)
        return replace(so_far, scale=np.where(varies, deviation, so_far.scale))
