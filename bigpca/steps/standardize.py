"""`--standardize`: each feature divided by its standard deviation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.linalg.arithmetic import EPSILON
from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments
from bigpca.steps.remove import COEFFICIENTS
from bigpca.steps.step import ScalingStep, StepSettings

# A row step rounds a few times, so a column that should be constant may differ in its last
# three bits. Scaling that up to unit variance would make a feature of pure rounding.
ROW_STEP_ROUNDING = 8 * EPSILON
# The coefficients of `--remove` are solved for, which costs some more digits.
REGRESSION_ROUNDING = 1e-12
FIXED_SCALE = "fixed_scale"  # the name under which an earlier step may have stored the scale


@dataclass(frozen=True)
class Standardize(ScalingStep):
    """A constant feature keeps the scale 1."""

    rounding: float  # a deviation up to this share of the values counts as none
    removed_size: np.ndarray | float = 0.0  # (d,) of what has been taken from them
    fixed: np.ndarray | None = None  # (d,)

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if not settings.options.standardize:
            return None
        fixed = settings.arrays.get(FIXED_SCALE)
        if COEFFICIENTS in settings.arrays:
            return cls(
                REGRESSION_ROUNDING, np.abs(settings.arrays[COEFFICIENTS]).max(axis=0), fixed
            )
        return cls(ROW_STEP_ROUNDING if settings.changes_values else 0.0, fixed=fixed)

    def apply(self, so_far: Standardization, moments: Moments, divisor: float) -> Standardization:
        if self.fixed is not None:
            return replace(so_far, scale=self.fixed)
        return replace(so_far, scale=self.scale(np.sqrt(moments.diagonal / divisor), moments.mean))

    def scale(self, deviation: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The deviations (d,), but 1 for those that are only the rounding of the values."""
        size = np.abs(mean) + self.removed_size
        return np.where(deviation > self.rounding * size, deviation, 1)
