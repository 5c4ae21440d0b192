"""The sufficient statistics of PCA, and their one merge."""

from dataclasses import dataclass

import numpy as np

BAND_BYTES = 1 << 19


@dataclass(frozen=True)
class Moments:
    """Weight, mean and scatter of some rows.

    The mean is `origin + offset`, kept apart because their sum would round. `scatter` is the
    d×d matrix about the mean, or only its diagonal. The rounding error of that diagonal is
    `bias`, which was measured and has a sign, give or take `noise`.
    """

    count: int
    weight: float
    origin: np.ndarray
    offset: np.ndarray
    scatter: np.ndarray
    bias: np.ndarray
    noise: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def diagonal(self) -> np.ndarray:
        return np.maximum(self.scatter.diagonal() if self.scatter.ndim == 2 else self.scatter, 0)

    @property
    def is_float32(self) -> bool:
        """Whether any of the products were rounded to float32."""
        return bool((self.noise > 1e-13 * self.diagonal).any() and self.bias.any())

    def reordered(self, order: np.ndarray) -> "Moments":
        if (order == np.arange(len(order))).all():
            return self
        vectors = (self.origin[order], self.offset[order])
        rounding = (self.bias[order], self.noise[order])
        return Moments(
            self.count, self.weight, *vectors, self.scatter[np.ix_(order, order)], *rounding
        )

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        scatter = self.scatter + other.scatter
        add_outer(scatter, gap, self.weight * other.weight / weight)
        heavier, toward = (self, gap) if self.weight >= other.weight else (other, -gap)
        return Moments(
            self.count + other.count,
            weight,
            heavier.origin,
            heavier.offset + toward * (min(self.weight, other.weight) / weight),
            scatter,
            self.bias + other.bias,
            np.hypot(self.noise, other.noise),
        )


def add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float) -> None:
    """matrix += factor · vector vectorᵀ, with no second matrix. A 1-d matrix is a diagonal."""
    root = vector * np.sqrt(abs(factor))  # equal factors keep the result exactly symmetric
    with_sign_convention = root if factor >= 0 else -root
    if matrix.ndim == 1:
        matrix += with_sign_convention * root
        return
    height = max(1, BAND_BYTES // vector.nbytes)
    for top in range(0, len(vector), height):
        matrix[top : top + height] += with_sign_convention[top : top + height, None] * root
