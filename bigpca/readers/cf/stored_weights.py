"""Feature weights that the input itself gives: a variable of its own, or its latitudes."""

from collections.abc import Mapping, Sequence

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.cf.catalogue import Catalogue, is_latitude
from bigpca.readers.cf.coordinates import read_coordinate
from bigpca.readers.cf.variables import CfVariable, describe_sizes, wrong_axes
from bigpca.readers.decisions.cells import spread
from bigpca.readers.schema import Field, check_numeric


def feature_columns(
    catalogue: Catalogue, group: str, fields: Sequence[Field], name: str | None
) -> dict[str, np.ndarray]:
    """The weights (d,) that --feature-weights names, under that name, if the input has them."""
    if not name:
        return {}
    if name == "coslat":
        coordinates = catalogue.coordinates_in(group)
        parts = [_cosine_of_latitude(coordinates, field, catalogue.name) for field in fields]
    elif path := catalogue.find(name, group):
        weights = catalogue.variables[path]
        parts = [_variable_of_weights(weights, name, field, catalogue.name) for field in fields]
    else:
        return {}
    return {name: np.concatenate(parts)}


def _variable_of_weights(weights: CfVariable, name: str, field: Field, where: object) -> np.ndarray:
    check_numeric(weights.grid.dtype, f"{name!r} in {where}")
    weights = weights.named_like(field.sizes)
    if not weights.lies_along(field.sizes):
        raise wrong_axes(weights, name, where, option="--feature-weights", wanted=field.sizes)
    return spread(weights.decoded().read_all(), tuple(weights.sizes), field.sizes)


def _cosine_of_latitude(
    coordinates: Mapping[str, CfVariable], field: Field, where: object
) -> np.ndarray:
    name = _latitude_name(coordinates, field, where)
    latitude = read_coordinate(name, coordinates[name])
    degrees = latitude.values.astype(np.float64)
    if coordinates[name].text("units").startswith("rad"):
        degrees = np.rad2deg(degrees)
    is_pole = np.abs(degrees) >= 90  # where rounding leaves the cosine just above or below 0
    weights = np.where(is_pole, 0, np.cos(np.deg2rad(degrees)))
    return spread(weights, latitude.dims, field.sizes)


def _is_rotated_latitude(name: str, variable: CfVariable) -> bool:
    return variable.text("standard_name") == "grid_latitude" or name.lower() == "rlat"


def _latitude_name(coordinates: Mapping[str, CfVariable], field: Field, where: object) -> str:
    """Among the coordinates of the features: by its attributes, or failing that by its name."""
    fitting = [name for name, variable in coordinates.items() if variable.lies_along(field.sizes)]
    # On a rotated grid, a cell's area goes with the grid's own latitude and not the true one.
    names = [name for name in fitting if _is_rotated_latitude(name, coordinates[name])]
    names += [name for name in fitting if is_latitude(coordinates[name])]
    names += [name for name in fitting if name.lower() in ("lat", "latitude")]
    if names:
        not_scalar = [name for name in names if coordinates[name].dims]
        return not_scalar[0] if not_scalar else names[0]

    latitudes = filter(is_latitude, coordinates.values())
    if any(set(latitude.sizes) <= set(field.stored_dims) for latitude in latitudes):
        advice = "Name the axis of the rows, such as time, with --sample-dims"
    else:
        advice = 'Give the latitude coordinate the units "degrees_north"'
    raise InputError(
        f"--feature-weights coslat needs a latitude along the feature axes "
        f"{describe_sizes(field.sizes)} of {where}, and there is none.\n"
        f"{advice}, or name a variable of weights."
    )
