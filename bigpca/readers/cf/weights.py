"""Feature weights that are given apart, with names or axes of their own, in the features' order."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import positions, same_values, spread_over_features
from bigpca.readers.schema import Schema

if TYPE_CHECKING:
    import xarray


def by_name(
    values: np.ndarray, names: Sequence[object], wanted: Sequence[str] | None
) -> np.ndarray:
    """Named weights in the order `wanted`. Names unlike any of those leave the order as it is."""
    given = [str(name) for name in names]
    if not wanted or len(given) != len(values) or set(given).isdisjoint(wanted):
        return values
    return values[positions(wanted, given, "--feature-weights does not match the features")]


def by_axes(weights: object, schema: Schema) -> np.ndarray | None:
    """An xarray array along some feature axes, as a weight for each feature (d,); else None."""
    if not _is_xarray(weights) or not weights.dims:
        return None
    dims = [str(dim) for dim in weights.dims]
    if not all(set(dims) <= set(field.dims) for field in schema.fields):
        return None
    for dim in dims:
        if not _same_axis(weights, dim, schema):
            raise InputError(
                f"--feature-weights and the input differ along {dim!r}, in length or coordinates.\n"
                "Align them first, as with weights.reindex_like(data)."
            )
    values = np.asarray(weights, float)
    return np.concatenate([spread_over_features(values, dims, field) for field in schema.fields])


def _is_xarray(value: object) -> "TypeGuard[xarray.DataArray | xarray.Variable]":
    xarray = sys.modules.get("xarray")  # if it has not been imported, this is none of its objects
    return xarray is not None and isinstance(value, xarray.DataArray | xarray.Variable)


def _same_axis(weights: "xarray.DataArray | xarray.Variable", dim: str, schema: Schema) -> bool:
    """In length, and in coordinates if both sides have those."""
    if any(field.sizes[dim] != weights.sizes[dim] for field in schema.fields):
        return False
    coords = getattr(weights, "coords", {})
    if dim not in coords or dim not in schema.coords:
        return True
    return same_values(schema.coords[dim].values, coords[dim].values)
