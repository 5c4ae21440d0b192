"""The search space of the Krylov solver, and the approximate eigenpairs that lie in it.

A is the symmetric matrix (d, d) whose eigenpairs are wanted, and Q (d, m) an orthonormal basis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.linalg.arithmetic import TINY

# The squared length below which a direction among unit columns is dropped, in each of two rounds.
# First: their Gram matrix is known to about 1e-16, so a squared length of 1e-12 has four digits.
# Second: the columns are orthonormal but for rounding, so one that loses half its length was that.
SHORTEST_SQUARED_LENGTHS = (1e-12, 0.25)


def orthonormal(block: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """An orthonormal basis (d, ≤ b) of what `block` (d, b) adds to orthonormal `others` (d, ·)."""
    block = block / np.linalg.norm(block, axis=0).clip(TINY)
    for shortest in SHORTEST_SQUARED_LENGTHS:
        for other in others:
            block -= other @ (other.T @ block)
        squared_lengths, rotation = np.linalg.eigh(block.T @ block)
        kept = squared_lengths > shortest
        block = block @ (rotation[:, kept] / np.sqrt(squared_lengths[kept]))
    return block


class RitzPairs(NamedTuple):
    """All m Ritz values of a subspace, and the leading b Ritz vectors."""

    values: np.ndarray  # (m,) descending
    rotation: np.ndarray  # (m, m) each Ritz vector in the basis Q, as a column
    vectors: np.ndarray  # (d, b)
    residuals: np.ndarray  # (d, b) A v - λ v
    residual_norms: np.ndarray  # (b,)

    @property
    def beyond(self) -> float:
        """An estimate from above of the largest eigenvalue that these b vectors lack."""
        last = len(self.residual_norms) - 1
        return max(float(self.values[last] + self.residual_norms[last]), 0.0)


@dataclass(frozen=True)
class Subspace:
    """Q and A Q, each held as the blocks in which they arrived, so that growing copies nothing."""

    basis: tuple[np.ndarray, ...]  # Q, as blocks (d, ·)
    images: tuple[np.ndarray, ...]  # A Q, likewise
    projected: np.ndarray  # (m, m) Qᵀ A Q as computed, so not exactly symmetric

    @classmethod
    def empty(cls) -> "Subspace":
        return cls(basis=(), images=(), projected=np.empty((0, 0)))

    @property
    def dimension(self) -> int:
        return len(self.projected)

    def with_block(self, block: np.ndarray, image: np.ndarray) -> "Subspace":
        """Extended by a block (d, b) that is orthogonal to it, given A block (d, b)."""
        basis = (*self.basis, block)
        new_columns = np.concatenate([part.T @ image for part in basis])
        if self.basis:
            new_rows = [block.T @ part for part in self.images]
            above, corner = new_columns[: self.dimension], new_columns[self.dimension :]
            projected = np.block([[self.projected, above], [*new_rows, corner]])
        else:
            projected = new_columns
        return Subspace(basis=basis, images=(*self.images, image), projected=projected)

    def rayleigh_ritz(self) -> tuple[np.ndarray, np.ndarray]:
        """The Ritz values (m,), descending, and the rotation (m, m) from Q to their vectors."""
        values, rotation = np.linalg.eigh((self.projected + self.projected.T) / 2)
        return values[::-1], rotation[:, ::-1]

    def ritz_pairs(self, values: np.ndarray, rotation: np.ndarray, count: int) -> RitzPairs:
        """The answer of `rayleigh_ritz`, with up to `count` vectors and their residuals."""
        leading = rotation[:, :count]
        vectors = self.vectors(leading)
        residuals = self.image(leading) - vectors * values[:count]
        return RitzPairs(
            values=values,
            rotation=rotation,
            vectors=vectors,
            residuals=residuals,
            residual_norms=np.linalg.norm(residuals, axis=0),
        )

    def vectors(self, rotation: np.ndarray) -> np.ndarray:
        """Q @ rotation (d, j), for columns (m, j) of a rotation."""
        return _blocks_times(self.basis, rotation)

    def image(self, rotation: np.ndarray) -> np.ndarray:
        """A Q @ rotation (d, j), likewise."""
        return _blocks_times(self.images, rotation)

    def coordinates(self, vectors: np.ndarray) -> np.ndarray:
        """Qᵀ @ vectors (m, j), for vectors (d, j)."""
        return np.concatenate([part.T @ vectors for part in self.basis])

    def restricted(self, rotation: np.ndarray) -> "Subspace":
        """The part that Q @ rotation spans, for columns (m, j) of a rotation."""
        return Subspace(
            basis=(self.vectors(rotation),),
            images=(self.image(rotation),),
            projected=rotation.T @ self.projected @ rotation,
        )


def _blocks_times(blocks: tuple[np.ndarray, ...], matrix: np.ndarray) -> np.ndarray:
    """hstack(blocks) (d, m) @ matrix (m, j), without the copy."""
    product = np.zeros((len(blocks[0]), matrix.shape[1]))
    start = 0
    for block in blocks:
        stop = start + block.shape[1]
        product += block @ np.ascontiguousarray(matrix[start:stop])
        start = stop
    return product
