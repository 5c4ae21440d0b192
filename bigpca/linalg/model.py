"""The frozen result of a fit, over the analysed features only."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from bigpca.linalg.centring import Standardization
from bigpca.linalg.spectrum import NEGLIGIBLE
from bigpca.matrices import densified
from bigpca.types import Matrix

# Of an analysed value, so that T² and the errors can be summed over any number of rows.
MOST_DEVIATIONS = 1e120
LARGEST_VALUE = 1e145
LEAST_DEVIATIONS = 1e6  # that stay as they are, even where the model's own rows are that large


@dataclass(frozen=True)
class Model:
    """k components of d features, and what is known of the variance beyond them."""

    standardization: Standardization
    components: np.ndarray  # (k, d)
    spectrum: np.ndarray  # (m,) the eigenvalues that are known, descending; m ≥ k
    total_variance: float
    deviation: np.ndarray  # (d,) of each feature about `standardization.mean`, in the input's units
    count: int  # rows fitted
    weight: float  # their weights' sum
    ddof: float
    input_epsilon: float  # the spacing of the input's dtype; 0 for integers
    whiten: bool = False

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def width(self) -> int:
        """d, the number of analysed features."""
        return self.components.shape[1]

    @property
    def is_complete(self) -> bool:
        """Whether k = d, so that every row's reconstruction error is 0."""
        return self.n_components == self.width

    @property
    def variance(self) -> np.ndarray:
        """The kept eigenvalues (k,)."""
        return self.spectrum[: self.n_components]

    @property
    def variance_ratio(self) -> np.ndarray:
        """Their shares (k,) of the total variance; 0 if there is none."""
        return self.variance / (self.total_variance or 1)

    @property
    def rank(self) -> int:
        """The most components that the fitted rows can have."""
        return min(self.count, self.width)

    @cached_property
    def discarded(self) -> np.ndarray:
        """The variance (m + 1,) that is left by the first 0, 1, ..., m components."""
        unknown = self.total_variance - self.spectrum.sum()
        if len(self.spectrum) >= self.rank or unknown < NEGLIGIBLE * self.total_variance:
            unknown = 0.0
        return tail_sums(self.spectrum) + unknown

    @property
    def mean_errors(self) -> np.ndarray:
        """The training rows' mean reconstruction error (m + 1,) with 0, 1, ..., m components."""
        return self.discarded * ((self.weight - self.ddof) / self.weight)

    @cached_property
    def rounding(self) -> np.ndarray:
        """The most variance (d,) that rounding to the input's dtype gives each analysed feature."""
        size = np.hypot(self.standardization.mean, self.deviation) / self.standardization.scale
        return (self.input_epsilon * size) ** 2 / 3  # an error uniform within ±e has variance e²/3

    @cached_property
    def inverse_variance(self) -> np.ndarray:
        """1/λ (k,), or 0 for a component that is only rounding."""
        is_real = self.variance > self.components**2 @ self.rounding
        return np.divide(1, self.variance, out=np.zeros(self.n_components), where=is_real)

    @property
    def noise_variance(self) -> float:
        """Probabilistic PCA's σ²: the mean discarded eigenvalue."""
        n_discarded = self.rank - self.n_components
        if n_discarded <= 0:
            return 0.0
        return float(self.discarded[self.n_components] / n_discarded)

    def truncated(self, n_components: int) -> "Model":
        return replace(self, components=self.components[:n_components])

    def analysed_within_range(self, rows: np.ndarray) -> np.ndarray:
        """Analysed rows (n, d), with a sentinel such as 1e308 cut to what can still be squared."""
        deviation = math.sqrt(self.total_variance or 1)
        most = max(min(MOST_DEVIATIONS * deviation, LARGEST_VALUE), LEAST_DEVIATIONS * deviation)
        with np.errstate(over="ignore", invalid="ignore"):
            analysed = self.standardization.analysed(rows)
        return np.where(np.isinf(rows), analysed, analysed.clip(-most, most))

    def log_likelihood(self, errors: np.ndarray, t2: np.ndarray) -> np.ndarray:
        """Probabilistic PCA's log-density (n,) of analysed rows, on the span that has variance."""
        variances = self.variance[self.inverse_variance > 0]
        # Twice the negative log-density: a squared Mahalanobis distance plus log det(2πC).
        distance = t2.astype(float)
        kept_log_det = np.log(2 * np.pi * variances).sum()
        discarded_log_det = 0.0
        if noise := self.noise_variance:
            distance += errors.astype(float) / noise
            discarded_log_det = (self.width - self.n_components) * np.log(2 * np.pi * noise)
        return -(distance + kept_log_det + discarded_log_det) / 2


def tail_sums(values: np.ndarray) -> np.ndarray:
    """`values[i:].sum()` for i from 0 to m, of values (m,). Adding from the end cancels nothing."""
    return np.append(np.cumsum(values[::-1])[::-1], 0)


class Reconstruction:
    """Turns scores into rows in the input's units, with NaN for features that are not `active`.

    `more` are loadings (p, d) for p further columns of the scores.
    """

    def __init__(
        self, model: Model, active: np.ndarray, dtype: DTypeLike, more: np.ndarray | None = None
    ) -> None:
        loadings = model.components * model.standardization.scale
        if model.whiten:
            loadings *= np.sqrt(model.variance)[:, None]
        if more is not None:
            loadings = np.vstack([loadings, more])
        # The mean is one more loading, whose score is 1, so that one product writes whole rows.
        self._loadings = np.full((len(loadings) + 1, len(active)), np.nan, dtype)
        self._loadings[:, active] = np.vstack([loadings, model.standardization.mean])

    def __call__(self, scores: Matrix, out: np.ndarray | None = None) -> np.ndarray:
        """Rows (n, len(active)) from scores (n, k)."""
        padded = np.ones((scores.shape[0], len(self._loadings)), self._loadings.dtype)
        padded[:, :-1] = densified(scores)
        return np.matmul(padded, self._loadings, out=out)
