"""All of a model's steps together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.moments import Moments
from bigpca.options import Options
from bigpca.readers.features import Features
from bigpca.readers.schema import Schema
from bigpca.steps.missing import HandleMissing
from bigpca.steps.registry import ROW_STEPS, SCALING_STEPS
from bigpca.steps.step import PreparedRows, RowStep, ScalingStep, Step, StepSettings
from bigpca.types import Matrix

S = TypeVar("S", bound=Step)


def _configured(kinds: Iterable[type[S]], settings: StepSettings) -> tuple[S, ...]:
    steps = (kind.configure(settings) for kind in kinds)
    return tuple(step for step in steps if step is not None)


@dataclass(frozen=True)
class RowSteps:
    """The row steps for one input. This is what tasks are sent."""

    steps: tuple[RowStep, ...]

    def apply(self, values: Matrix) -> PreparedRows:
        """From rows (n, input's columns) as they are stored to the rows that are analysed."""
        rows = PreparedRows(values)
        for step in self.steps:
            rows = step.apply(rows)
        return rows

    @property
    def missing(self) -> HandleMissing | None:
        """The step that deals with missing values, if they are not simply let through."""
        return next((step for step in self.steps if isinstance(step, HandleMissing)), None)

    def letting_missing_through(self) -> "RowSteps":
        return RowSteps(tuple(step for step in self.steps if step is not self.missing))


AS_STORED = RowSteps((HandleMissing(),))  # only leaves out the rows that are NaN throughout
NO_STEPS = RowSteps(())


def uses_whole_rows(options: Options) -> bool:
    """Whether the features that a model leaves out have to be read all the same."""
    return any(step.uses_whole_row for step in _configured(ROW_STEPS, StepSettings(options)))


@dataclass(frozen=True)
class Preprocessing:
    """What a model does to rows before it projects them."""

    options: Options  # as the model stores them
    features: Features
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # see `StepSettings`

    def row_steps(
        self, columns: np.ndarray | None, blank_columns: np.ndarray | None = None
    ) -> RowSteps:
        """The row steps for an input that has the features in these columns."""
        settings = StepSettings(self.options, self.arrays, columns, blank_columns)
        return RowSteps(_configured(ROW_STEPS, settings))

    @cached_property
    def _row_steps(self) -> tuple[RowStep, ...]:
        return self.row_steps(None).steps

    @cached_property
    def changes_values(self) -> bool:
        return any(step.changes_values for step in self._row_steps)

    @cached_property
    def prepared_schema(self) -> Schema:
        """The features in their units after the row steps, which reconstructions are in."""
        schema = self.features.schema
        if not self.changes_values:
            return schema
        fields = []
        for variable in schema.fields:
            units = str(variable.attrs.get("units", "input"))
            for step in self._row_steps:
                units = step.units(units)
            # A standard name would promise the input's quantity.
            attrs = {key: value for key, value in variable.attrs.items() if key != "standard_name"}
            fields.append(replace(variable, attrs={**attrs, "units": units}))
        return replace(schema, fields=tuple(fields))

    @cached_property
    def _scaling_steps(self) -> tuple[ScalingStep, ...]:
        settings = StepSettings(self.options, self.arrays, changes_values=self.changes_values)
        return _configured(SCALING_STEPS, settings)

    def covariance(self, moments: Moments) -> Covariance:
        """The covariance after the scaling steps, of rows that have these moments."""
        if not np.isfinite(moments.diagonal.sum()):
            raise InputError("the values are too large: their squares overflow. Scale them down.")
        # `partial_fit` may begin with a single row, which has no variance to divide.
        divisor = max(moments.weight - self.options.ddof, 0) or 1.0
        standardization = Standardization.unit(len(moments.origin))
        for step in self._scaling_steps:
            standardization = step.apply(standardization, moments, divisor)
        return Covariance(moments, standardization, divisor, is_centred=not self.options.no_center)

    def learning_from(self, moments: Moments) -> "Preprocessing":
        """With what the steps take from the moments of all the model's rows."""
        learned: dict[str, np.ndarray] = {}
        for step in (*self._row_steps, *self._scaling_steps):
            learned |= step.learn(moments)
        return replace(self, arrays={**self.arrays, **learned}) if learned else self

    def with_nodata(self, values: tuple[float, ...]) -> "Preprocessing":
        if values == self.options.nodata:
            return self
        return replace(self, options=replace(self.options, nodata=values))

    def masking(self, dropped: np.ndarray) -> "Preprocessing":
        """Without the active features that a mask (d,) chooses."""
        arrays = {name: values[~dropped] for name, values in self.arrays.items()}
        return replace(self, features=self.features.masking(dropped), arrays=arrays)
