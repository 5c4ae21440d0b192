"""Which columns of a table are features, labels and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.ranges import SPELLING, may_be_range
from bigpca.readers.label_rules import label_test
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection
from bigpca.readers.tables.column_ranges import with_ranges_spelled_out
from bigpca.readers.tables.columns import TableColumn, check_unique, quoted_names
from bigpca.readers.tables.text_columns import check_text_columns


class FeatureColumn(NamedTuple):
    """A column's share of the features: `block[:, place] = cells[:, elements]`."""

    column: TableColumn
    place: slice
    elements: slice | list[int]  # of each list; a single number counts as a list of one


@dataclass(frozen=True)
class TablePlan:
    """What to read from a table, and the schema of the rows that come of it."""

    table_name: str  # for messages
    schema: Schema
    features: tuple[FeatureColumn, ...]
    index: TableColumn | None
    weights: TableColumn | None

    def names_to_read(self, labels: bool) -> list[str]:
        """The columns that blocks are made from, each once."""
        names = [feature.column.name for feature in self.features]
        if self.weights:
            names.append(self.weights.name)
        if labels and self.index:
            names.append(self.index.name)
        return list(dict.fromkeys(names))


def plan_table(
    columns: Sequence[TableColumn],
    selection: Selection,
    table_name: str,
    *,
    has_names: bool = True,
    default_index: str | None = None,
) -> TablePlan:
    """Apply a selection to a table's columns.

    Without `has_names`, the columns' names only stand for their positions. `default_index` is the
    column that labels rows unless the selection names another.
    """
    check_unique((column.name for column in columns), table_name)
    index_name = default_index if selection.index is None else selection.index
    index = _find_column(columns, index_name, "--index", table_name)
    weights = _find_column(columns, selection.sample_weights, "--sample-weights", table_name)
    if weights and weights.is_label:
        raise InputError(
            f'column "{weights.name}" of {table_name} holds labels. '
            "Give --sample-weights a column of numbers or bools."
        )
    own_columns = [column for column in columns if column.name != default_index]
    with_text = with_ranges_spelled_out(selection, own_columns)
    check_text_columns([c for c in columns if c is not index], with_text, table_name)
    numeric = [c for c in columns if not (c.is_label or c is index or c is weights)]
    # Without names, a table has the model's weights only if it is as wide as the fitted one.
    if has_names or len(own_columns) == len(selection.column_order):
        numeric = [column for column in numeric if column.name != selection.model_weights]
    no_features = {column.name for column in columns} - {column.name for column in numeric}
    no_features.update(selection.model.label_columns if selection.model else ())
    selection = with_ranges_spelled_out(selection, own_columns, no_features)
    if selection.join:
        selection = _without_absent_columns(selection, columns)
    numeric_labels = _numeric_labels(numeric, selection, table_name)
    numeric = [column for column in numeric if column.name not in numeric_labels]
    labels = [c.name for c in columns if c.is_label or c is index or c.name in numeric_labels]
    _check_selected_names(selection, table_name, columns=columns, numeric=numeric, labels=labels)

    is_deferred = _must_defer_columns(selection, numeric)
    features, names = _choose_features(
        numeric,
        wanted=set() if is_deferred else set(selection.columns),
        unwanted=set(selection.exclude),
    )
    check_unique(names, table_name)
    if not names:
        raise InputError(
            f"{table_name} has no numeric column to analyse. "
            f"Its labels are {quoted_names(labels)}. "
            "Store the features as numbers, one to a column, and leave some of them selected."
        )
    deferred = _deferred_columns(selection, numeric, names, has_names) if is_deferred else ()

    schema = Schema.plain(
        np.result_type(*{feature.column.dtype for feature in features}),
        len(names),
        names=tuple(names) if has_names else None,
        label_dtype=index.dtype if index else None,
        label_name=index.name if index else "sample",
        label_columns=tuple(labels),
        table_columns=tuple(column.name for column in own_columns),
        unapplied_columns=deferred,
    )
    index, weights = (column and column.detached() for column in (index, weights))
    return TablePlan(table_name, schema, features=tuple(features), index=index, weights=weights)


def _without_absent_columns(selection: Selection, columns: Sequence[TableColumn]) -> Selection:
    """Under --join, what this table lacks may be in another. The data set checks that."""
    known = {name for column in columns for name in (column.name, *column.feature_names())}
    present = tuple(name for name in selection.columns if name in known)
    # If a range's ends are in other tables, this one is opened again with their order.
    will_reopen = not selection.column_order and any(map(may_be_range, selection.columns))
    if not present and not will_reopen:
        present = selection.columns  # to be refused: none at all would stand for every column
    excluded = tuple(name for name in selection.exclude if name in known)
    return replace(selection, columns=present, exclude=excluded)


def _numeric_labels(
    numeric: Sequence[TableColumn], selection: Selection, table_name: str
) -> set[str]:
    """The columns of numbers that are labels, such as identifiers and dates."""
    is_deferred = bool(selection.columns) and _must_defer_columns(selection, numeric)
    if selection.columns and not is_deferred:
        return set()
    chosen = {*selection.columns, *selection.exclude}
    # A name of digits is a position, a year or a wavelength.
    open_columns = [
        column
        for column in numeric
        if column.list_length is None and column.name not in chosen and not column.name.isdigit()
    ]
    beside_vectors = any(column.list_length for column in numeric)

    if selection.model is not None:
        read = set(selection.model.names or ())
        others = {column.name for column in open_columns} - read
        lists = {c.name for c in numeric if c.list_length and read.isdisjoint(c.feature_names())}
        lists -= chosen
        labels = (others | lists).intersection(selection.model.label_columns)
        if read and not is_deferred:  # so its names are all that it reads
            labels.update(lists, (name for name in others if label_test(name, beside_vectors)))
        return labels
    if selection.survey is None:
        return set()
    readers = {column.name: column.first_values for column in open_columns if column.first_values}
    integers = [c.name for c in open_columns if c.holds_integers or c.dtype.kind in "iu"]
    if len(numeric) == 1:  # a lone column, such as of weights, is no row number of anything
        integers = []
    selection.survey.meet(table_name, readers, integers, beside_vectors)
    return readers.keys() & selection.survey.labels


def _find_column(
    columns: Sequence[TableColumn], name: str | None, flag: str, table_name: str
) -> TableColumn | None:
    """The column that an option names, which must hold one value a row."""
    if name is None:
        return None
    candidates = {column.name: column for column in columns if column.list_length is None}
    if name not in candidates:
        raise InputError(
            f'{table_name} has no column "{name}" for {flag}. It has {quoted_names(candidates)}.'
        )
    return candidates[name]


def _check_selected_names(
    selection: Selection,
    table_name: str,
    *,
    columns: Sequence[TableColumn],
    numeric: Sequence[TableColumn],
    labels: Sequence[str],
) -> None:
    """--columns must name features, and --exclude anything that the table has."""
    if not selection.columns and not selection.exclude:
        return
    selectable = {column.name for column in numeric}
    for column in numeric:
        selectable.update(column.feature_names())
    known = selectable | {column.name for column in columns}
    if wrong := [name for name in selection.columns if name not in selectable]:
        what = "a feature" if known.issuperset(wrong) else "a column"
        raise InputError(
            f"{quoted_names(wrong)} in --columns is not {what} of {table_name}. "
            f"Its features are {quoted_names(column.name for column in numeric)}; "
            f"its labels: {quoted_names(labels)}.{_on_ranges(wrong)}"
        )
    wrong = [name for name in selection.exclude if name not in known]
    if wrong and not selection.for_model:
        raise InputError(
            f"{quoted_names(wrong)} in --exclude is not a column of {table_name}. "
            f"It has {quoted_names(column.name for column in columns)}.{_on_ranges(wrong)}"
        )


def _on_ranges(wrong: Sequence[str]) -> str:
    return f"\n{SPELLING}" if any(map(may_be_range, wrong)) else ""


def _must_defer_columns(selection: Selection, numeric: Sequence[TableColumn]) -> bool:
    """Whether --columns has to wait for the row steps, which normalize whole rows.

    It need not if it names only list columns: a list is a whole vector by itself.
    """
    lists = {column.name for column in numeric if column.list_length}
    return selection.whole_rows and not lists.issuperset(selection.columns)


def _choose_features(
    numeric: Sequence[TableColumn], wanted: set[str], unwanted: set[str]
) -> tuple[list[FeatureColumn], list[str]]:
    """The columns that give features, and the features' names. If none is `wanted`, all are."""
    features: list[FeatureColumn] = []
    names: list[str] = []
    for column in numeric:
        if column.name in unwanted:
            continue
        kept = own_names = column.feature_names()
        if wanted and column.name not in wanted:
            kept = [name for name in kept if name in wanted]
        if unwanted:
            kept = [name for name in kept if name not in unwanted]
        if kept:
            place = slice(len(names), len(names) + len(kept))
            elements: slice | list[int] = slice(None)  # a slice copies nothing
            if len(kept) < len(own_names):
                chosen = set(kept)
                elements = [i for i, name in enumerate(own_names) if name in chosen]
            features.append(FeatureColumn(column.detached(), place, elements))
            names.extend(kept)
    return features, names


def _deferred_columns(
    selection: Selection, numeric: Sequence[TableColumn], names: Sequence[str], has_names: bool
) -> tuple[str, ...]:
    """--columns in terms of the features that are read: their names, or else their positions."""
    wanted = set(selection.columns)
    for column in numeric:
        if column.name in selection.columns:
            wanted.update(column.feature_names())
    positions = [i for i, name in enumerate(names) if name in wanted]
    if not positions:
        raise InputError("--columns and --exclude leave no feature.")
    return tuple(names[i] if has_names else str(i) for i in positions)
