"""How much larger a row is under `--standardize` once the scales are fitted without it."""

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.matrices import is_sparse, row_sums
from bigpca.types import Matrix

# Of a feature's scatter. With less left the feature is constant without the row, but for the
# rounding of float32 moments, and a constant feature is not scaled.
LEAST_REMAINING = 1e-4
GAUSSIAN_KURTOSIS = 3


class Rescaling:
    """A row has widened each feature's scale by its own share of that feature's scatter."""

    def __init__(self, covariance: Covariance) -> None:
        self._divisor, self._scatter = covariance.divisor, covariance.moments.diagonal
        self._inverse_scatter = np.divide(
            1, self._scatter, out=np.zeros_like(self._scatter), where=self._scatter > 0
        )
        self._inverse_squared_scale = covariance.standardization.scale**-2.0

    def stretch(self, rows: Matrix, about: Standardization, pulls: np.ndarray) -> np.ndarray:
        """Each row's squared size (n,) without it, over that with it.

        Rows (n, d) put `pulls` (n,) times their squared distance from the centre into the scatter.
        """
        if is_sparse(rows):
            columns, zeros = rows.indices, about.mean**2
            squares = (rows.data - about.mean[columns]) ** 2
            usual_pull, pull = pulls.mean(), np.repeat(pulls, np.diff(rows.indptr))
            stored = self._sizes(squares, pull, columns)
            stored -= self._sizes(zeros[columns], usual_pull, columns)
            sizes = self._sizes(zeros, usual_pull).sum(axis=1, keepdims=True)
            sizes = sizes + [row_sums(rows, values) for values in stored]
        else:
            squares = np.square(rows - about.mean)
            sizes = self._sizes(squares, pulls[:, None]).sum(axis=2)
        ratios = np.divide(sizes[1], sizes[0], out=np.ones(len(pulls)), where=sizes[0] > 0)
        return ratios * (1 - pulls / self._divisor).clip(0)

    def usual_stretch(self, pull: float) -> float:
        """That of a Gaussian row of many features."""
        share = pull / self._divisor
        return 1 + (GAUSSIAN_KURTOSIS - 1) * share

    def _sizes(
        self,
        squares: np.ndarray,
        pulls: np.ndarray | float,
        columns: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Squared analysed values (2, ...), with and without their row, in these columns."""
        sizes = np.empty((2, *squares.shape))
        np.multiply(squares, self._inverse_squared_scale[columns], out=sizes[0])
        remaining = 1 - squares * self._inverse_scatter[columns] * pulls
        if remaining.min(initial=1) < LEAST_REMAINING:
            in_own_units = self._divisor * self._inverse_scatter[columns]
            remaining = np.where(remaining < LEAST_REMAINING, in_own_units, remaining)
        np.divide(sizes[0], remaining, out=sizes[1])
        return sizes
