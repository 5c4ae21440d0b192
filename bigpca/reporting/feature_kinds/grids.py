"""Variables on grids: maps, images and profiles in the input's units."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bigpca.pca.fitted import FittedModel
from bigpca.pca.row_labels import label_text
from bigpca.readers.schema import Field, Schema
from bigpca.reporting import canvas
from bigpca.reporting.bins import peaks
from bigpca.reporting.canvas import Chart
from bigpca.reporting.feature_kinds.kind import AS_PATTERNS, FeatureKind, draw_line, long_dims
from bigpca.reporting.maps import Frame, map_dims
from bigpca.reporting.rulers import Ruler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VARIABLES = 4  # the most that are drawn
CHANNELS = 4  # a last axis no longer than this holds colours, not pixels
COLOURED = 99.5  # the percentile of the cells that the colours span
HOT_SPOT = 10  # times that percentile
LINE_HEIGHT = 2.4  # inches


class Part(NamedTuple):
    """One variable, and how it is drawn."""

    field: Field
    features: slice
    dims: list[str]  # the two axes of its map, the one of its line, or none
    frame: Frame | None

    @classmethod
    def of(cls, schema: Schema, field: Field, features: slice) -> Self:
        dims = long_dims(field)
        if len(dims) < 2:
            return cls(field, features, dims, None)
        if len(dims) > 2 and field.sizes[dims[-1]] <= CHANNELS:
            dims = [dims[-1], *dims[:-1]]
        sizes = {dim: field.sizes[dim] for dim in map_dims(dims, schema.coords)}
        return cls(field, features, list(sizes), Frame.of(sizes, schema.coords))


def _strongest_slice(
    schema: Schema, part: Part, pattern: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The variable's values on the axes that are drawn, and their place, such as "level=500"."""
    dims = long_dims(part.field)
    others = [dim for dim in dims if dim not in part.dims]
    values = pattern[part.features].reshape(part.field.shape).squeeze()
    values = values.transpose([dims.index(dim) for dim in (*others, *part.dims)])
    if not others:
        return values, []
    strengths = np.nansum(values**2, axis=(-2, -1))
    strongest = np.unravel_index(strengths.argmax(), strengths.shape)
    place = []
    for dim, index in zip(others, strongest, strict=True):
        if coordinate := schema.coords.get(dim):
            text = f"{label_text(coordinate.values[index])} {coordinate.attrs.get('units', '')}"
        else:
            text = str(index)
        place.append(f"{dim}={text.strip()}")
    return values[strongest], place


def _draw_map(axes: "Axes", frame: Frame, values: np.ndarray, units: str) -> None:
    for axis, step in enumerate(frame.steps):
        values, _ = peaks(values, axis, step)
    # A few extreme cells, as along a coast, would leave all the others pale.
    sizes = np.abs(values[~np.isnan(values)])
    largest = sizes.max(initial=0)
    reach = np.percentile(sizes, COLOURED, method="higher") if largest else 1
    if reach < largest / HOT_SPOT:  # then those few are the pattern
        reach = largest
    mesh = frame.draw(axes, values, "RdBu_r", canvas.colors.Normalize(-reach, reach))
    frame.colour_bar(axes, mesh, units, extend="both" if reach < largest else "neither")


class Grids(FeatureKind):
    title = "Patterns"
    caption = (
        f"The leading components {AS_PATTERNS}. Masked cells, such as land, are grey. "
        "Of a grid with more than two axes, the strongest slice is shown."
    )

    @classmethod
    def recognise(cls, fitted: FittedModel) -> Self:
        return cls(fitted)

    @property
    def most_components(self) -> int:
        return super().most_components // min(len(self.fitted.features.schema.fields), 2)

    def _parts(self, chosen: Sequence[int]) -> list[Part]:
        """The variables that weigh most in these components."""
        features, model = self.fitted.features, self.fitted.model
        fields = features.schema.field_slices()
        if len(fields) > VARIABLES:
            strengths = features.expand((model.components[list(chosen)] ** 2).sum(axis=0), 0)
            fields = sorted(fields, key=lambda entry: -strengths[entry[1]].sum())[:VARIABLES]
        return [Part.of(features.schema, *entry) for entry in fields]

    def _draw(self, panel: "Axes", part: Part, pattern: np.ndarray, title: str) -> None:
        schema, units = self.fitted.features.schema, self.units(part.field)
        values, place = _strongest_slice(schema, part, pattern)
        if part.frame:
            _draw_map(panel, part.frame, values, units)
        elif part.dims:
            draw_line(panel, Ruler.of(part.dims[0], len(values), schema.coords), values, units)
        else:
            canvas.bars(panel, [part.field.name], values.reshape(1))
            panel.set_xlabel(units)
        details = [part.field.name, *place] if len(schema.fields) > 1 else place
        panel.set_title(f"{title}\n{canvas.plain(', '.join(details), longest=40)}".strip())

    def figure(self, chosen: Sequence[int]) -> Chart:
        parts = self._parts(chosen)
        slots = VARIABLES if len(parts) > 2 else len(parts)  # so that no row mixes components
        count = len(chosen) * slots
        height = max(part.frame.panel_height if part.frame else LINE_HEIGHT for part in parts)
        figure, axes = canvas.panels(count, min(count, 2), height)
        for place, index in enumerate(chosen):
            pattern, own = self.pattern(index), axes[place * slots : (place + 1) * slots]
            for panel, part in zip_longest(own, parts):
                if part:
                    self._draw(panel, part, pattern, self.component_title(index))
                else:
                    panel.remove()
        return figure
