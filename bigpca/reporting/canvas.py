"""What all figures share: their look, and users' names drawn as plain text."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import numpy as np

from bigpca.errors import require
from bigpca.reporting.bins import Axis

matplotlib = require("matplotlib", "report")
colors = require("matplotlib.colors", "report")
layout_engine = require("matplotlib.layout_engine", "report")
lines = require("matplotlib.lines", "report")
ticker = require("matplotlib.ticker", "report")
if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as PlotAxis
    from matplotlib.backend_bases import RendererBase
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox
else:
    Figure = require("matplotlib.figure", "report").Figure

WIDTH = 11  # inches
TICK_SPACING = 0.1  # the least share of a warped axis between two ticks
BLUE, PALE, RED, GREY = "#2166ac", "#92b9dc", "#c0392b", "#59636e"
BLANK = "#c9cdd2"  # where a map has no value; white would pass for 0
MARKED = 60  # with more points than this, markers would merge
AXIS_NAME = re.compile(r"([^\s,=]+)=")
STYLE = {
    "font.size": 9.5,
    "text.usetex": False,
    "text.parse_math": True,  # or the escapes that `plain` adds would show
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.edgecolor": "#aab2bb",
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in whichever script it is
    "svg.image_inline": True,
}


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. Ticks are made while drawing, so that needs the style as building does."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class Chart(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    @styled()
    def draw(self, renderer: "RendererBase") -> None:
        super().draw(renderer)

    @styled()
    def get_tightbbox(
        self,
        renderer: "RendererBase | None" = None,
        *,
        bbox_extra_artists: "Iterable[Artist] | None" = None,
    ) -> "Bbox":
        return super().get_tightbbox(renderer, bbox_extra_artists=bbox_extra_artists)

    @styled()
    def svg(self) -> str:
        """An `<svg>` element, for a page to hold inline."""
        buffer = io.StringIO()
        anonymous = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self.savefig(buffer, format="svg", dpi=100, metadata=anonymous)
        document = buffer.getvalue()
        return document[document.index("<svg") :]

    _repr_svg_ = svg


def panels(
    count: int, columns: int, height: float, sharex: bool = False
) -> tuple[Chart, list["Axes"]]:
    """A figure with so many axes, each `height` inches high."""
    rows = math.ceil(count / columns)
    # The room for a map's labels is judged before its shape is fixed, and so needs a margin.
    layout = layout_engine.ConstrainedLayoutEngine(w_pad=0.12)
    figure = Chart(figsize=(WIDTH, rows * height), layout=layout)
    axes = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def plain(name: object, longest: int = 30) -> str:
    """A user's name on one short line, which matplotlib will not read as a formula."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    if len(text) > longest:
        half = longest // 2
        text = f"{text[:half]}…{text[-(half - 1) :]}"
    return text.replace("$", r"\$")


def _without_axis_names(names: Sequence[str]) -> tuple[Sequence[str], str]:
    """Places such as "lat=10, lon=20" as "10, 20", and "lat, lon" apart. Other names stay."""
    axis_names = {tuple(AXIS_NAME.findall(name)) for name in names}
    if len(axis_names) > 1 or len(shared := axis_names.pop()) < 2:
        return names, ""
    return [AXIS_NAME.sub("", name) for name in names], ", ".join(shared)


def bars(axes: "Axes", names: Sequence[str], values: np.ndarray) -> None:
    """One named horizontal bar for each of the values (n,), from the top down."""
    places = np.arange(len(values))
    names, axis_names = _without_axis_names(names)
    axes.set_ylabel(plain(axis_names, longest=36), fontsize="small")
    axes.barh(places, values, height=0.72, color=[RED if value > 0 else BLUE for value in values])
    axes.set_yticks(places, [plain(name) for name in names])
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor="black")
    axes.locator_params(axis="x", nbins=4)
    axes.axvline(0, color=GREY, linewidth=0.6)


def curve(axes: "Axes", x: np.ndarray, y: np.ndarray, color: str, label: str = "") -> None:
    """A line through few marked points, or through many with a mark where one stands alone."""
    marked, size = ~np.isnan(y), 5
    if len(x) > MARKED:
        known = np.pad(marked, 1)
        marked, size = marked & ~known[:-2] & ~known[2:], 3
    axes.plot(
        x,
        y,
        color=color,
        linewidth=1,
        marker="." if marked.any() else "",
        markersize=size,
        markevery=marked,
        label=label,
    )


def dot_size(count: int) -> float:
    """For a scatter plot of so many dots."""
    return 24 if count < 500 else 12


def colour_key(axes: "Axes", title: str, entries: Sequence[tuple[str, np.ndarray]]) -> None:
    """A legend to the right of the axes, from names and their colours."""
    dots = [lines.Line2D([], [], color=colour, marker="o", linestyle="") for _, colour in entries]
    axes.legend(
        dots,
        [name for name, _ in entries],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        handletextpad=0.2,
        labelspacing=0.3,
    )


def _warped_ticks(axis: Axis, width: float) -> list[float]:
    """Ticks that are well apart on a warped axis: 0 and powers of ten first, then 3 times those."""
    exponents = np.arange(np.floor(np.log10(width)), np.log10(max(-axis.low, axis.high)))
    candidates = [0.0]
    for digit in (1, 3):
        for exponent in exponents.tolist():
            candidates += [digit * 10.0**exponent, -digit * 10.0**exponent]
    ticks: list[float] = []
    for value in candidates:
        share, *taken = axis.shares(np.array([value, *ticks], float))
        if 0 <= share <= 1 and all(abs(share - other) > TICK_SPACING for other in taken):
            ticks.append(value)
    return ticks


def set_axis(axes: "Axes", which: Literal["x", "y"], axis: Axis, label: str) -> None:
    """Give the x or the y axis this range, scale and label."""
    side = axes.xaxis if which == "x" else axes.yaxis
    if axis.width is not None:
        set_scale = axes.set_xscale if which == "x" else axes.set_yscale
        set_scale("asinh", linear_width=axis.width)
        side.set_major_locator(ticker.FixedLocator(_warped_ticks(axis, axis.width)))
        side.set_major_formatter("{x:g}")
        side.set_minor_locator(ticker.NullLocator())
    low, high = axis.at(np.array([-0.03, 1.04]))  # with a margin at either end
    if which == "x":
        axes.set(xlim=(low, high), xlabel=label)
    else:
        axes.set(ylim=(low, high), ylabel=label)


def log_ticks(side: "PlotAxis") -> None:
    """Plain numbers on a logarithmic axis."""
    side.set_major_formatter("{x:g}")
    side.set_minor_formatter(ticker.NullFormatter())


def round_log_ticks(side: "PlotAxis", low: float, high: float) -> None:
    """As `log_ticks`, with enough of them even if the axis spans less than a power of ten."""
    if high < 5 * low:
        side.set_major_locator(ticker.MaxNLocator(5))
    else:
        side.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    side.set_minor_locator(ticker.NullLocator())
    log_ticks(side)


def whole_number_ticks(side: "PlotAxis") -> None:
    side.set_major_locator(ticker.MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    side.set_major_formatter("{x:,.0f}")


def percent_ticks(side: "PlotAxis") -> None:
    side.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def component_title(index: int, ratios: np.ndarray) -> str:
    """A component's number, with its share among the variance ratios (k,)."""
    return f"component {index} ({ratios[index]:.1%})"
