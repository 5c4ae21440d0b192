"""What the ways of summing rows into moments share. `scatter.new_accumulator` picks one."""

from abc import ABC, abstractmethod

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.linalg.moments import Moments, add_outer, diagonal_of
from bigpca.linalg.rounding import FLOAT64_NOISE, RoundingEstimate
from bigpca.types import Matrix


class Accumulator(ABC):
    """Sums of rows and of their products, about an origin that is chosen from the first rows."""

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        self.width = width
        self.arithmetic = arithmetic
        self.count = 0
        self.weight = 0.0

    @abstractmethod
    def add(self, rows: Matrix, weights: np.ndarray | None = None) -> None:
        """Add rows (n, d) with weights (n,)."""

    @abstractmethod
    def moments(self) -> Moments | None:
        """The moments of all the rows, or None if there were none. Call it once, at the end."""

    def _count_rows(self, rows: Matrix, weights: np.ndarray | None) -> None:
        self.count += rows.shape[0]
        self.weight += rows.shape[0] if weights is None else float(weights.sum())

    def _about_mean(
        self,
        origin: np.ndarray,
        sums: np.ndarray,
        products: np.ndarray,
        float32_error: RoundingEstimate | None = None,
    ) -> Moments:
        """Moments from sums (d,) and products (d, d) or (d,) about `origin`. Reuses `products`."""
        with no_float_warnings():
            bias = np.zeros(self.width)
            noise = FLOAT64_NOISE * diagonal_of(products)
            if float32_error is not None:
                bias = float32_error.bias
                noise += float32_error.noise
            offset = sums / self.weight
            add_outer(products, offset, -self.weight)
        return Moments(
            count=self.count,
            weight=self.weight,
            origin=origin,
            offset=offset,
            scatter=products,
            bias=bias,
            noise=noise,
        )
