"""What a model remembers of its rows' Q and T², so that its limits outlive those rows.

A cohort is rows about one centre, such as a site's. Its digest is of their statistics about that
centre. What the centre itself adds is worked out anew under each model, since a component that
separates two sites today may be discarded tomorrow.

As in `left_out`, statistics are at c cuts, and Q is in units of the total variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.monitoring.digest import Digest
from bigpca.monitoring.gaussian import chi_squared
from bigpca.monitoring.left_out import at_cuts

MOST_COHORTS = 24  # bounds what is stored, at some 10 kB and one vector (d,) for each
FEWEST_COHORT_ROWS = 10  # that have a centre of their own; that of fewer is nearly a raw row
# Two centres are alike if they are apart by less than this share of the usual statistics, plus
# this multiple of 1/n for each. Chance alone puts them 2/n apart.
ALIKE_SHARE = 0.02
ALIKE_BY_CHANCE = 10
LEAST_ERROR_SHARE = 1e-6  # of the total variance; a smaller mean error tells no centres apart
# A centre that adds less than this share of a statistic adds under a hundredth to its variance.
NEGLIGIBLE_OFFSET = 0.005
WEIGHT_ROUNDING = 1e-9  # a difference of total weights below this share of them is none
DEVIATIONS = np.linspace(-3.5, 3.5, 15)  # a grid for a standard normal variable
DEVIATION_SHARES = np.exp(-(DEVIATIONS**2) / 2) / np.exp(-(DEVIATIONS**2) / 2).sum()


@dataclass(frozen=True, kw_only=True)
class Cohort:
    weight: float  # of its rows
    count: float  # of its rows
    measured: float  # the number of equally weighted rows that its digest is worth
    offset: np.ndarray | None  # (d,) from the model's mean to its centre, in the input's units
    digest: Digest
    level: np.ndarray  # (2, c) the statistics of its typical row, by which the digest is rescaled
    freedom: np.ndarray  # (2, c) of Gaussian rows' χ², under the model that the digest is for

    def share(self, share: float) -> "Cohort":
        """A part of its rows."""
        weight, count, measured = (share * n for n in (self.weight, self.count, self.measured))
        return replace(self, weight=weight, count=count, measured=measured)

    def rescaled(self, then: np.ndarray, now: np.ndarray) -> "Cohort":
        """For when a typical row's statistics (2, c) have gone from `then` to `now`."""
        factors = np.divide(now, then, out=np.zeros_like(now), where=then > 0)
        # A statistic that was 0 becomes a constant, which `widened` then gives its spread.
        constants = np.where(then > 0, 0, now)
        values = self.digest.times(factors).values + constants[..., None]
        return replace(
            self,
            digest=Digest(values, self.digest.shares),
            level=self.level * factors + constants,
            freedom=np.where(then > 0, self.freedom, np.finfo(np.float32).max),
        )

    def widened(self, freedom: np.ndarray, alpha: float) -> "Cohort":
        """Where a statistic has lost degrees of freedom (2, c), with a longer tail, as χ² has."""
        freedom = np.minimum(freedom, self.freedom)
        then, now = (chi_squared(nu, alpha) / nu for nu in (self.freedom, freedom))
        factors = np.divide(now, then, out=np.ones_like(now), where=then > 0).clip(1)
        return replace(self, digest=self.digest.times(factors), freedom=freedom)

    def narrowed(self, freedom: np.ndarray, at_cuts: np.ndarray, alpha: float) -> "Cohort":
        """Where it has gained some at these cuts (c,), with a shorter tail.

        What the tail has beyond χ²'s is the rows' own, and stays.
        """
        is_narrower = at_cuts & (freedom > self.freedom)
        if not is_narrower.any():
            return self
        then, now = (
            self.level * (chi_squared(nu, alpha) / nu - 1) for nu in (self.freedom, freedom)
        )
        tail = self.digest.upper_limits(alpha, self.measured) - self.level
        narrower = now + (tail - then).clip(0)
        is_narrower &= (narrower > 0) & (narrower < tail)
        factors = np.divide(narrower, tail, out=np.ones_like(tail), where=is_narrower)
        values = self.digest.times(factors).values + ((1 - factors) * self.level)[..., None]
        return replace(
            self,
            digest=Digest(values, self.digest.shares),
            freedom=np.where(is_narrower, freedom, self.freedom),
        )


def effective_count(cohorts: Sequence[Cohort]) -> float:
    """The number of equally weighted rows that all their digests are worth (Kish's formula)."""
    total = sum(cohort.weight for cohort in cohorts)
    return 1 / sum((cohort.weight / total) ** 2 / cohort.measured for cohort in cohorts)


def matched(
    cohorts: Sequence[Cohort], segments: Sequence[Moments]
) -> Iterator[tuple[list[Cohort], Moments]]:
    """The shortest runs of cohorts whose rows have moments of their own; all are oldest first.

    Cohorts from before the oldest segment have left the window.
    """
    total = sum(moments.weight for moments in segments)
    rounding = WEIGHT_ROUNDING * total
    left, remaining = [], total
    for cohort in reversed(cohorts):
        if remaining > rounding:
            left.append(cohort.share(min(1, remaining / cohort.weight)))
        remaining -= cohort.weight
    run: list[Cohort] = []
    summed = None
    for moments in segments:
        summed = summed.merge(moments) if summed else moments
        while left and sum(cohort.weight for cohort in run) < summed.weight - rounding:
            run.append(left.pop())
        if run and sum(cohort.weight for cohort in run) <= summed.weight + rounding:
            yield run, summed
            run, summed = [], None


class Centres:
    """Compares and pools cohorts under one model."""

    def __init__(self, model: Model, cuts: tuple[int, ...], alpha: float) -> None:
        self._model, self._cuts, self._alpha = model, cuts, alpha

    def project(self, offset: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The scores (k,) and the residual (d,) of an offset (d,); None stands for 0."""
        model = self._model
        if offset is None:
            return np.zeros(model.n_components), np.zeros(model.width)
        analysed = offset / model.standardization.scale
        scores = model.components @ analysed
        return scores, analysed - scores @ model.components

    def is_at_mean(self, offset: np.ndarray, count: float) -> bool:
        """Whether `count` rows at this offset are too few or too near for their own centre."""
        return _are_alike(self._place(offset), count, np.inf)

    def about(self, cohort: Cohort, offset: np.ndarray | None) -> Cohort:
        """The same rows, described about another centre."""
        if cohort.offset is None and offset is None:
            return cohort
        scores, residual = self.project(self._whole(cohort.offset) - self._whole(offset))
        squares, errors = scores[None] ** 2, np.array([residual @ residual])
        added = at_cuts(self._model, self._cuts, squares, errors)  # (2, c, 1)
        values, shares = cohort.digest.values, cohort.digest.shares
        digest = Digest(values + added, shares)
        if (added[..., 0] > NEGLIGIBLE_OFFSET * cohort.level).any():
            # ‖δ + e‖² has a term 2δ·e, and e has one of its degrees of freedom along δ.
            cross = 2 * np.sqrt(added * values / cohort.freedom[..., None])
            spread = (digest.values[..., None] + cross[..., None] * DEVIATIONS).clip(0)
            shape = (*values.shape[:2], -1)
            shares = (shares[..., None] * DEVIATION_SHARES).reshape(shape)
            digest = Digest(spread.reshape(shape), shares).compressed(self._alpha)
        return replace(cohort, offset=offset, digest=digest, level=cohort.level + added[..., 0])

    def digest_of_all(self, cohorts: Sequence[Cohort]) -> Digest:
        """The statistics of all their rows, about the model's mean."""
        digests = [self.about(cohort, None).digest for cohort in cohorts]
        return Digest.pooled(digests, [cohort.weight for cohort in cohorts])

    def pooled(self, cohorts: Sequence[Cohort], keep_order: bool) -> tuple[Cohort, ...]:
        """The same rows in at most `MOST_COHORTS`, with those that are alike made one.

        To `keep_order` for a window, only neighbours are pooled, and only if there are too many.
        """
        kept: list[Cohort] = []
        places: list[np.ndarray] = []
        for cohort in cohorts:
            kept.append(cohort)
            places.append(self._place(cohort.offset))
            while pair := _pair_to_pool(kept, places, keep_order):
                first, second = pair
                kept[first] = self._pool(kept[first], kept.pop(second))
                places[first] = self._place(kept[first].offset)
                del places[second]
        return tuple(
            self.about(cohort, None) if _are_alike(place, cohort.count, np.inf) else cohort
            for cohort, place in zip(kept, places, strict=True)
        )

    def _pool(self, first: Cohort, second: Cohort) -> Cohort:
        weights = [first.weight, second.weight]
        offset = np.average([self._whole(first.offset), self._whole(second.offset)], 0, weights)
        first, second = self.about(first, offset), self.about(second, offset)
        return Cohort(
            weight=sum(weights),
            count=first.count + second.count,
            measured=effective_count([first, second]),
            offset=offset,
            digest=Digest.pooled([first.digest, second.digest], weights).compressed(self._alpha),
            level=np.average([first.level, second.level], 0, weights),
            freedom=np.average([first.freedom, second.freedom], 0, weights),
        )

    def _whole(self, offset: np.ndarray | None) -> np.ndarray:
        return np.zeros(self._model.width) if offset is None else offset

    def _place(self, offset: np.ndarray | None) -> np.ndarray:
        """A point (k + d,) whose squared length is the offset's T² and Q, each over the usual."""
        model, k = self._model, self._model.n_components
        scores, residual = self.project(offset)
        usual_error = max(model.discarded[k], LEAST_ERROR_SHARE * model.total_variance) or 1
        return np.append(scores * np.sqrt(model.inverse_variance / k), residual / usual_error**0.5)


def _are_alike(apart: np.ndarray, first_count: float, second_count: float) -> bool:
    if min(first_count, second_count) < FEWEST_COHORT_ROWS:
        return True
    return bool(
        apart @ apart < ALIKE_SHARE + ALIKE_BY_CHANCE * (1 / first_count + 1 / second_count)
    )


def _pair_to_pool(
    cohorts: Sequence[Cohort], places: Sequence[np.ndarray], keep_order: bool
) -> tuple[int, int] | None:
    """The two that lose least by it (Ward's rule), of those that are alike or else of all."""
    is_full = len(cohorts) > MOST_COHORTS
    if keep_order and not is_full:
        return None
    losses = {}
    for j, second in enumerate(cohorts):
        for i in range(max(j - 1, 0) if keep_order else 0, j):
            first, apart = cohorts[i], places[i] - places[j]
            if is_full or _are_alike(apart, first.count, second.count):
                distance = apart @ apart + _difference_of_levels(first, second) + ALIKE_SHARE
                losses[i, j] = distance / (1 / first.weight + 1 / second.weight)
    return min(losses, key=losses.__getitem__, default=None)


def _difference_of_levels(first: Cohort, second: Cohort) -> float:
    """The squared relative difference of their typical Q and T², with every component kept."""
    a, b = first.level[:, -1], second.level[:, -1]
    return float(np.square(np.divide(a - b, a + b, out=np.zeros(2), where=a + b > 0) * 2).sum())
