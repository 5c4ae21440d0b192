"""Rows that have times: scores and errors against dates."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.pca.row_labels import DATE
from bigpca.readers.schema import Coordinate
from bigpca.reporting import canvas, row_figures
from bigpca.reporting.bins import STRETCHES, CellStatistics, Runs, with_breaks
from bigpca.reporting.canvas import BLUE, GREY, PALE, Chart
from bigpca.reporting.data import ERROR, FIRST_SCORE, T2, ReportData
from bigpca.reporting.dates import Calendar
from bigpca.reporting.row_coordinates import RowCoordinate
from bigpca.reporting.row_kinds.kind import RowKind
from bigpca.reporting.rulers import Ruler
from bigpca.results.row_chunks import TIME_ATTRS

EXACT_TIMES = 2000  # up to so many are each drawn by themselves
NO_TIME = np.iinfo(np.int64).min  # how NaT is stored
TICKS = 12


def _as_numbers(times: np.ndarray) -> np.ndarray:
    """Stored times (n,) as floats, with NaN for none. A ValueError for text that is not dates."""
    if times.dtype.kind not in "iuf":
        if not all(DATE.match(text) for text in times.tolist() if text):
            raise ValueError("not dates")
        with warnings.catch_warnings(action="ignore"):  # that a time with a zone is moved to UTC
            times = times.astype(object).astype("M8[us]").astype(np.int64)
    numbers = times.astype(float)
    return np.where(np.isfinite(numbers) & (numbers != NO_TIME), numbers, np.nan)


@dataclass(frozen=True)
class Instants:
    """The times at which the rows are drawn: all that they have, or else evenly spread ones."""

    numbers: np.ndarray  # (s,) ascending, in the coordinate's units

    @classmethod
    def of(cls, coordinate: RowCoordinate) -> Self | None:
        distinct, are_exact = np.empty(0), True
        try:
            for numbers in map(_as_numbers, coordinate.pieces()):
                distinct = np.union1d(distinct, numbers[~np.isnan(numbers)])
                if len(distinct) > EXACT_TIMES:
                    distinct, are_exact = distinct[[0, -1]], False
        except ValueError:
            return None
        if len(distinct) < 2:
            return None
        if are_exact:
            return cls(distinct)
        return cls(np.linspace(distinct[0], distinct[-1], STRETCHES))

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """Which of them (n,) is nearest to each of some times (n,); s for NaN."""
        between = (self.numbers[:-1] + self.numbers[1:]) / 2
        return np.searchsorted(np.append(between, np.inf), numbers)


class Times(RowKind):
    key, title = "times", "Scores over time"
    needs = "rows with times: a time axis, or dates as --index"

    def __init__(self, data: ReportData, coordinate: RowCoordinate, instants: Instants) -> None:
        self._data, self._coordinate, self._instants = data, coordinate, instants
        attrs = TIME_ATTRS if coordinate.is_text else coordinate.attrs
        self._calendar = Calendar.of(Coordinate(("time",), instants.numbers, attrs))
        size = len(instants.numbers) + 1  # the last is for the rows that have no time
        self._statistics = [CellStatistics(size) for _ in range(data.n_columns)]
        self._counts = np.zeros(size, np.int64)
        self._cells = coordinate.batches(lambda times: instants.nearest(_as_numbers(times)))
        self.nbytes, self.read_bytes = coordinate.held_bytes, coordinate.read_bytes

    @classmethod
    def recognise(cls, data: ReportData) -> Self | None:
        for coordinate in data.coordinates():
            may_be_times = coordinate.is_time or coordinate.is_text
            if may_be_times and (instants := Instants.of(coordinate)):
                return cls(data, coordinate, instants)
        return None

    def add(self, start: int, columns: list[np.ndarray]) -> None:
        cells = next(self._cells)
        self._counts += np.bincount(cells, minlength=len(self._counts))
        runs = Runs.of(cells)
        for statistics, values in zip(self._statistics, columns, strict=True):
            statistics.add(runs, values)

    @property
    def _is_binned(self) -> bool:
        return bool(self._counts[:-1].max() > 1)

    @property
    def caption(self) -> str:
        caption = "The leading scores against the rows' times."
        if self._is_binned:
            caption += (
                " The line is the mean of the rows at about one time, and the band their range."
            )
        if self._counts[-1]:
            caption += f" Rows with no time are not drawn: {self._counts[-1]:,}."
        return caption

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        return self._calendar.days(numbers) if self._calendar else numbers

    def _series(self, column: int) -> tuple[np.ndarray, ...]:
        """The places (m,) at which there are rows, and their smallest, mean and largest value."""
        used, found = np.flatnonzero(self._counts[:-1]), self._statistics[column]
        places = self._places(self._instants.numbers[used])
        return with_breaks(places, found.smallest[used], found.mean[used], found.largest[used])

    def _ruler(self) -> Ruler:
        name, places = self._coordinate.name, self._places(self._instants.numbers)
        if self._calendar:
            return Ruler(self._calendar.label(name), places, calendar=self._calendar)
        return Ruler(name, places, units=str(self._coordinate.attrs.get("units", "")))

    @canvas.styled()
    def scores(self) -> Chart:
        count = self._data.n_columns - FIRST_SCORE
        figure, axes = canvas.panels(count, columns=1, height=max(1.5, 2.6 / count), sharex=True)
        for index, panel in enumerate(axes):
            x, smallest, mean, largest = self._series(FIRST_SCORE + index)
            panel.axhline(0, color=GREY, linewidth=0.6)
            if self._is_binned:
                panel.fill_between(x, smallest, largest, color=PALE, linewidth=0.6)
            canvas.curve(panel, x, mean, color=BLUE)
            panel.set_title(canvas.component_title(index, self._data.fitted.model.variance_ratio))
            panel.margins(x=0.01)
        self._ruler().mark(axes[-1].xaxis, TICKS)
        return figure

    @canvas.styled()
    def errors(self) -> Chart:
        traces = []
        for column in (ERROR, T2):
            x, _, mean, largest = self._series(column)
            traces.append(row_figures.Course(x, mean, largest if self._is_binned else None))
        times = [
            _as_numbers(self._data.cell(self._coordinate.stored, position))[0]
            for position in self._data.survey.worst.positions
        ]
        worst_places = self._places(np.array(times))
        figure = row_figures.control_chart(self._data, traces, worst_places, "at about one time")
        self._ruler().mark(figure.axes[-1].xaxis, TICKS)
        return figure
