"""Which columns of numbers are labels, judged once for all the tables of a data set.

The evidence is the data set's first rows, however they are spread over files. So every file gets
the same verdict, and only the first few are looked into.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.label_rules import ValueTest, follow_a_calendar, label_test

FirstValues: TypeAlias = Callable[[int], np.ndarray]
"""Reads a column's first n values, or all if there are fewer, with NaN for missing numbers."""
Opened = TypeVar("Opened")

FIRST_ROWS = 32  # enough to judge most columns by
MOST_ROWS = 1000  # for one that seldom changes there, or seems to count the rows
FEWEST_DISTINCT = 4  # among the first rows, to judge by them
FEWEST_COUNTED_ROWS = 20  # in a shorter table, a count may be chance or a worked example
# Each look costs a read. In a table of many counts, a row number stands near an edge.
EDGE_COLUMNS = 64


@dataclass
class _Evidence:
    """A column's first values, as far as they are needed and the tables so far hold them."""

    test: ValueTest | None  # None if its name is no label's
    holds_integers: bool
    values: np.ndarray = field(default_factory=lambda: np.empty(0))

    def read_on(self, first_values: FirstValues) -> None:
        """Add from the next table."""
        earlier = self.values
        for n_rows in (FIRST_ROWS, MOST_ROWS):
            if len(self.values) < n_rows <= self._rows_needed():
                more = first_values(n_rows - len(earlier))
                self.values = np.concatenate([earlier, more], dtype=np.float64)
                if len(self.values) < n_rows:
                    return

    def is_complete(self) -> bool:
        return len(self.values) >= self._rows_needed()

    def _rows_needed(self) -> int:
        first = self.values[:FIRST_ROWS]
        if self.test and len(np.unique(first[np.isfinite(first)])) < FEWEST_DISTINCT:
            return MOST_ROWS
        if len(first) == FIRST_ROWS and self._is_regular(first) and not self._passes_test(first):
            return MOST_ROWS
        return FIRST_ROWS

    def _is_regular(self, values: np.ndarray) -> bool:
        return self._counts(values) or follow_a_calendar(values)

    def _counts(self, values: np.ndarray) -> bool:
        return self.holds_integers and bool((np.diff(values) == 1).all())

    def _passes_test(self, values: np.ndarray) -> bool:
        present = values[np.isfinite(values)]
        return self.test is not None and len(present) > 0 and self.test(present)

    def is_label(self) -> bool:
        """Nothing but zeros is a rare count, unless the table may only be beginning."""
        is_rare_count = len(self.values) < MOST_ROWS and not self.values.any()
        return not is_rare_count and self._passes_test(self.values)

    def doubt(self) -> str | None:
        """How the values speak for a label, if the name does not."""
        n_rows = len(self.values)
        if n_rows < FEWEST_COUNTED_ROWS or not self._is_regular(self.values) or self.is_label():
            return None
        if self._counts(self.values):
            return f"rises by exactly 1 over the first {n_rows:,} rows, as a row number does"
        return f"rises evenly from {self.values[0]:.15g}, as dates do that are saved as numbers"


class ColumnSurvey:
    """Meets the tables in the order of their rows, as they are opened."""

    def __init__(self) -> None:
        self.labels: frozenset[str] = frozenset()
        self.has_changed = False  # whether an earlier table was given other labels
        self._first_table = ""
        self._is_closed = False
        self._seen: set[str] = set()
        self._seen_texts: set[str] = set()
        self._evidence: dict[str, _Evidence] = {}

    def meet(
        self,
        table_name: str,
        columns: Mapping[str, FirstValues],
        integers: Sequence[str],
        beside_vectors: bool,
    ) -> None:
        """Bring `labels` up to date. `integers` are the `columns` that may count the rows."""
        if self._is_closed:
            return
        near_edge = {*integers[:EDGE_COLUMNS], *integers[-EDGE_COLUMNS:]} - self._seen
        # Where dates stand that have no telling name. A lone column dates nothing.
        outermost = {next(iter(columns)), [*columns][-1]} if len(columns) > 1 else set()
        for name in columns:
            if name not in self._seen:
                test = label_test(name, beside_vectors)
                if test or name in near_edge or name in outermost:
                    self._evidence[name] = _Evidence(test, holds_integers=name in near_edge)
        self._seen.update(columns)

        labels = set(self.labels)
        for name, evidence in list(self._evidence.items()):
            if name not in columns:
                continue
            evidence.read_on(columns[name])
            labels.discard(name)
            if evidence.is_label():
                labels.add(name)
            if evidence.is_complete():
                self._settle(name, table_name)
        if self._first_table and labels != self.labels:
            self.has_changed = True
        self._first_table = self._first_table or table_name
        self.labels = frozenset(labels)

    def is_first_meeting(self, text_column: str) -> bool:
        """Text is looked into only in the first table that has it."""
        is_new = text_column not in self._seen_texts and not self._is_closed
        self._seen_texts.add(text_column)
        return is_new

    def closed_copy(self) -> "ColumnSurvey":
        """For tables that were met already, whose rows must not count twice."""
        survey = copy.deepcopy(self)
        survey.close()
        return survey

    def close(self) -> None:
        """There are no more tables, so the evidence is all that there will be."""
        for name in list(self._evidence):
            self._settle(name, self._first_table)
        self._is_closed = True

    def _settle(self, name: str, table_name: str) -> None:
        if doubt := self._evidence.pop(name).doubt():
            raise InputError(
                f'column "{name}" of {self._first_table or table_name} {doubt}.\n'
                f"Label the rows by it with --index {name}, or leave it out with --exclude {name}. "
                "If it is a feature, list it with the others in --columns."
            )


def surveyed(open_tables: Callable[[ColumnSurvey], Opened]) -> Opened:
    """Open an input with a survey; and again, if its first files were too short to judge by."""
    survey = ColumnSurvey()
    opened = open_tables(survey)
    survey.close()
    return open_tables(survey) if survey.has_changed else opened
