"""The kinds of step.

A row step works on each batch of rows as it is read. Some must first learn from all the rows, in a
pass before the fit. A scaling step shifts or scales each feature by an amount that follows from the
moments, and so costs nothing during the first pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments
from bigpca.matrices import is_sparse
from bigpca.options import Options
from bigpca.readers.row_variables import RowVariable
from bigpca.readers.schema import Schema
from bigpca.types import Json, Matrix

T = TypeVar("T")
S = TypeVar("S", bound="Statistic[Any]")

VariablesByName: TypeAlias = Mapping[str, RowVariable]  # of some rows
VariablesBySource: TypeAlias = Mapping[str, Sequence[RowVariable]]  # of a data set
NO_VARIABLES: VariablesByName = {}


@dataclass(frozen=True)
class StepSettings:
    """All that a step is made from."""

    options: Options
    # What the model stores for its steps, by name. An array's last axis is the features'.
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, Json] = field(default_factory=dict)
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
    dropped_rows: int = 0  # left out for their missing values
    variables: VariablesByName = NO_VARIABLES  # of the kept rows

    def keeping(self, chosen: np.ndarray) -> "PreparedRows":
        """Without the rows that a mask (kept rows,) does not choose. Their outputs will be NaN."""
        if chosen.all():
            return self
        kept = chosen
        if self.kept is not None:
            kept = self.kept.copy()
            kept[self.kept] = chosen
        variables = {name: variable[chosen] for name, variable in self.variables.items()}
        return self._replace(values=self.values[chosen], kept=kept, variables=variables)

    def row_as_read(self, row: int) -> int:
        """The place in the batch of one of the kept rows."""
        return int(row if self.kept is None else np.flatnonzero(self.kept)[row])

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
            raise BadValue(self.row_as_read(rows[0]), int(column), float(value), requirement)


class RowStep(Step):
    changes_values: ClassVar[bool] = False  # it computes new values, in float64
    uses_whole_row: ClassVar[bool] = False  # features that the model leaves out count in it too
    makes_dense: ClassVar[bool] = False  # sparse rows come out of it dense
    needs_rows: ClassVar[bool] = True  # a pass that reads by columns could not stand in for it

    @classmethod
    def row_variables(cls, options: Options, schema: Schema) -> tuple[str, ...]:
        """The times and labels that it needs in `PreparedRows.variables`, for such an input."""
        return ()

    @abstractmethod
    def apply(self, rows: PreparedRows) -> PreparedRows: ...

    @property
    def batch_copies(self) -> int:
        """For planning: the copies that it may make. Steps that change values share two more."""
        return 0

    def may_widen(self, dtype: np.dtype) -> bool:
        """For planning: whether it may give rows of this dtype a wider one."""
        return self.changes_values

    def units(self, before: str) -> str:
        """The units of the values that it gives, as a description."""
        return before


class Statistic(ABC, Generic[T]):
    """Something that is summed over all the rows, as a value of the type T. Hashable."""

    @property
    def vectors(self) -> int:
        """The size of a value, in float64 vectors (d,)."""
        return 8

    @property
    def other_bytes(self) -> int:
        """Of a value, whatever d is."""
        return 0

    @abstractmethod
    def of(self, rows: Matrix, weights: np.ndarray, variables: VariablesByName) -> T:
        """Of one or more rows (n, d), with weights (n,) above 0."""

    @abstractmethod
    def merge(self, first: T, second: T) -> T: ...


class Learned(NamedTuple):
    """What a model is to store for a step; see `StepSettings`."""

    arrays: Mapping[str, np.ndarray] = {}
    constants: Mapping[str, Json] = {}
    chosen: np.ndarray | None = None  # a mask (d,) of the features that it is to keep


class LearningStep(RowStep, Generic[S, T]):
    """A row step that can be taken only once it has learned from a statistic of all the rows."""

    flag: ClassVar[str]  # for messages
    shares_pass: ClassVar[bool] = True  # or else it has to be taken before later steps can learn
    stores: ClassVar[tuple[str, ...]] = ()  # the arrays that other fills of the gaps would change

    @property
    @abstractmethod
    def is_pending(self) -> bool:
        """Whether it has still to learn."""

    @abstractmethod
    def statistic(self, variables: VariablesBySource) -> S:
        """What it wants of the rows, as the steps before it leave them."""

    @abstractmethod
    def learned(self, statistic: S, value: T, /) -> Learned:
        """If that leaves it pending, it gets another pass."""

    def width_after(self, width: int) -> int:
        """How many of so many features it will leave, for planning."""
        return width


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
