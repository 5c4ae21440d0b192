"""`--remove`: each feature less its least-squares fit on the rows' times or labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.regression import RegressionSums
from bigpca.matrices import densified
from bigpca.options import Options
from bigpca.readers.schema import Schema
from bigpca.steps.design import Design, Regression
from bigpca.steps.missing import FILL
from bigpca.steps.step import (
    Learned,
    LearningStep,
    PreparedRows,
    RowStep,
    StepSettings,
    VariablesByName,
    VariablesBySource,
)
from bigpca.types import Matrix

# The names under which a model stores its design and its coefficients (p, d).
DESIGN, COEFFICIENTS = "removed_terms", "removed"


@dataclass(frozen=True)
class Removed:
    """What has been taken from the rows: the design times the coefficients (p, d)."""

    design: Design
    coefficients: np.ndarray

    @classmethod
    def stored(cls, settings: StepSettings, name: str = COEFFICIENTS) -> Self | None:
        if name not in settings.arrays:
            return None
        return cls(Design.from_json(settings.constants[DESIGN]), settings.arrays[name])

    def of(self, rows: Matrix, variables: VariablesByName) -> np.ndarray:
        """What it takes (n, d) from rows with these times and labels."""
        fitted = np.empty((rows.shape[0], self.coefficients.shape[1]))
        for place, _, design in self.design.tiles(rows, variables):
            is_whole = len(design.columns) == len(self.coefficients)
            used = self.coefficients if is_whole else self.coefficients[design.columns]
            np.matmul(design.values, used, out=fitted[place])
        return fitted


@dataclass(frozen=True)
class Remove(LearningStep[Regression, RegressionSums]):
    names: tuple[str, ...]
    removed: Removed | None

    flag = "--remove"
    stores = (COEFFICIENTS,)
    changes_values = makes_dense = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        names = settings.options.remove
        return cls(names, Removed.stored(settings)) if names else None

    @classmethod
    def row_variables(cls, options: Options, schema: Schema) -> tuple[str, ...]:
        return options.remove

    @property
    def is_pending(self) -> bool:
        return self.removed is None

    def statistic(self, variables: VariablesBySource) -> Regression:
        return Regression(Design.of(self.names, variables))

    def learned(self, statistic: Regression, sums: RegressionSums) -> Learned:
        design, solution = statistic.design.with_columns(sums.columns), sums.solve()
        if solution.rank >= sums.count:
            raise InputError(
                f"--remove {' and '.join(self.names)} fits all {sums.count:,} rows exactly, so "
                "nothing is left to analyse.\nRemove less, or give more rows."
            )
        # The model's own mean will be the residuals', which is no fill for a gap in the input.
        arrays = {COEFFICIENTS: solution.coefficients, FILL: sums.mean}
        return Learned(arrays, {DESIGN: design.to_json()})

    def apply(self, rows: PreparedRows) -> PreparedRows:
        assert self.removed is not None
        residuals = self.removed.of(rows.values, rows.variables)
        np.subtract(densified(rows.values), residuals, out=residuals)
        return rows._replace(values=residuals, is_private=True)


@dataclass(frozen=True)
class AppendDesign(RowStep):
    """For scores (n, k): the design's p columns after them, so that one product undoes both."""

    design: Design

    @classmethod
    def configure(cls, settings: StepSettings) -> None:
        return None  # no model takes this step

    def apply(self, rows: PreparedRows) -> PreparedRows:
        count, k = rows.values.shape
        joined = np.zeros((count, k + self.design.width))
        for place, scores, design in self.design.tiles(rows.values, rows.variables):
            joined[place, :k] = densified(scores)
            joined[place, k + design.columns] = design.values
        return rows._replace(values=joined)
