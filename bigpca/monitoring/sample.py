"""A bounded, evenly spread sample of rows, which sets the control limits."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
ALL = 2**64 - 1


def row_keys(first: int, count: int) -> np.ndarray:
    """Multiples of the golden ratio. Those below any bound are even but have no period."""
    keys = np.arange(first, first + count, dtype=np.uint64)
    keys *= GOLDEN
    return keys


@dataclass(frozen=True)
class Piece:
    keys: np.ndarray
    rows: Any
    weights: np.ndarray | None

    def below(self, bound: int) -> "Piece":
        if bound == ALL:
            return Piece(self.keys, self.rows.copy(), copy(self.weights))
        chosen = np.flatnonzero(self.keys <= np.uint64(bound))
        weights = None if self.weights is None else self.weights[chosen]
        return Piece(self.keys[chosen], self.rows[chosen], weights)


@dataclass(frozen=True)
class RowSample:
    """The rows whose key is at most `bound`, in order. It does not depend on the chunking."""

    capacity: int
    bound: int
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def empty(cls, capacity: int, n_rows: int | None) -> "RowSample":
        return cls(capacity, min(ALL, ALL * capacity // n_rows) if n_rows else ALL)

    @property
    def count(self) -> int:
        return sum(len(piece.keys) for piece in self.pieces)

    def add(
        self, keys: np.ndarray, rows: Any, weights: np.ndarray | None, kept: Any
    ) -> "RowSample":
        """`kept` is a function that gives what to keep of the chosen rows."""
        piece = Piece(keys, rows, weights).below(self.bound)
        if not len(piece.keys):
            return self
        return self.merge(
            RowSample(self.capacity, self.bound, (replace(piece, rows=kept(piece.rows)),))
        )

    def merge(self, other: "RowSample") -> "RowSample":
        bound = min(self.bound, other.bound)
        merged = RowSample(self.capacity, bound, self._thinned(bound) + other._thinned(bound))
        while merged.count > 1.25 * self.capacity + 64:  # only if the length was unknown
            bound = bound * 3 // 4
            merged = RowSample(self.capacity, bound, merged._thinned(bound))
        return merged

    def _thinned(self, bound: int) -> tuple[Piece, ...]:
        if bound == self.bound:
            return self.pieces
        return tuple(p for p in (piece.below(bound) for piece in self.pieces) if len(p.keys))

    def batches(self) -> Iterator[Any]:
        """The rows, with small dense pieces joined."""
        group: list[np.ndarray] = []
        for piece in self.pieces:
            if not isinstance(piece.rows, np.ndarray):
                yield piece.rows
                continue
            group.append(piece.rows)
            if len(group) * piece.rows.nbytes > 1 << 20 or piece is self.pieces[-1]:
                yield group[0] if len(group) == 1 else np.concatenate(group)
                group = []

    def weights(self) -> np.ndarray | None:
        parts = [piece.weights for piece in self.pieces if piece.weights is not None]
        return np.concatenate(parts) if parts else None

    def rising(self) -> np.ndarray:
        """The dense columns that never fall and mostly rise, as timestamps and row numbers do."""
        columns = np.arange(self.pieces[0].rows.shape[1])
        rises, last = np.zeros(len(columns)), self.pieces[0].rows[:1]
        for piece in self.pieces:
            rows = np.concatenate([last[:, columns], piece.rows[:, columns]])
            steps = np.diff(rows.astype(np.float64), axis=0)
            rises[columns] += (steps > 0).sum(axis=0)
            columns, last = columns[(steps >= 0).all(axis=0)], piece.rows[-1:]
        return columns[rises[columns] > max(10, self.count / 2)]
