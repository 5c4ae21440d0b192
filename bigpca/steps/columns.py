"""`--columns`, `--exclude` and masks: the model's features, taken from the input in its order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.linalg.matrices import densified, is_sparse
from bigpca.steps.step import BadValue, PreparedRows, RowStep, StepSettings
from bigpca.types import Matrix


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
            values = densified(_take(rows.values, self.blank_columns))
            is_blank = np.isnan(values)
            if not is_blank.all():
                row, at = np.argwhere(~is_blank)[0]
                raise NotBlank(int(row), int(self.blank_columns[at]), float(values[row, at]))
        return rows._replace(values=_take(rows.values, self.columns), input_columns=self.columns)


def _take(rows: Matrix, columns: np.ndarray) -> Matrix:
    if is_sparse(rows):
        chosen = rows[:, columns]
        chosen.sort_indices()
        return chosen
    if rows.flags.c_contiguous:  # "clip" skips the bounds check, which makes `take` the faster
        return rows.take(columns, axis=1, mode="clip")
    return rows[:, columns]
