"""What a kind of feature provides, and what the kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from bigpca.counting import ceil_div
from bigpca.linalg.modes import Modes
from bigpca.pca.fitted import FittedModel
from bigpca.readers.schema import Field
from bigpca.reporting import canvas
from bigpca.reporting.bins import peaks, with_breaks
from bigpca.reporting.canvas import BLUE, GREY, Chart
from bigpca.reporting.rulers import Ruler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COMPONENTS = 6  # drawn by default
LINE_POINTS = 1000
AS_PATTERNS = "in the input's units, for a score of one standard deviation"


@dataclass(frozen=True)
class FeatureKind(ABC):
    fitted: FittedModel

    title: ClassVar[str] = "Loadings"
    caption: ClassVar[str]

    @classmethod
    @abstractmethod
    def recognise(cls, fitted: FittedModel) -> Self | None:
        """None if the model's features are not of this kind."""

    @abstractmethod
    def figure(self, chosen: Sequence[int]) -> Chart:
        """Of the components with these numbers."""

    @property
    def most_components(self) -> int:
        return COMPONENTS

    def pattern(self, index: int) -> np.ndarray:
        """A component for a score of one standard deviation, with scaling and weights undone.

        It has a value for every feature, which is NaN for a masked one.
        """
        model = self.fitted.model
        [values] = Modes(model, model.components[[index]], model.variance[[index]]).patterns()
        return self.fitted.features.expand(values)

    def units(self, field: Field) -> str:
        """Of a variable's part of the patterns, ready to be drawn; empty if they are unknown."""
        fields = self.fitted.preprocessing.prepared_schema.fields
        units = {each.name: each.attrs.get("units", "") for each in fields}[field.name]
        return "" if units == "input" else canvas.plain(units, longest=36)

    def component_title(self, index: int) -> str:
        return canvas.component_title(index, self.fitted.model.variance_ratio)


def long_dims(field: Field) -> list[str]:
    """A variable's axes that are longer than 1."""
    return [dim for dim, size in field.sizes.items() if size > 1]


def columns_for(count: int) -> int:
    """Panels side by side, of so many in all."""
    return 2 if count == 4 else min(count, 3)


def draw_line(axes: "Axes", ruler: Ruler, values: np.ndarray, units: str = "") -> None:
    """Values (n,) along one axis."""
    values, indices = peaks(values, axis=0, step=ceil_div(len(values), LINE_POINTS))
    axes.axhline(0, color=GREY, linewidth=0.6)
    x, y = with_breaks(ruler.positions[indices], values)
    canvas.curve(axes, x, y, BLUE)
    axes.set_ylabel(units)
    ruler.mark(axes.xaxis)
