"""A bounded, evenly spread sample of rows, which sets the control limits.

Each row has a 64-bit key that follows from its position, and the sample is the rows whose key is
at most a bound. So it does not depend on the chunking, and lowering the bound thins it evenly.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigpca.counting import GOLDEN
from bigpca.matrices import row_slice
from bigpca.types import Matrix

LARGEST_KEY = 2**64 - 1
# How far a sample may outgrow its capacity before it is thinned, as a factor and then in rows. A
# bound that was set from the number of rows stays within this.
SLACK_FACTOR = 1.25
SLACK_ROWS = 64
BATCH_BYTES = 1 << 20


def row_keys(first: int, count: int) -> np.ndarray:
    """The keys (count,) of consecutive rows. Those below any bound are even but have no period."""
    keys = np.arange(first, first + count, dtype=np.uint64)
    keys *= GOLDEN  # modulo 2⁶⁴
    return keys


@dataclass(frozen=True)
class SamplePiece:
    """The sampled rows of one block."""

    keys: np.ndarray  # (n,)
    rows: Matrix  # (n, d)
    weights: np.ndarray | None  # (n,)

    def up_to(self, bound: int) -> "SamplePiece":
        """A copy of the rows whose key is at most `bound`."""
        if bound == LARGEST_KEY:
            weights = None if self.weights is None else self.weights.copy()
            return SamplePiece(self.keys, self.rows.copy(), weights)
        chosen = np.flatnonzero(self.keys <= np.uint64(bound))
        weights = None if self.weights is None else self.weights[chosen]
        return SamplePiece(self.keys[chosen], self.rows[chosen], weights)


@dataclass(frozen=True)
class RowSample:
    """The rows whose key is at most `bound`, in order."""

    capacity: int  # about the most rows to hold
    bound: int
    pieces: tuple[SamplePiece, ...] = ()

    @classmethod
    def empty(cls, capacity: int, n_rows: int | None) -> "RowSample":
        """One that will take about `capacity` of `n_rows` rows, if their number is known."""
        if not n_rows:
            return cls(capacity, bound=LARGEST_KEY)
        return cls(capacity, bound=min(LARGEST_KEY, LARGEST_KEY * capacity // n_rows))

    @property
    def count(self) -> int:
        return sum(len(piece.keys) for piece in self.pieces)

    def add(
        self,
        keys: np.ndarray,
        rows: Matrix,
        weights: np.ndarray | None,
        kept: Callable[[Matrix], Matrix],
    ) -> "RowSample":
        """With its share of rows (n, d), given keys and weights (n,). It holds `kept(share)`."""
        piece = SamplePiece(keys, rows, weights).up_to(self.bound)
        if not len(piece.keys):
            return self
        piece = replace(piece, rows=kept(piece.rows))
        return self.merge(RowSample(self.capacity, self.bound, (piece,)))

    def merge(self, other: "RowSample") -> "RowSample":
        """The sample of these rows and then the other's."""
        bound = min(self.bound, other.bound)
        merged = RowSample(self.capacity, bound, self._up_to(bound) + other._up_to(bound))
        while merged.count > SLACK_FACTOR * self.capacity + SLACK_ROWS:
            bound = bound * 3 // 4
            merged = RowSample(self.capacity, bound, merged._up_to(bound))
        return merged

    def _up_to(self, bound: int) -> tuple[SamplePiece, ...]:
        if bound == self.bound:
            return self.pieces
        thinned = (piece.up_to(bound) for piece in self.pieces)
        return tuple(piece for piece in thinned if len(piece.keys))

    def batches(self) -> Iterator[Matrix]:
        """The rows (·, d), in order, with small dense pieces joined."""
        group: list[np.ndarray] = []
        for piece in self.pieces:
            rows = piece.rows
            is_dense = isinstance(rows, np.ndarray)
            if group and (not is_dense or len(group) * rows.nbytes > BATCH_BYTES):
                yield _joined(group)
                group = []
            if is_dense:
                group.append(rows)
            else:
                yield rows
        if group:
            yield _joined(group)

    def few_rows(self, count: int) -> list[Matrix]:
        """Up to this many of the rows, each as a matrix (1, d), from all over the sample."""
        keys = np.concatenate([piece.keys for piece in self.pieces])
        bound = np.sort(keys)[:count][-1]
        return [
            row_slice(piece.rows, i, i + 1)
            for piece in self.pieces
            for i in np.flatnonzero(piece.keys <= bound).tolist()
        ]

    def weights(self) -> np.ndarray:
        """The rows' weights (count,)."""
        return np.concatenate(
            [np.ones(len(p.keys)) if p.weights is None else p.weights for p in self.pieces],
            dtype=float,
        )


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
