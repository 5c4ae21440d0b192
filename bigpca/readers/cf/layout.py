"""From variables with dimensions, coordinates and attributes to rows, features and a schema."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.grids import ArraySource, Grid, Variable, sample_axes, unlabelled_layout
from bigpca.readers.cf.catalogue import Catalogue, is_latitude
from bigpca.readers.cf.coordinates import descriptive, read_coordinate
from bigpca.readers.cf.decoding import Labelled, decoded, whole
from bigpca.readers.schema import Coordinate, Field, Schema, check_numeric
from bigpca.readers.source import Selection

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Layout:
    """A schema and the arrays that fill it: one for each field, then the sample weights, if any."""

    schema: Schema
    arrays: tuple[Labelled, ...]

    def with_grids(self, grids: Sequence[Grid]) -> "Layout":
        arrays = (replace(a, grid=grid) for a, grid in zip(self.arrays, grids, strict=True))
        return Layout(self.schema, tuple(arrays))

    def source(self, location: Location | None = None) -> ArraySource:
        dims, count = self.schema.sample_dims, len(self.schema.fields)
        variables = [
            Variable(decoded(array.grid, array.attrs), tuple(map(list(array.sizes).index, dims)))
            for array in self.arrays
        ]
        return ArraySource(variables[:count], self.schema, location, *variables[count:])


def _describe(sizes: Sizes) -> str:
    return f"({', '.join(f'{dim}: {size}' for dim, size in sizes.items())})"


def _within(inner: Sizes, outer: Sizes) -> bool:
    return inner.items() <= outer.items()


def _named_like(array: Labelled, sizes: Sizes) -> Labelled:
    """An array whose axes have no names is known by its shape."""
    if array.dims is None and array.grid.shape == tuple(sizes.values()):
        return replace(array, dims=tuple(sizes))
    return array


def _misfit(option: str, name: str, array: Labelled, wanted: Sizes, where: object) -> InputError:
    found = _describe(array.sizes) if array.dims else array.grid.shape
    return InputError(
        f"{name!r} in {where} has the axes {found}. "
        f"Give {option} a variable along {_describe(wanted)}."
    )


def _with_samples(
    array: Labelled, wanted: Sequence[str | int], name: str
) -> tuple[Labelled, Sizes]:
    """The array with names for its axes, and those among them that index rows."""
    if array.dims is None:
        schema, axes = unlabelled_layout(array.grid.shape, array.grid.dtype, wanted, name)
        array = replace(array, dims=schema.fields[0].stored_dims)
    else:
        axes = sample_axes(array.dims, wanted, name)
    if len(array.sizes) < len(array.grid.shape):
        raise InputError(f"{name} has two axes of one name, {array.dims}. Rename one of them.")
    sizes = list(array.sizes.items())
    return array, dict(sizes[axis] for axis in axes)


def _data(
    catalogue: Catalogue, names: Sequence[str], wanted: Sequence[str | int]
) -> tuple[list[Labelled], Sizes]:
    if len(set(names)) < len(names):
        raise InputError("--variable names one variable twice.")
    arrays: list[Labelled] = []
    samples: Sizes = {}
    for name in names:
        array = catalogue.get(name, "--variable")
        title = f"{name!r} in {catalogue.name}" if name else str(catalogue.name)
        check_numeric(array.grid.dtype, title)
        # The first variable decides: the others may hold the same axes in another order.
        by_name = tuple(samples) if samples and array.dims else wanted
        if samples and array.dims and not _within(samples, array.sizes):
            raise _misfit("--variable", name, array, samples, catalogue.name)
        array, found = _with_samples(array, by_name, title)
        if samples and found != samples:
            raise _misfit("--variable", name, array, samples, catalogue.name)
        arrays.append(array)
        samples = found
    return arrays, samples


def _field(name: str, array: Labelled, samples: Sizes) -> Field:
    features = {dim: size for dim, size in array.sizes.items() if dim not in samples}
    attrs = descriptive(array.attrs)
    attrs.pop("dtype", None)  # how xarray records bools in NetCDF
    return Field(name, tuple(features), tuple(features.values()), attrs, tuple(array.sizes))


def _sizes(field: Field) -> Sizes:
    return dict(zip(field.dims, field.shape, strict=True))


def spread(values: np.ndarray, dims: Sequence[str], field: Field) -> np.ndarray:
    """Values along some of a field's axes, as one for each of its features."""
    places = [field.dims.index(dim) for dim in dims]
    padded = values.reshape(values.shape + (1,) * (len(field.dims) - len(dims)))
    return np.broadcast_to(np.moveaxis(padded, range(len(dims)), places), field.shape).ravel()


def _coslat(coordinates: Mapping[str, Labelled], field: Field, where: object) -> np.ndarray:
    fitting = {
        name: array
        for name, array in coordinates.items()
        if array.dims is not None and _within(array.sizes, _sizes(field))
    }
    found = [name for name, array in fitting.items() if is_latitude(array)]
    found += [name for name in fitting if name.lower() in ("lat", "latitude")]
    if not found:
        advice = 'Give the latitude coordinate the units "degrees_north"'
        if any(
            is_latitude(a) and set(a.sizes) <= {*field.stored_dims} for a in coordinates.values()
        ):
            advice = "Name the axis of the rows, such as time, with --sample-dims"
        raise InputError(
            f"--feature-weights coslat needs a latitude along the feature axes "
            f"{_describe(_sizes(field))} of {where}, and there is none.\n"
            f"{advice}, or name a variable of weights."
        )
    name = next((name for name in found if fitting[name].dims), found[0])
    latitude = read_coordinate(name, fitting[name])
    degrees = latitude.values.astype(np.float64)
    if fitting[name].text("units").startswith("rad"):
        degrees = np.rad2deg(degrees)
    weights = np.where(np.abs(degrees) >= 90, 0, np.cos(np.deg2rad(degrees)))
    return spread(weights, latitude.dims, field)


def _feature_weights(array: Labelled, name: str, field: Field, where: object) -> np.ndarray:
    check_numeric(array.grid.dtype, f"{name!r} in {where}")
    array = _named_like(array, _sizes(field))
    if array.dims is None or not _within(array.sizes, _sizes(field)):
        raise _misfit("--feature-weights", name, array, _sizes(field), where)
    return spread(whole(decoded(array.grid, array.attrs)), array.dims, field)


def _feature_columns(
    catalogue: Catalogue, group: str, fields: Sequence[Field], name: str | None
) -> dict[str, np.ndarray]:
    if name == "coslat":
        parts = [_coslat(catalogue.coordinates_in(group), f, catalogue.name) for f in fields]
    elif name and (path := catalogue.find(name, group)):
        parts = [_feature_weights(catalogue.arrays[path], name, f, catalogue.name) for f in fields]
    else:
        return {}
    return {name: np.concatenate(parts)}


def _coordinates(
    arrays: Mapping[str, Labelled], samples: Sizes, fields: Sequence[Field]
) -> dict[str, Coordinate]:
    """One that spans both rows and features is as large as the data, and fits no output."""
    sides = [samples, *map(_sizes, fields)]
    return {
        name: read_coordinate(name, array)
        for name, array in arrays.items()
        if array.dims is not None and any(_within(array.sizes, side) for side in sides)
    }


def _feature_names(
    fields: Sequence[Field], coords: Mapping[str, Coordinate]
) -> tuple[str, ...] | None:
    if all(field.name and not field.dims for field in fields):
        return tuple(field.name for field in fields)
    if len(fields) == 1 and len(dims := fields[0].dims) == 1:
        axis = coords.get(dims[0])
        if axis and axis.dims == dims and axis.values.dtype == object:
            return tuple(axis.values)
    return None


def lay_out(catalogue: Catalogue, selection: Selection) -> Layout:
    where = catalogue.name
    names = [name.strip("/") for name in selection.variable] or [catalogue.only_variable(selection)]
    arrays, samples = _data(catalogue, names, selection.sample_dims)
    dtype = np.result_type(*(decoded(array.grid, array.attrs).dtype for array in arrays))
    fields = tuple(_field(n, array, samples) for n, array in zip(names, arrays, strict=True))
    group = posixpath.dirname(names[0])
    coords = _coordinates(catalogue.coordinates_in(group), samples, fields)

    if name := selection.index:
        index = _named_like(catalogue.get(name, "--index", group), samples)
        if not index.dims or not _within(index.sizes, samples):
            raise _misfit("--index", name, index, samples, where)
        coords[posixpath.basename(name)] = read_coordinate(name, index)
    if name := selection.sample_weights:
        weights = _named_like(catalogue.get(name, "--sample-weights", group), samples)
        check_numeric(weights.grid.dtype, f"{name!r} in {where}")
        if weights.sizes != samples:
            raise _misfit("--sample-weights", name, weights, samples, where)
        arrays.append(weights)

    schema = Schema(
        dtype.newbyteorder("="),
        fields,
        tuple(samples),
        tuple(samples.values())[1:],
        _feature_names(fields, coords),
        coords,
        feature_columns=_feature_columns(catalogue, group, fields, selection.feature_weights),
    )
    joining = next(iter(schema.feature_axes), None)  # the axis along which variables are joined
    if len(fields) > 1 and any(joining in array.sizes for array in arrays):
        raise InputError(f"{where} has an axis called {joining!r}. Rename it, or pick one.")
    if len(fields) > 1 and joining == "variable":
        variable = Coordinate(("variable",), np.array(names, object))
        schema = replace(schema, coords={**coords, "variable": variable})
    return Layout(schema, tuple(arrays))
