"""The sufficient statistics of PCA, and their one merge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

BAND_BYTES = 1 << 19  # of an outer product, computed at a time
# Noise above this share of the diagonal is not float64's. It lies well between the two precisions'
# noise: 3e-16, and 6e-8 over the root of the number of tiles.
MOST_FLOAT64_NOISE = 1e-13


@dataclass(frozen=True)
class Moments:
    """Weight, mean and scatter Σ w (x - mean)(x - mean)ᵀ of some rows.

    The mean is `origin + offset`, kept apart because their sum would round. The rounding error of
    the scatter's diagonal is `bias`, give or take `noise`.
    """

    count: int  # of rows
    weight: float  # the sum of their weights
    origin: np.ndarray  # (d,) a point near the mean
    offset: np.ndarray  # (d,) from the origin to the mean
    scatter: np.ndarray  # (d, d), or only its diagonal (d,)
    bias: np.ndarray  # (d,) measured, with its sign
    noise: np.ndarray  # (d,) an estimated standard deviation

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    @property
    def diagonal(self) -> np.ndarray:
        """Each feature's sum of squares about its mean (d,), never negative."""
        return np.maximum(diagonal_of(self.scatter), 0)

    @property
    def is_float32(self) -> bool:
        """Whether any of the products were rounded to float32."""
        return bool((self.noise > MOST_FLOAT64_NOISE * self.diagonal).any() and self.bias.any())

    def reordered(self, order: np.ndarray) -> "Moments":
        """The moments of `rows[:, order]`, for a permutation (d,)."""
        if (order == np.arange(len(order))).all():
            return self
        return replace(
            self,
            origin=self.origin[order],
            offset=self.offset[order],
            scatter=self.scatter[np.ix_(order, order)],
            bias=self.bias[order],
            noise=self.noise[order],
        )

    def repeated(self, times: float) -> "Moments":
        """The moments if every row's weight were so many times as large."""
        return replace(
            self,
            weight=self.weight * times,
            scatter=self.scatter * times,
            bias=self.bias * times,
            noise=self.noise * times,
        )

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        weight = self.weight + other.weight
        mean_shift = (other.origin - self.origin) + (other.offset - self.offset)
        scatter = self.scatter + other.scatter
        add_outer(scatter, mean_shift, self.weight * other.weight / weight)
        # The heavier side's origin is the nearer to the new mean.
        if self.weight >= other.weight:
            origin = self.origin
            offset = self.offset + mean_shift * (other.weight / weight)
        else:
            origin = other.origin
            offset = other.offset - mean_shift * (self.weight / weight)
        return Moments(
            count=self.count + other.count,
            weight=weight,
            origin=origin,
            offset=offset,
            scatter=scatter,
            bias=self.bias + other.bias,
            noise=np.hypot(self.noise, other.noise),
        )


def side_by_side(parts: Sequence[Moments], columns: np.ndarray) -> Moments:
    """Those of some columns (j,), from the diagonal moments of the same rows' groups of columns."""
    names = ("origin", "offset", "scatter", "bias", "noise")
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return replace(parts[0], **{name: values[columns] for name, values in joined.items()})


def diagonal_of(matrix: np.ndarray) -> np.ndarray:
    """The diagonal (d,) of a matrix that is held whole (d, d) or as its diagonal (d,)."""
    return matrix.diagonal() if matrix.ndim == 2 else matrix


def add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float) -> None:
    """matrix += factor · vector vectorᵀ, in place, for a matrix (d, d) or a diagonal (d,)."""
    root = vector * np.sqrt(abs(factor))  # equal factors keep the result exactly symmetric
    signed_root = root if factor >= 0 else -root
    if matrix.ndim == 1:
        matrix += signed_root * root
        return
    height = max(1, BAND_BYTES // vector.nbytes)
    for start in range(0, len(vector), height):
        band = slice(start, start + height)
        matrix[band] += signed_root[band, None] * root
