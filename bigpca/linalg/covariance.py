"""From the moments of rows as stored to the covariance of the rows as analysed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments, add_outer


@dataclass(frozen=True)
class Covariance:
    """The second moment of the analysed rows, which is their covariance if they are centred."""

    moments: Moments
    standardization: Standardization
    divisor: float  # n - ddof
    is_centred: bool

    @cached_property
    def _analysed_mean(self) -> np.ndarray:
        """What is left of the mean (d,) once the standardization's is subtracted."""
        moments, standardization = self.moments, self.standardization
        return (moments.origin - standardization.mean) + moments.offset - standardization.residue

    @cached_property
    def diagonal(self) -> np.ndarray:
        """The analysed features' variances (d,)."""
        squares = self.moments.diagonal + self.moments.weight * self._analysed_mean**2
        return squares / self.standardization.scale**2 / self.divisor

    def deviation(self) -> np.ndarray:
        """The root of the diagonal (d,), in the input's units."""
        return np.sqrt(self.diagonal) * self.standardization.scale

    def matrix(self) -> np.ndarray:
        """A new array (d, d). The moments must hold the whole scatter matrix."""
        matrix = self.moments.scatter / self.divisor
        if self._analysed_mean.any():
            add_outer(matrix, self._analysed_mean, self.moments.weight / self.divisor)
        if self.standardization.is_scaled:
            matrix /= self.standardization.scale
            matrix /= self.standardization.scale[:, None]
        return matrix


CovarianceOf: TypeAlias = Callable[[Moments], Covariance]
"""How a problem centres and scales: the covariance that goes with any moments of its rows."""


def centred(standardization: Standardization, moments: Moments) -> Standardization:
    """The same scale, about the mean of these moments."""
    mean = moments.mean
    residue = (moments.origin - mean) + moments.offset
    return Standardization(mean=mean, residue=residue, scale=standardization.scale)


def unscaled_covariance(moments: Moments, divisor: float, is_centred: bool) -> Covariance:
    """For rows that need no scaling, having been analysed already."""
    standardization = Standardization.unit(len(moments.origin))
    if is_centred:
        standardization = centred(standardization, moments)
    return Covariance(moments, standardization, divisor, is_centred)
