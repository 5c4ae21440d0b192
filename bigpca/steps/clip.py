"""`--clip`: values limited to so many deviations from their feature's mean.

The mean and deviation are those before clipping, and `--standardize` divides by that deviation.
The limits are applied in the input's units, so that sparse rows stay sparse.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.centring import sparse_shift
from bigpca.linalg.matrices import as_float64, is_sparse
from bigpca.linalg.regression import RegressionSums
from bigpca.options import Options
from bigpca.steps.design import Design, Regression
from bigpca.steps.missing import FILL
from bigpca.steps.standardize import FIXED_SCALE, scale_of
from bigpca.steps.step import Learned, LearningStep, PreparedRows, StepSettings, VariablesBySource

LIMITS = "clip_limits"  # the name under which a model stores the lower and upper ones (2, d)
EXPLAINED_WHOLLY = 1e-6  # of a deviation; a smaller residual one may be rounding alone


@dataclass(frozen=True)
class Clip(LearningStep[Regression, RegressionSums]):
    options: Options
    limits: np.ndarray | None

    flag = "--clip"
    stores = (LIMITS, FIXED_SCALE)
    changes_values = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if settings.options.clip is None:
            return None
        if not settings.options.standardize:
            raise InputError("--clip limits standardized values. Add --standardize.")
        return cls(settings.options, settings.arrays.get(LIMITS))

    @property
    def is_pending(self) -> bool:
        return self.limits is None

    def statistic(self, variables: VariablesBySource) -> Regression:
        """That of `--remove`, whose residuals are what is clipped. They share it."""
        return Regression(Design.of(self.options.remove, variables))

    def learned(self, statistic: Regression, sums: RegressionSums) -> Learned:
        options, fit = self.options, sums.solve()
        deviation = np.sqrt(fit.residual_squares / (max(sums.weight - options.ddof, 0) or 1))
        if options.remove:  # the squares are a difference, which keeps half of the digits
            total = np.sqrt(sums.squares / sums.weight)
            deviation[deviation < EXPLAINED_WHOLLY * total] = 0
        scale = scale_of(deviation, np.abs(sums.mean))
        reach = (options.clip or 0) * scale
        centre = np.zeros_like(scale) if options.remove or options.no_center else sums.mean
        # Without centring only the upper limit applies, as in scanpy.
        lower = np.full_like(scale, -np.inf) if options.no_center else centre - reach
        limits = np.stack([lower, centre + reach])
        return Learned({LIMITS: limits, FIXED_SCALE: scale, FILL: sums.mean})

    def apply(self, rows: PreparedRows) -> PreparedRows:
        assert self.limits is not None
        lower, upper = self.limits
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        with np.errstate(invalid="ignore"):
            values += 0 * values  # infinity becomes NaN, or it would pass for a value
        if is_sparse(matrix):
            values.clip(lower.take(matrix.indices), upper.take(matrix.indices), out=values)
            zeros = np.zeros_like(lower).clip(lower, upper)  # what the values not stored become
            if zeros.any():
                values -= zeros.take(matrix.indices)
                matrix = sparse_shift(matrix, -zeros)
        else:
            values.clip(lower, upper, out=values)
        return rows._replace(values=matrix, is_private=True)
