"""Where a column's cells lie in Arrow data, and taking them out as numbers, lists or labels."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables import spark_vectors
from bigpca.readers.tables.arrow_blocks import list_matrix
from bigpca.readers.tables.arrow_numpy import from_numpy, is_valid, list_lengths, to_numbers
from bigpca.readers.tables.arrow_types import plain_array
from bigpca.readers.tables.columns import TableColumn, list_length_error

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


class ArrowColumn(NamedTuple):
    """A column as the plan sees it, and how to get its cells. One with no `path` is not stored."""

    column: TableColumn
    path: tuple[str, ...] = ()  # a top-level name, and then fields of structs
    shape: tuple[int, ...] = ()  # of a cell: the length of its lists at each depth
    is_vector: bool = False  # of Spark ML
    is_bfloat16: bool = False
    is_encoded: bool = False  # its values lie under a dictionary, run ends or an extension type
    constant: pa.Scalar | None = None  # the value of every row, such as a partition key
    counter: range | None = None  # a value for each row, such as pandas' RangeIndex

    @property
    def is_plain(self) -> bool:
        """Whether a batch holds it under its own name, just as `arrow_block` wants it."""
        is_converted = self.is_vector or self.is_encoded or len(self.shape) > 1
        return len(self.path) == 1 and not is_converted

    def stored_cells(self, batch: pa.RecordBatch) -> pa.Array:
        cells = plain_array(batch.column(self.path[0]))
        for name in self.path[1:]:  # unlike `field`, `flatten` hands a struct's nulls down
            cells = plain_array(cells.flatten()[cells.type.get_field_index(name)])
        return cells

    def cells(self, batch: pa.RecordBatch, first_row: int, table_name: str) -> pa.Array:
        """A single value or a flat list for each row of a batch that begins at `first_row`."""
        if self.constant is not None:
            return pa.repeat(self.constant, len(batch))
        if self.counter is not None:
            rows = np.arange(first_row, first_row + len(batch))
            return from_numpy(self.counter.start + self.counter.step * rows)
        if self.is_plain:
            return batch.column(self.path[0])
        cells = self.stored_cells(batch)
        if self.is_vector:
            return spark_vectors.as_lists(cells, self.column, table_name, first_row)
        if not self.shape:
            return from_numpy(_from_bfloat16(cells)) if self.is_bfloat16 else cells
        rows = np.arange(first_row, first_row + len(batch))
        numbers = self._numbers(cells, self.shape, rows, table_name)
        return pa.FixedSizeListArray.from_arrays(from_numpy(numbers.ravel()), math.prod(self.shape))

    def _numbers(
        self, cells: pa.Array, shape: tuple[int, ...], rows: np.ndarray, table_name: str
    ) -> np.ndarray:
        """The numbers in cells of this shape, in C order. `rows` says where each cell lies."""
        cells = plain_array(cells)
        if not shape:
            return _from_bfloat16(cells) if self.is_bfloat16 else to_numbers(cells)
        lengths = list_lengths(cells, of_null=shape[0])
        if len(wrong := np.flatnonzero(lengths != shape[0])):
            at_this_depth = self.column._replace(list_length=shape[0])
            raise list_length_error(table_name, at_this_depth, rows[wrong[0]], lengths[wrong[0]])
        if len(shape) > 1:
            rows = np.repeat(rows[is_valid(cells)], shape[0])
        numbers = self._numbers(cells.flatten(), shape[1:], rows, table_name)
        return list_matrix(cells, numbers, math.prod(shape))


def _from_bfloat16(cells: pa.Array) -> np.ndarray:
    """A bfloat16 is the upper half of the float32 with the same value."""
    halves = np.nan_to_num(to_numbers(cells.view(pa.uint16())))
    values = (halves.astype(np.uint32) << 16).view(np.float32)
    if cells.null_count:
        values[~is_valid(cells)] = np.nan
    return values
