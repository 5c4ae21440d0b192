"""A result as labelled arrays in CF's conventions, for NetCDF and for xarray alike."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bigpca.linalg.modes import Modes
from bigpca.pca.fitted import FittedModel
from bigpca.readers.cf.grid_mappings import grid_mappings
from bigpca.readers.schema import Coordinate
from bigpca.results.arrays import StoredArray
from bigpca.results.descriptions import LONG_NAMES, common_units, describe
from bigpca.results.feature_format import (
    coordinates_with_names,
    encode_coordinates,
    separate_fields,
)
from bigpca.results.format import ROW_OUTPUTS, stored_name, stored_names
from bigpca.types import Json, Rotation
from bigpca.version import __version__

# NetCDF keeps these names of attributes for HDF5.
HDF5_ATTRIBUTES = ("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST")


class Labelled(NamedTuple):
    """Times are numbers with units. The values of arrays along the rows may be lazy."""

    variables: dict[str, StoredArray]
    coordinates: dict[str, StoredArray]
    attrs: dict[str, Json]


def labelled(
    fitted: FittedModel, modes: Modes, rows: Mapping[str, StoredArray], rotate: Rotation | None
) -> Labelled:
    """`rows` are the arrays along the sample axes, by their stored names. Scores are `modes`'."""
    schema = fitted.preprocessing.prepared_schema
    variables = dict(_model_variables(fitted, modes))
    _, coordinates = encode_coordinates(coordinates_with_names(schema), taken=rows)
    if len(schema.fields) > 1 and "variable" in schema.feature_axes:
        names = np.array([field.name for field in schema.fields], object)
        coordinates.setdefault("variable", StoredArray(("variable",), names))
    outputs = {name: (name, None) for name in (*ROW_OUTPUTS, "reconstruction")} | {
        f"reconstruction_{stored_name(field.name)}": ("reconstruction", field)
        for field, _ in separate_fields(schema)
    }
    for name, array in rows.items():
        if name in outputs:
            kind, field = outputs[name]
            variables[name] = array._replace(attrs={**describe(kind, fitted, field), **array.attrs})
        else:
            coordinates[name] = array
    if rotate and (scores := variables.get("scores")):
        variables["scores"] = scores._replace(attrs={**scores.attrs, "rotation": rotate})
    numbers = np.arange(len(modes.variance))
    coordinates["component"] = StoredArray(("component",), numbers, describe("component", fitted))
    variables = _with_grid_mapping(variables, coordinates)
    return _as_netcdf_takes(Labelled(variables, coordinates, _attributes(fitted, rotate)))


def _model_variables(fitted: FittedModel, modes: Modes) -> Iterator[tuple[str, StoredArray]]:
    """On the input's own axes, with NaN for masked features. None is a view of the model."""
    schema, standardization = fitted.preprocessing.prepared_schema, fitted.model.standardization
    axes, apart = schema.feature_axes, separate_fields(schema)
    has_units = any("units" in field.attrs for field in schema.fields)
    in_other_units = schema.field_slices() if has_units and not common_units(schema.fields) else []
    for name, compute, parts in (
        ("mean", standardization.mean.copy, apart or in_other_units),
        ("scale", standardization.scale.copy, apart),
        ("components", modes.components.copy, apart),
        ("patterns", modes.patterns, apart or in_other_units),
        ("correlation", modes.correlation, apart),
    ):
        values = fitted.features.expand(compute())  # one at a time, since they may be large
        leading, dims = values.shape[:-1], ("component",) * (values.ndim - 1)
        whole = values.reshape((*leading, *axes.values()))
        yield name, StoredArray((*dims, *stored_names(axes)), whole, describe(name, fitted))
        for field, columns in parts:
            part = values[..., columns].reshape((*leading, *field.shape))
            attrs = describe(name, fitted, field)
            array = StoredArray((*dims, *stored_names(field.dims)), part, attrs)
            yield f"{name}_{stored_name(field.name)}", array
    for name, values in (
        ("explained_variance", modes.variance.copy()),
        ("explained_variance_ratio", modes.variance_ratio),
        ("explained_variance_error", modes.variance_error),
    ):
        yield name, StoredArray(("component",), values, describe(name, fitted))


def _attributes(fitted: FittedModel, rotate: Rotation | None) -> dict[str, Json]:
    model, limits = fitted.model, fitted.limits
    attrs: dict[str, Json] = {
        "source": f"bigpca {__version__}",
        "model_id": fitted.model_id,
        "rotation": rotate or "none",
        "n_samples": model.count,
        "total_variance": model.total_variance,
        "q_limit": limits.q,
        "t2_limit": limits.t2,
        "alpha": limits.alpha,
        "settings": {name: value for name, value in fitted.options.settings().items() if value},
    }
    return {name: value for name, value in attrs.items() if value is not None}


def _with_grid_mapping(
    variables: dict[str, StoredArray], coordinates: Mapping[str, StoredArray]
) -> dict[str, StoredArray]:
    """GIS programs find a map's projection by this attribute, which names a scalar coordinate."""
    as_read = {name: Coordinate(c.dims, c.values, c.attrs) for name, c in coordinates.items()}
    mappings = list(grid_mappings(as_read))
    if len(mappings) != 1:
        return variables
    mapped = dict(variables)
    for name, array in variables.items():
        if len(set(array.dims) - {"component", "variable"}) > 1:
            attrs = {**array.attrs, "grid_mapping": _legal(mappings[0])}
            mapped[name] = array._replace(attrs=attrs)
    return mapped


def _legal(name: str, taken: Container[str] = ()) -> str:
    """CF lists names with spaces between them, and NetCDF refuses some other characters."""
    name = re.sub(r"^\W|[^\w.+-]", "_", name)
    while name in taken or not name:
        name = f"input_{name}"
    return name


def _plain(attrs: Mapping[str, Json]) -> dict[str, Json]:
    """An attribute is text, a number, or a list of either. Anything else becomes JSON text."""
    plain = {}
    for name, value in attrs.items():
        items = value if isinstance(value, list | tuple) else [value]
        kinds = set(map(type, items))
        are_numbers = bool(kinds) and kinds <= {int, float} and np.array(items).dtype != object
        is_plain = are_numbers or kinds == {str}
        plain[_legal(name, HDF5_ATTRIBUTES)] = value if is_plain else json.dumps(value)
    return plain


def _as_netcdf_takes(found: Labelled) -> Labelled:
    """The input's axes and coordinates give way where they share a name with a variable."""
    variables, coordinates = found.variables, found.coordinates
    taken = {*LONG_NAMES, *map(_legal, variables)} - {"component"}
    dims = [dim for array in variables.values() for dim in array.dims]
    renamed = {}
    for name in dict.fromkeys([*coordinates, *dims]):
        renamed[name] = _legal(name, taken)
        taken.add(renamed[name])

    def converted(array: StoredArray) -> StoredArray:
        dims = tuple(renamed.get(dim, dim) for dim in array.dims)
        return StoredArray(dims, array.values, _plain(array.attrs))

    return Labelled(
        variables={_legal(name): converted(array) for name, array in variables.items()},
        coordinates={renamed[name]: converted(array) for name, array in coordinates.items()},
        attrs=_plain(found.attrs),
    )
