"""All of a model's steps together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeGuard, TypeVar

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import SQUARES_OVERFLOW
from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.moments import Moments
from bigpca.options import Options
from bigpca.readers.features import Features
from bigpca.readers.schema import Schema
from bigpca.steps.missing import HandleMissing
from bigpca.steps.registry import ROW_STEPS, SCALING_STEPS
from bigpca.steps.step import (
    NO_VARIABLES,
    Learned,
    LearningStep,
    PreparedRows,
    RowStep,
    ScalingStep,
    Step,
    StepSettings,
    VariablesByName,
)
from bigpca.types import Json, Matrix

S = TypeVar("S", bound=Step)


def _configured(kinds: Iterable[type[S]], settings: StepSettings) -> tuple[S, ...]:
    steps = (kind.configure(settings) for kind in kinds)
    return tuple(step for step in steps if step is not None)


def _is_pending(step: RowStep) -> TypeGuard[LearningStep[Any, Any]]:
    return isinstance(step, LearningStep) and step.is_pending


@dataclass(frozen=True)
class RowSteps:
    """The row steps for one input. This is what tasks are sent."""

    steps: tuple[RowStep, ...]
    dense_width: int = 0  # of the rows, if the steps make sparse ones dense

    def apply(self, values: Matrix, variables: VariablesByName = NO_VARIABLES) -> PreparedRows:
        """From rows (n, input's columns) as they are stored to the rows that are analysed."""
        rows = PreparedRows(values, variables=variables)
        for step in self.steps:
            rows = step.apply(rows)
        return rows

    @property
    def missing(self) -> HandleMissing | None:
        """The step that deals with missing values, if they are not simply let through."""
        return next((step for step in self.steps if isinstance(step, HandleMissing)), None)

    def letting_missing_through(self) -> "RowSteps":
        return replace(self, steps=tuple(step for step in self.steps if step is not self.missing))


AS_STORED = RowSteps((HandleMissing(),))  # only leaves out the rows that are NaN throughout
NO_STEPS = RowSteps(())


def uses_whole_rows(options: Options) -> bool:
    """Whether the features that a model leaves out have to be read all the same."""
    return any(step.uses_whole_row for step in _configured(ROW_STEPS, StepSettings(options)))


def row_variables(options: Options, schema: Schema) -> list[str]:
    """The names of the times and labels that the steps need of such an input's rows."""
    return list(
        dict.fromkeys(name for kind in ROW_STEPS for name in kind.row_variables(options, schema))
    )


@dataclass(frozen=True)
class Preprocessing:
    """What a model does to rows before it projects them."""

    options: Options  # as the model stores them
    features: Features
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # see `StepSettings`
    constants: Mapping[str, Json] = field(default_factory=dict)

    def settings(
        self, columns: np.ndarray | None = None, blank_columns: np.ndarray | None = None
    ) -> StepSettings:
        return StepSettings(self.options, self.arrays, self.constants, columns, blank_columns)

    def row_steps(
        self, columns: np.ndarray | None, blank_columns: np.ndarray | None = None
    ) -> RowSteps:
        """The row steps for an input that has the features in these columns.

        While some have still to learn, it is those before the first of them.
        """
        configured = self._row_steps
        if columns is not None:
            configured = _configured(ROW_STEPS, self.settings(columns, blank_columns))
        steps = tuple(takewhile(lambda step: not _is_pending(step), configured))
        makes_dense = any(step.makes_dense for step in steps)
        return RowSteps(steps, int(self.features.active.sum()) if makes_dense else 0)

    @cached_property
    def _row_steps(self) -> tuple[RowStep, ...]:
        return _configured(ROW_STEPS, self.settings())

    @cached_property
    def pending_steps(self) -> list[LearningStep[Any, Any]]:
        return list(filter(_is_pending, self._row_steps))

    @property
    def learning_passes(self) -> list[list[LearningStep[Any, Any]]]:
        """The pending steps, by the pass in which they learn."""
        passes: list[list[LearningStep[Any, Any]]] = []
        for step in self.pending_steps:
            if not passes or not passes[-1][-1].shares_pass:
                passes.append([])
            passes[-1].append(step)
        return passes

    @property
    def learned_flags(self) -> list[str]:
        """The options whose steps keep what they learned when rows are added."""
        unlearned = replace(self, arrays={}, constants={})
        return [step.flag for step in unlearned.pending_steps]

    @cached_property
    def width(self) -> int:
        """Of the analysed rows, once every step has learned."""
        width = int(np.count_nonzero(self.features.active))
        for step in self.pending_steps:
            width = step.width_after(width)
        return width

    @property
    def needs_rows(self) -> bool:
        """Whether the analysed values are anything but some of the stored columns."""
        return any(step.needs_rows for step in self._row_steps)

    @property
    def makes_dense(self) -> bool:
        return any(step.makes_dense for step in self._row_steps)

    def batch_copies(self, schema: Schema) -> int:
        """The most float64 copies of a batch that the row steps hold, for such an input."""
        copies = sum(step.batch_copies for step in self._row_steps)
        if not self.features.is_whole or self.width != schema.n_features:
            copies = max(copies, 1)
        if self.changes_values:
            copies += 2
        if any(step.may_widen(schema.dtype) for step in self._row_steps):
            copies = max(copies, 2)  # from which on the plan takes the rows for float64
        return copies

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.arrays.values())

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
        settings = replace(self.settings(), changes_values=self.changes_values)
        return _configured(SCALING_STEPS, settings)

    def covariance(self, moments: Moments) -> Covariance:
        """The covariance after the scaling steps, of rows that have these moments."""
        if not np.isfinite(moments.diagonal.sum()):
            raise InputError(SQUARES_OVERFLOW)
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
            if isinstance(step, RowStep) and step.changes_values:
                learned.clear()  # the moments are not of the values that the earlier steps saw
            learned |= step.learn(moments)
        return replace(self, arrays={**self.arrays, **learned}) if learned else self

    def knowing(self, *lessons: Learned) -> "Preprocessing":
        """With what some steps have learned from the same rows."""
        arrays, constants, features = dict(self.arrays), dict(self.constants), self.features
        for lesson in lessons:
            arrays |= lesson.arrays
            constants |= lesson.constants
        for chosen in (lesson.chosen for lesson in lessons if lesson.chosen is not None):
            arrays = {name: values[..., chosen] for name, values in arrays.items()}
            features = features.narrowed_to(chosen)
        return replace(self, features=features, arrays=arrays, constants=constants)

    def forgetting(self) -> "Preprocessing":
        """With those steps pending again whose lessons depend on how the gaps were filled."""
        steps = [step for step in self._row_steps if isinstance(step, LearningStep)]
        names = {name for step in steps for name in step.stores}
        return replace(self, arrays={n: a for n, a in self.arrays.items() if n not in names})

    def has_learned_as(self, other: "Preprocessing", order: np.ndarray) -> bool:
        """Whether `other`, with our features in this order (d,), gives rows the same values."""
        steps = [step for step in self._row_steps if isinstance(step, LearningStep)]
        return self.constants == other.constants and all(
            np.allclose(self.arrays[name], other.arrays[name][..., order], rtol=1e-9, atol=0)
            for step in steps
            for name in step.stores
        )

    def for_input(self, options: Options) -> "Preprocessing":
        """Other data may mark its missing values in its own way, and has its own choice of rows."""
        own = replace(self.options, nodata=options.nodata, select=options.select)
        return self if own == self.options else replace(self, options=own)

    def masking(self, dropped: np.ndarray) -> "Preprocessing":
        """Without the active features that a mask (d,) chooses."""
        arrays = {name: values[..., ~dropped] for name, values in self.arrays.items()}
        return replace(self, features=self.features.masking(dropped), arrays=arrays)
