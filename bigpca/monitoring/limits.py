"""Control limits on the reconstruction error (Q) and on Hotelling's T².

A limit is what Gaussian rows with the model's spectrum would give, times a factor measured on a
sample of real rows. The factors carry the shape of the tails, so they still serve when the
spectrum or the number of components has changed and the rows are gone. For that they are measured
at c cuts: numbers of leading components that are kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.projection import Projector
from bigpca.linalg.spectrum import NEGLIGIBLE
from bigpca.monitoring.gaussian import gaussian_limits
from bigpca.monitoring.overfitting import as_if_left_out
from bigpca.monitoring.sample import RowSample
from bigpca.types import Matrix

# Where a measured factor is unsure, it may widen the Gaussian limit but not narrow it. Both bounds
# are empirical.
FEW_EXCEEDANCES = 10  # sampled rows past a limit; a count of 10 is uncertain by a third
FEW_ROWS_PER_COMPONENT = 10  # the correction for overfitting needs k well below n
ROUNDING_MARGIN = 100  # empirical: of the Q limit over the mean error that rounding alone gives
# 1, 2, 4, 6, 10, 16, 26, ...: close enough to interpolate between, and few for any k.
STANDARD_CUTS = tuple(sorted({int(1.6**power) for power in range(40)}))


@dataclass(frozen=True)
class TailFactors:
    """Measured limits over Gaussian ones, with the first `cuts[i]` components kept."""

    cuts: tuple[int, ...]  # (c,) ascending
    q: tuple[float, ...]  # (c,)
    t2: tuple[float, ...]  # (c,)
    weight: float  # of the rows that they speak for

    def at(self, cuts: tuple[int, ...]) -> np.ndarray:
        """The factors for Q and for T² (2, len(cuts)), interpolated."""
        return np.array([np.interp(cuts, self.cuts, factors) for factors in (self.q, self.t2)])

    def merge(self, other: "TailFactors") -> "TailFactors":
        """The weighted mean of both, at the cuts of either."""
        cuts = tuple(sorted({*self.cuts, *other.cuts}))
        weight = self.weight + other.weight
        q, t2 = (self.at(cuts) * self.weight + other.at(cuts) * other.weight) / weight
        return TailFactors(cuts=cuts, q=tuple(q.tolist()), t2=tuple(t2.tolist()), weight=weight)


@dataclass(frozen=True)
class Limits:
    alpha: float  # the share of fresh good rows that pass each limit
    q: float
    t2: float
    method: str  # sample, gaussian, carried or calibrated
    tails: TailFactors | None = None
    calibrated_at: str | None = None
    no_limit_reason: str | None = None  # why none could be set; then no row is flagged

    @classmethod
    def of(cls, model: Model, alpha: float, tails: TailFactors | None, method: str) -> "Limits":
        """The model's Gaussian limits times `tails`; `method` says where those came from."""
        cuts = (model.n_components,)
        limits = gaussian_limits(model, cuts, alpha)
        if tails is None:
            method = "gaussian"
        else:
            limits *= tails.at(cuts)
        q, t2 = limits[:, 0].tolist()
        return cls(alpha=alpha, q=max(q, _rounding_floor(model)), t2=t2, method=method, tails=tails)

    def carried_to(self, model: Model) -> "Limits":
        """These limits for the same rows under another number of components."""
        method = "carried" if self.method == "sample" else self.method
        limits = Limits.of(model, self.alpha, self.tails, method)
        return replace(limits, calibrated_at=self.calibrated_at)

    def require(self, gate: str) -> None:
        """Refuse a gate, named by its flag, that could never trip because there are no limits."""
        if self.no_limit_reason:
            raise InputError(
                f"{gate} needs control limits, and the model has none: {self.no_limit_reason}.\n"
                "Add rows to the model without the gate, or set its limits with calibrate."
            )

    def exceeded(self, errors: np.ndarray, t2: np.ndarray) -> np.ndarray:
        """Which rows (n,) are past either limit. A plain float would be compared in float32."""
        return (errors > np.float64(self.q)) | (t2 > np.float64(self.t2))


class PendingLimits:
    """Limits that are worked out when they are first wanted; a small fit would feel their cost."""

    def __init__(self, compute: Callable[[], Limits]) -> None:
        self._compute = compute

    @cached_property
    def limits(self) -> Limits:
        limits = self._compute()
        self._compute = lambda: limits  # the first function holds the sample, which can go now
        return limits

    def __reduce__(self) -> tuple[Callable[[Limits], Limits], tuple[Limits]]:
        """Unpickles as a copy of the `Limits`, so that a pickle holds no raw rows."""
        return replace, (self.limits,)


def _rounding_floor(model: Model) -> float:
    """The least Q limit. An error that is only rounding is no reason to flag a row."""
    if model.is_complete:  # every error is exactly 0
        return 0.0
    rounding = model.rounding.sum() + NEGLIGIBLE * model.total_variance
    if model.discarded[model.n_components] <= rounding:
        return float(ROUNDING_MARGIN * rounding)
    return 0.0


def measure_tails(
    model: Model, sample: RowSample, alpha: float, weight: float, arithmetic: Arithmetic
) -> TailFactors | None:
    """From a sample of fitted rows that stands for this weight of them; None if it is too small."""
    if (sample.count + 1) * alpha < 1:
        return None
    cuts = _cuts(model)
    projector = Projector(replace(model, whiten=False), arithmetic)
    fitted = np.hstack([statistics_at_cuts(projector, rows).T for rows in sample.batches()])
    q, t2 = np.split(fitted, 2)
    fresh = np.concatenate(as_if_left_out(model, cuts, q, t2))
    measured = _upper_quantiles(fresh, sample.weights(), alpha)

    few_rows = np.array(cuts) > model.count / FEW_ROWS_PER_COMPONENT
    few_exceedances = sample.count * alpha < FEW_EXCEEDANCES
    smallest_factors = np.where(few_rows | few_exceedances, 1.0, 0.0)
    return _tails(model, measured, alpha, weight, smallest_factors)


def calibrated_tails(model: Model, sample: RowSample, alpha: float) -> TailFactors:
    """From a sample of the `statistics` of fresh, known-good rows."""
    measured = []
    for i in range(2 * len(_cuts(model))):  # one at a time, so that they are not all copied
        values = np.concatenate([piece.rows[:, i] for piece in sample.pieces])
        measured.append(_upper_quantiles(values[None], None, alpha))
    return _tails(model, np.concatenate(measured), alpha, weight=sample.count)


def statistics_at_cuts(projector: Projector, rows: Matrix) -> np.ndarray:
    """Q at each cut and then T² at each cut (n, 2c), of rows (n, d). The model must not whiten."""
    model = projector.model
    cuts = _cuts(model)
    is_kept = np.arange(model.n_components)[:, None] < cuts  # (k, c)
    # A squared score belongs to Q where its component is cut off, and over λ to T² where it is not.
    factors = np.hstack([~is_kept, np.where(is_kept, model.inverse_variance[:, None], 0)])
    scores, errors, _ = projector.project(rows)
    found = np.square(scores, dtype=np.float64) @ factors
    found[:, : len(cuts)] += errors[:, None]
    return found


def _cuts(model: Model) -> tuple[int, ...]:
    """The numbers of components at which factors are measured: some small ones, and the model's."""
    k = model.n_components
    return (*(cut for cut in STANDARD_CUTS if cut < k), k)


def _upper_quantiles(values: np.ndarray, weights: np.ndarray | None, alpha: float) -> np.ndarray:
    """The value (j,) that a share `alpha` of each row of `values` (j, n) lies above."""
    if weights is None:  # the position past which a fresh row falls with chance alpha
        return np.quantile(values, 1 - alpha, axis=1, method="weibull")
    return np.quantile(values, 1 - alpha, axis=1, method="inverted_cdf", weights=weights)


def _tails(
    model: Model,
    measured: np.ndarray,
    alpha: float,
    weight: float,
    smallest_factors: np.ndarray | float = 0.0,
) -> TailFactors:
    """The measured limits (2c,) over the Gaussian ones, but no less than `smallest_factors`."""
    cuts = _cuts(model)
    gaussian = gaussian_limits(model, cuts, alpha)
    measured = measured.reshape(gaussian.shape)
    factors = np.divide(measured, gaussian, out=np.ones_like(measured), where=gaussian > 0)
    q, t2 = factors.clip(smallest_factors)
    return TailFactors(cuts=cuts, q=tuple(q.tolist()), t2=tuple(t2.tolist()), weight=weight)
