"""The design matrix of `--remove`: a constant, and then the columns of each term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self, cast

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.regression import DesignRows, RegressionSums
from bigpca.matrices import tiles
from bigpca.readers.row_variables import RowVariable
from bigpca.readers.text import some_of
from bigpca.readers.times import as_numbers
from bigpca.steps.step import Statistic, VariablesByName, VariablesBySource
from bigpca.types import Json, Matrix

PERIODS = ("month", "dayofyear")  # numbers that name categories
LEAP_DAY = 366
MOST_CATEGORIES = 5000  # the design's own products grow with their square
TILE_ROWS = 1024  # each may have a category of its own, and so a column


@dataclass(frozen=True)
class Term:
    """An indicator for each category, or else one column: (value - centre) / spread."""

    name: str
    categories: tuple[str, ...] | None = None  # ascending
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, name: str, parts: Sequence[RowVariable]) -> Self:
        are_numbers = all(p.categories is None and p.values.dtype.kind != "M" for p in parts)
        if name in PERIODS or not are_numbers:
            categories = sorted({text for part in parts for text in _distinct(part)[0]} - {""})
            if len(categories) > MOST_CATEGORIES:
                raise InputError(
                    f"--remove {name} has {len(categories):,} categories, and the most is "
                    f"{MOST_CATEGORIES:,}. Choose a coarser label."
                )
            return cls(name, tuple(categories))
        values = np.concatenate([part.values for part in parts], dtype=float)
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        # Medians, since rows that are not fitted may hold far values, such as a mark for "unknown".
        centre = float(np.median(values))
        distances = np.abs(values[values != centre] - centre)
        return cls(name, None, centre, float(np.median(distances)) if len(distances) else 1.0)

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {text: place for place, text in enumerate(self.categories or ())}
        if self.name == "dayofyear" and str(LEAP_DAY - 1) in places:  # for a fit with no leap year
            places.setdefault(str(LEAP_DAY), places[str(LEAP_DAY - 1)])
        return places

    def entries(self, variable: RowVariable) -> tuple[np.ndarray, np.ndarray]:
        """Each row's one column (n,) among the term's, and its value there (n,)."""
        count = len(variable.values)
        if self.categories is None:
            if variable.categories is not None or not np.isfinite(variable.values).all():
                raise InputError(
                    f"--remove {self.name} needs a number for every row, and some have none."
                )
            return np.zeros(count, int), (variable.values.astype(float) - self.centre) / self.spread
        texts, places = _distinct(variable)
        if "" in texts:
            raise InputError(
                f"--remove {self.name} needs a value for every row, and some have none."
            )
        if unknown := [text for text in texts if text not in self._places]:
            raise InputError(
                f"the model has no mean for {self.name} {some_of(unknown)}: it was fitted to "
                f"only {some_of(self.categories)}.\n"
                "Fit it to rows that include those, or use --select to leave them out."
            )
        return np.array([self._places[text] for text in texts], int)[places], np.ones(count)


def _distinct(variable: RowVariable) -> tuple[list[str], np.ndarray]:
    """The values that occur as text, which is empty for an unknown one; and each row's (n,)."""
    labels, places = variable.distinct()
    values = as_numbers(labels).values  # as a result stores dates
    if variable.categories is not None:
        return values.tolist(), places
    return ["" if np.isnan(value) else f"{value:.15g}" for value in values], places


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, names: Sequence[str], variables: VariablesBySource) -> Self:
        return cls(tuple(Term.of(name, variables[name]) for name in dict.fromkeys(names)))

    @property
    def width(self) -> int:
        return 1 + sum(term.width for term in self.terms)

    def tiles(
        self, rows: Matrix, variables: VariablesByName
    ) -> Iterator[tuple[slice, Matrix, DesignRows]]:
        """As `matrices.tiles`, and each tile's rows of the design."""
        for place, tile in tiles(rows, TILE_ROWS):
            count, first = tile.shape[0], 1
            columns, values = [np.zeros(count, int)], [np.ones(count)]
            for term in self.terms:
                own_columns, own_values = term.entries(variables[term.name][place])
                columns.append(first + own_columns)
                values.append(own_values)
                first += term.width
            used, places = np.unique(columns, return_inverse=True)
            matrix = np.zeros((count, len(used)))
            matrix[np.arange(count), places] = values
            yield place, tile, DesignRows(matrix, used)

    def with_columns(self, columns: np.ndarray) -> "Design":
        """Without the categories that lack one of these columns (q,)."""
        terms, first, kept = [], 1, set(columns.tolist())
        for term in self.terms:
            categories = term.categories and tuple(
                text for place, text in enumerate(term.categories, first) if place in kept
            )
            terms.append(replace(term, categories=categories))
            first += term.width
        return Design(tuple(terms))

    def to_json(self) -> Json:
        return [
            {
                "name": t.name,
                "categories": t.categories and list(t.categories),
                "centre": t.centre,
                "spread": t.spread,
            }
            for t in self.terms
        ]

    @classmethod
    def from_json(cls, document: Json) -> Self:
        return cls(
            tuple(
                Term(
                    t["name"], t["categories"] and tuple(t["categories"]), t["centre"], t["spread"]
                )
                for t in cast(list[dict], document)
            )
        )


@dataclass(frozen=True)
class Regression(Statistic[RegressionSums]):
    """With no terms it gives each feature's mean and variance."""

    design: Design

    @property
    def vectors(self) -> int:
        return self.design.width + 2

    @property
    def other_bytes(self) -> int:
        return 8 * self.design.width**2

    def of(self, rows: Matrix, weights: np.ndarray, variables: VariablesByName) -> RegressionSums:
        parts = self.design.tiles(rows, variables)
        return reduce(
            self.merge, (RegressionSums.of(tile, weights[at], d) for at, tile, d in parts)
        )

    def merge(self, first: RegressionSums, second: RegressionSums) -> RegressionSums:
        return first.merge(second)
