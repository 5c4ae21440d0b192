"""`--clip`: values limited to so many deviations from their feature's mean.

The mean and deviation are those before clipping, and `--standardize` divides by that deviation.
The limits are applied in the input's units, so that sparse rows stay sparse.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.centring import sparse_shift
from bigpca.linalg.regression import RegressionSums
from bigpca.matrices import as_float64, is_sparse
from bigpca.options import Options
from bigpca.steps.design import Design, Regression
from bigpca.steps.missing import FILL
from bigpca.steps.remove import COEFFICIENTS
from bigpca.steps.standardize import FIXED_SCALE, Standardize
from bigpca.steps.step import (
    Learned,
    LearningStep,
    PreparedRows,
    StepSettings,
    VariablesBySource,
    all_finite,
)

LIMITS = "clip_limits"  # the name under which a model stores the lower and upper ones (2, d)
# In the pass that is shared with `--remove`, the residuals' squares come out as a difference. With
# this share of the whole squares left, it has lost six digits, and the promise needs nine of 16.
SMALLEST_RESIDUAL = 1e-6


@dataclass(frozen=True)
class Clip(LearningStep[Regression, RegressionSums]):
    options: Options
    standardize: Standardize
    pending_terms: tuple[str, ...]  # of `--remove`, if it has yet to be taken
    limits: np.ndarray | None  # (2, d)

    flag = "--clip"
    stores = (LIMITS, FIXED_SCALE)
    changes_values = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if settings.options.clip is None:
            return None
        standardize = Standardize.configure(replace(settings, changes_values=True))
        if standardize is None:
            raise InputError("--clip limits standardized values. Add --standardize.")
        pending_terms = () if COEFFICIENTS in settings.arrays else settings.options.remove
        return cls(settings.options, standardize, pending_terms, settings.arrays.get(LIMITS))

    @property
    def is_pending(self) -> bool:
        return self.limits is None

    def statistic(self, variables: VariablesBySource) -> Regression:
        """That of `--remove`, whose residuals are what is clipped. They share it."""
        return Regression(Design.of(self.pending_terms, variables))

    def learned(self, statistic: Regression, sums: RegressionSums) -> Learned:
        options, fit = self.options, sums.solve()
        if self.pending_terms and (fit.residual_squares < SMALLEST_RESIDUAL * sums.squares).any():
            return Learned()  # still pending, so one more pass measures the residuals themselves
        deviation = np.sqrt(fit.residual_squares / (max(sums.weight - options.ddof, 0) or 1))
        scale = self.standardize.scale(deviation, sums.mean)
        reach = (options.clip or 0) * scale
        centre = np.zeros_like(scale) if options.remove or options.no_center else sums.mean
        # Without centring only the upper limit applies, as in scanpy.
        lower = np.full_like(scale, -np.inf) if options.no_center else centre - reach
        arrays = {LIMITS: np.stack([lower, centre + reach]), FIXED_SCALE: scale}
        if not options.remove:  # which stores the mean of the input's values itself
            arrays[FILL] = sums.mean
        return Learned(arrays)

    def apply(self, rows: PreparedRows) -> PreparedRows:
        assert self.limits is not None
        lower, upper = self.limits
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        if not all_finite(values):
            values[np.isinf(values)] = np.nan  # or it would pass for a value
        if is_sparse(matrix):
            values.clip(lower.take(matrix.indices), upper.take(matrix.indices), out=values)
            zeros = np.zeros_like(lower).clip(lower, upper)  # what the values not stored become
            if zeros.any():
                values -= zeros.take(matrix.indices)
                matrix = sparse_shift(matrix, -zeros)
        else:
            values.clip(lower, upper, out=values)
        return rows._replace(values=matrix, is_private=True)
