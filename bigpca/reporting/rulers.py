"""An axis of the input as an axis of a figure: where its cells lie, and how it is marked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.readers.decisions.roles import HORIZONTAL, Role, role_of_axis
from bigpca.readers.schema import Coordinate
from bigpca.readers.units import conversion_factor
from bigpca.reporting import canvas
from bigpca.reporting.dates import Calendar

if TYPE_CHECKING:
    from matplotlib.axis import Axis as PlotAxis

PRESSURE_UNITS = ("hPa", "millibars", "dbar")
TICKS = 5


def _is_geographic(coords: Mapping[str, Coordinate]) -> bool:
    """Whether a raster's reference system says that its y and x are in degrees."""
    return any(str(c.attrs.get("crs_wkt")).startswith("GEOG") for c in coords.values())


def role_on_map(name: str, coords: Mapping[str, Coordinate]) -> Role | None:
    """That of an axis or coordinate, if it is horizontal or runs downwards; else None."""
    role, attrs = role_of_axis(name, coords), coords[name].attrs if name in coords else {}
    if name in ("y", "x") and _is_geographic(coords):
        return Role.LATITUDE if name == "y" else Role.LONGITUDE
    if role in HORIZONTAL:
        return role
    if "positive" in attrs:
        return Role.LEVEL if attrs["positive"] == "down" else None
    units, names = str(attrs.get("units", "")), {name.lower(), str(attrs.get("standard_name"))}
    is_pressure = units in PRESSURE_UNITS or bool(units and conversion_factor(units, "Pa"))
    return Role.LEVEL if is_pressure or names & {"depth", "air_pressure"} else None


def is_ordered(values: np.ndarray) -> bool:
    """Whether numbers (n,) are finite, and all rise or all fall."""
    steps = np.diff(values)
    return bool(np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all()))


def _degrees(value: float, role: Role | None) -> str:
    """Such as 30°S or 120°W."""
    value = round(value if role is Role.LATITUDE else (value + 180) % 360 - 180, 8)
    negative, positive = "SN" if role is Role.LATITUDE else "WE"
    if abs(value) in (0, 180):
        return f"{abs(value):.0f}°"
    return f"{abs(value):.8g}°{positive if value > 0 else negative}"


@dataclass(frozen=True)
class Ruler:
    name: str
    positions: np.ndarray  # (n,) in order, either way
    role: Role | None = None
    units: str = ""
    is_index: bool = False  # the positions only count the cells
    calendar: Calendar | None = None  # if they are days

    @classmethod
    def of(cls, dim: str, size: int, coords: Mapping[str, Coordinate]) -> Self:
        """By the axis' coordinate if that holds numbers in order; otherwise by index."""
        role, coordinate = role_on_map(dim, coords), coords.get(dim)
        if coordinate and coordinate.dims == (dim,) and coordinate.values.dtype.kind in "iuf":
            values, units = coordinate.values.astype(float), str(coordinate.attrs.get("units", ""))
            if role is Role.LONGITUDE and not is_ordered(values):  # across the date line
                values = np.unwrap(values, period=360)
            if is_ordered(values):
                if calendar := Calendar.of(coordinate):
                    return cls(calendar.label(dim), calendar.days(values), calendar=calendar)
                counts = 0 <= values[0] <= 1 and bool((np.diff(values) == 1).all())
                is_measured = bool(units) or "standard_name" in coordinate.attrs
                is_index = counts and not is_measured and role in (Role.Y, Role.X, None)
                return cls(dim, values, role, units, is_index)
        unmeasured: dict[Role | None, Role] = {Role.LATITUDE: Role.Y, Role.LONGITUDE: Role.X}
        return cls(dim, np.arange(size, dtype=float), unmeasured.get(role, role), is_index=True)

    @property
    def edges(self) -> np.ndarray:
        """Between the cells, and at either end (n + 1,)."""
        padded = np.pad(self.positions, 1, "reflect", reflect_type="odd")
        edges = (padded[:-1] + padded[1:]) / 2
        return edges.clip(-90, 90) if self.role is Role.LATITUDE else edges

    @property
    def length(self) -> float:
        return float(np.ptp(self.edges))

    def mark(self, side: "PlotAxis", most: int = TICKS) -> None:
        """Give an axis whose range is set its name and about `most` ticks."""
        if self.role in (Role.LATITUDE, Role.LONGITUDE):
            steps = [1, 1.5, 2, 3, 6, 9, 10] if self.length > 60 else [1, 2, 5, 10]
            side.set_major_locator(canvas.ticker.MaxNLocator(most + 1, steps=steps))
            side.set_major_formatter(lambda value, _: _degrees(value, self.role))
            return
        label = f"{self.name} ({self.units})" if self.units else self.name
        side.set_label_text(canvas.plain(label, longest=60))
        if self.calendar:
            self.calendar.mark(side, most)
            return
        locator = canvas.ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=self.is_index)
        side.set_major_locator(locator)
        side.set_major_formatter("{x:.9g}")  # a northing in full, not as an offset
