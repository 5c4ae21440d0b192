"""A table's columns, described alike for every format."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.column_survey import FirstValues

TEXT = np.dtype(object)
FLOAT64 = np.dtype(np.float64)
DATETIME = np.dtype("datetime64[us]")
MOST_NAMES_LISTED = 20


class TableColumn(NamedTuple):
    """A column of numbers, of equally long lists of numbers, or of labels."""

    name: str
    dtype: np.dtype  # holds every value, missing ones too
    is_label: bool = False
    list_length: int | None = None  # None unless each cell is a list
    # For a column of single numbers or of text: reads its first n values, or all if there are
    # fewer. It serves while the table is being opened, and is not kept in a source.
    first_values: FirstValues | None = None
    holds_integers: bool = False  # although its dtype is a float, to have room for NaN

    def detached(self) -> "TableColumn":
        """Without its hold on the open table, so that it can be pickled."""
        name, dtype, is_label, list_length, _, holds_integers = self
        return TableColumn(name, dtype, is_label, list_length, None, holds_integers)

    def feature_names(self) -> list[str]:
        if self.list_length is None:
            return [self.name]
        return [f"{self.name}_{i}" for i in range(self.list_length)]


def dtype_with_nan(dtype: np.dtype) -> np.dtype:
    """The narrowest dtype that holds these numbers and NaN."""
    return dtype if dtype.kind == "f" else np.result_type(dtype, np.float32)


def quoted_names(names: Iterable[str]) -> str:
    """Names for a message: the first few, and how many more there are."""
    quoted = [f'"{name}"' for name in names]
    if not quoted:
        return "none"
    listed = ", ".join(quoted[:MOST_NAMES_LISTED])
    if len(quoted) > MOST_NAMES_LISTED:
        return f"{listed} and {len(quoted) - MOST_NAMES_LISTED} more"
    return listed


def check_unique(names: Iterable[str], table_name: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table_name} has several columns named {quoted_names(repeated)}. Rename them."
        )


def list_length_error(table_name: str, column: TableColumn, row: int, length: int) -> InputError:
    return InputError(
        f'{table_name} holds a list of {length} at row {row}, column "{column.name}", after lists '
        f"of {column.list_length}. Make the lists equally long, or --exclude the column."
    )
