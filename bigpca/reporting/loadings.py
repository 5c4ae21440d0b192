"""The components in the shape of the input: named bars, lines, maps or images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import Field, Schema
from bigpca.reporting import canvas
from bigpca.reporting.bins import peaks
from bigpca.reporting.canvas import BLUE, GREY, Chart, plain
from bigpca.results.record import Fitted

COMPONENTS, VARIABLES, BARS = 6, 3, 15
LINE_POINTS, MAP_CELLS = 1000, 240
CHANNELS = 4  # a last axis no longer than this holds colours, not pixels


def _positions(schema: Schema, dim: str) -> np.ndarray | None:
    """An axis' coordinate, if it can serve as an axis of a plot."""
    coordinate = schema.coords.get(dim)
    if coordinate is None or coordinate.dims != (dim,) or coordinate.values.dtype.kind not in "iuf":
        return None
    values = coordinate.values.astype(float)
    steps = np.diff(values)
    return (
        values if np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all()) else None
    )


def _axis_label(schema: Schema, dim: str) -> str:
    units = _positions(schema, dim) is not None and schema.coords[dim].attrs.get("units")
    return plain(f"{dim} ({units})" if units else dim, 40)


def _wants_bars(schema: Schema) -> bool:
    dims = [[d for d, n in zip(f.dims, f.shape, strict=True) if n > 1] for f in schema.fields]
    if schema.names is not None or not any(dims):
        return True
    if max(map(len, dims)) > 1:
        return False
    unordered = [d for [d] in filter(None, dims) if _positions(schema, d) is None]
    few = schema.n_features <= BARS
    return any(few or dim in schema.coords for dim in unordered)


def _columns(count: int) -> int:
    return 2 if count == 4 else min(count, 3)


def _bars(axes: Any, fitted: Fitted, values: np.ndarray) -> None:
    few = len(values) <= BARS  # then every panel has the same order, and they can be compared
    shown = np.arange(len(values)) if few else np.argsort(-np.abs(values), kind="stable")[:BARS]
    canvas.bars(axes, [fitted.features.label(i) for i in shown], values[shown])


def _plane(schema: Schema, field: Field, values: np.ndarray) -> tuple[np.ndarray, list[str], str]:
    """Values over two axes at most, those axes, and which slice of a deeper grid that is."""
    dims = [dim for dim, size in zip(field.dims, field.shape, strict=True) if size > 1]
    values, place = values.reshape(field.shape).squeeze(), []
    if len(dims) > 2 and values.shape[-1] <= CHANNELS:
        values, dims = np.moveaxis(values, -1, 0), [dims[-1], *dims[:-1]]
    if len(dims) > 2:
        weights = np.nansum(values**2, axis=(-2, -1))
        strongest = np.unravel_index(weights.argmax(), weights.shape)
        for dim, index in zip(dims, strongest, strict=False):
            value = schema.coords[dim].values[index] if dim in schema.coords else index
            place.append(f"{dim}={value}")
        values, dims = values[strongest], dims[-2:]
    if len(dims) == 2 and (dims[0].lower().startswith("lon") or dims[0].lower() == "x"):
        values, dims = values.T, dims[::-1]
    return values, dims, ", ".join(place)


def _line(axes: Any, schema: Schema, dim: str, values: np.ndarray) -> None:
    values, kept = peaks(values, 0, LINE_POINTS)
    positions = _positions(schema, dim)
    axes.axhline(0, color=GREY, linewidth=0.6)
    x = kept if positions is None else positions[kept]
    axes.plot(x, values, color=BLUE, linewidth=1, marker="." if len(x) < 60 else "")
    axes.set_xlabel(_axis_label(schema, dim))
    axes.locator_params(axis="x", nbins=5)


def _map(figure: Chart, axes: Any, schema: Schema, dims: list[str], values: np.ndarray) -> None:
    known, places = [_positions(schema, dim) for dim in dims], []
    for axis, positions in enumerate(known):
        values, kept = peaks(values, axis, MAP_CELLS)
        places.append(kept if positions is None else positions[kept])
    reach = np.nan_to_num(np.abs(values)).max() or 1
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    mesh = axes.pcolormesh(*places[::-1], values, shading="nearest", rasterized=True, **colours)
    axes.set_facecolor("#c9cdd2")  # white would pass for a loading of 0
    axes.set(xlabel=_axis_label(schema, dims[1]), ylabel=_axis_label(schema, dims[0]))
    if known[0] is None:  # an image, whose first line is at the top
        axes.invert_yaxis()
        if known[1] is None and 1 / 3 < (places[0][-1] + 1) / (places[1][-1] + 1) < 3:
            axes.set_aspect("equal")
    figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.035, 1)), format="{x:.2g}")


def _grids(fitted: Fitted, chosen: Sequence[int]) -> Chart:
    schema, model = fitted.features.schema, fitted.model
    parts = schema.field_slices()
    if len(parts) > VARIABLES:
        weights = fitted.features.expand((model.components[list(chosen)] ** 2).sum(axis=0), 0)
        parts = sorted(parts, key=lambda part: -weights[part[1]].sum())[:VARIABLES]
    columns = len(parts) if len(parts) > 1 else _columns(len(chosen))
    figure, axes = canvas.panels(len(chosen) * len(parts), columns, 3.1 if columns < 3 else 2.6)
    free = iter(axes)
    for index in chosen:
        component = fitted.features.expand(model.components[index])
        for (field, share), panel in zip(parts, free, strict=False):
            values, dims, place = _plane(schema, field, component[share])
            if len(dims) == 2:
                _map(figure, panel, schema, dims, values)
            elif dims:
                _line(panel, schema, dims[0], values)
            else:
                canvas.bars(panel, [field.name], values.reshape(1))
            detail = ", ".join(filter(None, [field.name * (len(schema.fields) > 1), place]))
            title = canvas.component_title(index, model.variance_ratio)
            panel.set_title(f"{title}\n{plain(detail, 40)}".strip())
    return figure


@canvas.styled()
def loadings(fitted: Fitted, components: Sequence[int] | None = None) -> Chart:
    model, schema = fitted.model, fitted.features.schema
    as_bars, k = _wants_bars(schema), fitted.model.n_components
    most = COMPONENTS if as_bars or len(schema.fields) == 1 else COMPONENTS // 2
    chosen = range(min(k, most)) if components is None else list(components)
    if not chosen or not all(0 <= index < k for index in chosen):
        raise InputError(f"components is {list(chosen)}. Choose some from 0 to {k - 1}.")
    if not as_bars:
        return _grids(fitted, chosen)
    height = 0.9 + 0.17 * min(BARS, model.components.shape[1])
    figure, axes = canvas.panels(len(chosen), _columns(len(chosen)), height)
    for panel, index in zip(axes, chosen, strict=True):
        _bars(panel, fitted, model.components[index])
        panel.set_title(canvas.component_title(index, model.variance_ratio))
    return figure
