"""`--select` on a label of the rows, which leaves the others out. Readers cut the axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.options import Options
from bigpca.readers.schema import Schema
from bigpca.readers.selecting.conditions import Condition, conditions_of
from bigpca.steps.step import PreparedRows, RowStep, StepSettings


@dataclass(frozen=True)
class SelectRows(RowStep):
    conditions: tuple[Condition, ...]

    needs_rows = False  # unless a condition is on a label, which shows among the row variables

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        select = settings.options.select
        return cls(tuple(conditions_of(select))) if select else None

    @classmethod
    def row_variables(cls, options: Options, schema: Schema) -> tuple[str, ...]:
        names = (condition.name for condition in conditions_of(options.select))
        return tuple(name for name in names if name not in schema.cut.names)

    def apply(self, rows: PreparedRows) -> PreparedRows:
        chosen = np.ones(rows.values.shape[0], bool)
        for condition in self.conditions:
            if condition.name in rows.variables:  # or else it has cut the input
                chosen &= rows.variables[condition.name].meets(condition)
        return rows.keeping(chosen)
