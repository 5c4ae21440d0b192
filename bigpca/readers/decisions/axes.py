"""What is a row and what is a feature: the sample axes index rows, and the others features."""

from collections.abc import Mapping, Sequence

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import same_values
from bigpca.readers.schema import Coordinate, Field, Schema, check_numeric
from bigpca.readers.source import Source

SampleDims = Sequence[str | int]
"""What --sample-dims gives: names or positions of axes. Empty if it was left out."""


def sample_axes(dims: Sequence[str], wanted: SampleDims, name: object) -> tuple[int, ...]:
    """The positions of the axes that --sample-dims names; by default the first."""
    if not dims:
        raise InputError(f"{name} is a single value. PCA needs rows.")
    if not wanted:
        return (0,)
    axes = tuple(_position_of(dim, dims, name) for dim in wanted)
    if len(set(axes)) < len(axes):
        raise InputError("--sample-dims names one axis twice.")
    return axes


def _position_of(dim: str | int, dims: Sequence[str], name: object) -> int:
    if dim in dims:
        return dims.index(dim)
    is_number = str(dim).lstrip("-").isdigit()
    if is_number and -len(dims) <= int(dim) < len(dims):
        return int(dim) % len(dims)
    raise InputError(
        f"{name} has no axis {dim!r}. Give --sample-dims one of {', '.join(dims)}, "
        f"or a number below {len(dims)}."
    )


def unlabelled_schema(
    shape: Sequence[int], dtype: np.dtype, wanted: SampleDims, name: object
) -> tuple[Schema, tuple[int, ...]]:
    """The schema and sample axes of an array whose axes have no names."""
    dims = [f"dim_{axis}" for axis in range(len(shape))]
    samples = sample_axes(dims, wanted, name)
    features = [axis for axis in range(len(shape)) if axis not in samples]
    if len(samples) == 1:
        dims[samples[0]] = "sample"
    if len(features) == 1:
        dims[features[0]] = "feature"
    field = Field(
        name="",
        dims=tuple(dims[axis] for axis in features),
        shape=tuple(shape[axis] for axis in features),
        stored_dims=tuple(dims),
    )
    schema = Schema(
        dtype=check_numeric(dtype, name),
        fields=(field,),
        sample_dims=tuple(dims[axis] for axis in samples),
        sample_shape=tuple(shape[axis] for axis in samples[1:]),
    )
    return schema, samples


def feature_names(
    fields: Sequence[Field], coords: Mapping[str, Coordinate]
) -> tuple[str, ...] | None:
    """Features have names if each is a variable, or if their one axis is labelled with text."""
    if all(field.name and not field.dims for field in fields):
        return tuple(field.name for field in fields)
    if len(fields) == 1 and len(fields[0].dims) == 1:
        dims = fields[0].dims
        labels = coords.get(dims[0])
        if labels is not None and labels.dims == dims and labels.values.dtype == object:
            return tuple(labels.values)
    return None


def check_rows_are_cells(wanted: SampleDims, name: object) -> None:
    """AnnData itself says which axis holds the samples."""
    if tuple(map(str, wanted)) not in ((), ("0",), ("obs",), ("sample",)):
        raise InputError(f"{name} is AnnData, whose rows are its cells. Leave out --sample-dims.")


def refuse_stacked_maps(sources: Sequence[Source]) -> None:
    """By default, files of one map each would be joined along their first axis, like latitude."""
    first, last = sources[0].schema.coords, sources[-1].schema.coords
    dim = sources[0].schema.sample_dims[0]
    if sources[0].location is None or dim not in first or dim not in last:
        return
    for name in first.keys() & last.keys():
        is_scalar_time = not first[name].dims and first[name].is_time
        if not is_scalar_time:
            continue
        moves = (first[name].values, first[name].attrs) != (last[name].values, last[name].attrs)
        if moves and same_values(first[dim].values, last[dim].values):
            raise InputError(
                f"the files have the same {dim}, and each has one {name}.\n"
                f"For a row from each file, give --sample-dims {name}; or else --sample-dims {dim}."
            )
