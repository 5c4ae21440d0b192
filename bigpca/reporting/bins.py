"""Summaries of any number of rows that have a fixed size and lose no extreme."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

CELLS = 160  # along each axis of a density plot
STRETCHES = 800  # along the rows
HUGE = 1e150  # its square is still finite
LINEAR_WIDTHS = 5  # an axis that reaches no further than this stays linear
BREAK = 3  # a line is broken at a step so many times as long as those beside it
FEW_POINTS = 30  # so few may be uneven by nature, like a satellite's bands, and are all joined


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


class Runs(NamedTuple):
    """Consecutive rows that fall in the same cell."""

    begins: np.ndarray  # (r,) each run's first row
    cells: np.ndarray  # (r,)

    @classmethod
    def of(cls, cells: np.ndarray) -> Self:
        """From each row's cell (n,)."""
        begins = np.flatnonzero(np.diff(cells, prepend=-1))
        return cls(begins, cells[begins])


class CellStatistics:
    """The smallest, the largest and the mean value in each of s cells. NaN is skipped."""

    def __init__(self, n_cells: int) -> None:
        self.smallest, self.largest = np.full((2, n_cells), np.nan)  # (s,)
        self._sums, self._counts = np.zeros((2, n_cells))
        self.nbytes = 4 * self._sums.nbytes

    def add(self, runs: Runs, values: np.ndarray) -> None:
        """Add the values (n,) of some rows."""
        begins, cells = runs
        np.fmin.at(self.smallest, cells, np.fmin.reduceat(values, begins))
        np.fmax.at(self.largest, cells, np.fmax.reduceat(values, begins))
        counts = np.diff(begins, append=len(values))
        missing = np.isnan(values)
        if missing.any():
            counts -= np.add.reduceat(missing, begins, dtype=np.intp)
            values = np.where(missing, 0, values)
        np.add.at(self._counts, cells, counts.astype(float))
        np.add.at(self._sums, cells, np.add.reduceat(values, begins))

    @property
    def mean(self) -> np.ndarray:
        """Of each cell (s,); NaN where it has no value."""
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)


class Trace:
    """The statistics of each stretch of consecutive rows."""

    def __init__(self, n_rows: int) -> None:
        self.length = max(1, math.ceil(n_rows / STRETCHES))  # rows in a stretch
        self.starts = np.arange(0, n_rows, self.length)  # (s,) each stretch's first row
        self.statistics = CellStatistics(len(self.starts))

    def add(self, start: int, values: np.ndarray) -> None:
        """Add the values (n,) of the rows from `start` on."""
        first_stretch, rows_before = divmod(start, self.length)
        # Where each stretch begins in `values`. The first may have begun earlier.
        begins = np.arange(-rows_before, len(values), self.length).clip(0)
        self.statistics.add(Runs(begins, first_stretch + np.arange(len(begins))), values)


class WorstRows:
    """The `count` rows that are furthest past either limit, worst first."""

    def __init__(self, count: int, q_limit: float, t2_limit: float) -> None:
        self._count = count
        self._limits = np.array([[q_limit or 1], [t2_limit or 1]])
        self.positions: np.ndarray = np.empty(0, np.int64)  # (m,)
        self.statistics: np.ndarray = np.empty((2, 0))  # their errors and T²

    def add(self, start: int, errors: np.ndarray, t2: np.ndarray) -> None:
        """Consider the rows from `start` on, with these errors (n,) and T² (n,)."""
        statistics, is_full = np.array([errors, t2]), len(self.positions) == self._count
        to_beat = self._multiples(self.statistics)[-1] if is_full else 0
        places = np.flatnonzero(self._multiples(statistics) > to_beat)
        positions = np.append(self.positions, start + places)
        statistics = np.hstack([self.statistics, statistics[:, places]])
        worst = np.argsort(-self._multiples(statistics), kind="stable")[: self._count]
        self.positions, self.statistics = positions[worst], statistics[:, worst]

    def _multiples(self, statistics: np.ndarray) -> np.ndarray:
        """How many times its nearer limit each row (n,) has."""
        return np.maximum(*(statistics / self._limits))


def peaks(values: np.ndarray, axis: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The value furthest from 0 in each run of `step` along an axis, and the runs' middles."""
    size = values.shape[axis]
    starts = np.arange(0, size, step)
    low = np.fmin.reduceat(values, starts, axis)
    high = np.fmax.reduceat(values, starts, axis)
    middles = starts + np.diff(starts, append=size) // 2
    return np.where(-low > high, low, high), middles


def with_breaks(x: np.ndarray, *ys: np.ndarray) -> tuple[np.ndarray, ...]:
    """Places (n,) and values (n,), with NaN put into the gaps so that no line crosses those."""
    if len(x) <= FEW_POINTS:
        return (x, *ys)
    steps = np.pad(np.abs(np.diff(x)), 1)
    usual = np.maximum(np.maximum(steps[:-2], steps[2:]), np.median(steps))
    gaps = 1 + np.flatnonzero(steps[1:-1] > BREAK * usual)
    return (np.insert(x, gaps, x[gaps]), *(np.insert(y, gaps, np.nan) for y in ys))
