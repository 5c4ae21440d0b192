"""Control limits on the reconstruction error (Q) and on Hotelling's T².

A limit is an upper quantile of the statistic over rows that the model was fitted without; see
`measuring`. It is measured at c cuts, which are numbers of leading components that are kept, so
that it still serves when fewer components are asked for and the rows are gone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import FLOAT32_ROW_TOLERANCE, NEGLIGIBLE
from bigpca.monitoring.cohorts import Cohort
from bigpca.monitoring.digest import Digest
from bigpca.monitoring.gaussian import chi_squared, gaussian_limits
from bigpca.monitoring.left_out import variance_unit
from bigpca.monitoring.sample import RowSample

FEWEST_ROWS = 10  # empirical: with 6 rows, even widened limits flag up to 8 times alpha
NO_LIMIT = 1e100  # stands for infinity, which JSON lacks
ROUNDING_MARGIN = 100  # empirical: of the Q limit over the mean error that rounding alone gives
# 1 to 12, then 15, 18, 23, 29, ...: close enough to interpolate between, and few for any k.
STANDARD_CUTS = (*range(1, 12), *(int(12 * 1.25**power) for power in range(50)))


def cuts_of(model: Model) -> tuple[int, ...]:
    """The numbers of components at which limits are measured: the model's, and some fewer."""
    k = model.n_components
    return (*(cut for cut in STANDARD_CUTS if cut < k), k)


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


@dataclass(frozen=True)
class Profile:
    """What is kept of the rows' statistics, for when more rows join them."""

    cuts: tuple[int, ...]
    cohorts: tuple[Cohort, ...]  # oldest first

    def cuts_below(self, cuts: tuple[int, ...]) -> list[Cohort]:
        """The cohorts at other cuts, each of which takes the nearest that is not above it."""
        chosen = np.searchsorted(self.cuts, cuts, side="right") - 1
        return [
            replace(
                cohort,
                digest=Digest(cohort.digest.values[:, chosen], cohort.digest.shares[:, chosen]),
                level=cohort.level[:, chosen],
                freedom=cohort.freedom[:, chosen],
            )
            for cohort in self.cohorts
        ]

    def reordered(self, order: np.ndarray) -> "Profile":
        """That of `rows[:, order]`, for a permutation (d,)."""
        cohorts = (
            c if c.offset is None else replace(c, offset=c.offset[order]) for c in self.cohorts
        )
        return Profile(self.cuts, tuple(cohorts))


@dataclass(frozen=True)
class Limits:
    alpha: float  # the share of fresh good rows that pass each limit
    q: float
    t2: float
    method: str  # sample, gaussian, carried, calibrated or none
    tails: TailFactors | None = None  # for a change of k
    calibrated_at: str | None = None
    no_limit_reason: str | None = None  # why none could be set; then no row is flagged
    profile: Profile | None = field(default=None, compare=False)

    @classmethod
    def none(cls, model: Model, alpha: float) -> "Limits":
        """For a model of fewer than `FEWEST_ROWS`."""
        reason = f"it takes {FEWEST_ROWS} rows to set a limit, and the model has {model.count}"
        return cls(alpha=alpha, q=NO_LIMIT, t2=NO_LIMIT, method="none", no_limit_reason=reason)

    @classmethod
    def of(cls, model: Model, alpha: float, tails: TailFactors | None, method: str) -> "Limits":
        """The model's Gaussian limits times `tails`; `method` says where those came from."""
        cuts = (model.n_components,)
        limits = gaussian_limits(model, cuts, alpha)
        if tails is None:
            method = "gaussian"
        else:
            limits *= tails.at(cuts)
        return cls._bounded(model, alpha, limits[:, 0], method, tails)

    @classmethod
    def measured(
        cls, model: Model, alpha: float, quantiles: np.ndarray, n: float, method: str
    ) -> "Limits":
        """From the upper quantiles (2, c) of n rows' statistics, with Q over the total variance."""
        every_cut = tuple(range(1, model.n_components + 1))
        gaussian = gaussian_limits(model, every_cut, alpha)
        # Many rows may share the very value of a limit, and must not pass it by rounding.
        limits = quantiles * (1 + FLOAT32_ROW_TOLERANCE)
        limits[0] *= variance_unit(model)
        limits = _at_every_cut(limits, cuts_of(model), gaussian[0], alpha)
        if (n + 1) * alpha < 1:
            limits, method = np.maximum(limits, gaussian), "gaussian"
        q, t2 = np.divide(limits, gaussian, out=np.ones_like(limits), where=gaussian > 0).tolist()
        tails = TailFactors(cuts=every_cut, q=tuple(q), t2=tuple(t2), weight=model.weight)
        return cls._bounded(model, alpha, limits[:, -1], method, tails)

    @classmethod
    def _bounded(
        cls, model: Model, alpha: float, limits: np.ndarray, method: str, tails: TailFactors | None
    ) -> "Limits":
        q, t2 = limits.tolist()
        # With k = d, every error is exactly 0.
        q = 0.0 if model.is_complete else max(q, _rounding_floor(model))
        return cls(alpha=alpha, q=q, t2=t2, method=method, tails=tails)

    def carried_to(self, model: Model) -> "Limits":
        """These limits for the same rows under another number of components."""
        if self.no_limit_reason:
            return self
        method = "carried" if self.method == "sample" else self.method
        limits = Limits.of(model, self.alpha, self.tails, method)
        return replace(limits, calibrated_at=self.calibrated_at, profile=self.profile)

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

    def __init__(self, compute: Callable[[], Limits], sample: RowSample | None = None) -> None:
        self._compute = compute
        self.sample = sample  # of all the model's rows, until the limits are known

    @cached_property
    def limits(self) -> Limits:
        limits = self._compute()
        self._compute, self.sample = lambda: limits, None  # the sample can go now
        return limits

    def __reduce__(self) -> tuple[Callable[[Limits], Limits], tuple[Limits]]:
        """Unpickles as a copy of the `Limits`, so that a pickle holds no raw rows."""
        return replace, (self.limits,)


def _at_every_cut(
    limits: np.ndarray, cuts: tuple[int, ...], gaussian_q: np.ndarray, alpha: float
) -> np.ndarray:
    """Limits (2, k) from those (2, c) at some cuts, given the Gaussian ones on Q (k,).

    Between two cuts a limit follows the Gaussian curve through the wider of them. But Q is no
    larger than with fewer components, and T² no larger than with more.
    """
    every_cut = np.arange(1, cuts[-1] + 1)
    curves = np.array([gaussian_q, chi_squared(every_cut, alpha)])
    at_cuts = curves[:, np.array(cuts) - 1]
    factors = np.divide(limits, at_cuts, out=np.ones_like(limits), where=at_cuts > 0)
    below = np.searchsorted(cuts, every_cut, side="right") - 1
    above = np.searchsorted(cuts, every_cut, side="left")
    between = curves * np.maximum(factors[:, below], factors[:, above])
    between = np.minimum(between, [limits[0, below], limits[1, above]])
    return np.where(below == above, limits[:, below], between)


def _rounding_floor(model: Model) -> float:
    """The least Q limit. An error that is only rounding is no reason to flag a row."""
    rounding = model.rounding.sum() + NEGLIGIBLE * model.total_variance
    if model.discarded[model.n_components] <= rounding:
        return float(ROUNDING_MARGIN * rounding)
    return 0.0
