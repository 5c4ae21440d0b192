"""The plan for Arrow data: what its types and metadata add to the rules for every table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bigpca.errors import InputError, require
from bigpca.readers.source import Selection
from bigpca.readers.tables import arrow_metadata
from bigpca.readers.tables.arrow_cells import ArrowColumn
from bigpca.readers.tables.arrow_columns import blank_like, constant_column, describe
from bigpca.readers.tables.arrow_table import ArrowTable
from bigpca.readers.tables.arrow_types import is_list, leaf_types
from bigpca.readers.tables.columns import FLOAT64, TEXT, TableColumn, check_unique, quoted_names
from bigpca.readers.tables.table_plan import TablePlan, plan_table

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


@dataclass(frozen=True)
class OtherFiles:
    """What the rest of a data set tells, that one file of it cannot."""

    columns: Mapping[str, Sequence[ArrowColumn]] = field(default_factory=dict)  # by top-level name
    have_labels: bool = False
    are_sparse: bool = False


def plan_arrow(
    table: ArrowTable,
    keys: Mapping[str, pa.Scalar],
    selection: Selection,
    table_name: str,
    others: OtherFiles,
) -> tuple[TablePlan, list[ArrowColumn]]:
    """The plan, and the columns that it reads. `keys` are the table's partition keys."""
    schema = table.schema
    check_unique(schema.names, table_name)
    fields: dict[str, Sequence[ArrowColumn]] = {}
    for top in schema:
        if top.name in others.columns and table.is_blank(top.name):
            fields[top.name] = [blank_like(column) for column in others.columns[top.name]]
        elif top.name in selection.columns and top.type.num_fields and table.is_blank(top.name):
            # It stands in until the other files tell how many numbers a cell holds.
            fields[top.name] = [blank_like(ArrowColumn(TableColumn(top.name, FLOAT64)))]
        else:
            fields[top.name] = describe(table, top, table_name)
    selection = replace(
        selection,
        columns=_with_members(selection.columns, fields),
        exclude=_with_members(selection.exclude, fields),
    )
    stored = _with_labels_marked(fields, schema, selection)
    stored = _with_vectors_chosen(stored, selection, table_name)

    unstored = []
    for name, value in keys.items():
        if name not in fields:
            key = constant_column(name, value)
            if not value.is_valid and name in others.columns:
                key = blank_like(others.columns[name][0])
            is_used = name in _asked_for(selection) and key.column.dtype.kind in "biuf"
            unstored.append(key._replace(column=key.column._replace(is_label=not is_used)))
    index_name = arrow_metadata.stored_index(schema)
    counter = arrow_metadata.range_index(schema, table.n_rows, others.have_labels)
    if counter and counter.column.name not in keys:
        unstored.append(counter)
        index_name = counter.column.name

    columns = [*stored, *unstored]
    plan = plan_table([c.column for c in columns], selection, table_name, default_index=index_name)
    _refuse_unread_measurements(plan, schema, selection)
    # A file has the same columns wherever it lies.
    unused_keys = {c.column.name for c in unstored if c.column.is_label}
    own_names = tuple(name for name in plan.schema.table_columns if name not in unused_keys)
    plan = replace(plan, schema=replace(plan.schema, table_columns=own_names))
    # The plan's own columns do not hold the open table, so they can be pickled.
    read = [*(feature.column for feature in plan.features), plan.weights, plan.index]
    by_name = {described.column.name: described for described in columns}
    return plan, [by_name[column.name]._replace(column=column) for column in read if column]


def _with_members(
    names: Sequence[str], fields: Mapping[str, Sequence[ArrowColumn]]
) -> tuple[str, ...]:
    """A struct's name, at any depth, stands for the numbers in it."""
    if not names:
        return ()
    members: dict[str, list[str]] = {}
    for columns in fields.values():
        for member in columns:
            if member.column.name not in fields and not member.column.is_label:
                parts = member.path or member.column.name.split(".")
                for depth in range(1, len(parts)):
                    members.setdefault(".".join(parts[:depth]), []).append(member.column.name)
    return tuple(member for name in names for member in members.get(name, [name]))


def _asked_for(selection: Selection) -> set[str]:
    """The columns that the options or the model name, whole or by an element such as `emb_3`."""
    names = {*selection.columns, *((selection.model and selection.model.names) or ())}
    stems = {name.rpartition("_")[0] for name in names if name.rpartition("_")[2].isdecimal()}
    return {*names, *stems, *filter(None, [selection.sample_weights])}


def _as_label(described: ArrowColumn) -> ArrowColumn:
    column = described.column
    if column.list_length:
        column = column._replace(dtype=TEXT, list_length=None)
    return described._replace(column=column._replace(is_label=True))


def _with_labels_marked(
    fields: Mapping[str, Sequence[ArrowColumn]], schema: pa.Schema, selection: Selection
) -> list[ArrowColumn]:
    """All columns. Numbers are labels where the metadata says so, or a model leaves them aside."""
    asked_for = _asked_for(selection)
    certain = arrow_metadata.pandas_labels(schema)
    declared = arrow_metadata.declared_labels(schema)
    # Where rows are normalized before --columns applies, a model does not name all that it reads.
    reads_unnamed = selection.whole_rows and bool(selection.columns)
    is_settled = bool(selection.model and selection.model.names) and not reads_unnamed
    notes = _notes_in_structs(fields)
    marked = []
    for name, columns in fields.items():
        for column in columns:
            is_described = name in declared or column.column.name in notes
            is_optional = is_described or (is_settled and not column.is_plain)
            is_label = name in certain or (is_optional and column.column.name not in asked_for)
            marked.append(_as_label(column) if is_label else column)
    return marked


def _notes_in_structs(fields: Mapping[str, Sequence[ArrowColumn]]) -> set[str]:
    """The numbers in structs that describe a row, such as `metadata.page`.

    They are the single numbers beside an embedding, and a struct of integers beside floats.
    """
    if all(columns[0].column.name == name for name, columns in fields.items()):
        return set()
    numbers = {
        name: [c.column for c in columns if not c.column.is_label]
        for name, columns in fields.items()
    }
    top = [column for name, own in numbers.items() for column in own if column.name == name]
    has_list, has_floats = any(c.list_length for c in top), any(map(_holds_floats, top))
    notes: set[str] = set()
    for name, own in numbers.items():
        if has_list or (has_floats and not any(map(_holds_floats, own))):
            notes.update(c.name for c in own if c.name != name and not c.list_length)
    return notes


def _holds_floats(column: TableColumn) -> bool:
    return column.dtype.kind == "f" and not column.holds_integers


def _with_vectors_chosen(
    columns: list[ArrowColumn], selection: Selection, table_name: str
) -> list[ArrowColumn]:
    """Spark ML assembles a row's features in one vector, so the numbers beside it are labels."""
    vectors = [
        c.column.name
        for c in columns
        if c.is_vector and not c.column.is_label and c.column.name not in selection.exclude
    ]
    if not vectors:
        return columns
    asked_for = _asked_for(selection)
    if not selection.columns and not (selection.model and selection.model.names):
        if len(vectors) > 1:
            raise InputError(
                f"{table_name} has several columns of Spark ML vectors: {quoted_names(vectors)}. "
                "Name the features with --columns."
            )
        asked_for.update(vectors)
    is_vector_chosen = not asked_for.isdisjoint(vectors)
    return [
        _as_label(c) if c.column.name not in asked_for and (is_vector_chosen or c.is_vector) else c
        for c in columns
    ]


def _refuse_unread_measurements(plan: TablePlan, schema: pa.Schema, selection: Selection) -> None:
    """If the only floats lie in maps or lists of records, the other columns are hardly meant."""
    if selection.columns or selection.for_model:
        return
    if any(column.list_length or _holds_floats(column) for column, _, _ in plan.features):
        return
    for top in schema:
        is_records = is_list(top.type) and pa.types.is_struct(top.type.value_type)
        if not (is_records or pa.types.is_map(top.type)) or top.name in selection.exclude:
            continue
        if any(pa.types.is_floating(leaf) for leaf in leaf_types(top.type)):
            raise InputError(
                f'column "{top.name}" of {plan.table_name} holds numbers in a map or a list of '
                "records, which gives them no fixed order. Store them as columns or as one list, "
                "or --exclude the column."
            )
