"""Values over two axes, drawn in their true shape with north at the top."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.readers.decisions.roles import EASTWARD, HORIZONTAL, Role
from bigpca.readers.schema import Coordinate
from bigpca.readers.units import conversion_factor
from bigpca.reporting.canvas import BLANK
from bigpca.reporting.rulers import Ruler, role_on_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.colorbar import Colorbar
    from matplotlib.colors import Normalize

ROOM = (3.8, 3.9)  # the most height and width of a map, in inches, with two side by side
MARGIN = 0.9  # inches, for its title and its x axis
CELLS_PER_INCH = 75  # fewer than the dots, so that drawing drops no cell
FREE_ASPECT = 0.6  # height over width, where the axes measure different things
THINNEST = 8  # a longer strip is stretched, or nothing could be seen of it
LONG_NUMBER = 1e4  # northings from here on are written along their axis, as on a printed map


def map_dims(dims: list[str], coords: Mapping[str, Coordinate]) -> tuple[str, str]:
    """Which of two or more axes go up and across: the horizontal ones, or else the last two."""
    horizontal = [dim for dim in dims if role_on_map(dim, coords) in HORIZONTAL]
    up, across = horizontal if len(horizontal) == 2 else dims[-2:]
    if role_on_map(up, coords) in EASTWARD or role_on_map(across, coords) is Role.LEVEL:
        return across, up
    if abs(_northing(across, coords)) > abs(_northing(up, coords)) and not horizontal:
        return across, up
    return up, across


def _northing(dim: str, coords: Mapping[str, Coordinate]) -> float:
    """How far north an axis leads by its latitudes, as on a curvilinear grid; 0 if it has none."""
    for name, coordinate in coords.items():
        is_numeric = coordinate.values.dtype.kind in "iuf"
        if is_numeric and dim in coordinate.dims and role_on_map(name, coords) is Role.LATITUDE:
            lines = np.moveaxis(coordinate.values, coordinate.dims.index(dim), 0)
            return float(np.nansum(lines[-1] - lines[0]) / lines[0].size)
    return 0


@dataclass(frozen=True)
class Frame:
    """The two axes of a map, cut into no more cells than can be drawn."""

    y: Ruler
    x: Ruler
    is_y_down: bool

    @classmethod
    def of(cls, sizes: Mapping[str, int], coords: Mapping[str, Coordinate]) -> Self:
        """`sizes` has the axis that goes up, then the one that goes across."""
        y, x = (Ruler.of(dim, size, coords) for dim, size in sizes.items())
        is_image = y.is_index and _northing(y.name, coords) <= 0
        return cls(y, x, is_y_down=is_image or y.role is Role.LEVEL)

    @cached_property
    def aspect(self) -> float:
        """The height over the width."""
        y, x = self.y, self.x
        if (y.role, x.role) == (Role.LATITUDE, Role.LONGITUDE):  # true at the middle latitude
            stretch = 1 / math.cos(math.radians((y.edges[0] + y.edges[-1]) / 2))
        elif (y.is_index and x.is_index) or (
            (y.role, x.role) == (Role.Y, Role.X) and y.units == x.units
        ):
            stretch = 1
        elif y.units and Role.LEVEL not in (y.role, x.role):
            stretch = conversion_factor(y.units, x.units) or 0
        else:
            stretch = 0
        if not stretch:
            return FREE_ASPECT
        return min(max(stretch * y.length / x.length, 1 / THINNEST), THINNEST)

    @property
    def inches(self) -> tuple[float, float]:
        """The height and the width."""
        width = min(ROOM[1], ROOM[0] / self.aspect)
        return width * self.aspect, width

    @property
    def panel_height(self) -> float:
        return self.inches[0] + MARGIN

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """How many of the input's cells make one that is drawn, along y and along x."""
        sides = zip((self.y, self.x), self.inches, strict=True)
        return tuple(math.ceil(len(r.positions) / (CELLS_PER_INCH * size)) for r, size in sides)

    @cached_property
    def edges(self) -> list[np.ndarray]:
        """Of the cells that are drawn, along y and along x."""
        sides = zip((self.y.edges, self.x.edges), self.steps, strict=True)
        return [np.append(edges[:-1:step], edges[-1]) for edges, step in sides]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def draw(
        self, axes: "Axes", values: np.ndarray, cmap: str | None, norm: "Normalize | None"
    ) -> "QuadMesh":
        """Values of this `shape`, with NaN where there are none; or RGBA colours."""
        y, x = self.edges
        mesh = axes.pcolormesh(x, y, values, cmap=cmap, norm=norm, rasterized=True)
        axes.set(xlim=sorted(x[[0, -1]]), ylim=sorted(y[[0, -1]], reverse=self.is_y_down))
        axes.set(box_aspect=self.aspect, facecolor=BLANK)
        axes.spines[:].set_visible(True)
        for ruler, side, inches in zip(
            (self.y, self.x), (axes.yaxis, axes.xaxis), self.inches, strict=True
        ):
            ruler.mark(side, most=max(2, min(5, round(1.4 * inches))))
        if self.y.role is Role.Y and np.abs(y).max() >= LONG_NUMBER:
            axes.tick_params(axis="y", labelrotation=90)
            for label in axes.get_yticklabels():
                label.set_verticalalignment("center")
        return mesh

    def colour_bar(
        self, axes: "Axes", mesh: "QuadMesh", label: str, extend: str = "neither"
    ) -> "Colorbar":
        """`extend` says at which ends some values lie beyond it."""
        _, width = self.inches
        room = axes.inset_axes((1 + 0.1 / width, 0, 0.13 / width, 1))
        bar = axes.figure.colorbar(mesh, cax=room, label=label, extend=extend, format="{x:g}")
        bar.outline.set_visible(False)  # type: ignore[operator]
        return bar
