"""Sample axes that no source can tell alone: only the other files do, or the model."""

from collections.abc import Sequence

from bigpca.errors import InputError
from bigpca.readers.decisions.axes import choose_among
from bigpca.readers.decisions.labels import same_labels
from bigpca.readers.decisions.roles import HORIZONTAL, Role, is_unnamed, role_of_axis
from bigpca.readers.schema import Schema
from bigpca.readers.source import Source


def sample_dims_of_all(sources: Sequence[Source], model: Schema | None) -> tuple[str | int, ...]:
    """The sample axes with which all sources are to be opened again; empty if they are right."""
    if model is not None:
        return _positions_in_model(sources[0].schema, model)
    if len(sources) > 1 and sources[0].location is not None:
        return _one_row_from_each(sources[0].schema, sources[-1].schema)
    return ()


def _positions_in_model(found: Schema, model: Schema) -> tuple[int, ...]:
    """Where a bare array has its sample axes, if it is laid out as the model's input was."""
    field, dims = model.fields[0], found.fields[0].stored_dims
    if len(dims) != len(field.stored_dims) or not all(map(is_unnamed, dims)):
        return ()
    if len(dims) < 3 or not set(model.sample_dims) <= set(field.stored_dims):
        return ()  # a matrix has its samples in its rows
    places = tuple(field.stored_dims.index(dim) for dim in model.sample_dims)
    lengths = dict(enumerate(found.fields[0].shape, start=1))  # it was read along its first axis
    fits = all(lengths.get(field.stored_dims.index(d), n) == n for d, n in field.sizes.items())
    return places if fits and places != (0,) else ()


def _one_row_from_each(first: Schema, last: Schema) -> tuple[str, ...]:
    """The scalar that tells files apart, where their first axis does not."""
    dim = first.sample_dims[0]
    role = role_of_axis(dim, first.coords)
    if role in (Role.TIME, Role.SAMPLE) or dim not in first.coords or dim not in last.coords:
        return ()
    if not same_labels(first.coords[dim], last.coords[dim]):
        return ()
    differing = [
        name
        for name, scalar in first.coords.items()
        if not scalar.dims and name in last.coords and not same_labels(scalar, last.coords[name])
    ]
    if times := [name for name in differing if first.coords[name].is_time]:
        if first.sample_shape or role is Role.MEMBER:
            raise InputError(
                f"the files have the same {dim}, and each has one {times[0]}.\n"
                f"{choose_among([[times[0], *first.sample_dims], times[:1]])}"
            )
        return (times[0],)

    across = [role_of_axis(other, first.coords) for other in first.fields[0].dims]
    if role not in HORIZONTAL or set(across).isdisjoint(HORIZONTAL):
        return ()
    # Each file is a map of the same place, whose rows would be its lines of latitude.
    for name in differing:
        if role_of_axis(name, first.coords) in (Role.TIME, Role.MEMBER, Role.SAMPLE):
            return (name,)
    raise InputError(
        f"the files each hold a map with the same {dim}, and no time.\n"
        "For a row from each file, give each a scalar time. "
        f"{choose_among([[name] for name in (*differing, dim)])}"
    )
