"""Feature weights that carry names or axes of their own, put in the features' order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.cf.layout import spread
from bigpca.readers.features import positions, same_values
from bigpca.readers.schema import Schema


def by_name(values: np.ndarray, names: Sequence[Any], wanted: Sequence[str] | None) -> np.ndarray:
    """Names that have nothing to do with the features leave the order as it is."""
    names = tuple(map(str, names))
    if not wanted or len(names) != len(values) or not set(names) & set(wanted):
        return values
    return values[positions(wanted, names, "--feature-weights does not match the features")]


def by_axes(weights: Any, schema: Schema) -> np.ndarray | None:
    """An xarray object along some feature axes, as a weight for each feature; else None."""
    sizes = dict(getattr(weights, "sizes", {}))
    if not sizes or not all(set(sizes) <= set(field.dims) for field in schema.fields):
        return None
    for dim, size in sizes.items():
        same = all(field.shape[field.dims.index(dim)] == size for field in schema.fields)
        if same and dim in weights.coords and dim in schema.coords:
            same = same_values(schema.coords[dim].values, weights.coords[dim].values)
        if not same:
            raise InputError(
                f"--feature-weights and the input differ along {dim!r}, in length or coordinates.\n"
                "Align them first, as with weights.reindex_like(data)."
            )
    values = np.asarray(weights, float)
    return np.concatenate([spread(values, list(sizes), field) for field in schema.fields])
