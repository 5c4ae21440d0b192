"""Which columns of a table are features, labels and weights."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection

TEXT = np.dtype(object)
FLOAT = np.dtype(np.float64)


class Column(NamedTuple):
    name: str
    dtype: np.dtype  # holds every value, missing ones too; object means text
    is_label: bool = False
    width: int | None = None  # the length of each row's list, in a column of lists

    def feature_names(self) -> list[str]:
        if self.width is None:
            return [self.name]
        return [f"{self.name}_{i}" for i in range(self.width)]


class Feature(NamedTuple):
    """A column's share of the features."""

    column: Column
    place: slice  # in a block
    elements: slice | list[int]  # of each list


@dataclass(frozen=True)
class TablePlan:
    name: str  # of the table, for messages
    schema: Schema
    features: tuple[Feature, ...]
    index: Column | None
    weights: Column | None

    def needed(self, labels: bool) -> list[str]:
        """The columns that have to be read."""
        extra = [self.weights, self.index if labels else None]
        columns = [*(feature.column for feature in self.features), *filter(None, extra)]
        return list(dict.fromkeys(column.name for column in columns))


def listing(names: Iterable[str], limit: int = 20) -> str:
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more or "none"


def with_gaps(dtype: Any) -> np.dtype:
    """The narrowest dtype that holds these numbers and NaN."""
    return np.dtype(dtype) if np.dtype(dtype).kind == "f" else np.result_type(dtype, np.float32)


def check_unique(names: Iterable[str], table: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table} has several columns named {listing(repeated)}. Rename them.")


def _named(columns: Sequence[Column], name: str | None, flag: str, table: str) -> Column | None:
    single = {column.name: column for column in columns if column.width is None}
    if name is not None and name not in single:
        raise InputError(f'{table} has no column "{name}" for {flag}. It has {listing(single)}.')
    return None if name is None else single[name]


def plan_table(
    columns: Sequence[Column],
    selection: Selection,
    table: str,
    *,
    named: bool = True,
    row_names: str | None = None,
) -> TablePlan:
    """Apply a selection. `row_names` is the column that labels rows unless another is asked for."""
    check_unique((column.name for column in columns), table)
    index_name = row_names if selection.index is None else selection.index
    index = _named(columns, index_name, "--index", table)
    weights = _named(columns, selection.sample_weights, "--sample-weights", table)
    if weights and weights.is_label:
        raise InputError(
            f'column "{weights.name}" of {table} holds labels. '
            "Give --sample-weights a column of numbers or bools."
        )
    labels = [c.name for c in columns if c.is_label or c is index]
    numeric = [c for c in columns if not (c.is_label or c is index or c is weights)]
    usable = {name for column in numeric for name in (column.name, *column.feature_names())}
    known = usable | {column.name for column in columns}
    if wrong := [name for name in selection.columns if name not in usable]:
        what = "is not a feature of" if known.issuperset(wrong) else "is not a column of"
        raise InputError(
            f"{listing(wrong)} in --columns {what} {table}. "
            f"Its features are {listing(c.name for c in numeric)}; its labels: {listing(labels)}."
        )
    wrong = [name for name in selection.exclude if name not in known]
    if wrong and not selection.for_model:
        raise InputError(
            f"{listing(wrong)} in --exclude is not a column of {table}. "
            f"It has {listing(c.name for c in columns)}."
        )

    # Row steps come before --columns, except that a list is a vector by itself.
    lists = {column.name for column in numeric if column.width}
    chooses = not selection.whole_rows or lists.issuperset(selection.columns)
    wanted, unwanted = set((chooses and selection.columns) or usable), set(selection.exclude)
    features: list[Feature] = []
    names: list[str] = []
    for column in numeric:
        own = column.feature_names()
        kept = [
            i
            for i, name in enumerate(own)
            if wanted & {name, column.name} and not unwanted & {name, column.name}
        ]
        if kept:
            place = slice(len(names), len(names) + len(kept))
            features.append(Feature(column, place, slice(None) if len(kept) == len(own) else kept))
            names.extend(own[i] for i in kept)
    check_unique(names, table)
    if not names:
        raise InputError(
            f"{table} has no numeric column to analyse. Its labels are {listing(labels)}. "
            "Store the features as numbers, one to a column, and leave some of them selected."
        )
    later = {n for c in numeric if c.name in selection.columns for n in c.feature_names()}
    later.update(selection.columns)
    unapplied = [name if named else str(i) for i, name in enumerate(names) if name in later]
    if selection.columns and not unapplied:
        raise InputError("--columns and --exclude leave no feature.")
    schema = Schema.plain(
        np.result_type(*{feature.column.dtype for feature in features}),
        len(names),
        names=tuple(names) if named else None,
        label_dtype=index.dtype if index else None,
        label_name=index.name if index else "sample",
        label_columns=tuple(labels),
        table_columns=tuple(c.name for c in columns if c.name != row_names) if named else (),
        unapplied_columns=() if chooses else tuple(unapplied),
    )
    return TablePlan(table, schema, tuple(features), index, weights)


def ragged(table: str, column: Column, row: int, length: int) -> InputError:
    return InputError(
        f'{table} holds a list of {length} at row {row}, column "{column.name}", after lists of '
        f"{column.width}. Make the lists equally long, or --exclude the column."
    )
