"""The median of the rows' sums, for `--normalize-total median`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.matrices import as_float64, row_sums
from bigpca.steps.step import Learned, Statistic, VariablesByName
from bigpca.types import Matrix

MEDIAN_TOTAL = "median_total"  # the name under which a model stores it


class Totals(NamedTuple):
    """Counts have few distinct sums, so this is exact and still small."""

    values: np.ndarray  # (m,) distinct, ascending and above 0
    weights: np.ndarray  # (m,) of the rows that have each

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Totals":
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(places, weights))

    def median(self) -> Learned:
        """Of the rows that are not empty, as in scanpy."""
        if not len(self.values):
            raise InputError("--normalize-total median found no row with a sum above 0.")
        below = np.cumsum(self.weights)
        middle = [np.searchsorted(below, below[-1] / 2, side) for side in ("left", "right")]
        return Learned(constants={MEDIAN_TOTAL: float(self.values[middle].mean())})


@dataclass(frozen=True)
class TotalsOfRows(Statistic[Totals]):
    def of(self, rows: Matrix, weights: np.ndarray, variables: VariablesByName) -> Totals:
        matrix, values = as_float64(rows)
        totals = row_sums(matrix, np.nan_to_num(values, copy=False, posinf=0, neginf=0))
        return Totals.of(totals[totals > 0], weights[totals > 0])

    def merge(self, first: Totals, second: Totals) -> Totals:
        return Totals.of(*map(np.concatenate, zip(first, second, strict=True)))
