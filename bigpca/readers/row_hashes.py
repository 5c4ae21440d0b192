"""Hashes of rows, which are the same in any format, dtype and order of named columns.

A row's hash is the sum of its values' bits, each times a factor of its column, modulo 2⁶⁴. That
takes about a nanosecond a value.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from bigpca.counting import GOLDEN
from bigpca.matrices import densified, tiles
from bigpca.readers.schema import Schema
from bigpca.types import Matrix

TILE_CELLS = 1 << 16  # its copies stay in the cache


class RowHashes(NamedTuple):
    """Three uint64 arrays (n,). An edit to one column leaves either `even` or `odd` as it was."""

    even: np.ndarray  # of the even columns, rounded to float32
    odd: np.ndarray
    remainder: np.ndarray  # of what that rounding has lost; 0 if nothing

    @classmethod
    def of(cls, values: Matrix, schema: Schema, weights: np.ndarray | None = None) -> Self:
        """Of rows (n, d) with their weights (n,)."""
        hashes = cls.joined(_tile_hashes(values, schema))
        if weights is None:
            return hashes
        return hashes._replace(even=hashes.even + mixed(float32_bits(weights)))

    @classmethod
    def joined(cls, parts: Iterable["RowHashes"]) -> Self:
        no_rows = [np.empty(0, np.uint64)] * 3
        return cls._make(np.concatenate(arrays) for arrays in zip(no_rows, *parts, strict=True))

    @property
    def n_rows(self) -> int:
        return len(self.even)

    @property
    def rounded(self) -> np.ndarray:
        """Of the values in float32, which a conversion to another format leaves as they were."""
        return self.even + self.odd

    @property
    def exact(self) -> np.ndarray:
        return self.rounded + self.remainder

    def head(self, n_rows: int | None) -> "RowHashes":
        return RowHashes(self.even[:n_rows], self.odd[:n_rows], self.remainder[:n_rows])


def mixed(bits: np.ndarray) -> np.ndarray:
    """A one-to-one scramble of uint64, in which every bit reaches the low ones."""
    bits = (bits ^ (bits >> np.uint64(32))) * GOLDEN
    return bits ^ (bits >> np.uint64(29))


def _tile_hashes(values: Matrix, schema: Schema) -> Iterator[RowHashes]:
    even, odd = _column_factors(schema.names, schema.n_features)
    for _, tile in tiles(values, max(1, TILE_CELLS // schema.n_features)):
        dense = densified(tile)
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = dense.astype(np.float32, copy=False)
        remainder = np.zeros(len(dense), np.uint64)
        if not np.can_cast(dense.dtype, np.float32):
            lost = rounded.astype(np.float64).view(np.uint64)
            lost ^= dense.astype(np.float64, copy=False).view(np.uint64)
            remainder = _weighted_sums(lost, even + odd)
        bits = float32_bits(rounded)
        yield RowHashes(_weighted_sums(bits, even), _weighted_sums(bits, odd), remainder)


def _weighted_sums(bits: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", bits, factors)  # for integers, twice as fast as `@`


def float32_bits(values: np.ndarray) -> np.ndarray:
    """As uint64, with one pattern for NaN and one for zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.add(values, 0, dtype=np.float32, casting="unsafe")  # which turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint32).astype(np.uint64)


@lru_cache(maxsize=2)
def _column_factors(names: tuple[str, ...] | None, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays (d,): one is 0 for the odd columns, and the other for the even ones."""
    # Named columns count by name, since a data set has them in the order of its first file.
    places = np.argsort(np.argsort(names, kind="stable")) if names else np.arange(width)
    factors = mixed(mixed(places.astype(np.uint64) + np.uint64(1))) | np.uint64(1)
    is_odd = places % 2 == 1
    return np.where(is_odd, 0, factors), np.where(is_odd, factors, 0)
