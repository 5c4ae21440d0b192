"""Setting a model's limits from the parts that its rows came in.

A fit has one part, with a sample. An update has the new rows, with a sample, and the old ones, of
which only moments and cohorts are left. A merge has only parts of that second kind.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.linalg.projection import Projector
from bigpca.matrices import tiles
from bigpca.monitoring.cohorts import Centres, Cohort, effective_count, matched
from bigpca.monitoring.digest import Digest, bin_edges
from bigpca.monitoring.freedom import degrees_of_freedom, freedom_of_part, unknown_squares
from bigpca.monitoring.gaussian import chi_squared
from bigpca.monitoring.left_out import TILE_VALUES, LeftOut, further_from_mean, least_t2_limits
from bigpca.monitoring.limits import FEWEST_ROWS, Limits, Profile, cuts_of
from bigpca.monitoring.rescaling import Rescaling
from bigpca.monitoring.sample import RowSample

# With fewer rows for each component, few discarded eigenvalues only show that the rows are few.
ROWS_PER_COMPONENT = 4


@dataclass(frozen=True)
class SampledRows:
    moments: Moments
    sample: RowSample


@dataclass(frozen=True)
class RememberedRows:
    """Rows that an earlier model held. In a window, they may be only the latest of those."""

    segments: Sequence[Moments]  # oldest first
    limits: Limits
    mean: np.ndarray  # (d,) of that model


@dataclass(frozen=True, kw_only=True)
class LimitSettings:
    alpha: float
    is_standardized: bool
    has_window: bool
    arithmetic: Arithmetic  # in which to project the samples


def set_limits(
    model: Model,
    covariance: Covariance,
    settings: LimitSettings,
    remembered: Iterable[RememberedRows] = (),
    sampled: Sequence[SampledRows] = (),
) -> Limits:
    """The limits of a model with this covariance, whose rows are those of all the parts."""
    alpha, cuts = settings.alpha, cuts_of(model)
    if model.count < FEWEST_ROWS:
        return Limits.none(model, alpha)
    sampled = [rows for rows in sampled if rows.sample.count]
    describer = _Describer(model, covariance, settings, sampled)
    carried = [cohort for rows in remembered for cohort in describer.carried(rows)]
    new = [describer.measured(rows) for rows in sampled]
    if not carried and not new:
        return Limits.of(model, alpha, None, "gaussian")

    centres, everything = describer.centres, [*(each.cohort for each in carried), *new]
    freedom = degrees_of_freedom(describer.left_out, covariance, centres, everything)
    old = [each.with_freedom(freedom, alpha) for each in carried]
    new = [replace(cohort, freedom=freedom) for cohort in new]
    cohorts = centres.pooled([*old, *new], keep_order=settings.has_window)

    n = effective_count(cohorts)
    measured = centres.digest_of_all(cohorts).upper_limits(alpha, n)
    measured[1] = np.maximum(measured[1], least_t2_limits(model, cuts, measured[0], alpha))
    limits = Limits.measured(model, alpha, measured, n, "carried" if old else "sample")
    can_grow = covariance.moments.scatter.ndim == 2
    return replace(limits, profile=Profile(cuts, cohorts) if can_grow else None)


@dataclass(frozen=True)
class _CarriedCohort:
    """One whose level is that of the new model, and whose tails are still those of the old."""

    cohort: Cohort
    may_narrow: np.ndarray  # (c,) the cuts at which its digest is borrowed from a lower one
    most_freedom: np.ndarray | float  # (2, c) as its own moments show

    def with_freedom(self, freedom: np.ndarray, alpha: float) -> Cohort:
        freedom = np.minimum(freedom, self.most_freedom)
        return self.cohort.narrowed(freedom, self.may_narrow, alpha).widened(freedom, alpha)


class _Describer:
    """Turns each part of a model's rows into cohorts under that model."""

    def __init__(
        self,
        model: Model,
        covariance: Covariance,
        settings: LimitSettings,
        sampled: Sequence[SampledRows],
    ) -> None:
        self._model, self._covariance = replace(model, whiten=False), covariance
        self._settings, self._cuts = settings, cuts_of(model)
        squares = unknown_squares(model, covariance, [rows.sample for rows in sampled])
        self.left_out = LeftOut(model, self._cuts, squares, covariance.is_centred, settings.alpha)
        self.centres = Centres(model, self._cuts, settings.alpha)
        self._rescaling = Rescaling(covariance) if settings.is_standardized else None

    def measured(self, rows: SampledRows) -> Cohort:
        """From the sample, each row of which is left out in turn."""
        moments, model = rows.moments, self._model
        own_offset = moments.mean - model.standardization.mean
        offset = None
        if self._covariance.is_centred and not self.centres.is_at_mean(own_offset, moments.count):
            offset = own_offset
            model = replace(
                model, standardization=replace(model.standardization, mean=moments.mean)
            )
        weights = rows.sample.weights()
        statistics = self._statistics(rows.sample, weights, model)
        level = self._level(moments, [offset], [1.0])
        return Cohort(
            weight=moments.weight,
            count=moments.count,
            measured=1 / float(np.square(weights / weights.sum()).sum()),
            offset=offset,
            digest=Digest.of(statistics, weights).compressed(self._settings.alpha),
            level=level,
            freedom=np.ones_like(level),  # until all the centres are known
        )

    def carried(self, rows: RememberedRows) -> Iterator[_CarriedCohort]:
        """The earlier cohorts, rescaled to what the moments say of their rows under this model."""
        model, cuts = self._model, self._cuts
        profile = rows.limits.profile or self._gaussian_profile(rows)
        shift = rows.mean - model.standardization.mean
        is_borrowed = np.isin(cuts, profile.cuts, invert=True)
        may_narrow = is_borrowed & (np.array(cuts) * ROWS_PER_COMPONENT <= model.count)
        for cohorts, moments in matched(profile.cuts_below(cuts), rows.segments):
            offsets = [shift if c.offset is None else shift + c.offset for c in cohorts]
            weights = [cohort.weight for cohort in cohorts]
            now = self._level(moments, offsets, weights)
            then = np.average([cohort.level for cohort in cohorts], 0, weights)
            most_freedom = freedom_of_part(model, cuts, moments) if len(cohorts) == 1 else np.inf
            for cohort, offset in zip(cohorts, offsets, strict=True):
                moved = replace(cohort.rescaled(then, now), offset=offset)
                yield _CarriedCohort(moved, may_narrow, most_freedom)

    def _gaussian_profile(self, rows: RememberedRows) -> Profile:
        """For rows that left no cohorts: χ², widened by as much as their limits were."""
        freedom = degrees_of_freedom(self.left_out, self._covariance, self.centres, [])
        edges = bin_edges(self._settings.alpha)
        shares = np.diff(edges, prepend=0)
        values = np.stack([chi_squared(freedom, p) / freedom for p in edges - shares / 2], -1)
        digest = Digest.of(values, shares)
        if rows.limits.tails:
            digest = digest.times(rows.limits.tails.at(self._cuts).clip(1))
        count = sum(moments.count for moments in rows.segments)
        cohort = Cohort(
            weight=sum(moments.weight for moments in rows.segments),
            count=count,
            measured=count,
            offset=None,
            digest=digest,
            level=np.ones_like(freedom),
            freedom=freedom,
        )
        return Profile(self._cuts, (cohort,))

    def _statistics(self, sample: RowSample, weights: np.ndarray, about: Model) -> np.ndarray:
        """Of the sampled rows (2, c, n), as measured from the mean of `about`."""
        projector, pulls = Projector(about, self._settings.arithmetic), self._pulls(weights)
        found, done = [], 0
        for rows in sample.batches():
            batch = slice(done, done := done + rows.shape[0])
            scores, errors, _ = projector.project(rows)
            stretch = np.ones(len(errors))
            if self._rescaling:
                height = TILE_VALUES * len(errors) // max(rows.size, 1) or 1
                for place, tile in tiles(rows, height):
                    stretch[place] = self._rescaling.stretch(
                        tile, about.standardization, pulls[batch][place]
                    )
            for place, tile in tiles(scores, self.left_out.tile_rows):
                squares = np.square(tile, dtype=np.float64)
                found.append(
                    self.left_out.statistics(
                        squares, errors[place], weights[batch][place], stretch[place]
                    )
                )
        return np.concatenate(found, axis=-1)

    def _pulls(self, weights: np.ndarray) -> np.ndarray:
        """The factor (n,) of each row's squared distance from the mean in the scatter."""
        return weights * further_from_mean(self._model, weights)

    def _level(
        self, moments: Moments, offsets: Sequence[np.ndarray | None], weights: Sequence[float]
    ) -> np.ndarray:
        """The statistics (2, c) of a typical one of these rows, about the centre of its cohort."""
        squares = self._mean_squares(moments)
        own_offset = moments.mean - self._model.standardization.mean
        centres = [np.zeros_like(own_offset) if offset is None else offset for offset in offsets]
        middle = np.average(centres, 0, weights)
        squares += self._squares(own_offset - middle)
        squares -= np.average([self._squares(centre - middle) for centre in centres], 0, weights)
        squares = squares.clip(0)[None]
        weight = np.array([moments.weight / moments.count])
        stretch = self._rescaling.usual_stretch(weight[0]) if self._rescaling else 1.0
        return self.left_out.statistics(squares[:, :-1], squares[:, -1], weight, stretch)[..., 0]

    def _mean_squares(self, moments: Moments) -> np.ndarray:
        """The rows' mean squared scores and error (k + 1,), about their own mean."""
        model, covariance = self._model, self._covariance
        if moments.count == model.count:  # all the rows, whose spectrum is known
            squares = np.append(model.variance, model.discarded[model.n_components])
            own_offset = moments.mean - model.standardization.mean
            return squares * (covariance.divisor / moments.weight) - self._squares(own_offset)
        scale = model.standardization.scale
        loadings = model.components / scale
        scores = np.einsum("ij,ij->i", loadings @ moments.scatter, loadings)
        return (
            np.append(scores, (moments.diagonal / scale**2).sum() - scores.sum()) / moments.weight
        )

    def _squares(self, offset: np.ndarray) -> np.ndarray:
        """An offset's squared scores and error (k + 1,)."""
        scores, residual = self.centres.project(offset)
        return np.append(scores**2, residual @ residual)
