"""Weights that are given apart from the data, with whatever labels they have."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import feature_cells
from bigpca.readers.decisions.cells import Cells, paired_axes
from bigpca.readers.decisions.grids import find_cells, is_stacked
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.text import as_text

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class LabelledWeights:
    values: np.ndarray  # flat, in the order of the cells
    cells: Cells

    @classmethod
    def along(cls, dim: str, values: np.ndarray, labels: np.ndarray) -> "LabelledWeights":
        """With a label (n,) for each weight (n,)."""
        if labels.dtype.kind in "OUST":
            labels = as_text(labels)
        return cls(values, Cells({dim: len(values)}, {dim: Coordinate((dim,), labels)}))

    def on(self, cells: Cells, mismatch: str) -> np.ndarray | None:
        """A weight for each of these cells; None if only their order can tell."""
        held = self.cells
        pairs = paired_axes(cells, held)
        is_paired = set(held.long_axes) <= set(pairs.values())
        is_restacked = is_stacked(held, cells) or is_stacked(cells, held)
        if held.is_bare or cells.is_bare or not (is_paired or is_restacked):
            return None
        coords = dict(held.coords)
        for dim, own_dim in pairs.items():
            if _are_positions(coords.get(own_dim), cells.coords.get(dim)):
                del coords[own_dim]
        places = find_cells(cells, replace(held, coords=coords), mismatch, broadcast=True)
        return self.values[places]


def _are_positions(own: Coordinate | None, wanted: Coordinate | None) -> bool:
    """Plain integers label no times, and no names unless those are digits."""
    if own is None or wanted is None or own.values.dtype.kind not in "iu" or own.attrs:
        return False
    if wanted.values.dtype == object:
        return set(as_text(own.values)).isdisjoint(wanted.values)
    return wanted.is_time or wanted.values.dtype.kind == "M"


def labelled_object(weights: object) -> object:
    """A Series or mapping as `LabelledWeights`, or as a DataArray if it has several indexes."""
    pandas = sys.modules.get("pandas")  # if it has not been imported, this is none of its objects
    if pandas and isinstance(weights, pandas.DataFrame) and weights.shape[1] == 1:
        weights = weights.iloc[:, 0]
    if pandas and isinstance(weights, pandas.Series):
        return _of_series(weights)
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(weights, xarray.Variable):
        return xarray.DataArray(weights)
    if xarray and isinstance(weights, xarray.Dataset):
        first, *others = weights.data_vars.values()  # several weigh the variables of their names
        return weights.to_dataarray("variable") if others else first
    if isinstance(weights, Mapping):
        values = np.array(list(weights.values()), float)
        return LabelledWeights.along("dim_0", values, np.array(list(weights)))
    return weights


def has_named_axes(value: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.DataArray) and bool(value.dims)


def _of_series(series: "pandas.Series") -> object:
    index, values = series.index, series.to_numpy(float, na_value=np.nan)
    if index.nlevels > 1:
        is_grid = index.is_unique and all(index.names) and len(index) == np.prod(index.levshape)
        return series.to_xarray() if is_grid else values
    if index.name is None and np.array_equal(index, np.arange(len(index))):
        return values  # pandas' default index is no label
    if index.dtype.kind == "M" and index.tz is not None:
        index = index.tz_convert(None)
    return LabelledWeights.along(str(index.name or "dim_0"), values, index.to_numpy())


def weights_of_features(weights: LabelledWeights, schema: Schema) -> np.ndarray | None:
    """A weight (d,) for each feature; None if only their order can tell."""
    mismatch = "--feature-weights does not match the features"
    names, fields = [field.name for field in schema.fields], schema.fields
    labels = [each.values for each in weights.cells.coords.values() if each.dims]
    if len(fields) > 1 and len(weights.cells.sizes) == 1 and labels and names[0] in list(labels[0]):
        variables = LabelledWeights.along("variable", np.zeros(len(names)), np.array(names)).cells
        places = find_cells(variables, weights.cells, mismatch)
        return np.repeat(weights.values[places], [field.size for field in fields])
    if len(fields) == 1 or "variable" in schema.feature_axes:
        return weights.on(feature_cells(schema), mismatch)
    parts = [weights.on(feature_cells(schema, field), mismatch) for field in fields]
    found = [part for part in parts if part is not None]
    return np.concatenate(found) if len(found) == len(parts) else None


def check_shape(weights: Cells, feature_axes: Mapping[str, int]) -> None:
    """Weights that are matched by position may be the grid flattened, but not reshaped."""
    ours = [size for size in feature_axes.values() if size != 1]
    theirs = [size for size in weights.sizes.values() if size != 1]
    if len(ours) == len(theirs) > 1 and ours != theirs:
        raise InputError(
            f"--feature-weights has the shape {tuple(theirs)}, but the features have "
            f"{feature_axes}. Transpose it, or give its axes names."
        )
