"""The median of the rows' sums, for `--normalize-total median`.

Counts have few distinct sums, so one pass can tally them all. Other values may have a sum for each
row. Those are tallied in bins, and the next pass looks only within the bins that hold the median.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.matrices import as_float64, row_sums
from bigpca.steps.step import Learned, Statistic, VariablesByName
from bigpca.types import Matrix

# The name under which a model stores it. Between passes it is the two bounds that it lies within.
MEDIAN_TOTAL = "median_total"
MOST_TOTALS = 1 << 17  # 2 MB, with their weights


class Totals(NamedTuple):
    values: np.ndarray  # (m,) distinct and ascending
    weights: np.ndarray  # (m,) of the rows that have each
    dropped_bits: int  # the values' last ones are set to 0, so that each stands for a bin

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, dropped_bits: int = 0) -> "Totals":
        """Of float64 sums (n,) above 0, whose bits are in the same order as they are."""
        while True:
            bits = values.view(np.int64) >> dropped_bits << dropped_bits
            bits, places = np.unique(bits, return_inverse=True)
            values, weights = bits.view(np.float64), np.bincount(places, weights)
            if len(values) <= MOST_TOTALS:
                return cls(values, weights, dropped_bits)
            dropped_bits += 4

    def median(self) -> Learned:
        """Of the rows that are not empty, as in scanpy."""
        if not len(self.values):
            raise InputError("--normalize-total median found no row with a sum above 0.")
        below = np.cumsum(self.weights)
        middle = self.values[[np.searchsorted(below, below[-1] / 2, s) for s in ("left", "right")]]
        if not self.dropped_bits:
            return Learned(constants={MEDIAN_TOTAL: float(middle.mean())})
        middle.view(np.int64)[1] += 1 << self.dropped_bits  # the end of the upper bin
        return Learned(constants={MEDIAN_TOTAL: middle.tolist()})


@dataclass(frozen=True)
class TotalsOfRows(Statistic[Totals]):
    """Sums beyond the bounds count as the bounds, which leaves a median within them as it is."""

    lowest: float = 0.0
    highest: float = np.inf

    @property
    def other_bytes(self) -> int:
        return 16 * MOST_TOTALS

    def of(self, rows: Matrix, weights: np.ndarray, variables: VariablesByName) -> Totals:
        matrix, values = as_float64(rows)
        totals = row_sums(matrix, np.nan_to_num(values, copy=False, posinf=0, neginf=0))
        return Totals.of(totals[totals > 0].clip(self.lowest, self.highest), weights[totals > 0])

    def merge(self, first: Totals, second: Totals) -> Totals:
        return Totals.of(
            np.concatenate([first.values, second.values]),
            np.concatenate([first.weights, second.weights]),
            max(first.dropped_bits, second.dropped_bits),
        )
