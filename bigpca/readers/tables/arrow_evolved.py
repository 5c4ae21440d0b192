"""One file of a larger table, as the table sees it now: in its schema, less the deleted rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.arrow_numpy import from_numpy
from bigpca.readers.tables.arrow_table import ArrowTable, TableOpener
from bigpca.readers.tables.arrow_types import without_text_views

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

STORED_NAME = b"delta.columnMapping.physicalName"  # in a field's metadata, if files use another


@contextmanager
def opened_evolved(
    opener: TableOpener, schema: pa.Schema, deleted: np.ndarray | None = None
) -> Iterator["EvolvedTable"]:
    with opener() as stored:
        yield EvolvedTable(stored, schema, np.empty(0, int) if deleted is None else deleted)


class EvolvedTable(ArrowTable):
    """Columns that the file lacks are null, and those that `schema` lacks are left out.

    `deleted` holds the ascending numbers, in the file, of the rows that no longer count.
    """

    def __init__(self, stored: ArrowTable, schema: pa.Schema, deleted: np.ndarray) -> None:
        self.stored = stored
        self.deleted = deleted
        self.n_rows = stored.n_rows - len(deleted)
        present = set(stored.schema.names)
        self.stored_names = {f.name: stored_name(f) for f in schema if stored_name(f) in present}
        fields = [_evolved_field(field, stored.schema) for field in schema]
        self.schema = pa.schema(fields, schema.metadata)

    def batches(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        row, stored_stop = self._stored_row(start), self._stored_row(stop - 1) + 1
        for batch in self.stored.batches(self._present(names), row, stored_stop, batch_rows):
            first, last = np.searchsorted(self.deleted, [row, row + len(batch)])
            is_kept = np.ones(len(batch), bool)
            is_kept[self.deleted[first:last] - row] = False
            row += len(batch)
            if last > first:
                columns = [without_text_views(column) for column in batch.columns]
                batch = pa.record_batch(columns, batch.schema.names).filter(from_numpy(is_kept))
            if len(batch):
                yield self._evolved_batch(batch, names)

    def _evolved_batch(self, batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
        if all(self.stored_names.get(name) == name for name in names) and not any(
            pa.types.is_struct(arrow_type) for arrow_type in batch.schema.types
        ):
            return batch
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        fields = map(self.schema.field, names)
        return pa.record_batch({f.name: _evolved_array(f, columns, len(batch)) for f in fields})

    def _stored_row(self, row: int) -> int:
        """The number in the file of a row that is left."""
        left_before = self.deleted - np.arange(len(self.deleted))
        return row + int(np.searchsorted(left_before, row, side="right"))

    def _present(self, names: Sequence[str]) -> list[str]:
        return [self.stored_names[name] for name in names if name in self.stored_names]

    def cuts(self) -> Sequence[int]:
        cuts = np.asarray(self.stored.cuts())
        cuts = np.unique(cuts - np.searchsorted(self.deleted, cuts))
        return cuts[cuts < self.n_rows].tolist()

    def may_have_nulls(self, name: str) -> bool:
        if name not in self.stored_names or pa.types.is_struct(self.schema.field(name).type):
            return True
        return self.stored.may_have_nulls(self.stored_names[name])

    def is_blank(self, name: str) -> bool:
        return name not in self.stored_names or self.stored.is_blank(self.stored_names[name])

    def cell_bytes(self, name: str) -> int:
        return sum(map(self.stored.cell_bytes, self._present([name])))

    def reader_bytes(self, names: Sequence[str]) -> int:
        return self.stored.reader_bytes(self._present(names)) + 3 * self.deleted.nbytes


def stored_name(field: pa.Field) -> str:
    return (field.metadata or {}).get(STORED_NAME, field.name.encode()).decode()


def _evolved_field(field: pa.Field, stored: pa.Schema | pa.StructType) -> pa.Field:
    """The table's field with the file's type, which may be narrower than the table's is now."""
    place = stored.get_field_index(stored_name(field))
    if place < 0:
        return field.with_nullable(True)
    stored_type = stored.field(place).type
    if pa.types.is_struct(field.type) and pa.types.is_struct(stored_type):
        stored_type = pa.struct([_evolved_field(member, stored_type) for member in field.type])
    return field.with_type(stored_type).with_nullable(True)


def _evolved_array(field: pa.Field, stored: dict[str, pa.Array], length: int) -> pa.Array:
    """A field's values, given the arrays that the file has at its depth."""
    array = stored.get(stored_name(field))
    if array is None:
        return pa.nulls(length, field.type)
    if not pa.types.is_struct(field.type):
        return array
    members = dict(zip((member.name for member in array.type), array.flatten(), strict=True))
    arrays = [_evolved_array(member, members, length) for member in field.type]
    return pa.StructArray.from_arrays(arrays, fields=list(field.type), mask=array.is_null())
