"""From variables with dimensions, coordinates and attributes to rows, features and a schema."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.array_source import ArraySource, SampledGrid
from bigpca.readers.arrays.base import Grid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.coordinates import read_coordinate
from bigpca.readers.cf.cutting import Cutter
from bigpca.readers.cf.fixed_places import with_fixed_places
from bigpca.readers.cf.grid_mappings import moved_grid_mappings
from bigpca.readers.cf.labelled_axes import labelled_axes
from bigpca.readers.cf.single_maps import with_scalar_as_axis
from bigpca.readers.cf.stored_weights import feature_columns
from bigpca.readers.cf.variables import CfVariable, Sizes, wrong_axes
from bigpca.readers.decisions.axes import (
    LabelledAxes,
    SampleDims,
    feature_names,
    labelled_sample_dims,
    sample_axes,
    unlabelled_schema,
)
from bigpca.readers.decisions.values import descriptive_attrs
from bigpca.readers.schema import Coordinate, Field, Schema, check_numeric
from bigpca.readers.source import Selection


@dataclass(frozen=True)
class CfLayout:
    """A schema, and the variables that fill it: one for each field, then any sample weights."""

    schema: Schema
    variables: tuple[CfVariable, ...]

    def with_grids(self, grids: Sequence[Grid]) -> "CfLayout":
        """The same layout, with other values for each variable."""
        pairs = zip(self.variables, grids, strict=True)
        return CfLayout(self.schema, tuple(replace(old, grid=grid) for old, grid in pairs))

    def source(self, location: Location | None = None) -> ArraySource:
        n_fields = len(self.schema.fields)
        readable = [self._readable(variable) for variable in self.variables]
        weights = readable[n_fields] if len(readable) > n_fields else None
        return ArraySource(readable[:n_fields], self.schema, location, weights)

    def _readable(self, variable: CfVariable) -> SampledGrid:
        dims = list(variable.sizes)
        axes = tuple(dims.index(dim) for dim in self.schema.sample_dims)
        return SampledGrid(variable.decoded(), axes)


def labelled_source(
    catalogue: Catalogue, selection: Selection, location: Location | None
) -> ArraySource:
    """The rows of a file or store."""
    return lay_out(catalogue, selection).source(location)


def lay_out(catalogue: Catalogue, selection: Selection) -> CfLayout:
    """Find the selected variables, and what describes their rows and features."""
    names = [name.strip("/") for name in selection.variable] or [catalogue.only_variable(selection)]
    cutter = Cutter(catalogue, names, selection)
    catalogue, sample_dims = cutter.by_own_coordinates(), selection.sample_dims
    if catalogue.get(names[0], "--variable").dims is not None:
        axes = labelled_axes(catalogue, names[0], len(names))
        sample_dims = tuple(labelled_sample_dims(axes, sample_dims, selection.model))
        catalogue = cutter.by_feature_coordinates(_named(sample_dims, axes))
    if sample_dims and sample_dims[0]:
        catalogue = with_scalar_as_axis(catalogue, str(sample_dims[0]), names)
    data, samples = _data_variables(catalogue, names, sample_dims)
    data = {name: replace(variable, nodata=selection.nodata) for name, variable in data.items()}
    catalogue = with_fixed_places(catalogue, samples)
    fields = tuple(_field(name, variable, samples) for name, variable in data.items())
    group = posixpath.dirname(names[0])  # where other variables are looked for

    coords = _coordinates(catalogue.coordinates_in(group), samples, fields)
    mapping = data[names[0]].text("grid_mapping")  # pixels take their CRS along
    if len(samples) > 1 and mapping and (path := catalogue.find(mapping, group)):
        attrs = descriptive_attrs(catalogue.variables[path].attrs)  # its value means nothing
        coords.setdefault(posixpath.basename(path), Coordinate((), np.array(0), attrs))
    coords |= moved_grid_mappings(coords, cutter.cut)
    if selection.index:
        index = _index(catalogue, selection.index, group, samples)
        coords[posixpath.basename(selection.index)] = read_coordinate(selection.index, index)
    variables = list(data.values())
    if selection.sample_weights:
        variables.append(_sample_weights(catalogue, selection.sample_weights, group, samples))

    dtype = np.result_type(*(variable.decoded().dtype for variable in data.values()))
    schema = Schema(
        dtype=dtype.newbyteorder("="),
        fields=fields,
        sample_dims=tuple(samples),
        sample_shape=tuple(samples.values())[1:],
        names=feature_names(fields, coords),
        coords=coords,
        feature_columns=feature_columns(catalogue, group, fields, selection.feature_weights),
        cut=cutter.cut,
    )
    if len(fields) > 1:
        schema = _with_joining_axis(schema, variables, catalogue.name)
    return CfLayout(schema, tuple(variables))


def _named(sample_dims: SampleDims, axes: LabelledAxes) -> list[str]:
    """The names of the sample axes, without a scalar that is to become one."""
    dims = list(axes.sizes)
    held = [dim for dim in sample_dims if dim in dims or str(dim).lstrip("-").isdigit()]
    return [dims[axis] for axis in sample_axes(dims, held, axes.name)] if held else []


def _data_variables(
    catalogue: Catalogue, names: Sequence[str], sample_dims: SampleDims
) -> tuple[dict[str, CfVariable], Sizes]:
    """These variables, with names for all their axes, and the sample axes that they share."""
    if len(set(names)) < len(names):
        raise InputError("--variable names one variable twice.")
    where = catalogue.name
    variables = {}
    shared: Sizes = {}
    for name in names:
        variable = catalogue.get(name, "--variable")
        title = f"{name!r} in {where}" if name else str(where)
        check_numeric(variable.grid.dtype, title)
        wanted = sample_dims
        if shared and variable.dims:
            # The first variable decides: the others may hold the same axes in another order.
            if not shared.items() <= variable.sizes.items():
                raise wrong_axes(variable, name, where, option="--variable", wanted=shared)
            wanted = tuple(shared)
        variable, samples = _with_sample_axes(variable, wanted, title)
        if shared and samples != shared:
            raise wrong_axes(variable, name, where, option="--variable", wanted=shared)
        variables[name] = variable
        shared = samples
    return variables, shared


def _with_sample_axes(
    variable: CfVariable, wanted: SampleDims, title: str
) -> tuple[CfVariable, Sizes]:
    """The variable with names for its axes, and those among them that index rows."""
    grid = variable.grid
    if variable.dims is None:
        schema, axes = unlabelled_schema(grid.shape, grid.dtype, wanted, title)
        variable = replace(variable, dims=schema.fields[0].stored_dims)
    else:
        axes = sample_axes(variable.dims, wanted, title)
    dims = list(variable.sizes)
    if len(dims) < len(grid.shape):
        raise InputError(f"{title} has two axes of one name, {variable.dims}. Rename one of them.")
    return variable, {dims[axis]: grid.shape[axis] for axis in axes}


def _field(name: str, variable: CfVariable, samples: Sizes) -> Field:
    features = {dim: size for dim, size in variable.sizes.items() if dim not in samples}
    attrs = descriptive_attrs(variable.attrs)
    attrs.pop("dtype", None)  # how xarray records bools in NetCDF
    return Field(
        name=name,
        dims=tuple(features),
        shape=tuple(features.values()),
        attrs=attrs,
        stored_dims=tuple(variable.sizes),
    )


def _coordinates(
    variables: Mapping[str, CfVariable], samples: Sizes, fields: Sequence[Field]
) -> dict[str, Coordinate]:
    """Those of the rows or of the features. One that spans both would fit no output."""
    sides = [samples, *(field.sizes for field in fields)]
    return {
        name: read_coordinate(name, variable)
        for name, variable in variables.items()
        if any(variable.lies_along(side) for side in sides)
    }


def _index(catalogue: Catalogue, name: str, group: str, samples: Sizes) -> CfVariable:
    """Labels along some of the sample axes."""
    index = catalogue.get(name, "--index", group).named_like(samples)
    if not index.dims or not index.lies_along(samples):
        raise wrong_axes(index, name, catalogue.name, option="--index", wanted=samples)
    return index


def _sample_weights(catalogue: Catalogue, name: str, group: str, samples: Sizes) -> CfVariable:
    """Weights along all of the sample axes."""
    weights = catalogue.get(name, "--sample-weights", group).named_like(samples)
    check_numeric(weights.grid.dtype, f"{name!r} in {catalogue.name}")
    if weights.sizes != samples:
        raise wrong_axes(weights, name, catalogue.name, option="--sample-weights", wanted=samples)
    return weights


def _with_joining_axis(schema: Schema, variables: Sequence[CfVariable], where: object) -> Schema:
    """Outputs join several variables along a new axis, which their names label if it is theirs."""
    dim = next(iter(schema.feature_axes))
    if any(dim in variable.sizes for variable in variables):
        raise InputError(f"{where} has an axis called {dim!r}. Rename it, or pick one.")
    if dim != "variable":
        return schema
    names = np.array([field.name for field in schema.fields], object)
    return replace(schema, coords={**schema.coords, dim: Coordinate((dim,), names)})
