"""Centring, unless `--no-center` is given."""

from typing import Self

from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import centred
from bigpca.linalg.moments import Moments
from bigpca.steps.step import ScalingStep, StepSettings


class Centre(ScalingStep):
    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        return None if settings.options.no_center else cls()

    def apply(self, so_far: Standardization, moments: Moments, divisor: float) -> Standardization:
        return centred(so_far, moments)
