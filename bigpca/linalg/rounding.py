"""Estimating how much rounding the sums of squares have met."""

from typing import NamedTuple

import numpy as np

from bigpca.linalg.arithmetic import TINY, Arithmetic, to_host

# The typical relative rounding error of a sum of squares. These are estimates, not bounds.
FLOAT32_NOISE = 6e-8  # of one tile's: float32's unit roundoff, 2⁻²⁴
FLOAT64_NOISE = 3e-16  # of the total: an empirical three times float64's unit roundoff, 2⁻⁵³
# A smaller sum of squares may have lost terms to underflow. This is 1e10 times float32's smallest
# normal number, 1.2e-38, so what underflows in a larger one is beyond its last digit.
SMALLEST_FLOAT32_SQUARES = 1e-28


class RoundingEstimate(NamedTuple):
    """The error of each feature's sum of squares is `bias`, give or take `noise`."""

    bias: np.ndarray  # (d,)
    noise: np.ndarray  # (d,)


class Float32Audit:
    """Follows the rounding in the sums of squares of float32 tiles.

    Independent roundings add up as noise, which is estimated. Repeated values round the same way
    each time and add up as a bias, which only measuring shows.
    """

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        self._xp = arithmetic.xp
        self._squared_sizes = self._xp.zeros(width)  # Σ over tiles of (sum of squares)²
        self._measured_error = self._xp.zeros(width)
        self._measured_squares = self._xp.zeros(width)

    def in_range(self, squares: np.ndarray, sums: np.ndarray) -> bool:
        """Whether a tile's sums of squares (p,) neither overflowed nor underflowed."""
        is_nonzero = (sums != 0) | (squares != 0)
        underflows = (squares < SMALLEST_FLOAT32_SQUARES) & is_nonzero
        return not underflows.any() and bool(self._xp.isfinite(squares.sum()))

    def add_noise(self, panel: slice, squares: np.ndarray) -> None:
        """Count a tile's sums of squares (p,), for the p columns of `panel`."""
        self._squared_sizes[panel] += squares**2

    def measure_bias(self, panel: slice, squares: np.ndarray, columns: np.ndarray) -> None:
        """Compare a tile's sums of squares (p,) with those of its columns (n, p) in float64."""
        exact = self._xp.einsum("ij,ij->j", columns, columns, dtype=np.float64)
        self._measured_error[panel] += squares - exact
        self._measured_squares[panel] += exact

    def estimate(self, squares: np.ndarray) -> RoundingEstimate:
        """The error of the sums of squares (d,) over all tiles, measured or not."""
        relative_bias = to_host(self._measured_error / self._measured_squares.clip(TINY, None))
        noise = FLOAT32_NOISE * np.sqrt(to_host(self._squared_sizes))
        return RoundingEstimate(bias=relative_bias * squares, noise=noise)
