"""Choosing the point that is subtracted from rows before they are multiplied.

Products about any point near the mean keep their digits, however far the mean is from 0. So a
few rows are enough to choose it, and no pass is spent on the mean.
"""

import numpy as np

from bigpca.matrices import densified
from bigpca.types import Matrix

# The mean of m independent rows is about 1/√m deviations from the true one, which enlarges the
# sums of squares, and so their rounding, by only 1/m.
MOST_ROWS = 64
FEWEST_ROWS = 8
MOST_VALUES = 1 << 19  # for wide rows, fewer are taken
# Added to the count of rows. Division by a power of two would leave the mean with as few bits as
# the data. Any small fraction would do.
UNEVEN = 0.1
GRID_BITS = 2  # a column of whole numbers gets its origin rounded to 1/4 to 1/2 of its spread


def spaced_rows(rows: Matrix) -> np.ndarray:
    """A few of the rows (n, d), evenly spaced and dense."""
    wanted = min(MOST_ROWS, max(FEWEST_ROWS, MOST_VALUES // rows.shape[1]))
    return densified(rows[:: max(1, rows.shape[0] // wanted)])


def rough_mean(rows: np.ndarray) -> np.ndarray:
    """A point (d,) near the mean of rows (n, d), exact for a constant column.

    Where the values are whole numbers it has few significant bits, which keeps products exact.
    Elsewhere its many bits make the products' roundings fall either way, even for float16.
    """
    values = rows[:: max(1, len(rows) // MOST_ROWS)].astype(np.float64)
    is_whole = (values == np.rint(values)).all(axis=0)
    first = values[0].copy()
    values -= first
    mean = first + values.sum(axis=0) / (len(values) + UNEVEN)
    if not is_whole.any():
        return mean
    spread = np.abs(values).sum(axis=0) / len(values)
    _, exponent = np.frexp(spread)
    grid = np.ldexp(1.0, exponent - GRID_BITS)
    return np.where(is_whole & (spread > 0), np.rint(mean / grid) * grid, mean)
