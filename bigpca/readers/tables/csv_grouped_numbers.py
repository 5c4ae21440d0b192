"""Whole columns of numbers such as 1,234.56, converted as `NumberFormat.to_number` does a cell."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.arrow_numpy import from_numpy
from bigpca.readers.tables.csv_cells import MISSING
from bigpca.readers.tables.csv_number_format import (
    GROUP_CHARACTERS,
    GROUPED_NUMBER,
    MAYBE_THOUSANDS,
    OTHER_MARK,
)

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


def grouped_numbers(cells: pa.ChunkedArray, decimal_mark: str, has_groups: bool) -> pa.ChunkedArray:
    """Text cells as float64. Raises ArrowInvalid if any needs a closer look."""
    compute = require("pyarrow.compute", "tables")  # slow to import, and seldom needed
    other_mark = OTHER_MARK[decimal_mark]
    cells = compute.utf8_trim_whitespace(cells)
    is_missing = compute.is_in(cells, from_numpy(np.array([*MISSING], object)))
    cells = compute.if_else(is_missing, pa.NA, cells)
    plain = f"[-+]?[0-9]+([{decimal_mark}][0-9]+)?([eE][-+]?[0-9]+)?"
    readable = f"^({plain}|{GROUPED_NUMBER[decimal_mark].pattern})$"
    if not compute.all(compute.match_substring_regex(cells, readable), min_count=0).as_py():
        raise pa.ArrowInvalid("a cell is no number")
    if not has_groups:
        with_other_mark = cells.filter(compute.match_substring(cells, other_mark))
        in_doubt = compute.match_substring_regex(with_other_mark, f"^{MAYBE_THOUSANDS.pattern}$")
        if compute.any(in_doubt).as_py():
            raise pa.ArrowInvalid("a mark may be a decimal one")
    digits = compute.replace_substring_regex(cells, f"[{GROUP_CHARACTERS}{other_mark}]", "")
    return compute.replace_substring(digits, ",", ".").cast(pa.float64())
