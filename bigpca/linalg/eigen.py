"""From moments to eigenpairs, with a bound on their error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import EPSILON
from bigpca.linalg.centring import Standardization
from bigpca.linalg.krylov import KrylovState, block_width
from bigpca.linalg.moments import Moments, add_outer
from bigpca.linalg.spectrum import (
    NEGLIGIBLE,
    PROMISED,
    SMALLEST_ROW_ERROR,
    ComponentTarget,
    Eigenpairs,
    row_tolerance,
)

SAFETY = 3  # standard deviations of rounding noise
ITERATIVE_FROM = 384  # features; below this a full eigensolve is as quick
ITERATIVE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Scaling:
    """The settings that turn moments into the analysed space."""

    center: bool = True
    standardize: bool = False
    ddof: float = 1
    feature_weights: np.ndarray | None = None
    computed_values: bool = False  # so that a constant column may differ in its last bit
    fixed_divisor: float | None = None  # for transposed data, whose rows are not the samples

    def divisor(self, moments: Moments) -> float:
        return self.fixed_divisor or max(moments.weight - self.ddof, 0) or 1.0

    def covariance(self, moments: Moments) -> "Covariance":
        return Covariance(moments, self.standardization(moments), self.divisor(moments))

    def standardization(self, moments: Moments) -> Standardization:
        if not np.isfinite(moments.diagonal.sum()):
            raise InputError("the values are too large: their squares overflow. Scale them down.")
        mean = moments.mean
        scale = np.ones(len(mean))
        if self.standardize:
            deviation = np.sqrt(moments.diagonal / self.divisor(moments))
            varies = deviation > 8 * EPSILON * np.abs(mean) * self.computed_values
            scale[varies] = deviation[varies]
        if self.feature_weights is not None:
            scale /= np.sqrt(self.feature_weights)
        if not self.center:
            return Standardization(np.zeros(len(mean)), np.zeros(len(mean)), scale)
        return Standardization(mean, (moments.origin - mean) + moments.offset, scale)


@dataclass(frozen=True)
class Covariance:
    """The second moment of the analysed rows: their covariance if they are centred."""

    moments: Moments
    standardization: Standardization
    divisor: float

    @cached_property
    def _gap(self) -> np.ndarray:
        moments, standardization = self.moments, self.standardization
        return (moments.origin - standardization.mean) + moments.offset - standardization.residue

    @cached_property
    def diagonal(self) -> np.ndarray:
        squares = self.moments.diagonal + self.moments.weight * self._gap**2
        return squares / self.standardization.scale**2 / self.divisor

    def deviation(self) -> np.ndarray:
        """The root of the diagonal, in the input's units."""
        return np.sqrt(self.diagonal) * self.standardization.scale

    def matrix(self) -> np.ndarray:
        matrix = self.moments.scatter / self.divisor
        gap = self._gap
        if gap.any():
            add_outer(matrix, gap, self.moments.weight / self.divisor)
        if self.standardization.is_scaled:
            matrix /= self.standardization.scale
            matrix /= self.standardization.scale[:, None]
        return matrix

    def errors(self, pairs: Eigenpairs) -> np.ndarray:
        """An estimate from above of each eigenvalue's absolute error.

        Rounding in entry (a, b) scales with the sums of squares of a and b, so a component
        meets it in proportion to its squared loadings; what the entries share scales with λ.
        """
        moments, values = self.moments, pairs.values[: len(pairs.vectors)]
        rounding = 1.5 * np.abs(moments.bias) + SAFETY * moments.noise
        rounding /= self.standardization.scale**2 * self.divisor
        squares = pairs.vectors**2
        shared = squares @ np.minimum(rounding / self.diagonal.clip(1e-300), 1)
        return squares @ rounding + shared * values + EPSILON * pairs.values[0]

    def shortfall(self, pairs: Eigenpairs, tolerance: float) -> int | None:
        """The first component that may be less accurate than this, if there is one."""
        values, errors = pairs.values[: len(pairs.vectors)], self.errors(pairs)
        top = pairs.values[0]
        short = np.where(values > 0, errors > tolerance * values, errors > PROMISED * top)
        short[-1] |= self._spoils_row_errors(pairs, errors, row_tolerance(tolerance))
        return int(short.argmax()) if short.any() and top > 0 else None

    @staticmethod
    def _spoils_row_errors(pairs: Eigenpairs, errors: np.ndarray, tolerance: float) -> bool:
        """A component leans by its error over its gap, and so leaks into the rows' residuals."""
        values, beyond = pairs.values[: len(errors)], pairs.values[len(errors) :]
        discarded = pairs.total - values.sum()
        if not len(beyond) or discarded < SMALLEST_ROW_ERROR * pairs.total / 10:
            return False
        leans = errors / np.maximum(values - beyond[0], values / 100 + 1e-300)
        return bool(4 * (leans * np.sqrt(values * beyond[0])).max() > tolerance * discarded)

    def float64_would_do(self, pairs: Eigenpairs, tolerance: float) -> bool:
        """Whether these moments are from float32, and float64 is sure to meet the tolerance."""
        if not self.moments.is_float32:
            return False
        values = pairs.values[: len(pairs.vectors)]
        least = (values - 10 * self.errors(pairs)).min()
        return bool(least * tolerance > 16 * EPSILON * pairs.values[0])

    def solve(self, target: ComponentTarget, may_decompose: bool = True) -> Eigenpairs:
        """The leading eigenpairs. A full decomposition takes four more d×d matrices."""
        matrix = self.matrix()
        total, width = float(self.diagonal.sum()), len(matrix)
        block = block_width(int(target.n_components))
        if width >= max(ITERATIVE_FROM, 12 * block) or not may_decompose:
            # Iterating pays while it has multiplied fewer vectors than this.
            budget = width * 3 // 4 if may_decompose else 1000 * width
            krylov = KrylovState.start(
                target, width, total, ITERATIVE_TOLERANCE, None, in_memory=True
            )
            while krylov.result is None and 5 * krylov.block.shape[1] <= budget:
                budget -= krylov.block.shape[1]
                krylov = krylov.advance(matrix @ krylov.block)
            if krylov.result is not None:
                return krylov.result
        return Eigenpairs.leading(*decompose(matrix), total, target)

    def refined(
        self, turned: Moments, basis: np.ndarray, scaling: Scaling, target: ComponentTarget
    ) -> tuple[Eigenpairs, Moments]:
        """As `solve`, given the moments of the analysed rows turned onto rough eigenvectors.

        Their covariance is nearly diagonal, with each entry right to its own size. The singular
        values of a factor keep that accuracy, which the eigenvalues of the matrix would not.
        """
        moments = self._turned_back(turned, basis) if self.moments.is_float32 else self.moments
        matrix = (
            replace(scaling, standardize=False, feature_weights=None).covariance(turned).matrix()
        )
        sizes = np.sqrt(matrix.diagonal().clip(NEGLIGIBLE * EPSILON * matrix.trace() + 1e-300))
        matrix /= sizes
        matrix /= sizes[:, None]
        values, factor = decompose(matrix)
        del matrix
        factor = factor * np.sqrt(values.clip(0))[:, None] * sizes
        if self.moments.is_float32 and scaling.standardize:  # the scales have been refined too
            factor = (
                factor
                @ basis
                * (self.standardization.scale / scaling.standardization(moments).scale)
            )
            basis = np.eye(len(basis))
        singular, turn = np.linalg.svd(factor)[1:]
        pairs = Eigenpairs.leading(singular**2, turn, float(singular @ singular), target)
        return replace(pairs, vectors=pairs.vectors @ basis), moments

    def _turned_back(self, turned: Moments, basis: np.ndarray) -> Moments:
        """Float64 moments in place of float32 ones. Constant columns stay exactly so."""
        old, back = self.moments, basis * self.standardization.scale * (self.moments.diagonal > 0)
        scatter = back.T @ turned.scatter @ back
        scatter += scatter.T
        scatter /= 2
        offset = (
            (self.standardization.mean - old.origin)
            + self.standardization.residue
            + turned.mean @ back
        )
        offset = np.where(old.diagonal > 0, offset, old.offset)
        noise = EPSILON * (np.abs(back).T @ np.sqrt(turned.diagonal)) ** 2
        return replace(old, offset=offset, scatter=scatter, bias=np.zeros(len(noise)), noise=noise)


def decompose(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All eigenvalues, descending, and the eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]
