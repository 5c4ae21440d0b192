"""`--normalize-total` and `--normalize-l2`: each row divided by its own size."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from bigpca.matrices import as_float64, is_sparse, row_sums
from bigpca.steps.median_total import MEDIAN_TOTAL, Totals, TotalsOfRows
from bigpca.steps.step import (
    Learned,
    LearningStep,
    PreparedRows,
    RowStep,
    StepSettings,
    VariablesBySource,
    all_finite,
)
from bigpca.types import Matrix


class _Normalize(RowStep):
    """Missing values stay missing and do not count. A row of zeros stays as it is."""

    changes_values = uses_whole_row = True

    @abstractmethod
    def divisors(self, rows: Matrix, values: np.ndarray) -> np.ndarray:
        """What to divide each row by (n,), given the rows' stored values."""

    def apply(self, rows: PreparedRows) -> PreparedRows:
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        with np.errstate(all="ignore"):
            present = values if all_finite(values) else np.where(np.isfinite(values), values, 0)
            divisors = self.divisors(matrix, present)
            divisors[divisors == 0] = 1
            if is_sparse(matrix):
                values /= np.repeat(divisors, np.diff(matrix.indptr))
            else:
                values /= divisors[:, None]
        return rows._replace(values=matrix, is_private=True)


@dataclass(frozen=True)
class NormalizeTotal(_Normalize, LearningStep[TotalsOfRows, Totals]):
    total: float  # NaN until the median is known
    bounds: tuple[float, ...] = ()  # of the median, if a pass has found only those

    flag = "--normalize-total median"
    shares_pass = False

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        total = settings.options.normalize_total
        if total != "median":
            return cls(total) if total else None
        known = cast(float | list[float], settings.constants.get(MEDIAN_TOTAL, []))
        return cls(math.nan, tuple(known)) if isinstance(known, list) else cls(known)

    @property
    def is_pending(self) -> bool:
        return math.isnan(self.total)

    def statistic(self, variables: VariablesBySource) -> TotalsOfRows:
        return TotalsOfRows(*self.bounds)

    def learned(self, statistic: TotalsOfRows, totals: Totals) -> Learned:
        return totals.median()

    def divisors(self, rows: Matrix, values: np.ndarray) -> np.ndarray:
        return row_sums(rows, values) / self.total

    def units(self, before: str) -> str:
        return f"parts per {self.total:g} of the row's total"


class NormalizeL2(_Normalize):
    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        return cls() if settings.options.normalize_l2 else None

    def divisors(self, rows: Matrix, values: np.ndarray) -> np.ndarray:
        return np.sqrt(row_sums(rows, values**2))

    def units(self, before: str) -> str:
        return "share of the row's norm"
