"""An axis of dates in any CF calendar. Matplotlib's own knows only the Gregorian years 1 to 9999.

Places on it are days since 1970-01-01 in that calendar, which is how matplotlib counts too.
"""

import math
import warnings
from calendar import month_abbr
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.errors import BigpcaError, require
from bigpca.readers.schema import Coordinate
from bigpca.readers.times import calendar_of, calendar_part
from bigpca.results.row_chunks import TIME_ATTRS

if TYPE_CHECKING:
    from matplotlib.axis import Axis as PlotAxis

MINUTE, HOUR, DAY = 60, 3600, 86_400  # in seconds
YEAR_DAYS = 365.25  # near enough in any calendar to choose a spacing
# The spacings that ticks may have.
SECONDS = (
    *(digit * 10.0**power for power in range(-4, 1) for digit in (1, 2, 5)),
    *(10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE),
    *(HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY),
)
MONTHS = (1, 2, 3, 6, *(12 * digit * 10**power for power in range(7) for digit in (1, 2, 5)))


@dataclass(frozen=True)
class Calendar:
    """Turns a coordinate's numbers into days, and days into dates."""

    name: str
    epoch: datetime  # 1970-01-01; or cftime's date, which has the same methods
    first: float  # the earliest of the numbers
    first_day: float
    days_per_unit: float

    @classmethod
    def of(cls, times: Coordinate) -> Self | None:
        """For times that span these. None if they are no dates, like "months since" a real one."""
        if not times.is_time or not np.isfinite(times.values).any():
            return None
        first, last = float(np.nanmin(times.values)), float(np.nanmax(times.values))
        name, ends = calendar_of(times), np.array([first, last])
        try:
            with warnings.catch_warnings(action="ignore"):
                if TIME_ATTRS.items() <= times.attrs.items():  # a table's, which need no cftime
                    epoch, days = datetime(1970, 1, 1), ends / (1e6 * DAY)
                else:
                    cftime = require("cftime", "xarray")
                    epoch = cftime.datetime(1970, 1, 1, calendar=name, has_year_zero=True)
                    days = calendar_part(replace(times, values=ends), "trend")
            days_per_unit = (days[1] - days[0]) / (last - first or 1)
            calendar = cls(name, epoch, first, float(days[0]), float(days_per_unit))
            calendar.ticks(days[0], days[1], most=2)  # which fails if a date is out of range
        except (BigpcaError, ValueError, OverflowError):
            return None
        return calendar

    def days(self, numbers: np.ndarray) -> np.ndarray:
        """The places (n,) of times (n,) that are in the coordinate's units."""
        return self.first_day + (numbers.astype(float) - self.first) * self.days_per_unit

    def label(self, name: str) -> str:
        """An axis' name, with the calendar if it is not the everyday one."""
        is_everyday = self.name in ("standard", "proleptic_gregorian")
        return name if is_everyday else f"{name} ({self.name} calendar)"

    def text(self, day: float) -> str:
        """A date, to the nearest second."""
        with warnings.catch_warnings(action="ignore"):
            return str(self.epoch + timedelta(seconds=round(day * DAY))).removesuffix(" 00:00:00")

    def ticks(self, low: float, high: float, most: int) -> dict[float, str]:
        """About `most` round dates, or fewer, between two days: their places and their text."""
        least = (high - low or 1) / most  # days between ticks
        with warnings.catch_warnings(action="ignore"):  # cftime's, about year 0
            if seconds := next((step for step in SECONDS if step >= least * DAY), None):
                return self._clock_ticks(low, high, seconds)
            months = next((step for step in MONTHS if step >= least * 12 / YEAR_DAYS), MONTHS[-1])
            return self._month_ticks(low, high, months)

    def _clock_ticks(self, low: float, high: float, step: float) -> dict[float, str]:
        ticks, last_day = {}, None
        for count in range(math.ceil(low * DAY / step), math.floor(high * DAY / step) + 1):
            date = self.epoch + timedelta(seconds=count * step)
            day = f"{date.year:04}-{date.month:02}-{date.day:02}"
            clock = f"{date.hour:02}:{date.minute:02}"
            if step < MINUTE:
                clock += f":{date.second:02}.{date.microsecond:06}".rstrip("0").rstrip(".")
            lines = [clock] if step < DAY else []
            if day != last_day:
                lines.append(day)
            ticks[count * step / DAY], last_day = "\n".join(lines), day
        return ticks

    def _month_ticks(self, low: float, high: float, step: int) -> dict[float, str]:
        first, last = (self.epoch + timedelta(days=day) for day in (low, high))
        start, stop = (12 * date.year + date.month - 1 for date in (first, last))
        is_climatology = last.year <= 1 and stop - start <= 12  # its year stands for any year
        ticks = {}
        for count in range(start - start % step, stop + 1, step):
            year, month = count // 12, count % 12 + 1
            if count < start:
                continue
            if is_climatology:
                text = month_abbr[month]
            else:
                text = f"{year:04}-{month:02}" if step < 12 else str(year)
            day = (self.epoch.replace(year=year, month=month) - self.epoch) / timedelta(days=1)
            ticks[day] = text
        return ticks

    def mark(self, side: "PlotAxis", most: int) -> None:
        """Put dates on an axis whose range is set."""
        low, high = sorted(side.get_view_interval())
        try:
            ticks = self.ticks(low, high, most)
        except (ValueError, OverflowError):  # the margin reaches past the first or last date
            ticks = self.ticks(min(side.get_data_interval()), max(side.get_data_interval()), most)
        shown = {day: text for day, text in ticks.items() if low <= day <= high}
        side.set_ticks(list(shown), list(shown.values()))
