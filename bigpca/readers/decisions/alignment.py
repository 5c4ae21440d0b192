"""What lines up with what: files with each other, and data with a model.

Features are matched by name or by coordinate, and reordered if need be. They are matched by
position only where one side has no labels.
"""

import re
from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.cells import Cells
from bigpca.readers.decisions.grids import REGRID, find_cells
from bigpca.readers.decisions.labels import LACKING, positions
from bigpca.readers.decisions.levels import check_same_level
from bigpca.readers.decisions.roles import is_unnamed
from bigpca.readers.schema import Coordinate, Field, Schema
from bigpca.readers.text import some_of
from bigpca.readers.units import UNSTATED, are_same_units

UNITS_COORDINATE = "units"  # of features that were variables, where only some are picked
NO_NAMES = {"", "__xarray_dataarray_variable__"}


def feature_coordinates(schema: Schema) -> dict[str, Coordinate]:
    """The coordinates that lie along no sample axis."""
    samples = set(schema.sample_dims)
    return {name: coord for name, coord in schema.coords.items() if samples.isdisjoint(coord.dims)}


def feature_cells(schema: Schema, field: Field | None = None) -> Cells:
    """The cells of one field, or of all features. Their names label an only axis."""
    sizes = schema.feature_axes if field is None else field.sizes
    coords = feature_coordinates(schema)
    if schema.names is not None and list(sizes.values()) == [len(schema.names)]:
        [dim] = sizes
        coords[dim] = Coordinate((dim,), np.array(schema.names, object))
    return Cells.of(sizes, coords)


def has_same_features(first: Schema, second: Schema) -> bool:
    """A quick test that spares the search: whether fields, names and coordinates are identical."""
    if first is second:
        return True
    ours, theirs = feature_coordinates(first), feature_coordinates(second)
    if (first.fields, first.names, ours.keys()) != (second.fields, second.names, theirs.keys()):
        return False
    return all(_are_identical(ours[name], theirs[name]) for name in ours)


def _are_identical(first: Coordinate, second: Coordinate) -> bool:
    if first is second:
        return True
    is_described_alike = (first.dims, first.attrs) == (second.dims, second.attrs)
    return is_described_alike and np.array_equal(first.values, second.values)


def _units_by_variable(schema: Schema) -> dict[str, str]:
    listed = schema.coords.get(UNITS_COORDINATE)
    if listed and schema.names and listed.dims == schema.fields[0].dims:
        return dict(zip(schema.names, map(str, listed.values), strict=True))
    return {field.name: str(field.attrs.get("units", "")) for field in schema.fields}


def check_same_meaning(expected: Schema, found: Schema, name: object, reference: object) -> None:
    """Refuse features that are in other units, or at another level, than those of `reference`."""
    ours, theirs = _units_by_variable(expected), _units_by_variable(found)
    pairs = [(ours[variable], theirs[variable]) for variable in ours if variable in theirs]
    if len(ours) == len(theirs) == 1:
        pairs = list(zip(ours.values(), theirs.values(), strict=True))
    for our_units, their_units in pairs:
        if not are_same_units(our_units, their_units):
            raise InputError(
                f"{name} is in {their_units!r}, but {reference} is in {our_units!r}.\n"
                "Convert them to the same units, or give them the same `units` attribute."
            )
    if expected.coords and found.coords:
        ours_at, theirs_at = (Cells({}, feature_coordinates(each)) for each in (expected, found))
        check_same_level(ours_at, theirs_at, f"{name} does not have the features of {reference}")


def check_same_variable(
    expected: Schema, found: Schema, name: object, reference: object, names_tell: bool
) -> None:
    """Refuse a variable of another name whose metadata says that it is another quantity.

    If `names_tell`, as among the files of one data set, metadata must say that it is the same.
    """
    ours, theirs = expected.fields[0], found.fields[0]
    if len(expected.fields) > 1 or len(found.fields) > 1 or NO_NAMES & {ours.name, theirs.name}:
        return
    if ours.name.lower() == theirs.name.lower():
        return
    is_grid = not any(map(is_unnamed, ours.stored_dims))  # a bare array's name says little
    differs = _differ_in("standard_name", ours, theirs)
    if differs is None:
        differs = (names_tell and is_grid) or _differ_in("long_name", ours, theirs)
    if differs or _extreme(ours) != _extreme(theirs):
        raise InputError(
            f"{name} holds {theirs.name!r}, but {reference} holds {ours.name!r}.\n"
            "If they are one quantity, give them one name, or for a model name this one with "
            "--variable. To analyse both together, put them in one data set, as with "
            "xarray.open_mfdataset, and repeat --variable."
        )


def _differ_in(attribute: str, first: Field, second: Field) -> bool | None:
    """None unless both state it."""
    stated = {str(field.attrs.get(attribute, "")).lower() for field in (first, second)}
    return len(stated) > 1 if stated.isdisjoint(UNSTATED) else None


def _extreme(field: Field) -> str | None:
    """Whether it is a "min" or "max", as tasmax is, whose standard name is that of the mean."""
    methods = str(field.attrs.get("cell_methods", ""))
    match = re.search(r"(min|max)(imum|$|_)", f"{field.name.lower()}_ {methods}")
    return match[1] if match else None


def find_features(
    expected: Schema, found: Schema, mismatch: str, needed: np.ndarray | None = None
) -> np.ndarray:
    """Where `found` has each of the cells of `expected`: (d,). It may have others too.

    If only some are `needed` (d,), the place of any other may be LACKING.
    """
    if len(expected.fields) == 1 or len(found.fields) == 1:
        wanted = replace(feature_cells(expected), needed=needed)
        return find_cells(wanted, feature_cells(found), mismatch)
    ours, theirs = ([field.name for field in each.fields] for each in (expected, found))
    if not set(ours) <= set(theirs):
        raise InputError(f"{mismatch}: its variables are {theirs}, not {ours}.")
    by_name = {field.name: (field, columns) for field, columns in found.field_slices()}
    parts = []
    for our_field, our_columns in expected.field_slices():
        their_field, columns = by_name[our_field.name]
        wanted, held = feature_cells(expected, our_field), feature_cells(found, their_field)
        if needed is not None:
            wanted = replace(wanted, needed=needed[our_columns])
        places = find_cells(wanted, held, mismatch)
        parts.append(np.where(places == LACKING, LACKING, columns.start + places))
    return np.concatenate(parts)


def unless_in_place(order: np.ndarray, width: int) -> np.ndarray | None:
    """None for an order that takes all of `width` columns as they are."""
    return None if np.array_equal(order, np.arange(width)) else order


def column_order(
    expected: Schema, found: Schema, name: object, reference: object
) -> np.ndarray | None:
    """Where `found` has each feature of `expected`; None if in place. Both must have the same."""
    if has_same_features(expected, found):
        return None
    mismatch = f"{name} does not have the features of {reference}"
    check_same_meaning(expected, found, name, reference)
    check_same_variable(expected, found, name, reference, names_tell=False)
    if expected.names is not None and found.names is not None:
        if expected.names == found.names:
            return None
        order = positions(expected.names, found.names, mismatch)
        if len(found.names) > len(order):
            extra = sorted(set(found.names) - set(expected.names))
            raise InputError(f"{mismatch}: it also has {some_of(extra)}.")
        return order
    is_half_named = expected.names is not None or found.names is not None
    if is_half_named and (feature_cells(expected).is_bare or feature_cells(found).is_bare):
        raise InputError(f"{mismatch}: only one of them names its features.")
    if found.n_features != expected.n_features:
        raise InputError(
            f"{mismatch}: it has {found.n_features}, not {expected.n_features}."
            + (f"\n{REGRID}" if found.coords else "")
        )
    return unless_in_place(find_features(expected, found, mismatch), found.n_features)
