"""pandas frames with cells that only the Arrow reader takes apart, as `read_parquet` leaves."""

import numpy as np
import pandas as pd

VECTOR_FIELDS = {"type", "size", "indices", "values"}  # of Spark ML
PROBED_ROWS = 100


def holds_nested_numbers(frame: object) -> bool:
    """Whether some column begins with Spark ML vectors, records of floats, or nested arrays."""
    if not isinstance(frame, pd.DataFrame):
        return False
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = frame.iloc[:PROBED_ROWS, position].dropna()
            if len(cells) and _is_nested(cells.iloc[0]):
                return True
    return False


def _is_nested(cell: object) -> bool:
    if isinstance(cell, dict):
        return cell.keys() == VECTOR_FIELDS or any(map(_holds_floats, cell.values()))
    if isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.dtype == object):
        return _holds_floats(cell) and isinstance(cell[0], list | np.ndarray)
    return False


def _holds_floats(cell: object) -> bool:
    if isinstance(cell, dict):
        return any(map(_holds_floats, cell.values()))
    if isinstance(cell, list | np.ndarray):
        return len(cell) > 0 and _holds_floats(cell[0])
    return isinstance(cell, float | np.floating)
