"""How much the flagged rows would distort a model, however few they are."""

from typing import NamedTuple

import numpy as np

from bigpca.engine.reducers.row_outputs import RowTotals
from bigpca.monitoring.findings import RowSums
from bigpca.nightly.spread import Spread
from bigpca.pca.fitted import FittedModel

# The most by which flagged rows may multiply a variance. Empirical: docs/nightly.md has the figures
# of healthy and of faulty nights.
MOST_INFLUENCE = 1.5
# The error limit is about twice the mean error of good rows. A model of few rows fits its own far
# better than fresh ones, and then only the limit tells what a usual error is.
LIMIT_OVER_MEAN_ERROR = 2
LARGEST_RATIO = 1e15  # stands for infinity, which JSON lacks
SWAMPING = 1e12  # flagged rows that outweigh a model by this leave it four digits in float64


class Influence(NamedTuple):
    ratio: float
    on: str  # what it would multiply, in words

    @classmethod
    def on_feature(cls, ratios: np.ndarray, fitted: FittedModel) -> "Influence":
        """The largest of the features' ratios (d,)."""
        worst = int(ratios.argmax())
        return cls(float(ratios[worst]), f"the variance of {fitted.features.label(worst)!r}")


def influence_of(flagged: RowSums, old: FittedModel, new: FittedModel) -> Influence:
    """The largest variance with the flagged rows over that without, which `new` holds.

    A feature's variance sets its scale, a component's sets T², and the mean error sets the error
    limit. So a fault that any of them swallows is not seen again.
    """
    model, total_weight = old.model, new.model.weight
    standardization, floor = model.standardization, _variance_floor(old)
    mean = (Spread.of(new).mean - standardization.mean) / standardization.scale
    rescaled = model.components * (new.model.standardization.scale / standardization.scale)
    variances = (rescaled @ new.model.components.T) ** 2 @ new.model.variance  # or more
    of_components = np.fmin(
        _ratios_to_old(total_weight, flagged.weight, model.variance, flagged.squared_scores, floor),
        _ratios_within(
            total_weight,
            flagged.weight,
            model.components @ mean,
            variances,
            flagged.scores,
            flagged.squared_scores,
        ),
    )
    of_components[model.inverse_variance == 0] = 1
    usual_error = max(model.mean_errors[model.n_components], old.limits.q / LIMIT_OVER_MEAN_ERROR)
    [of_error] = _ratios_to_old(
        total_weight, flagged.weight, np.array([usual_error]), flagged.error.sum(keepdims=True), 0
    )
    component = int(of_components.argmax())
    return max(
        Influence.on_feature(feature_ratios(flagged, old, new), old),
        Influence(float(of_components[component]), f"the variance of component {component + 1}"),
        Influence(float(of_error), "the mean reconstruction error"),
    )


def weight_of_flagged(scored: RowTotals | None, old: FittedModel) -> float:
    """The flagged rows' sum of squares over that of all the old model's rows."""
    if not (scored and scored.findings):
        return 0.0
    squares = float(scored.findings.flagged[0].sums.squares.sum())
    return squares / (old.model.total_variance * old.model.weight or 1)


def feature_ratios(flagged: RowSums, old: FittedModel, new: FittedModel) -> np.ndarray:
    """Each feature's variance (d,) with the flagged rows over that without."""
    standardization, spread, weight = old.model.standardization, Spread.of(new), new.model.weight
    before = (old.model.deviation / standardization.scale) ** 2
    mean = (spread.mean - standardization.mean) / standardization.scale
    after = spread.variance / standardization.scale**2
    # Rows may also wander within the limits. Then the good new ones have raised the variance too.
    return np.fmin(
        _ratios_to_old(weight, flagged.weight, before, flagged.squares, _variance_floor(old)),
        _ratios_within(weight, flagged.weight, mean, after, flagged.values, flagged.squares),
    )


def _ratios_to_old(
    weight: float,
    flagged_weight: float,
    variance: np.ndarray,
    flagged_squares: np.ndarray,
    floor: float,
) -> np.ndarray:
    """Variances (j,) of rows of this weight, over the old `variance` that the unflagged keep."""
    others = max(0.0, 1 - flagged_weight / weight)
    return _ratios(others * variance + flagged_squares / weight + floor, variance + floor)


def _ratios_within(
    weight: float,
    flagged_weight: float,
    mean: np.ndarray,
    variance: np.ndarray,
    flagged_sums: np.ndarray,
    flagged_squares: np.ndarray,
) -> np.ndarray:
    """Variances (j,) of rows with this weight and mean (j,), over those of the unflagged ones."""
    others = weight - flagged_weight
    if others <= 0:
        return np.full(len(mean), LARGEST_RATIO)
    others_mean = (weight * mean - flagged_sums) / others
    without = (weight * (variance + mean**2) - flagged_squares) / others - others_mean**2
    return _ratios(variance, without.clip(0))


def influence_of_change(flagged: RowSums, old: FittedModel, new: FittedModel) -> Influence:
    """For the flagged rows of sources that changed.

    The old model may have had those too, so they are to blame only as far as a variance has grown.
    """
    scale, floor = old.model.standardization.scale, _variance_floor(old)
    before, after = Spread.of(old), Spread.of(new)
    ratios = _ratios(after.variance / scale**2 + floor, before.variance / scale**2 + floor)
    ratios = np.fmin(ratios, feature_ratios(flagged, old, new))
    return Influence.on_feature(np.where(after.is_usual_switch, 1, ratios), old)


def _variance_floor(fitted: FittedModel) -> float:
    """Unless features are scaled up, a variance far below the noise has no say in the model."""
    return 0.0 if fitted.options.standardize else fitted.model.noise_variance


def _ratios(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(after == before, 1, np.fmin(after / before, LARGEST_RATIO))
