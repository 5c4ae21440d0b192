"""The components in the shape of the input: named bars, lines, maps or images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.pca.fitted import FittedModel
from bigpca.readers.schema import Field, Schema
from bigpca.reporting import canvas
from bigpca.reporting.bins import peaks
from bigpca.reporting.canvas import BLUE, GREY, Chart, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The most that is drawn.
COMPONENTS = 6
VARIABLES = 3
BARS = 15
LINE_POINTS = 1000
MAP_CELLS = 240  # along each axis
CHANNELS = 4  # a last axis no longer than this holds colours, not pixels


class Plane(NamedTuple):
    """One variable's loadings, cut down to two axes at most."""

    values: np.ndarray
    dims: list[str]  # the names of its axes
    slice_label: str  # which slice of a deeper grid this is, such as "level=500"; or empty


def _positions(schema: Schema, dim: str) -> np.ndarray | None:
    """An axis' coordinate, if it can serve as an axis of a plot: finite numbers, in order."""
    coordinate = schema.coords.get(dim)
    if coordinate is None or coordinate.dims != (dim,) or coordinate.values.dtype.kind not in "iuf":
        return None
    values = coordinate.values.astype(float)
    steps = np.diff(values)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    return values if is_monotonic and np.isfinite(values).all() else None


def _axis_label(schema: Schema, dim: str) -> str:
    label = dim
    if _positions(schema, dim) is not None and (units := schema.coords[dim].attrs.get("units")):
        label = f"{dim} ({units})"
    return plain(label, longest=40)


def _long_dims(field: Field) -> list[str]:
    """A variable's axes that are longer than 1."""
    return [dim for dim, size in zip(field.dims, field.shape, strict=True) if size > 1]


def _wants_bars(schema: Schema) -> bool:
    """Whether the features are separate things, rather than points along a line or on a grid."""
    dims_by_field = [_long_dims(field) for field in schema.fields]
    if schema.names is not None or not any(dims_by_field):
        return True
    if any(len(dims) > 1 for dims in dims_by_field):
        return False
    unordered = [dim for dims in dims_by_field for dim in dims if _positions(schema, dim) is None]
    if schema.n_features <= BARS:
        return bool(unordered)
    return any(dim in schema.coords for dim in unordered)  # a coordinate of labels


def _columns(count: int) -> int:
    """Panels side by side, of so many in all."""
    return 2 if count == 4 else min(count, 3)


def _bars(axes: "Axes", fitted: FittedModel, values: np.ndarray) -> None:
    """The largest of a component's loadings (d,), by name."""
    if len(values) <= BARS:  # then every panel has the same order, and they can be compared
        shown = np.arange(len(values))
    else:
        shown = np.argsort(-np.abs(values), kind="stable")[:BARS]
    canvas.bars(axes, [fitted.features.label(i) for i in shown.tolist()], values[shown])


def _plane(schema: Schema, field: Field, values: np.ndarray) -> Plane:
    """A variable's loadings (field.size,) on its axes; of a deeper grid, the strongest slice."""
    dims = _long_dims(field)
    values = values.reshape(field.shape).squeeze()
    if len(dims) > 2 and values.shape[-1] <= CHANNELS:
        values = np.moveaxis(values, -1, 0)
        dims = [dims[-1], *dims[:-1]]
    labels = []
    if len(dims) > 2:
        strengths = np.nansum(values**2, axis=(-2, -1))
        strongest = np.unravel_index(strengths.argmax(), strengths.shape)
        for dim, index in zip(dims[:-2], strongest, strict=True):
            value = schema.coords[dim].values[index] if dim in schema.coords else index
            labels.append(f"{dim}={value}")
        values, dims = values[strongest], dims[-2:]
    if len(dims) == 2 and (dims[0].lower().startswith("lon") or dims[0].lower() == "x"):
        values, dims = values.T, dims[::-1]  # so that it runs across
    return Plane(values, dims, slice_label=", ".join(labels))


def _line(axes: "Axes", schema: Schema, dim: str, values: np.ndarray) -> None:
    """Loadings (n,) along one axis."""
    values, indices = peaks(values, axis=0, most=LINE_POINTS)
    positions = _positions(schema, dim)
    axes.axhline(0, color=GREY, linewidth=0.6)
    x = indices if positions is None else positions[indices]
    axes.plot(x, values, color=BLUE, linewidth=1, marker="." if len(x) < 60 else "")
    axes.set_xlabel(_axis_label(schema, dim))
    axes.locator_params(axis="x", nbins=5)


def _map(figure: Chart, axes: "Axes", schema: Schema, dims: list[str], values: np.ndarray) -> None:
    """Loadings (ny, nx) over two axes, in colour."""
    y_dim, x_dim = dims
    y_positions, x_positions = _positions(schema, y_dim), _positions(schema, x_dim)
    values, y_indices = peaks(values, axis=0, most=MAP_CELLS)
    values, x_indices = peaks(values, axis=1, most=MAP_CELLS)
    y = y_indices if y_positions is None else y_positions[y_indices]
    x = x_indices if x_positions is None else x_positions[x_indices]
    reach = np.nan_to_num(np.abs(values)).max() or 1
    mesh = axes.pcolormesh(
        x, y, values, shading="nearest", rasterized=True, cmap="RdBu_r", vmin=-reach, vmax=reach
    )
    axes.set_facecolor("#c9cdd2")  # white would pass for a loading of 0
    axes.set(xlabel=_axis_label(schema, x_dim), ylabel=_axis_label(schema, y_dim))
    if y_positions is None:  # an image, whose first line is at the top
        axes.invert_yaxis()
        height_over_width = (y_indices[-1] + 1) / (x_indices[-1] + 1)
        if x_positions is None and 1 / 3 < height_over_width < 3:
            axes.set_aspect("equal")
    figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.035, 1)), format="{x:.2g}")


def _draw_field(
    figure: Chart, panel: "Axes", schema: Schema, field: Field, values: np.ndarray, title: str
) -> None:
    """A variable's loadings (field.size,) as a map, a line or one bar."""
    plane = _plane(schema, field, values)
    if len(plane.dims) == 2:
        _map(figure, panel, schema, plane.dims, plane.values)
    elif len(plane.dims) == 1:
        _line(panel, schema, plane.dims[0], plane.values)
    else:
        canvas.bars(panel, [field.name], plane.values.reshape(1))
    details = [field.name, plane.slice_label] if len(schema.fields) > 1 else [plane.slice_label]
    subtitle = plain(", ".join(detail for detail in details if detail), longest=40)
    panel.set_title(f"{title}\n{subtitle}".strip())


def _grids(fitted: FittedModel, chosen: Sequence[int]) -> Chart:
    """A panel for each chosen component and each of the strongest variables."""
    schema, model = fitted.features.schema, fitted.model
    fields = schema.field_slices()
    if len(fields) > VARIABLES:
        strengths = fitted.features.expand((model.components[list(chosen)] ** 2).sum(axis=0), 0)
        fields = sorted(fields, key=lambda entry: -strengths[entry[1]].sum())[:VARIABLES]
    columns = len(fields) if len(fields) > 1 else _columns(len(chosen))
    height = 3.1 if columns < 3 else 2.6
    figure, axes = canvas.panels(len(chosen) * len(fields), columns, height)
    free_panels = iter(axes)
    for index in chosen:
        component = fitted.features.expand(model.components[index])
        title = canvas.component_title(index, model.variance_ratio)
        for field, features in fields:
            _draw_field(figure, next(free_panels), schema, field, component[features], title)
    return figure


@canvas.styled()
def loadings(fitted: FittedModel, components: Sequence[int] | None = None) -> Chart:
    """The components with these numbers, counted from 0; by default the first few."""
    model, schema = fitted.model, fitted.features.schema
    as_bars, k = _wants_bars(schema), fitted.model.n_components
    most = COMPONENTS if as_bars or len(schema.fields) == 1 else COMPONENTS // 2
    chosen = range(min(k, most)) if components is None else list(components)
    if not chosen or not all(0 <= index < k for index in chosen):
        raise InputError(f"components is {list(chosen)}. Choose some from 0 to {k - 1}.")
    if not as_bars:
        return _grids(fitted, chosen)
    height = 0.9 + 0.17 * min(BARS, model.width)  # inches: the title and axis, and each bar
    figure, axes = canvas.panels(len(chosen), _columns(len(chosen)), height)
    for panel, index in zip(axes, chosen, strict=True):
        _bars(panel, fitted, model.components[index])
        panel.set_title(canvas.component_title(index, model.variance_ratio))
    return figure
