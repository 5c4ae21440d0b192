"""`--top-variable`: the genes that vary most, among those of a like mean.

The rule is Seurat's (Satija et al. 2015), with the details that scanpy's `flavor="seurat"` has.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.linalg.moments import Moments
from bigpca.linalg.variances import Variances
from bigpca.matrices import as_float64
from bigpca.steps.step import (
    Learned,
    LearningStep,
    PreparedRows,
    Statistic,
    StepSettings,
    VariablesByName,
    VariablesBySource,
)
from bigpca.types import Matrix

CHOSEN_FROM = "top_variable_of"  # a model stores how many features it chose among
N_BINS = 20  # of equal width, over the logarithms of the means


@dataclass(frozen=True)
class UnloggedVariances(Statistic[Moments]):
    def of(self, rows: Matrix, weights: np.ndarray, variables: VariablesByName) -> Moments:
        matrix, values = as_float64(rows)
        with no_float_warnings():
            np.expm1(values, out=values)
        variances = Variances(rows.shape[1], Arithmetic())
        variances.add(matrix, weights)
        moments = variances.moments()
        assert moments is not None
        return moments

    def merge(self, first: Moments, second: Moments) -> Moments:
        with no_float_warnings():
            return first.merge(second)


@dataclass(frozen=True)
class TopVariable(LearningStep[UnloggedVariances, Moments]):
    """It only chooses. The model then has those features, as if `--columns` had named them."""

    count: int

    flag = "--top-variable"

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        count = settings.options.top_variable
        return cls(count) if count and CHOSEN_FROM not in settings.constants else None

    @property
    def is_pending(self) -> bool:
        return True

    def width_after(self, width: int) -> int:
        return min(width, self.count)

    def statistic(self, variables: VariablesBySource) -> UnloggedVariances:
        return UnloggedVariances()

    def learned(self, statistic: UnloggedVariances, moments: Moments) -> Learned:
        if not np.isfinite(moments.diagonal).all():
            raise InputError(
                "--top-variable takes logarithms of counts, and these are too large.\nAdd --log1p."
            )
        variance = moments.diagonal / max(moments.weight - 1, 1)
        scores = normalized_dispersions(moments.mean, variance)
        ranked = np.sort(scores[~np.isnan(scores)])
        if not len(ranked):
            raise InputError("--top-variable found no feature that varies about a mean above 0.")
        lowest = ranked[-min(self.count, len(ranked))]  # genes that tie with it are kept too
        return Learned(constants={CHOSEN_FROM: len(scores)}, chosen=scores >= lowest)

    def apply(self, rows: PreparedRows) -> PreparedRows:
        return rows


def normalized_dispersions(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The z-score (d,) of each log(variance / mean) within its bin of means. NaN if it has none."""
    with np.errstate(divide="ignore", invalid="ignore"):
        dispersions = np.log(np.where((variance > 0) & (mean > 0), variance / mean, np.nan))
        levels = np.log1p(mean)
        edges = np.linspace(levels.min(), levels.max(), N_BINS + 1)
        bins = np.searchsorted(edges[1:-1], levels)
        scores = np.full(len(mean), np.nan)
        for number in range(N_BINS):
            members = (bins == number) & ~np.isnan(dispersions)
            values = dispersions[members]
            if len(values) > 1:
                scores[members] = (values - values.mean()) / values.std(ddof=1)
            else:
                scores[members] = 1
    return scores
