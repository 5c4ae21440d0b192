"""Summaries of any number of rows that have a fixed size and lose no extreme."""

import math
from dataclasses import dataclass

import numpy as np

CELLS = 160  # along each axis of a density plot
STRETCHES = 800  # along the rows
HUGE = 1e150  # its square is still finite
LINEAR_WIDTHS = 5  # an axis that reaches no further than this stays linear


@dataclass(frozen=True)
class Axis:
    """Linear within `width` of 0 and logarithmic beyond, so a spike leaves the rest visible."""

    low: float
    high: float
    width: float | None  # None: linear throughout

    @classmethod
    def over(cls, low: float, high: float, width: float) -> "Axis":
        """The axis for values from `low` to `high`, of which the usual ones lie within `width`."""
        if not low < high:  # one value, or none
            value = low if math.isfinite(low) else 0.0
            if value == 0:
                low, high = 0.0, 1.0
            else:
                low, high = min(value, 0.0), max(value, 0.0)
        reaches_far = 0 < LINEAR_WIDTHS * width < max(-low, high)
        return cls(low, high, width if reaches_far else None)

    def warped(self, values: np.ndarray) -> np.ndarray:
        """Values (n,) on the scale along which the axis is drawn evenly."""
        if self.width is None:
            return values
        # arcsinh, which numpy does not vectorise on most processors as it does log.
        size = np.abs(values / self.width).clip(max=HUGE)
        return np.copysign(np.log(size + np.sqrt(size * size + 1)), values)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Where values (n,) lie, from 0 at the low end to 1 at the high end."""
        start, stop = self.warped(np.array([self.low, self.high]))
        return (self.warped(values) - start) / (stop - start)

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The values (n,) at these shares of the axis: the inverse of `shares`."""
        start, stop = self.warped(np.array([self.low, self.high]))
        places = start + shares * (stop - start)
        return places if self.width is None else np.sinh(places) * self.width

    def cells(self, values: np.ndarray) -> np.ndarray:
        """The cell (n,) in which each value falls."""
        return (self.shares(values) * CELLS).astype(np.intp).clip(0, CELLS - 1)

    @property
    def centres(self) -> np.ndarray:
        """The value (CELLS,) at the middle of each cell."""
        return self.at((np.arange(CELLS) + 0.5) / CELLS)


class Density:
    """Counts of rows on a grid over one or two of their columns."""

    def __init__(self, columns: tuple[int, ...], axes: list[Axis]) -> None:
        self.columns = columns
        self.axes = axes
        self.counts = np.zeros((CELLS,) * len(axes), np.int64)

    def add(self, values: list[np.ndarray]) -> None:
        """Count n rows, given as one array (n,) for each of their columns."""
        cells = self.axes[0].cells(values[self.columns[0]])
        if len(self.axes) > 1:
            cells = cells * CELLS + self.axes[1].cells(values[self.columns[1]])
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)


class Trace:
    """The largest and the mean value of each stretch of consecutive rows. NaN is skipped."""

    def __init__(self, n_rows: int) -> None:
        self.length = max(1, math.ceil(n_rows / STRETCHES))  # rows in a stretch
        self.starts = np.arange(0, n_rows, self.length)  # (s,) each stretch's first row
        self.largest = np.full(len(self.starts), np.nan)  # (s,)
        self._sums = np.zeros(len(self.starts))
        self._counts = np.zeros(len(self.starts))

    def add(self, start: int, values: np.ndarray) -> None:
        """Add the values (n,) of the rows from `start` on."""
        first_stretch, rows_before = divmod(start, self.length)
        # Where each stretch begins in `values`. The first may have begun earlier.
        begins = np.arange(-rows_before, len(values), self.length).clip(0)
        touched = slice(first_stretch, first_stretch + len(begins))
        self.largest[touched] = np.fmax(self.largest[touched], np.fmax.reduceat(values, begins))
        self._counts[touched] += np.diff(begins, append=len(values))
        missing = np.isnan(values)
        if missing.any():
            self._counts[touched] -= np.add.reduceat(missing, begins, dtype=np.intp)
            values = np.where(missing, 0, values)
        self._sums[touched] += np.add.reduceat(values, begins)

    @property
    def mean(self) -> np.ndarray:
        """Of each stretch (s,); NaN where it has no value."""
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)


class WorstRows:
    """The `count` rows that are furthest past either limit."""

    def __init__(self, count: int, q_limit: float, t2_limit: float) -> None:
        self._count = count
        self._q_limit = q_limit or 1
        self._t2_limit = t2_limit or 1
        # Worst first, as the columns: multiple of the limit, position, error, T².
        self._held: np.ndarray = np.empty((0, 4))

    def add(self, start: int, errors: np.ndarray, t2: np.ndarray) -> None:
        """Consider the rows from `start` on, with these errors (n,) and T² (n,)."""
        multiples = np.maximum(errors / self._q_limit, t2 / self._t2_limit)
        to_beat = self._held[-1, 0] if len(self._held) == self._count else 0
        places = np.flatnonzero(multiples > to_beat)
        found = np.column_stack([multiples[places], start + places, errors[places], t2[places]])
        both = np.concatenate([self._held, found])
        self._held = both[np.argsort(-both[:, 0], kind="stable")[: self._count]]

    @property
    def rows(self) -> list[tuple[int, float, float]]:
        """Each row's position, error and T², worst first."""
        return [(int(position), error, t2) for _, position, error, t2 in self._held.tolist()]


def peaks(values: np.ndarray, axis: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The value furthest from 0 in each of at most so many runs along an axis; their middles."""
    size = values.shape[axis]
    starts = np.arange(0, size, math.ceil(size / most))
    low = np.fmin.reduceat(values, starts, axis)
    high = np.fmax.reduceat(values, starts, axis)
    middles = starts + np.diff(starts, append=size) // 2
    return np.where(-low > high, low, high), middles
