"""What a sample of rows tells the Krylov solver: where to start, and how to mend its residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.linalg.arithmetic import TINY
from bigpca.linalg.subspace import Subspace, orthonormal

SMALLEST_SQUARE = 1e-13  # of the largest eigenvalue of a Gram matrix; smaller ones are its rounding
# These affect only speed. More steps would resolve the sample better than it resembles the data.
POWER_STEPS = 3
NEUMANN_STEPS = 2
NOISE_MARGIN = 1.5


class Directions(NamedTuple):
    variances: np.ndarray  # (j,) roughly, descending
    vectors: np.ndarray  # (d, j) orthonormal

    def above(self, variance: float, at_least: int = 0) -> np.ndarray:
        """The vectors (d, ·) with more than this variance, and the first few in any case."""
        return self.vectors[:, : max(at_least, int((self.variances > variance).sum()))]


@dataclass(frozen=True)
class SampleCovariance:
    """The covariance S (d, d) of some of the rows. It stands in for that of all, A."""

    times: Callable[[np.ndarray], np.ndarray]  # S V, of vectors V (d, j)
    width: int
    n_rows: int
    total: float  # the trace

    def noise_level(self, explained: float) -> float:
        """The variance that chance could give a direction, outside those that explain so much.

        It is the upper edge of the Marchenko-Pastur law, with a margin.
        """
        unexplained = max(self.total - explained, 0)
        return NOISE_MARGIN * unexplained * (self.width**-0.5 + self.n_rows**-0.5) ** 2

    def leading_directions(self, count: int, *known: np.ndarray) -> Directions:
        """Up to `count`, outside the orthonormal `known` (d, ·), by subspace iteration."""
        image = np.random.default_rng(2).standard_normal((self.width, count))
        for _ in range(POWER_STEPS):
            block = orthonormal(image, *known)
            image = self.times(block) if block.size else block
        for vectors in known:
            image -= vectors @ (vectors.T @ image)
        squares, rotation = np.linalg.eigh(image.T @ image)
        is_resolved = squares > SMALLEST_SQUARE * squares.max(initial=0)
        variances = np.sqrt(squares[is_resolved][::-1])
        vectors = image @ (rotation[:, is_resolved][:, ::-1] / variances)
        return Directions(variances, _straightened(vectors))

    def preconditioned(
        self, residuals: np.ndarray, shifts: np.ndarray, subspace: Subspace, beyond: float
    ) -> np.ndarray:
        """Roughly (1 - S / θ)⁻¹ r outside the subspace, for residuals r (d, j) and shifts θ (j,).

        That is Davidson's correction, by a Neumann series. Where the eigenvalues outside, up to
        `beyond`, are lost in the sample's noise, the residuals are better as they are.
        """
        if not beyond > self.noise_level(np.trace(subspace.projected)) or not (shifts > 0).all():
            return residuals
        directions = residuals = residuals / np.linalg.norm(residuals, axis=0).clip(TINY)
        for _ in range(NEUMANN_STEPS):
            image = self.times(directions)
            image -= subspace.vectors(subspace.coordinates(image))
            directions = residuals + image / shifts
        return directions


def _straightened(vectors: np.ndarray) -> np.ndarray:
    """Nearly orthonormal vectors (d, j) made exactly so, each staying in its place."""
    return vectors @ np.linalg.inv(np.linalg.cholesky(vectors.T @ vectors).T)
