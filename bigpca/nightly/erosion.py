"""Influence that adds up: many short faults, each too slight to trip, blind a model as one would.

So a model keeps, for each feature, the share of its variance that it owes to flagged rows which
passed the gates. Good nights dilute that share, and rows that the user accepts do not count.
"""

from dataclasses import replace

import numpy as np

from bigpca.nightly.influence import Influence, feature_ratios
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.spread import Spread
from bigpca.nightly.step import UpdateOutcome
from bigpca.pca.fitted import FittedModel

FLAGGED_SHARE = "flagged_share"  # the name under which a model stores it
# The most by which the flagged rows of all nights may multiply a feature's variance, beyond what
# they do to the median feature. Empirical: docs/nightly.md has the figures.
MOST_EROSION = 1.3
# A night that is more than this share of its model can reach that figure by itself, if a healthy
# feature wanders. Then only the limit on one night's influence holds.
LARGEST_NIGHT = 0.3
LEAST_GROWTH = 1.01  # a night that adds less is not to blame for what went before
LARGEST_SHARE = 1 - 1e-15  # so that every ratio is finite


def erosion_of(step: UpdateStep, outcome: UpdateOutcome) -> Influence:
    """Of the feature that is the most eroded, among those that these rows make worse."""
    if outcome.scored.weight > LARGEST_NIGHT * outcome.fitted.model.weight:
        return Influence.on_feature(np.ones(1), step.old)
    before = 1 / (1 - _stored_shares(step.old))
    after = 1 / (1 - _shares(step, outcome))
    # Heavy tails give all features flagged rows, and the limits allow for those.
    ratios = np.where(after > LEAST_GROWTH * before, after / np.median(after), 1)
    return Influence.on_feature(ratios, step.old)


def with_erosion(step: UpdateStep, outcome: UpdateOutcome) -> FittedModel:
    """The next model, with the shares that these rows leave it with."""
    fitted = outcome.fitted
    if not (step.options.has_gate or FLAGGED_SHARE in fitted.preprocessing.arrays):
        return fitted
    shares = _shares(step, outcome)
    arrays = {**fitted.preprocessing.arrays, FLAGGED_SHARE: shares}
    return replace(fitted, preprocessing=replace(fitted.preprocessing, arrays=arrays))


def _stored_shares(fitted: FittedModel) -> np.ndarray:
    return fitted.preprocessing.arrays.get(FLAGGED_SHARE, np.zeros(fitted.model.width))


def _shares(step: UpdateStep, outcome: UpdateOutcome) -> np.ndarray:
    """Of each feature's variance (d,) in the next model."""
    old, new, scored = step.old, outcome.fitted, outcome.scored
    before, after = Spread.of(old).variance, Spread.of(new).variance
    old_part = before * max(0.0, 1 - scored.weight / new.model.weight)
    shares = _stored_shares(old) * np.divide(old_part, after, np.zeros_like(after), where=after > 0)
    if scored.findings and not step.accepts_flagged:
        ratios = feature_ratios(scored.findings.flagged[0].sums, old, new)
        shares += 1 - 1 / ratios.clip(1)
    return shares.clip(0, LARGEST_SHARE)
