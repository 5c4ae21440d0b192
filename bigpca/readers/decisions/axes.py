"""What is a row and what is a feature: the sample axes index rows, and the others features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.roles import (
    EASTWARD,
    HORIZONTAL,
    NORTHWARD,
    PERIODS,
    Role,
    role_of,
)
from bigpca.readers.schema import Coordinate, Field, Schema, check_numeric

SampleDims = Sequence[str | int]
"""What --sample-dims gives: names or positions of axes. Empty if it was left out."""

FEATURE_ROLES = (*HORIZONTAL, Role.LEVEL, Role.PLACE, Role.BAND)  # in a series of times


@dataclass(frozen=True, kw_only=True)
class LabelledAxes:
    """What names and metadata say about the axes of a variable."""

    name: object  # for messages
    sizes: Mapping[str, int]
    roles: Mapping[str, Role | None]
    scalars: Collection[str]  # the names of the scalar coordinates
    scalar_time: str | None  # the coordinate that gives all of the variable one time
    has_crs: bool
    n_variables: int  # that are analysed together

    def with_role(self, *roles: Role) -> list[str]:
        return [dim for dim in self.sizes if self.roles[dim] in roles]

    @property
    def pixels(self) -> list[str]:
        """The two axes of a map, y first; empty if it is none."""
        north, east = self.with_role(*NORTHWARD), self.with_role(*EASTWARD)
        return north + east if len(north) == len(east) == 1 else []

    @property
    def time(self) -> str | None:
        """Its first axis of times, or else its scalar time."""
        return next(iter(self.with_role(Role.TIME)), self.scalar_time)


def labelled_sample_dims(
    axes: LabelledAxes, wanted: SampleDims, model: Schema | None
) -> SampleDims:
    """The axes that index rows: as asked, as the model's, or as the metadata tells.

    The first may be a scalar coordinate, which is then to become an axis.
    """
    if model is not None:
        # Positions mean nothing in data that is transposed.
        is_by_position = all(isinstance(dim, int) or dim.lstrip("-").isdigit() for dim in wanted)
        if not wanted or (is_by_position and len(wanted) == len(model.sample_dims)):
            return _as_in_model(axes, model) or wanted or (0,)
    if wanted:
        return [_own_name(axes, dim) for dim in wanted]
    return _inferred(axes) if axes.sizes else ()


def _own_name(axes: LabelledAxes, dim: str | int) -> str | int:
    """What this variable calls an axis: one product's "time" is another's "valid_time"."""
    if isinstance(dim, int) or dim in axes.sizes or dim in axes.scalars:
        return dim
    role = role_of(dim, {})
    if role is Role.TIME and axes.time and dim.lower() not in PERIODS:
        return axes.time
    alike = axes.with_role(role) if role in (Role.LATITUDE, Role.LONGITUDE) else []
    return alike[0] if len(alike) == 1 else dim


def _as_in_model(axes: LabelledAxes, model: Schema) -> SampleDims:
    """The axes that stand for a model's sample axes; empty if names do not tell."""
    own = [_own_name(axes, dim) for dim in model.sample_dims]
    if all(dim in axes.sizes for dim in own):
        return own
    features = [_own_name(axes, dim) for dim in model.fields[0].dims]
    if not features or not all(dim in axes.sizes for dim in features):
        is_map = len(axes.sizes) == len(features) and own == [axes.scalar_time]
        return own if is_map else ()
    others = [dim for dim in axes.sizes if dim not in features]
    longer = [dim for dim in others if axes.sizes[dim] != 1]
    if not longer and axes.time and axes.time not in features and len(own) == 1:
        return [axes.time]
    rows = longer or others
    return rows if len(rows) == len(own) else ()


def _inferred(axes: LabelledAxes) -> SampleDims:
    first = next(iter(axes.sizes))
    if axes.roles[first] is Role.SAMPLE:
        return [first]
    if axes.with_role(Role.TIME):
        return _rows_of_series(axes)
    if axes.pixels:
        return _rows_of_maps(axes)
    if axes.scalar_time and len(axes.sizes) == axes.n_variables == 1 and axes.with_role(Role.PLACE):
        return [axes.scalar_time]
    samples = axes.with_role(Role.SAMPLE)[:1]
    if samples and len(axes.sizes) > 2 and axes.roles[first] not in FEATURE_ROLES:
        # A signal has samples too, as in (recording, channel, sample).
        raise _open_question(axes, [[first, *samples], samples, [first]])
    longer = [dim for dim, size in axes.sizes.items() if size > 1]
    if not samples and len(longer) == 2 and axes.roles[longer[0]] is Role.BAND:
        raise _open_question(axes, [longer[1:], longer[:1]])  # as with (band, pixel)
    return samples or [first]


def _rows_of_series(axes: LabelledAxes) -> SampleDims:
    """Times are the rows, unless another axis has as good a claim."""
    dims, times = list(axes.sizes), axes.with_role(Role.TIME)
    time = times[0]
    ahead = dims[: dims.index(time)]
    rivals = [dim for dim in ahead if axes.roles[dim] not in FEATURE_ROLES]
    rivals += axes.with_role(Role.MEMBER)
    if ahead:
        rivals += times[1:]
    rivals = [dim for dim in dims if dim in rivals and axes.sizes[dim] > 1]
    if dims[0] in rivals and time.lower() in PERIODS and not axes.with_role(Role.MEMBER):
        return [dims[0]]  # as with (country, year): a period is a common kind of feature
    if rivals:
        raise _open_question(axes, [[time, *rivals], [time], rivals])
    return [time]


def _rows_of_maps(axes: LabelledAxes) -> SampleDims:
    """For a variable with both axes of a map, and no axis of times."""
    first, pixels = next(iter(axes.sizes)), axes.pixels
    others = [dim for dim in axes.sizes if dim not in pixels]
    longer = [dim for dim in others if axes.sizes[dim] > 1]
    roles = {axes.roles[dim] for dim in longer}
    if roles == {Role.BAND}:
        return pixels
    if axes.scalar_time and roles <= {Role.LEVEL} and not (axes.has_crs and axes.n_variables > 1):
        return [axes.scalar_time]
    if not longer:  # variables are an image's bands; one alone is a plain matrix
        is_image = axes.n_variables > 1 and first in pixels
        return pixels if is_image else [first]
    if roles in ({Role.MEMBER}, {Role.SAMPLE}):
        return longer
    if first in pixels or axes.has_crs:
        raise _open_question(axes, [pixels, longer])
    return [first]


def _open_question(axes: LabelledAxes, choices: Sequence[Sequence[str]]) -> InputError:
    described = ", ".join(f"{dim}: {size}" for dim, size in axes.sizes.items())
    return InputError(
        f"{axes.name} has the axes ({described}), which leave open what a row is.\n"
        f"{choose_among(choices)}"
    )


def choose_among(choices: Sequence[Sequence[str]]) -> str:
    spelled = (" ".join(f"--sample-dims {dim}" for dim in dims) for dims in choices)
    return f"Give {', or '.join(spelled)}."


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
