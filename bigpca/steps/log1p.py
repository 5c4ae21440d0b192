"""`--log1p`: log(1 + x), which keeps sparse rows sparse."""

from typing import Self

import numpy as np

from bigpca.linalg.matrices import as_float64
from bigpca.steps.step import PreparedRows, RowStep, StepSettings


class Log1p(RowStep):
    changes_values = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        return cls() if settings.options.log1p else None

    def units(self, before: str) -> str:
        return f"log1p({before})"

    def apply(self, rows: PreparedRows) -> PreparedRows:
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        rows = rows._replace(values=matrix, is_private=True)
        if values.size and not values.min() > -1:  # also if the minimum is NaN
            rows.refuse(np.isfinite(values) & (values <= -1), "--log1p needs values above -1")
        with np.errstate(all="ignore"):
            np.log1p(values, out=values)
        return rows
