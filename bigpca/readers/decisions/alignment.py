"""What lines up with what: files with each other, weights with data, and data with a model.

Named features are matched by name, and reordered if need be. Grids must be the same.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.values import check_same_units, descriptive_attrs
from bigpca.readers.schema import Coordinate, Field, Schema
from bigpca.readers.source import Source
from bigpca.readers.text import as_text, some_of
from bigpca.readers.times import TIME_KINDS, calendar_of, decode_times, encode_times

# float32 rounds a coordinate by up to 6e-8 of its value, or a few times that if it was computed.
COORDINATE_RTOL = 1e-6
REGRID = "Put it on the same grid, as with xarray's squeeze, transpose, sortby or interp_like."


def positions(wanted: Sequence[str], names: Sequence[str], mismatch: str) -> np.ndarray:
    """Where each wanted name is among `names`. `mismatch` begins the error if that is unclear."""
    places = {name: place for place, name in enumerate(names)}
    lacking = [name for name in wanted if name not in places]
    if lacking:
        raise InputError(f"{mismatch}: it lacks {some_of(lacking)}.")
    repeated = {name for place, name in enumerate(names) if places[name] != place}
    if repeated & set(wanted) or len(set(wanted)) < len(wanted):
        raise InputError(f"{mismatch}: their order differs, and some names are not unique.")
    return np.array([places[name] for name in wanted], np.intp)


def same_values(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two coordinates agree, allowing for one having been stored as float32."""
    if a.dtype.kind in "iuf" and b.dtype.kind in "iuf" and a.shape == b.shape:
        return np.allclose(a, b, rtol=COORDINATE_RTOL, atol=0, equal_nan=True)
    return np.array_equal(a, b)


def feature_coordinates(schema: Schema) -> dict[str, Coordinate]:
    """The coordinates that lie along no sample axis."""
    samples = set(schema.sample_dims)
    return {name: coord for name, coord in schema.coords.items() if samples.isdisjoint(coord.dims)}


def check_same_grid(expected: Schema, found: Schema, mismatch: str) -> None:
    """Features without names must agree in number, axes, variables and coordinates."""
    if expected.n_features != found.n_features:
        raise InputError(f"{mismatch}: it has {found.n_features}, not {expected.n_features}.")

    ours, theirs = expected.feature_axes, found.feature_axes
    both_are_grids = len(ours) > 1 and len(theirs) > 1
    is_reshaped = both_are_grids and list(ours.values()) != list(theirs.values())
    is_transposed = set(ours) == set(theirs) and list(ours) != list(theirs)
    if is_reshaped or is_transposed:
        raise InputError(f"{mismatch}: its grid is {theirs}, not {ours}.\n{REGRID}")

    our_variables = [field.name for field in expected.fields]
    their_variables = [field.name for field in found.fields]
    if len(our_variables) > 1 and len(their_variables) > 1 and our_variables != their_variables:
        raise InputError(f"{mismatch}: its variables are {their_variables}, not {our_variables}.")

    # One product's "lat" is another's "latitude", and may run the other way.
    renamed = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
    for name, coordinate in feature_coordinates(expected).items():
        their_name = name if name in found.coords else renamed.get(name, name)
        locates_cells = name in ours or len(coordinate.dims) > 1
        if not locates_cells or their_name not in found.coords:
            continue
        if not same_values(coordinate.values, found.coords[their_name].values):
            raise InputError(
                f"{mismatch}: its coordinate {their_name!r} has other values.\n{REGRID}"
            )


def column_order(
    expected: Schema, found: Schema, name: object, reference: object
) -> np.ndarray | None:
    """Where `found` has each feature of `expected`; None if in place. Both must have the same."""
    mismatch = f"{name} does not have the features of {reference}"
    if expected.names is None and found.names is None:
        check_same_grid(expected, found, mismatch)
        return None
    if expected.names is None or found.names is None:
        raise InputError(f"{mismatch}: only one of them names its features.")
    if expected.names == found.names:
        return None
    order = positions(expected.names, found.names, mismatch)
    if len(found.names) > len(order):
        extra = sorted(set(found.names) - set(expected.names))
        raise InputError(f"{mismatch}: it also has {some_of(extra)}.")
    return order


def spread_over_features(values: np.ndarray, dims: Sequence[str], field: Field) -> np.ndarray:
    """Values along some of a field's axes, as one for each of its features: (field.size,)."""
    places = [field.dims.index(dim) for dim in dims]
    padded = values.reshape(values.shape + (1,) * (len(field.dims) - len(dims)))
    in_order = np.moveaxis(padded, range(len(dims)), places)
    return np.broadcast_to(in_order, field.shape).ravel()


def joined_schema(schema: Schema, source: Source, first: Source) -> Schema:
    """The schema of a data set, which begins with `first`, once `source` is part of it."""
    other = source.schema
    only_one_is_sparse = (schema.density is None) != (other.density is None)
    if only_one_is_sparse or schema.sample_shape != other.sample_shape:
        raise InputError(
            f"{source.location} and {first.location} cannot be one data set: their sample axes "
            "differ, or only one is sparse."
        )
    check_same_units(schema, source, first)
    return replace(
        schema,
        dtype=np.result_type(schema.dtype, other.dtype),
        density=None if schema.density is None else max(schema.density, other.density or 0),
        label_dtype=_common_label_dtype(schema.label_dtype, other.label_dtype),
    )


def _common_label_dtype(a: np.dtype | None, b: np.dtype | None) -> np.dtype | None:
    """Rows have labels only if those of every file do. Labels of different kinds become text."""
    if a is None or b is None:
        return None
    if a.kind == b.kind or (a.kind in "iu" and b.kind in "iu"):
        return np.result_type(a, b)
    return np.dtype(object)


def join_coordinates(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """One coordinate from its parts in many files, in the first's units if they all agree."""
    encodings = {(str(part.attrs.get("units")), calendar_of(part)) for part in parts}
    if len(encodings) > 1:
        return _join_in_common_units(parts, axis)
    values = np.concatenate([part.values for part in parts], axis)
    if values.dtype == object and any(part.values.dtype != object for part in parts):
        values = as_text(values)  # numbers in one file and text in another
    return replace(parts[0], values=values)


def _join_in_common_units(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """Times in different units are joined as dates, and encoded again."""
    first = parts[0]
    described = (f"{part.attrs.get('units')!r} ({calendar_of(part)})" for part in parts)
    units = ", ".join(dict.fromkeys(described))
    problem = f"the files give {first.dims[axis]} in different units or calendars ({units})"
    advice = "Write them with the same units and calendar."
    calendars = {calendar_of(part).replace("proleptic_gregorian", "standard") for part in parts}
    if len(calendars) > 1:
        raise InputError(f"{problem}. {advice}")
    try:
        times = [decode_times(part) for part in parts]
        if any(values.dtype.kind not in TIME_KINDS for values in times):
            raise InputError(f"{problem}. {advice}")
        encoded = encode_times(first.dims, np.concatenate(times, axis))
    except InputError:  # which is a ValueError too
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{problem}, and xarray cannot convert them. {advice}") from error
    attrs = {**first.attrs, **descriptive_attrs(encoded.attrs)}
    return Coordinate(first.dims, encoded.values, attrs)
