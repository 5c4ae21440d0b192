"""`--nodata`: values that stand for a missing one, such as -9999."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import float_type
from bigpca.matrices import is_sparse
from bigpca.steps.step import PreparedRows, RowStep, StepSettings, stored_values


@dataclass(frozen=True)
class MarkNodata(RowStep):
    """They become NaN, which `--missing` then deals with."""

    values: tuple[float, ...]

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        values = {form for value in settings.options.nodata for form in _forms(value)}
        return cls(tuple(sorted(values))) if values else None

    @property
    def batch_copies(self) -> int:
        return 1

    def may_widen(self, dtype: np.dtype) -> bool:
        return dtype.kind != "f"  # integers have no NaN

    def apply(self, rows: PreparedRows) -> PreparedRows:
        if is_sparse(rows.values) and 0 in self.values:
            raise InputError("--nodata 0 would make all that a sparse matrix leaves out missing.")
        stored = stored_values(rows.values)
        is_nodata = np.zeros(stored.shape, bool)
        for value in self.values:
            with np.errstate(over="ignore"):
                # A Python float is rounded to the array's precision, as it was when it was stored.
                is_nodata |= stored == value
        if not is_nodata.any():
            return rows
        marked = rows.values.astype(float_type(stored.dtype))
        stored_values(marked)[is_nodata] = np.nan
        return rows._replace(values=marked)


def _forms(value: float) -> tuple[float, ...]:
    """A mark such as -999.9 is another number once it has been stored as float32 and widened."""
    is_integer = value.is_integer() and abs(value) < 2**53  # the input may tell it from the next
    with np.errstate(over="ignore", under="ignore"):
        rounded = float(np.float32(value))
    return (value,) if is_integer or not 0 < abs(rounded) < np.inf else (value, rounded)
