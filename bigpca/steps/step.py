"""The two kinds of step.

A row step works on each batch of rows as it is read. A scaling step shifts or scales each feature
by an amount that follows from the moments, and so costs nothing during the first pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.matrices import is_sparse
from bigpca.linalg.moments import Moments
from bigpca.options import Options
from bigpca.types import Matrix


@dataclass(frozen=True)
class StepSettings:
    """All that a step is made from."""

    options: Options
    # What the model stores for its steps, by name. Each array has one value for each feature.
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    columns: np.ndarray | None = None  # where this input has the features; None if in place
    blank_columns: np.ndarray | None = None  # columns of this input that must be NaN in every row
    changes_values: bool = False  # a row step computes new values, which carry its rounding


class Step(ABC):
    @classmethod
    @abstractmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        """The step, or None if the settings do not ask for it."""

    def learn(self, moments: Moments) -> dict[str, np.ndarray]:
        """Arrays (d,) for the model to store, from the moments of all its rows."""
        return {}


class PreparedRows(NamedTuple):
    """A batch on its way through the row steps."""

    values: Matrix  # (kept rows, columns)
    kept: np.ndarray | None = None  # a mask over the rows as read; None if all are kept
    input_columns: np.ndarray | None = None  # where the columns came from; None if in place
    is_private: bool = False  # `values` is a float64 copy, which a step may overwrite
    missing_counts: np.ndarray | None = None  # cells dropped or filled, for each column
    blank_rows: int = 0  # left out for being NaN in every column

    def positions(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns of the stored values that a mask chooses."""
        if not is_sparse(self.values):
            rows, columns = np.nonzero(chosen)
            return rows, columns
        at = np.flatnonzero(chosen)
        return np.searchsorted(self.values.indptr, at, side="right") - 1, self.values.indices[at]

    def refuse(self, bad: np.ndarray, requirement: str | None = None) -> None:
        """Raise `BadValue` for the first of the stored values that a mask chooses, if any."""
        rows, columns = self.positions(bad)
        if len(rows):
            column = columns[0] if self.input_columns is None else self.input_columns[columns[0]]
            value = stored_values(self.values)[bad][0]
            raise BadValue(int(rows[0]), int(column), float(value), requirement)


class RowStep(Step):
    changes_values: ClassVar[bool] = False  # it computes new values, in float64
    uses_whole_row: ClassVar[bool] = False  # features that the model leaves out count in it too

    @abstractmethod
    def apply(self, rows: PreparedRows) -> PreparedRows: ...

    def units(self, before: str) -> str:
        """The units of the values that it gives, as a description."""
        return before


class ScalingStep(Step):
    @abstractmethod
    def apply(self, so_far: Standardization, moments: Moments, divisor: float) -> Standardization:
        """The mean and scale (d,) after this step. Variances are sums of squares over `divisor`."""


class BadValue(Exception):
    """A value that cannot be used, by its row in the batch and its column in the input.

    `column` is None for the row's weight. `requirement` says what a step needs of the value; it
    is None if the value is missing.
    """

    def __init__(
        self, row: int, column: int | None, value: float, requirement: str | None = None
    ) -> None:
        super().__init__(row, column, value, requirement)
        self.row, self.column, self.value, self.requirement = row, column, value, requirement


def stored_values(rows: Matrix) -> np.ndarray:
    """All the values of dense rows, or those that sparse rows store."""
    return rows.data if is_sparse(rows) else rows


def all_finite(values: np.ndarray) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return True
    if values.itemsize == 2:
        # numpy's float16 loops are slow. Without its sign, a value is finite unless its five
        # leading bits, the exponent, are all set.
        return bool((values.view(np.uint16) << 1).max() < 0xF800)
    if values.flags.forc and values.itemsize in (4, 8):
        flat = values.ravel("K")
        with np.errstate(all="ignore"):
            # BLAS reads faster than any ufunc, and `dot`, unlike `@`, lets go of the GIL.
            if np.isfinite(np.dot(flat, flat)):
                return True
    return bool(np.isfinite(values).all())  # the sum of squares may only have overflowed
