"""`--min-nonzero`: leaving out rows that are nearly empty, such as droplets without a cell."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.matrices import is_sparse, row_sums
from bigpca.steps.step import PreparedRows, RowStep, StepSettings, all_finite, stored_values


@dataclass(frozen=True)
class MinNonzero(RowStep):
    """Missing values do not count."""

    fewest: int

    uses_whole_row = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        fewest = settings.options.min_nonzero
        return cls(fewest) if fewest else None

    def apply(self, rows: PreparedRows) -> PreparedRows:
        matrix, values = rows.values, stored_values(rows.values)
        if is_sparse(matrix) and all_finite(values) and values.all():  # as is usual
            counts = np.diff(matrix.indptr)
        else:
            counts = row_sums(matrix, ((values != 0) & np.isfinite(values)).astype(np.int32))
        return rows.keeping(counts >= self.fewest)
