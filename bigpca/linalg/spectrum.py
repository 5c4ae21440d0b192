"""Which components are wanted, and the conventions that every solver's answer follows."""

from dataclasses import dataclass

import numpy as np

NEGLIGIBLE = 1e-14  # of the largest eigenvalue: any less is 0
PROMISED = 1e-13  # of the largest eigenvalue: accuracy is promised down to here
SMALLEST_ROW_ERROR = 1e-8  # of the row's squared size: likewise
SIGN_TIE = 1e-4
EVERY_COMPONENT = 2**40  # a count that means as many as there are


def row_tolerance(tolerance: float) -> float:
    """The accuracy of rows' errors that goes with this accuracy of eigenvalues."""
    return 1e-4 if tolerance >= 1e-6 else tolerance


def leaves_tiny_errors(values: np.ndarray, k: int, total: float, width: int) -> bool:
    """With under three real directions discarded, some rows' errors are too small for float32."""
    return k < width and bool(total - values[: k + 2].sum() < 1e-4 * total)


@dataclass(frozen=True)
class ComponentTarget:
    """A count of components, or a fraction of the variance, and the most that there can be."""

    n_components: float
    rank: int

    @property
    def is_fraction(self) -> bool:
        return self.n_components < 1

    def count(self, values: np.ndarray, total: float) -> int:
        """How many to keep; more than `len(values)` if these do not reach the fraction."""
        if not self.is_fraction:
            return min(int(self.n_components), self.rank)
        if total <= 0:
            return 1
        reached = int(np.searchsorted(np.cumsum(values), self.n_components * total, side="right"))
        return min(reached + 1, self.rank)


@dataclass(frozen=True)
class Eigenpairs:
    values: np.ndarray  # descending; all that are known, which may be more than the vectors
    vectors: np.ndarray  # k×d
    total: float  # the trace

    @classmethod
    def leading(
        cls, values: np.ndarray, vectors: np.ndarray, total: float, target: ComponentTarget
    ) -> "Eigenpairs":
        values = np.where(values > NEGLIGIBLE * values[0], values, 0)[: target.rank]
        return cls(values, np.ascontiguousarray(vectors[: target.count(values, total)]), total)


def with_sign_convention(vectors: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
    """Rows flipped so that the largest loading is positive, or to agree with `previous`."""
    sizes = np.abs(vectors)
    lead = (sizes >= (1 - SIGN_TIE) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = vectors[np.arange(len(vectors)), lead]
    if previous is not None:
        agreement = np.einsum("ij,ij->i", vectors[: len(previous)], previous[: len(vectors)])
        # A component that changed places follows the one that it was.
        overlaps = vectors[: len(agreement)] @ previous.T
        closest = overlaps[np.arange(len(agreement)), np.abs(overlaps).argmax(axis=1)]
        signs[: len(agreement)] = np.where(np.abs(agreement) > 0.1, agreement, closest)
    return np.where(signs[:, None] < 0, -vectors, vectors)
