"""Which components are wanted, and the conventions that every solver's answer follows."""

from dataclasses import dataclass

import numpy as np

from bigpca.linalg.noise import count_above_noise
from bigpca.types import AUTO_COMPONENTS

# What docs/accuracy.md promises.
FLOAT32_TOLERANCE = 1e-6  # the relative error of an eigenvalue, for input that fits float32
FLOAT32_ROW_TOLERANCE = 1e-4  # that of a row's reconstruction error
FLOAT64_TOLERANCE = 1e-9  # that of either, for wider input
SMALLEST_PROMISED_EIGENVALUE = 1e-13  # of the largest eigenvalue: accuracy is promised down to here
SMALLEST_ROW_ERROR = 1e-8  # of the row's squared size: likewise
NEGLIGIBLE = 1e-14  # of the largest eigenvalue: any less is 0. It is 45 times float64's epsilon.
SIGN_TIE = 1e-4  # loadings this close to the largest tie with it, so rounding flips no sign

# A discarded eigenvalue or two leave some rows with an error near 0. Three, with this share of the
# variance from the third on, make that rare enough for float32. Both numbers are empirical.
FEWEST_DISCARDED = 3
LEAST_DISCARDED_SHARE = 1e-4
# A component whose cosine with the previous one in its place is below this has changed places.
# It is a convention, and affects only signs.
SAME_COMPONENT = 0.1
EVERY_COMPONENT = 2**40  # a count that means as many as there are


def row_tolerance(tolerance: float) -> float:
    """The accuracy of rows' errors that goes with this accuracy of eigenvalues."""
    return FLOAT32_ROW_TOLERANCE if tolerance >= FLOAT32_TOLERANCE else tolerance


def leaves_tiny_errors(values: np.ndarray, k: int, total: float, width: int) -> bool:
    """Whether keeping k of the eigenvalues (m,) leaves rows with errors too small for float32."""
    if k >= width:
        return False
    beyond = total - values[: k + FEWEST_DISCARDED - 1].sum()
    return bool(beyond < LEAST_DISCARDED_SHARE * total)


@dataclass(frozen=True)
class ComponentTarget:
    """How many components are wanted."""

    n_components: float  # a count, or below 1 a fraction of the variance, or AUTO_COMPONENTS
    rank: int  # the most that there can be
    shape: tuple[int, int] = (0, 0)  # the independent rows and the features; for AUTO_COMPONENTS

    @classmethod
    def of(cls, n_components: float, n_rows: int, width: int) -> "ComponentTarget":
        return cls(n_components, min(n_rows, width), shape=(n_rows - 1, width))

    @property
    def is_count(self) -> bool:
        """Or else only the eigenvalues tell how many."""
        return self.n_components >= 1

    @property
    def is_auto(self) -> bool:
        return self.n_components == AUTO_COMPONENTS

    def count(self, values: np.ndarray, total: float) -> int:
        """How many of the descending eigenvalues (m,) to keep; m + 1 if they fall short."""
        if self.is_count:
            return min(int(self.n_components), self.rank)
        if total <= 0:
            return 1
        if self.is_auto:
            kept = count_above_noise(values, total, self.shape)
            return min(max(kept + 1 if kept == len(values) else kept, 1), self.rank)
        too_few = int(np.searchsorted(np.cumsum(values), self.n_components * total, side="right"))
        return min(too_few + 1, self.rank)


@dataclass(frozen=True)
class RowScores:
    """What a solver has learned of the n rows that it read, on its way to the eigenpairs."""

    scores: np.ndarray  # (n, k) in the precision of its products
    sizes: np.ndarray  # (n,) of the analysed rows, squared
    offset: float = 0.0  # the squared size of what was still in the rows as they were multiplied


@dataclass(frozen=True)
class Eigenpairs:
    """A solver's answer."""

    values: np.ndarray  # (m,) descending; all that are known, so m ≥ k
    vectors: np.ndarray  # (k, d)
    total: float  # the trace
    residuals: np.ndarray | None = None  # (k, d) A v - λ v, unless they are only rounding
    rows: RowScores | None = None  # if they came at little cost, and were asked for

    @classmethod
    def leading(
        cls, values: np.ndarray, vectors: np.ndarray, total: float, target: ComponentTarget
    ) -> "Eigenpairs":
        """As many of the vectors (≥ k, d) as are wanted, with negligible values (m,) set to 0."""
        values = np.where(values > NEGLIGIBLE * values[0], values, 0)[: target.rank]
        k = target.count(values, total)
        return cls(values=values, vectors=np.ascontiguousarray(vectors[:k]), total=total)


def with_sign_convention(vectors: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
    """Vectors (k, d) flipped to have the largest loading positive, or to agree with `previous`."""
    sizes = np.abs(vectors)
    is_largest = sizes >= (1 - SIGN_TIE) * sizes.max(axis=1, keepdims=True)
    signs = vectors[np.arange(len(vectors)), is_largest.argmax(axis=1)]
    if previous is not None:
        signs[: len(previous)] = _agreement(vectors[: len(previous)], previous)
    return np.where(signs[:, None] < 0, -vectors, vectors)


def _agreement(vectors: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The cosine (k,) of each vector (k, d) with the one among `previous` (≥ k, d) that it was."""
    same_place = np.einsum("ij,ij->i", vectors, previous[: len(vectors)])
    cosines = vectors @ previous.T
    closest = cosines[np.arange(len(vectors)), np.abs(cosines).argmax(axis=1)]
    return np.where(np.abs(same_place) > SAME_COMPONENT, same_place, closest)
