"""`--feature-weights`, which multiply the features' variances."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments
from bigpca.steps.step import ScalingStep, StepSettings

FEATURE_WEIGHTS = "feature_weights"  # the name under which a model stores them


@dataclass(frozen=True)
class WeighFeatures(ScalingStep):
    weights: np.ndarray  # (d,), all positive: a feature of weight 0 is masked instead

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        weights = settings.arrays.get(FEATURE_WEIGHTS)
        return None if weights is None else cls(weights)

    def apply(self, so_far: Standardization, moments: Moments, divisor: float) -> Standardization:
        return replace(so_far, scale=so_far.scale / np.sqrt(self.weights))
