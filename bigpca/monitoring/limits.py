"""Control limits on the reconstruction error (Q) and on Hotelling's T².

A limit is what Gaussian rows with the model's spectrum would give, times a factor measured on a
sample of real rows. The factors carry the shape of the tails, so they still serve when the
spectrum or the number of components has changed and the rows are gone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.projection import Projector
from bigpca.linalg.spectrum import NEGLIGIBLE
from bigpca.monitoring.sample import RowSample

FEW_EXCEEDANCES = 10  # with fewer rows past a limit, the sample may only widen it
TAIL_TERMS = 256


@dataclass(frozen=True)
class Tails:
    """Measured limits over Gaussian ones, with the first `cuts[i]` components kept."""

    cuts: tuple[int, ...]
    q: tuple[float, ...]
    t2: tuple[float, ...]
    weight: float  # of the rows that they speak for

    def at(self, cuts: tuple[int, ...]) -> np.ndarray:
        return np.array([np.interp(cuts, self.cuts, factors) for factors in (self.q, self.t2)])

    def merge(self, other: "Tails") -> "Tails":
        cuts, weight = tuple(sorted({*self.cuts, *other.cuts})), self.weight + other.weight
        q, t2 = (self.at(cuts) * self.weight + other.at(cuts) * other.weight) / weight
        return Tails(cuts, tuple(q.tolist()), tuple(t2.tolist()), weight)


@dataclass(frozen=True)
class Limits:
    alpha: float
    q: float
    t2: float
    method: str  # sample, gaussian, carried or calibrated
    tails: Tails | None = None
    calibrated_at: str | None = None

    @classmethod
    def of(cls, model: Model, alpha: float, tails: Tails | None, method: str) -> "Limits":
        cut = (model.n_components,)
        limits = _gaussian(model, cut, alpha) * (tails.at(cut) if tails else 1)
        q, t2 = limits[:, 0].tolist()
        return cls(
            alpha, max(q, _rounding_floor(model)), t2, method if tails else "gaussian", tails
        )

    def carried_to(self, model: Model) -> "Limits":
        """These limits for the same rows under another number of components."""
        method = "carried" if self.method == "sample" else self.method
        limits = Limits.of(model, self.alpha, self.tails, method)
        return replace(limits, calibrated_at=self.calibrated_at)

    def exceeded(self, errors: np.ndarray, t2: np.ndarray) -> np.ndarray:
        return (errors > np.float64(self.q)) | (t2 > np.float64(self.t2))


class PendingLimits:
    """Limits that are worked out when they are first wanted; a small fit would feel their cost."""

    def __init__(self, compute: Callable[[], Limits]) -> None:
        self._compute: Any = compute

    @cached_property
    def limits(self) -> Limits:
        limits, self._compute = self._compute(), lambda: limits  # lets go of the sample
        return limits

    def __reduce__(self) -> tuple[Any, ...]:
        return replace, (self.limits,)  # a pickle holds no raw rows


def _rounding_floor(model: Model) -> float:
    """With nothing discarded the error is rounding, which is no reason to flag a row."""
    exact = model.n_components == model.components.shape[1]
    rounding = model.rounding.sum() + NEGLIGIBLE * model.total_variance
    nothing_left = model.discarded[model.n_components] <= rounding
    return 0.0 if exact or not nothing_left else float(100 * rounding)


def _whole_spectrum(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and their multiplicities; those never computed are taken to fall evenly."""
    known, unknown = model.spectrum, model.rank - len(model.spectrum)
    if unknown <= 0 or not model.discarded[-1]:
        return known, np.ones(len(known))
    mean, terms = model.discarded[-1] / unknown, min(unknown, TAIL_TERMS)
    ramp = mean + min(mean, max(known[-1] - mean, 0)) * np.linspace(1, -1, terms + 2)[1:-1]
    return np.append(known, ramp), np.append(np.ones(len(known)), np.full(terms, unknown / terms))


def _chi_squared(freedom: np.ndarray, alpha: float) -> np.ndarray:
    """The upper quantile, by Wilson and Hilferty's cube root; scipy is slow to import."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread - NormalDist().inv_cdf(alpha) * np.sqrt(spread)).clip(0) ** 3


def _gaussian(model: Model, cuts: tuple[int, ...], alpha: float) -> np.ndarray:
    """The Q and T² limits for fresh Gaussian rows, at each cut."""
    n, width = max(model.weight, model.count), model.components.shape[1]
    # The rows cannot show what fresh rows lack beyond half their own number of components.
    usable = np.minimum(cuts, (model.count - 1) // 2 if model.count <= width else width)
    values, repeats = _whole_spectrum(model)
    unit = values[0] or 1.0
    first, second, third = (
        np.append(np.cumsum((repeats * (values / unit) ** power)[::-1])[::-1], 0)[usable]
        for power in (1, 2, 3)
    )
    # Pearson's three-moment fit; Jackson and Mudholkar's fails on long spectra.
    second, third = second.clip(1e-90), third.clip(1e-135)
    freedom = (second**1.5 / third) ** 2
    q = (first + third / second * (_chi_squared(freedom, alpha) - freedom)) * unit * (first > 0)
    q *= (n + 1) / np.maximum(n - usable - 1, 1)
    live = np.cumsum(model.inverse_variance > 0)[np.array(cuts) - 1].clip(1)
    # Bartlett's approximation to Hotelling's distribution.
    stretch = _chi_squared(live, alpha) / np.maximum(n - 1 - live / 2, 1)
    return np.array([q, (n * n - 1) / n * np.expm1(stretch.clip(None, 50))])


def _overfit(model: Model, cuts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """How far leaving one row out turns the components away from it.

    Fresh rows have variance λ / |1 + g(λ)|² along a component, where g sums the pull of the other
    eigenvalues (Ledoit and Péché). Per cut, this is restated for single rows: the growth of the
    residual for each unit of T², and the shrinking of the scores for each unit of Q.
    """
    n, (values, repeats) = max(model.weight, model.count), _whole_spectrum(model)
    unit = values[0] or 1.0
    values, k = values / unit, cuts[-1]
    pulls = []
    for top in range(0, k, 64):
        kept = values[top : min(top + 64, k), None]
        noise = np.sqrt(kept * values / n) + 1e-30  # closer eigenvalues cannot be told apart
        pull = repeats * values / n / (kept - values + 1j * noise)
        pulls.append(pull.cumsum(axis=1)[:, [*(cut - 1 for cut in cuts), -1]])
    # With the pull of the kept components alone, for each cut; and last with that of all.
    shares = 1 / (np.abs(1 + np.concatenate(pulls)) ** 2).clip(1e-6)
    growth, shrinking = np.zeros((2, len(cuts)))
    for i, cut in enumerate(cuts):
        left, alone, fresh = model.discarded[cut], shares[:cut, i], shares[:cut, -1]
        if left:
            leaked = max(0, values[:cut] @ (alone - fresh)) * unit
            growth[i] = (1 - (1 + leaked / left) ** -0.5) / cut
            shrinking[i] = max(0, np.sqrt(alone.sum() / fresh.sum()) - 1) / left
    return growth, shrinking


def _quantiles(values: np.ndarray, weights: np.ndarray | None, alpha: float) -> np.ndarray:
    if weights is None:  # the position past which a fresh row falls with chance alpha
        return np.quantile(values, 1 - alpha, axis=1, method="weibull")
    return np.quantile(values, 1 - alpha, axis=1, method="inverted_cdf", weights=weights)


def _cuts(model: Model) -> tuple[int, ...]:
    """The numbers of components at which factors are measured: some small ones, and the model's."""
    k = model.n_components
    return (*(cut for cut in sorted({int(1.6**power) for power in range(40)}) if cut < k), k)


def statistics(projector: Projector, rows: Any) -> np.ndarray:
    """For each row, Q at each cut and then T² at each cut. The model must not whiten."""
    model = projector.model
    member = np.arange(model.n_components)[:, None] < _cuts(model)
    scores, errors, _ = projector.project(rows)
    found = np.square(scores, dtype=np.float64) @ np.hstack(
        [~member, member * model.inverse_variance[:, None]]
    )
    found[:, : member.shape[1]] += errors[:, None]
    return found


def _tails(
    model: Model, measured: np.ndarray, alpha: float, weight: float, least: Any = 0
) -> Tails:
    cuts = _cuts(model)
    gaussian = _gaussian(model, cuts, alpha)
    measured = measured.reshape(gaussian.shape)
    q, t2 = np.divide(measured, gaussian, out=np.ones_like(measured), where=gaussian > 0).clip(
        least
    )
    return Tails(cuts, tuple(q.tolist()), tuple(t2.tolist()), weight)


def calibrated_tails(model: Model, sample: RowSample, alpha: float) -> Tails:
    """From a sample of the `statistics` of fresh, known-good rows."""
    columns = zip(*(piece.rows.T for piece in sample.pieces), strict=True)  # no copy of them all
    measured = [_quantiles(np.concatenate(parts)[None], None, alpha) for parts in columns]
    return _tails(model, np.concatenate(measured), alpha, sample.count)


def measure_tails(
    model: Model, sample: RowSample, alpha: float, weight: float, arithmetic: Arithmetic
) -> Tails | None:
    """From a sample of fitted rows that stands for this weight of them; None if it is too small.

    Those rows helped to make the model, and so look better under it than fresh rows will.
    """
    if (sample.count + 1) * alpha < 1:
        return None
    cuts, projector = _cuts(model), Projector(replace(model, whiten=False), arithmetic)
    q, t2 = np.split(np.hstack([statistics(projector, rows).T for rows in sample.batches()]), 2)
    growth, shrinking = (factor[:, None] for factor in _overfit(model, cuts))
    leverage = (t2 / max(model.weight, model.count)).clip(None, 0.5)
    fresh = [
        q / (1 - (growth * t2).clip(None, 0.5)) ** 2,
        t2 / (1 - leverage) / (1 + shrinking * q) ** 2,
    ]
    measured = _quantiles(np.concatenate(fresh), sample.weights(), alpha)
    unsure = (np.array(cuts) > model.count / 10) | (sample.count * alpha < FEW_EXCEEDANCES)
    return _tails(model, measured, alpha, weight, least=unsure)
