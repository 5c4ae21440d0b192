"""`--columns`, `--exclude` and masks: the model's features, taken from the input in its order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.matrices import densified, take_columns
from bigpca.steps.step import BadValue, PreparedRows, RowStep, StepSettings


class NotBlank(BadValue):
    """A value in a column that was masked on the guess that it is NaN in every row."""


@dataclass(frozen=True)
class SelectColumns(RowStep):
    columns: np.ndarray
    blank_columns: np.ndarray | None = None

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if settings.columns is None:
            return None
        return cls(settings.columns, settings.blank_columns)

    def apply(self, rows: PreparedRows) -> PreparedRows:
        if self.blank_columns is not None:
            values = densified(take_columns(rows.values, self.blank_columns))
            is_blank = np.isnan(values)
            if not is_blank.all():
                row, at = np.argwhere(~is_blank)[0]
                raise NotBlank(int(row), int(self.blank_columns[at]), float(values[row, at]))
        chosen = take_columns(rows.values, self.columns)
        return rows._replace(values=chosen, input_columns=self.columns)
