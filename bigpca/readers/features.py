"""Which features a model uses, and finding them again in other data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import Coordinate, Schema

REGRID = "Put it on the same grid, as with xarray's squeeze, transpose, sortby or interp_like."


def some_of(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if names[8:] else "")


def positions(wanted: Sequence[str], names: Sequence[str], mismatch: str) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    lacking = [name for name in wanted if name not in places]
    if lacking:
        raise InputError(f"{mismatch}: it lacks {some_of(lacking)}.")
    repeated = {name for place, name in enumerate(names) if places[name] != place} & set(wanted)
    if repeated or len(set(wanted)) < len(wanted):
        raise InputError(f"{mismatch}: their order differs, and some names are not unique.")
    return np.array([places[name] for name in wanted], np.intp)


def _feature_coordinates(schema: Schema) -> dict[str, Coordinate]:
    samples = set(schema.sample_dims)
    return {name: c for name, c in schema.coords.items() if not samples & set(c.dims)}


def same_values(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two coordinates agree, allowing for one having been stored as float32."""
    numeric = a.dtype.kind in "iuf" and b.dtype.kind in "iuf" and a.shape == b.shape
    return np.allclose(a, b, 1e-6, 0, equal_nan=True) if numeric else np.array_equal(a, b)


def _check_grid(expected: Schema, found: Schema, mismatch: str) -> None:
    if expected.n_features != found.n_features:
        raise InputError(f"{mismatch}: it has {found.n_features}, not {expected.n_features}.")
    ours, theirs = expected.feature_axes, found.feature_axes
    reshaped = min(len(ours), len(theirs)) > 1 and [*ours.values()] != [*theirs.values()]
    if reshaped or (set(ours) == set(theirs) and list(ours) != list(theirs)):
        raise InputError(f"{mismatch}: its grid is {theirs}, not {ours}.\n{REGRID}")
    variables = [[field.name for field in schema.fields] for schema in (expected, found)]
    if min(map(len, variables)) > 1 and variables[0] != variables[1]:
        raise InputError(f"{mismatch}: its variables are {variables[1]}, not {variables[0]}.")
    # One product's "lat" is another's "latitude", and may run the other way.
    renamed = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else {}
    for name, coordinate in _feature_coordinates(expected).items():
        other = name if name in found.coords else renamed.get(name, name)
        locates = name in ours or len(coordinate.dims) > 1
        if locates and not same_values(
            coordinate.values, found.coords.get(other, coordinate).values
        ):
            raise InputError(f"{mismatch}: its coordinate {other!r} has other values.\n{REGRID}")


def column_order(
    expected: Schema, found: Schema, name: object, reference: object
) -> np.ndarray | None:
    """Where `found` has each feature of `expected`; None if in place. Both must have the same."""
    mismatch = f"{name} does not have the features of {reference}"
    if expected.names is None or found.names is None:
        if expected.names is not found.names:
            raise InputError(f"{mismatch}: only one of them names its features.")
        _check_grid(expected, found, mismatch)
    elif expected.names != found.names:
        order = positions(expected.names, found.names, mismatch)
        if len(found.names) > len(order):
            extra = sorted(set(found.names) - set(expected.names))
            raise InputError(f"{mismatch}: it also has {some_of(extra)}.")
        return order
    return None


def _names_digest(schema: Schema) -> str:
    return hashlib.sha256(repr(sorted(schema.names or ())).encode()).hexdigest()[:16]


def _named(schema: Schema, wanted: Sequence[str], option: str) -> np.ndarray:
    """The features that names, positions, list columns or boolean columns stand for."""
    chosen = np.zeros(schema.n_features, bool)
    places: dict[str, list[int]] = {}
    for place, name in enumerate(schema.names or ()):
        places.setdefault(name, []).append(place)
    for name in wanted:
        column = schema.feature_columns.get(name)
        if name in places:
            chosen[places[name]] = True
        elif column is not None and column.dtype == bool:
            chosen |= column
        elif option == "--exclude" and name in schema.label_columns:
            continue  # it is no feature anyway
        elif name.isdecimal() and int(name) < len(chosen):
            chosen[int(name)] = True
        else:
            known = some_of(schema.names) if schema.names else f"positions 0 to {len(chosen) - 1}"
            masks = [key for key, values in schema.feature_columns.items() if values.dtype == bool]
            if schema.density is not None or masks:
                known += (
                    f".\nNor is it a boolean column of var: those are {some_of(masks) or 'none'}"
                )
            raise InputError(f"{option} names {name!r}, which is no feature. There are {known}.")
    return chosen


@dataclass(frozen=True)
class Features:
    """A model's features. Those that are not `active` are masked: NaN in outputs."""

    schema: Schema  # with the coordinates of the feature axes only
    active: np.ndarray
    picked: np.ndarray | None  # their places in the input, if they are not all of its features
    input_width: int
    input_names: str  # a digest, where row steps depend on the features that were not picked

    @classmethod
    def choose(
        cls, schema: Schema, columns: Sequence[str], exclude: Sequence[str], whole_rows: bool
    ) -> "Features":
        width = schema.n_features
        digest = _names_digest(schema) if whole_rows and schema.names else ""
        bare = replace(schema, coords=_feature_coordinates(schema), feature_columns={})
        if not columns and not exclude:
            return cls(bare, np.ones(width, bool), None, width, digest)
        chosen = _named(schema, columns, "--columns") if columns else np.ones(width, bool)
        picked = np.flatnonzero(chosen & ~_named(schema, exclude, "--exclude"))
        if not len(picked):
            raise InputError("--columns and --exclude leave no feature.")
        if (len(schema.fields) > 1 and schema.names is None) or len(schema.feature_axes) > 1:
            raise InputError("a grid has no columns. Mask cells with --feature-weights of 0.")
        [dim] = schema.feature_axes
        coords = {dim: Coordinate((dim,), np.arange(width))} if schema.names is None else {}
        coords = {
            name: replace(c, values=c.values[picked]) if c.dims == (dim,) else c
            for name, c in {**coords, **bare.coords}.items()
        }
        names = schema.names and tuple(schema.names[i] for i in picked)
        field = replace(schema.fields[0], dims=(dim,), shape=(len(picked),))
        if len(schema.fields) > 1:
            field = replace(field, name="", attrs={}, stored_dims=())
        bare = replace(bare, fields=(field,), names=names, coords=coords)
        return cls(bare, np.ones(len(picked), bool), picked, width, digest)

    @cached_property
    def is_whole(self) -> bool:
        return self.picked is None and bool(self.active.all())

    def masking(self, dropped: np.ndarray) -> "Features":
        """`dropped` is a mask over the active features."""
        active = self.active.copy()
        active[self.active] = ~dropped
        return replace(self, active=active)

    def expand(self, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """Values of the active features, along the last axis, as values of all."""
        if self.active.all():
            return values
        out = np.full((*values.shape[:-1], len(self.active)), blank, values.dtype)
        out[..., self.active] = values
        return out

    def own_columns(self) -> np.ndarray | None:
        """The active features' places in the input that they were chosen from."""
        if self.is_whole:
            return None
        return np.flatnonzero(self.active) if self.picked is None else self.picked[self.active]

    def columns_in(self, found: Schema, name: object) -> np.ndarray | None:
        """The active features' places in other data; None if that is all of them, in order."""
        mismatch = f"{name} does not have the model's features"
        names = self.schema.names
        if names is None or found.names is None:
            if self.picked is None:
                _check_grid(self.schema, found, mismatch)
            elif found.n_features != self.input_width:
                raise InputError(f"{mismatch}: it has {found.n_features}, not {self.input_width}.")
            return self.own_columns()
        if self.input_names and self.input_names != _names_digest(found):
            raise InputError(
                f"{mismatch}: rows are normalized over all columns, and those differ (it has "
                f"{found.n_features:,}, and the fitted data had {self.input_width:,}).\n"
                "Give it the fitted data's columns, with 0 for any that it lacks. Or normalize "
                "both yourself, and fit without --normalize-total and --normalize-l2."
            )
        places = np.arange(len(names)) if self.picked is None else self.picked
        if found.n_features == self.input_width and names == tuple(found.names[i] for i in places):
            return self.own_columns()
        return positions([names[i] for i in np.flatnonzero(self.active)], found.names, mismatch)

    def label(self, active_index: int) -> str:
        index = int(np.flatnonzero(self.active)[active_index])
        return self.schema.feature_label(index) or str(index)
