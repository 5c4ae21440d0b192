"""Least squares of every feature on one small design matrix, from sums that can be merged."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import SQUARES_OVERFLOW, no_float_warnings
from bigpca.linalg.centring import sparse_shift
from bigpca.linalg.variances import choose_origin
from bigpca.matrices import as_float64, is_sparse
from bigpca.types import Matrix

# Of the scaled DᵀD's largest eigenvalue. Below it, columns depend on each other, as a label's
# categories do on the constant. Rounding leaves such eigenvalues near 1e-16 times the columns.
DEPENDENT = 1e-11


class DesignRows(NamedTuple):
    """Rows of a design matrix D (n, p), whose first column is 1, without its columns of zeros."""

    values: np.ndarray  # (n, q)
    columns: np.ndarray  # (q,) ascending, from 0


class LeastSquares(NamedTuple):
    coefficients: np.ndarray  # (p, d)
    residual_squares: np.ndarray  # (d,) Σ w r²
    rank: int  # of the design


@dataclass(frozen=True)
class RegressionSums:
    """Of rows X (n, d) less an origin near their mean, with weights W and the design D (n, p)."""

    count: int  # of rows
    origin: np.ndarray  # (d,)
    columns: np.ndarray  # (q,) those of D that were not 0 throughout
    gram: np.ndarray  # (q, q) DᵀWD
    cross: np.ndarray  # (q, d) DᵀWX
    squares: np.ndarray  # (d,) the diagonal of XᵀWX

    @classmethod
    def of(cls, rows: Matrix, weights: np.ndarray, design: DesignRows) -> Self:
        weighted = design.values.T * weights
        with no_float_warnings():
            origin = choose_origin(rows)
            shifted, values = as_float64(sparse_shift(rows, origin) if is_sparse(rows) else rows)
            if not is_sparse(rows):
                values -= origin
            cross = weighted @ shifted
            np.square(values, out=values)
            return cls(
                count=len(weights),
                origin=origin,
                columns=design.columns,
                gram=weighted @ design.values,
                cross=cross,
                squares=weights @ shifted,
            )

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.cross[0] / self.weight

    def merge(self, other: "RegressionSums") -> "RegressionSums":
        columns = np.union1d(self.columns, other.columns)
        gram = np.zeros((len(columns), len(columns)))
        cross = np.zeros((len(columns), len(self.origin)))
        with no_float_warnings():
            other = other._about(self.origin)
            for part in (self, other):
                places = np.searchsorted(columns, part.columns)
                gram[np.ix_(places, places)] += part.gram
                for place, row in zip(places, part.cross, strict=True):
                    cross[place] += row
            return replace(
                self,
                count=self.count + other.count,
                columns=columns,
                gram=gram,
                cross=cross,
                squares=self.squares + other.squares,
            )

    def _about(self, origin: np.ndarray) -> "RegressionSums":
        shift = self.origin - origin
        return replace(
            self,
            origin=origin,
            cross=self.cross + np.outer(self.gram[0], shift),
            squares=self.squares + (2 * self.cross[0] + self.weight * shift) * shift,
        )

    def solve(self) -> LeastSquares:
        """For `columns`. Where they depend on each other, any solution has the same residuals."""
        if not np.isfinite(self.squares).all():
            raise InputError(SQUARES_OVERFLOW)
        centred = self._about(self.mean)
        norms = np.sqrt(self.gram.diagonal())
        norms[norms == 0] = 1  # the column of a number that never varies
        scale = np.outer(norms, norms)
        inverse = np.linalg.pinv(self.gram / scale, DEPENDENT, hermitian=True) / scale
        coefficients = inverse @ centred.cross
        explained = np.einsum("ij,ij->j", coefficients, centred.cross)
        coefficients[0] += centred.origin
        rank = round(np.vdot(inverse, self.gram))  # the trace of a projection
        return LeastSquares(coefficients, (centred.squares - explained).clip(0), rank)
