"""`--missing`: what becomes of NaN and infinity.

A row that is NaN in every column is always left out. Dropping columns is a choice of features,
which `pca/missing_values.py` makes; here a value that is still missing is then an error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.linalg.moments import Moments
from bigpca.matrices import as_float64, is_sparse, row_sums
from bigpca.steps.step import PreparedRows, RowStep, StepSettings, all_finite, stored_values
from bigpca.types import MissingPolicy

FILL = "fill"  # the name under which a model stores the values that fill in
FILLING = ("mean", "iterative")  # the first round of which fills in the mean


@dataclass(frozen=True)
class HandleMissing(RowStep):
    policy: MissingPolicy = "error"
    fill: np.ndarray | None = None  # (d,); until it is known, "mean" refuses as "error" does

    needs_rows = False  # such a pass gives up if it meets a missing value

    @classmethod
    def configure(cls, settings: StepSettings) -> Self:
        policy = settings.options.missing
        return cls(policy, settings.arrays.get(FILL) if policy in FILLING else None)

    def learn(self, moments: Moments) -> dict[str, np.ndarray]:
        return {FILL: moments.mean} if self.policy == "mean" else {}

    @property
    def batch_copies(self) -> int:
        return 0 if self.policy == "error" else 1

    def may_widen(self, dtype: np.dtype) -> bool:
        return self.policy in FILLING

    def apply(self, rows: PreparedRows) -> PreparedRows:
        matrix, values = rows.values, stored_values(rows.values)
        if all_finite(values):
            return rows
        width = matrix.shape[1]
        is_blank = row_sums(matrix, np.isnan(values).astype(np.int32)) == width
        if is_sparse(matrix):
            is_missing = ~np.isfinite(values) & ~np.repeat(is_blank, np.diff(matrix.indptr))
        else:
            is_missing = ~np.isfinite(values) & ~is_blank[:, None]
        missing_rows, missing_columns = rows.positions(is_missing)

        kept = ~is_blank
        if self.policy == "drop-rows":
            kept[missing_rows] = False
        elif len(missing_rows) and self.fill is not None:
            matrix, values = as_float64(matrix, copy=not rows.is_private)
            values[is_missing] = self.fill[missing_columns]
            rows = rows._replace(is_private=True)
        else:
            rows.refuse(is_missing)

        if len(missing_rows):
            rows = rows._replace(missing_counts=np.bincount(missing_columns, minlength=width))
        n_blank = int(is_blank.sum())
        n_dropped = len(kept) - int(kept.sum()) - n_blank
        rows = rows._replace(values=matrix, blank_rows=n_blank, dropped_rows=n_dropped)
        return rows.keeping(kept)
