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
        if not low < high:
            middle = low if math.isfinite(low) else 0.0
            low, high = min(middle, 0.0), max(middle, 0.0) + (middle == 0)
        far = 0 < LINEAR_WIDTHS * width < max(-low, high)
        return cls(low, high, width if far else None)

    def warped(self, values: np.ndarray) -> np.ndarray:
        if self.width is None:
            return values
        # arcsinh, which numpy does not vectorise on most processors as it does log.
        size = np.abs(values / self.width).clip(max=HUGE)
        return np.copysign(np.log(size + np.sqrt(size * size + 1)), values)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """0 at the low end and 1 at the high end."""
        start, stop = self.warped(np.array([self.low, self.high]))
        return (self.warped(values) - start) / (stop - start)

    def at(self, shares: np.ndarray) -> np.ndarray:
        start, stop = self.warped(np.array([self.low, self.high]))
        places = start + shares * (stop - start)
        return places if self.width is None else np.sinh(places) * self.width

    def cells(self, values: np.ndarray) -> np.ndarray:
        return (self.shares(values) * CELLS).astype(np.intp).clip(0, CELLS - 1)

    @property
    def centres(self) -> np.ndarray:
        return self.at((np.arange(CELLS) + 0.5) / CELLS)


class Density:
    """Counts of rows on a grid over one or two of their columns."""

    def __init__(self, columns: tuple[int, ...], axes: list[Axis]) -> None:
        self.columns, self.axes = columns, axes
        self.counts = np.zeros((CELLS,) * len(axes), np.int64)

    def add(self, values: list[np.ndarray]) -> None:
        cells = self.axes[0].cells(values[self.columns[0]])
        if len(self.axes) > 1:
            cells = cells * CELLS + self.axes[1].cells(values[self.columns[1]])
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)


class Trace:
    """The largest and the mean value of each stretch of consecutive rows. NaN is skipped."""

    def __init__(self, n_rows: int) -> None:
        self.length = max(1, math.ceil(n_rows / STRETCHES))
        self.starts = np.arange(0, n_rows, self.length)
        self.largest = np.full(len(self.starts), np.nan)
        self._sums, self._counts = np.zeros((2, len(self.starts)))

    def add(self, start: int, values: np.ndarray) -> None:
        cuts = np.arange(-(start % self.length), len(values), self.length).clip(0)
        part = slice(start // self.length, start // self.length + len(cuts))
        self.largest[part] = np.fmax(self.largest[part], np.fmax.reduceat(values, cuts))
        missing = np.isnan(values)
        self._counts[part] += np.diff(cuts, append=len(values))
        if missing.any():
            self._counts[part] -= np.add.reduceat(missing, cuts, dtype=np.intp)
            values = np.where(missing, 0, values)
        self._sums[part] += np.add.reduceat(values, cuts)

    @property
    def mean(self) -> np.ndarray:
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)


class Worst:
    """The rows that are furthest past either limit, as (position, error, T²), worst first."""

    def __init__(self, count: int, q_limit: float, t2_limit: float) -> None:
        self._count, self._limits = count, (q_limit or 1, t2_limit or 1)
        self._held: np.ndarray = np.empty((0, 4))

    def add(self, start: int, errors: np.ndarray, t2: np.ndarray) -> None:
        excess = np.maximum(errors / self._limits[0], t2 / self._limits[1])
        bar = self._held[-1, 0] if len(self._held) == self._count else 0
        places = np.flatnonzero(excess > bar)
        found = np.column_stack([excess[places], start + places, errors[places], t2[places]])
        both = np.concatenate([self._held, found])
        self._held = both[np.argsort(-both[:, 0], kind="stable")[: self._count]]

    @property
    def rows(self) -> list[tuple[int, float, float]]:
        return [(int(position), error, t2) for _, position, error, t2 in self._held.tolist()]


def peaks(values: np.ndarray, axis: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The value furthest from 0 in each of at most so many runs along an axis; their middles."""
    size = values.shape[axis]
    starts = np.arange(0, size, math.ceil(size / most))
    low, high = (extreme.reduceat(values, starts, axis) for extreme in (np.fmin, np.fmax))
    return np.where(-low > high, low, high), starts + np.diff(starts, append=size) // 2
