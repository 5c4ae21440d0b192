"""A zarr array that has neither names for its axes nor CF attributes, alone or in a group."""

from dataclasses import replace

import zarr

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.annotated import AnnotatedSource, AnnotationGrid, Annotations
from bigpca.readers.arrays.array_source import ArraySource, SampledGrid
from bigpca.readers.arrays.narrow_floats import widened
from bigpca.readers.decisions.axes import unlabelled_schema
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.grid import ZarrGrid
from bigpca.readers.zarr.rectilinear import grid_of
from bigpca.readers.zarr.store import arrays_in


def plain_source(location: Location, node: zarr.Array | zarr.Group, selection: Selection) -> Source:
    """The rows of an array. In a group, other arrays may hold their weights and labels."""
    if isinstance(node, zarr.Array):
        refuse_member_names(location, *selection.variable, selection.sample_weights)
        return _matrix(location, node, selection)

    matrix = _matrix(location, _chosen_array(location, node, selection), selection)
    schema = matrix.schema
    sample_shape = (matrix.n_slabs, *schema.sample_shape)
    weights = None
    if selection.sample_weights:
        weights = ZarrGrid(location, _member(location, node, selection.sample_weights))
        if weights.shape != sample_shape:
            raise InputError(f"{selection.sample_weights!r} does not hold one weight for each row.")

    if selection.index:
        labels = AnnotationGrid(ZarrGrid(location, _member(location, node, selection.index)))
        if labels.shape != sample_shape or len(sample_shape) > 1:
            raise InputError(f"{selection.index!r} does not hold one label for each row.")
        schema = replace(schema, label_dtype=labels.dtype, label_name=selection.index)
        return AnnotatedSource(matrix, Annotations(schema, labels, weights))
    if weights is not None:
        every_axis = tuple(range(len(sample_shape)))
        return ArraySource(matrix.variables, schema, location, SampledGrid(weights, every_axis))
    return matrix


def _matrix(location: Location, array: zarr.Array, selection: Selection) -> ArraySource:
    name = str(location / array.path)
    grid = widened(grid_of(location, array))
    schema, axes = unlabelled_schema(grid.shape, grid.dtype, selection.sample_dims, name)
    return ArraySource([SampledGrid(grid, axes)], schema, location)


def _chosen_array(location: Location, group: zarr.Group, selection: Selection) -> zarr.Array:
    """The array that --variable names, or else the only one."""
    if len(selection.variable) > 1:
        raise InputError(f"the arrays of {location} need dimension names to be analysed together.")
    if selection.variable:
        return _member(location, group, selection.variable[0])
    arrays = arrays_in(group)
    if len(arrays) != 1:
        choice = f": {', '.join(arrays)}.\nChoose one with --variable" if arrays else ""
        raise InputError(f"{location} is a group with {len(arrays)} arrays{choice}.")
    [array] = arrays.values()
    return array


def _member(location: Location, group: zarr.Group, name: str) -> zarr.Array:
    node = group.get(name)
    if not isinstance(node, zarr.Array):
        held = ", ".join(arrays_in(group))
        raise InputError(f"{location} has no array {name!r}. It has: {held}.")
    return node
