"""The frozen result of a fit, over the analysed features only."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.matrices import densified
from bigpca.linalg.spectrum import NEGLIGIBLE


@dataclass(frozen=True)
class Model:
    standardization: Standardization
    components: np.ndarray  # k×d
    spectrum: np.ndarray  # at least k eigenvalues
    total_variance: float
    deviation: np.ndarray  # of each feature about `space.mean`, in the input's units
    count: int  # rows fitted
    weight: float  # their weights' sum
    ddof: float
    input_epsilon: float  # the spacing of the input's dtype; 0 for integers
    whiten: bool = False

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def variance(self) -> np.ndarray:
        return self.spectrum[: self.n_components]

    @property
    def variance_ratio(self) -> np.ndarray:
        return self.variance / (self.total_variance or 1)

    @property
    def rank(self) -> int:
        return min(self.count, self.components.shape[1])

    @cached_property
    def discarded(self) -> np.ndarray:
        """The variance left by the first 0, 1, 2, ... components, as far as the spectrum goes."""
        unknown = self.total_variance - self.spectrum.sum()
        if len(self.spectrum) >= self.rank or unknown < NEGLIGIBLE * self.total_variance:
            unknown = 0.0
        return np.append(np.cumsum(self.spectrum[::-1])[::-1], 0) + unknown

    @property
    def mean_errors(self) -> np.ndarray:
        """The training rows' mean reconstruction error, for each of those numbers of components."""
        return self.discarded * ((self.weight - self.ddof) / self.weight)

    @cached_property
    def rounding(self) -> np.ndarray:
        """The most variance that rounding to the input's dtype gives each analysed feature."""
        size = np.hypot(self.standardization.mean, self.deviation) / self.standardization.scale
        return (self.input_epsilon * size) ** 2 / 3

    @cached_property
    def inverse_variance(self) -> np.ndarray:
        """1/λ, or 0 for a component that is only rounding."""
        real = self.variance > self.components**2 @ self.rounding
        return np.divide(1, self.variance, out=np.zeros(self.n_components), where=real)

    @property
    def noise_variance(self) -> float:
        """Probabilistic PCA's σ²: the mean discarded eigenvalue."""
        left = self.rank - self.n_components
        return float(self.discarded[self.n_components] / left) if left > 0 else 0.0

    def truncated(self, n_components: int) -> "Model":
        return replace(self, components=self.components[:n_components])

    def log_likelihood(self, errors: np.ndarray, t2: np.ndarray) -> np.ndarray:
        """The density of analysed rows under probabilistic PCA, on the span that has variance."""
        variances = self.variance[self.inverse_variance > 0]
        left = self.components.shape[1] - self.n_components
        noise = self.noise_variance
        distance = t2.astype(float) + (errors.astype(float) / noise if noise else 0)
        volume = np.log(2 * np.pi * variances).sum()
        return -(distance + volume + (left * np.log(2 * np.pi * noise) if noise else 0)) / 2

    def contributions(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's share of one row's error and of its T², and the row as reconstructed."""
        analysed = self.standardization.analysed(row[None])[0]
        scores = self.components @ analysed
        explained = scores @ self.components
        t2 = ((scores * np.sqrt(self.inverse_variance)) @ self.components) ** 2
        return (
            (analysed - explained) ** 2,
            t2,
            explained * self.standardization.scale + self.standardization.mean,
        )


class Reconstruction:
    """Turns scores into rows in the input's units, with NaN for features that are not `active`."""

    def __init__(self, model: Model, active: np.ndarray, dtype: Any) -> None:
        loadings = model.components * model.standardization.scale
        if model.whiten:
            loadings *= np.sqrt(model.variance)[:, None]
        # The mean is one more loading, whose score is 1, so that one product writes whole rows.
        self._loadings = np.full((len(loadings) + 1, len(active)), np.nan, dtype)
        self._loadings[:, active] = np.vstack([loadings, model.standardization.mean])

    def __call__(self, scores: Any, out: np.ndarray | None = None) -> np.ndarray:
        padded = np.ones((scores.shape[0], len(self._loadings)), self._loadings.dtype)
        padded[:, :-1] = densified(scores)
        return np.matmul(padded, self._loadings, out=out)
