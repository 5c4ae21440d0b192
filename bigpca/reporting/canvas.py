"""What all figures share: their look, and users' names drawn as plain text."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from bigpca.errors import require
from bigpca.reporting.bins import Axis

matplotlib = require("matplotlib", "report")
ticker = require("matplotlib.ticker", "report")
if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure = require("matplotlib.figure", "report").Figure

WIDTH = 11  # inches
BLUE, PALE, RED, GREY = "#2166ac", "#92b9dc", "#c0392b", "#59636e"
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
    def draw(self, renderer: Any) -> None:
        super().draw(renderer)

    @styled()
    def get_tightbbox(self, *arguments: Any, **keywords: Any) -> Any:
        return super().get_tightbbox(*arguments, **keywords)

    @styled()
    def svg(self) -> str:
        buffer = io.StringIO()
        anonymous = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self.savefig(buffer, format="svg", dpi=100, metadata=anonymous)
        return buffer.getvalue()[buffer.getvalue().index("<svg") :]

    _repr_svg_ = svg


def panels(count: int, columns: int, height: float, **sharing: Any) -> tuple[Chart, list[Any]]:
    """A figure with so many axes, each `height` inches high."""
    rows = -(-count // columns)
    figure = Chart(figsize=(WIDTH, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def plain(name: object, longest: int = 30) -> str:
    """A user's name on one short line, which matplotlib will not read as a formula."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def bars(axes: Any, names: Sequence[object], values: np.ndarray) -> None:
    places = np.arange(len(values))
    axes.barh(places, values, 0.72, color=[RED if value > 0 else BLUE for value in values])
    axes.set_yticks(places, [plain(name) for name in names])
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor="black")
    axes.locator_params(axis="x", nbins=4)
    axes.axvline(0, color=GREY, linewidth=0.6)


def _round_values(axis: Axis, width: float) -> list[float]:
    """Ticks that are well apart on a warped axis: 0 and powers of ten first, then 3 times those."""
    exponents = np.arange(np.floor(np.log10(width)), np.log10(max(-axis.low, axis.high)))
    sizes = [lead * 10.0**exponent for lead in (1, 3) for exponent in exponents.tolist()]
    ticks: list[float] = []
    for value in [0.0, *(sign * size for size in sizes for sign in (1, -1))]:
        share, *taken = axis.shares(np.array([value, *ticks], float))
        if 0 <= share <= 1 and all(abs(share - other) > 0.1 for other in taken):
            ticks.append(value)
    return ticks


def span(axes: Any, which: str, axis: Axis, label: str) -> None:
    """Give the "x" or "y" axis this range and scale."""
    if axis.width is not None:
        getattr(axes, f"set_{which}scale")("asinh", linear_width=axis.width)
        side = getattr(axes, f"{which}axis")
        side.set_major_locator(ticker.FixedLocator(_round_values(axis, axis.width)))
        side.set_major_formatter("{x:g}")
        side.set_minor_locator(ticker.NullLocator())
    axes.set(**{f"{which}lim": axis.at(np.array([-0.03, 1.04])), f"{which}label": label})


def logarithmic(side: Any) -> None:
    """Plain numbers on a logarithmic axis."""
    side.set_major_formatter("{x:g}")
    side.set_minor_formatter(ticker.NullFormatter())


def whole_numbers(side: Any) -> None:
    side.set_major_locator(ticker.MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    side.set_major_formatter("{x:,.0f}")


def percent(side: Any) -> None:
    side.set_major_formatter(ticker.PercentFormatter(1))


def component_title(index: int, ratios: np.ndarray) -> str:
    return f"component {index} ({ratios[index]:.1%})"
