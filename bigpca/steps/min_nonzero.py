"""`--min-nonzero`: leaving out rows that are nearly empty, such as droplets without a cell."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.linalg.matrices import row_sums
from bigpca.steps.step import PreparedRows, RowStep, StepSettings, stored_values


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
        values = stored_values(rows.values)
        is_nonzero = (values != 0) & np.isfinite(values)
        return rows.keeping(row_sums(rows.values, is_nonzero.astype(np.int32)) >= self.fewest)
