"""Distributions of Q and T² in a few numbers each, which can be pooled without the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.monitoring.gaussian import LARGEST_EXPONENT

BINS = 32  # each then holds about a fifth of what lies above it, at the usual alpha
DEEPEST_SHARE = 0.1  # of alpha: the highest bin holds this share of the rows
EXTRAPOLATED_SHARE = 1 / 3  # of too few rows; the highest tell how fast the tail falls


def bin_edges(alpha: float) -> np.ndarray:
    """The shares of rows (BINS,) that lie in or above each bin, from the highest bin down."""
    return np.geomspace(DEEPEST_SHARE * alpha, 1, BINS)


@dataclass(frozen=True)
class Digest:
    """For each statistic and cut, p values and the share of the rows that each stands for."""

    values: np.ndarray  # (2, c, p)
    shares: np.ndarray  # (2, c, p), which sum to 1 over p

    @classmethod
    def of(cls, statistics: np.ndarray, weights: np.ndarray) -> "Digest":
        """Of rows with these statistics (2, c, n) and weights (n,)."""
        return cls(statistics, np.broadcast_to(weights / weights.sum(), statistics.shape))

    @classmethod
    def pooled(cls, digests: Sequence["Digest"], weights: Sequence[float]) -> "Digest":
        shares = [d.shares * (w / sum(weights)) for d, w in zip(digests, weights, strict=True)]
        return cls(np.concatenate([d.values for d in digests], -1), np.concatenate(shares, -1))

    def times(self, factors: np.ndarray) -> "Digest":
        """With each statistic at each cut scaled by its factor (2, c)."""
        return Digest(self.values * factors[..., None], self.shares)

    def compressed(self, alpha: float) -> "Digest":
        """To the means of `BINS` bins, highest first, which are finest in the upper tail.

        As in a t-digest no value is split between bins, so doing it again blurs nothing.
        """
        edges = bin_edges(alpha)[:-1]
        values, shares = np.zeros((2, *self.values.shape[:2], BINS))
        for line in np.ndindex(self.values.shape[:2]):
            order = np.argsort(-self.values[line])
            sorted_shares = self.shares[line][order]
            bins = np.searchsorted(edges, sorted_shares.cumsum() - sorted_shares / 2)
            shares[line] = np.bincount(bins, sorted_shares, BINS)
            values[line] = np.bincount(bins, sorted_shares * self.values[line][order], BINS)
        return Digest(np.divide(values, shares, out=values, where=shares > 0), shares)

    def upper_limits(self, alpha: float, n: float) -> np.ndarray:
        """What a fresh row passes with chance alpha (2, c), if the digest is of n rows."""
        # A fresh row passes the r-th highest of n with chance r / (n + 1). A count of r is
        # uncertain by its root, and the limit errs on the wide side by about that.
        rank = alpha * (n + 1)
        rank = max(rank / (1 + rank**-0.5), min(rank, 0.5))
        digest, limits = self.compressed(alpha), np.zeros(self.values.shape[:2])
        for line in np.ndindex(limits.shape):
            is_used = digest.shares[line] > 0
            values, shares = digest.values[line][is_used], digest.shares[line][is_used]
            if rank < 1:
                limits[line] = _beyond_the_highest(values, shares, rank)
            else:
                ranks = n * (shares.cumsum() - shares / 2)
                limits[line] = np.interp(np.log(rank - 0.5), np.log(ranks), values)
        return limits


def _beyond_the_highest(values: np.ndarray, shares: np.ndarray, rank: float) -> float:
    """The value of a rank below 1, from descending values (p,) and their shares (p,).

    The tail is taken to be a power law, the heaviest of the usual kinds, with Hill's exponent.
    """
    count = max(1, int(np.searchsorted(shares.cumsum(), EXTRAPOLATED_SHARE, side="right")))
    if count >= len(values) or values[count] <= 0:
        return float(values[0])
    exponent = np.average(np.log(values[:count] / values[count]), weights=shares[:count])
    exponent *= 1 + count**-0.5  # its own standard error
    return float(values[0] * np.exp(min(-exponent * np.log(rank), LARGEST_EXPONENT)))
