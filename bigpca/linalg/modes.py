"""A model's components as they are handed out: as fitted, or rotated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import with_sign_convention
from bigpca.linalg.varimax import ONLY_ROUNDING, varimax
from bigpca.types import Rotation


@dataclass(frozen=True)
class Modes:
    """Rotated modes keep uncorrelated scores, but their components are no longer orthogonal.

    Whatever the rotation, scores times components give the same reconstruction.
    """

    model: Model
    components: np.ndarray  # (k, d) unit vectors
    variance: np.ndarray  # (k,) descending
    score_matrix: np.ndarray | None = None  # (k, k), from the model's scores to the rotated ones

    @classmethod
    def of(cls, model: Model, rotate: Rotation | None) -> Self:
        # A component that is only rounding has no scores of unit variance to mix into the others.
        real = np.flatnonzero(model.inverse_variance)
        if rotate is None or len(real) < 2:
            return cls(model, model.components, model.variance)
        spread = np.sqrt(model.variance[real])
        loadings = model.components[real].T * spread
        rotation = varimax(loadings)
        variance = model.variance.copy()
        sizes = variance[real] @ rotation**2  # since the components are orthonormal
        order = np.argsort(-sizes, kind="stable")
        rotation, variance[real] = rotation[:, order], sizes[order]

        new_spread = np.sqrt(variance[real])
        unsigned = (loadings @ (rotation / new_spread)).T
        del loadings
        signed = with_sign_convention(unsigned)
        rotation *= np.sign(np.einsum("ij,ij->i", signed, unsigned))
        components, score_matrix = model.components.copy(), np.eye(model.n_components)
        components[real] = signed
        # What rotates is the scores of unit variance, which whitened ones are already.
        score_matrix[np.ix_(real, real)] = (
            rotation if model.whiten else rotation / spread[:, None] * new_spread
        )
        return cls(model, components, variance, score_matrix)

    def scores(self, stored: np.ndarray) -> np.ndarray:
        """These modes' scores (..., k), from the model's own. float16 is widened to float32."""
        dtype = np.result_type(stored.dtype, np.float32)
        if self.score_matrix is None:
            return stored.astype(dtype, copy=False)
        return stored @ self.score_matrix.astype(dtype)

    @property
    def variance_ratio(self) -> np.ndarray:
        return self.variance / (self.model.total_variance or 1)

    @property
    def variance_error(self) -> np.ndarray:
        """North's rule of thumb (k,): the standard error λ √(2/n), for n independent rows."""
        return self.variance * np.sqrt(2 / self.model.weight)

    def patterns(self) -> np.ndarray:
        """Each mode (k, d) in the features' units, for a score of one standard deviation."""
        patterns = self.components * self.model.standardization.scale
        patterns *= np.sqrt(self.variance)[:, None]
        return patterns

    def correlation(self) -> np.ndarray:
        """Of each score with each feature (k, d), over the fitted rows; NaN for a constant one."""
        deviation = self.model.deviation
        analysed = deviation / self.model.standardization.scale
        correlation = self.patterns()  # which are the covariances with the standardized scores
        correlation /= np.where(analysed > ONLY_ROUNDING * analysed.max(), deviation, np.nan)
        return correlation.clip(-1, 1, out=correlation)
