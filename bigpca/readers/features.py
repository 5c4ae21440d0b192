"""Which features a model uses, and finding them again in other data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import (
    UNITS_COORDINATE,
    check_same_meaning,
    feature_cells,
    feature_coordinates,
    find_features,
    has_same_features,
    unless_in_place,
)
from bigpca.readers.decisions.joining import OUTER_ADVICE
from bigpca.readers.decisions.labels import positions
from bigpca.readers.decisions.numbering import are_named_and_numbered
from bigpca.readers.decisions.ranges import SPELLING, may_be_range, places_in_range
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.text import some_of


@dataclass(frozen=True)
class Features:
    """A model's d features. Those that are not `active` are masked: NaN in outputs."""

    schema: Schema  # with the coordinates of the feature axes only
    active: np.ndarray  # (d,) bools
    picked: np.ndarray | None  # (d,) places in the input, if they are not all of its features
    input_width: int  # how many features the input has
    input_names: str  # a digest, where row steps depend on the features that were not picked
    # A table's `input_width` features. Those of other inputs are the model's `input_columns`.
    table_features: tuple[str, ...] = ()

    @classmethod
    def choose(
        cls, schema: Schema, columns: Sequence[str], exclude: Sequence[str], whole_rows: bool
    ) -> "Features":
        """What --columns and --exclude leave. `whole_rows` if rows are normalized before that."""
        own = replace(schema, coords=feature_coordinates(schema), feature_columns={})
        picked = None
        if columns or exclude:
            picked = _pick(schema, columns, exclude)
            own = _narrowed(own, picked)
        return cls(
            schema=own,
            active=np.ones(own.n_features, bool),
            picked=picked,
            input_width=schema.n_features,
            input_names=_names_digest(schema) if whole_rows and schema.names else "",
            table_features=(schema.names or ()) if schema.table_columns else (),
        )

    @cached_property
    def is_whole(self) -> bool:
        """Whether every feature of the input is used."""
        return self.picked is None and bool(self.active.all())

    def masking(self, dropped: np.ndarray) -> "Features":
        """The same features with more of them masked. `dropped` has a bool for each active one."""
        active = self.active.copy()
        active[self.active] = ~dropped
        return replace(self, active=active)

    def narrowed_to(self, chosen: np.ndarray) -> "Features":
        """Only some of the active features, by a mask. On a grid the others are masked instead."""
        if self.schema.names is None and (
            len(self.schema.feature_axes) > 1 or len(self.schema.fields) > 1
        ):
            return self.masking(~chosen)
        places = np.flatnonzero(self.active)[chosen]
        picked = places if self.picked is None else self.picked[places]
        return replace(
            self,
            schema=_narrowed(self.schema, places),
            active=np.ones(len(places), bool),
            picked=picked,
        )

    def expand(self, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """Values of the active features, along the last axis, as values of all."""
        if self.active.all():
            return values
        out = np.full((*values.shape[:-1], len(self.active)), blank, values.dtype)
        out[..., self.active] = values
        return out

    def own_columns(self) -> np.ndarray | None:
        """The active features' places in the input that they were chosen from; None for all."""
        if self.is_whole:
            return None
        return np.flatnonzero(self.active) if self.picked is None else self.picked[self.active]

    def columns_in(self, found: Schema, name: object) -> np.ndarray | None:
        """The active features' places in other data; None if that is all of them, in order."""
        mismatch = f"{name} does not have the model's features"
        names = self.schema.names
        check_same_meaning(self.schema, found, name, "the model")
        if names is None or found.names is None:
            return self._cells_in(found, mismatch)
        if self.input_names and self.input_names != _names_digest(found):
            raise InputError(
                f"{mismatch}: rows are normalized over all columns, and those differ (it has "
                f"{found.n_features:,}, and the fitted data had {self.input_width:,}).\n"
                "With --join outer it is given the fitted data's columns: 0 for any that it "
                "lacks, and no others."
            )
        places = np.arange(len(names)) if self.picked is None else self.picked
        if found.n_features == self.input_width and names == tuple(found.names[i] for i in places):
            return self.own_columns()  # which works even if some names repeat
        active_names = [names[i] for i in np.flatnonzero(self.active)]
        return positions(active_names, found.names, mismatch, OUTER_ADVICE)

    def _cells_in(self, found: Schema, mismatch: str) -> np.ndarray | None:
        """As `columns_in`, by coordinate or else by position."""
        schema = self.schema
        if self.picked is None and has_same_features(schema, found):
            return self.own_columns()
        if self.picked is not None:
            # Positions in the input stand in for a coordinate that it did not have.
            coords = schema.coords.items()
            labels = {name: c for name, c in coords if not np.array_equal(c.values, self.picked)}
            schema = replace(schema, coords=labels)
            ours, theirs = feature_cells(schema).coords, feature_cells(found).coords
            shared = [name for name in ours.keys() & theirs.keys() if ours[name].dims]
            if all(are_named_and_numbered(ours[n], theirs[n], self.picked) for n in shared):
                if found.n_features != self.input_width:
                    raise InputError(
                        f"{mismatch}: it has {found.n_features}, not {self.input_width}."
                    )
                return self.own_columns()
        places = find_features(schema, found, mismatch)
        return unless_in_place(places[self.active], found.n_features)

    def label(self, active_index: int) -> str:
        """What a message calls one of the active features."""
        index = int(np.flatnonzero(self.active)[active_index])
        return self.schema.feature_label(index) or str(index)


def _names_digest(schema: Schema) -> str:
    """A hash of the features' names, whatever their order. Models store it."""
    return hashlib.sha256(repr(sorted(schema.names or ())).encode()).hexdigest()[:16]


def _pick(schema: Schema, columns: Sequence[str], exclude: Sequence[str]) -> np.ndarray:
    """The places of the features that --columns and --exclude leave, in the input's order."""
    if columns:
        is_wanted = _mask_of(schema, columns, "--columns")
    else:
        is_wanted = np.ones(schema.n_features, bool)
    picked = np.flatnonzero(is_wanted & ~_mask_of(schema, exclude, "--exclude"))
    if not len(picked):
        raise InputError("--columns and --exclude leave no feature.")
    return picked


def _mask_of(schema: Schema, wanted: Sequence[str], option: str) -> np.ndarray:
    """A bool for each feature: whether these names, positions, ranges or flags stand for it."""
    mask = np.zeros(schema.n_features, bool)
    places: dict[str, list[int]] = {}
    for place, name in enumerate(schema.names or ()):
        places.setdefault(name, []).append(place)
    for name in wanted:
        column = schema.feature_columns.get(name)
        if name in places:
            mask[places[name]] = True
        elif column is not None and column.dtype == bool:
            mask |= column
        elif option == "--exclude" and name in schema.label_columns:
            continue  # it is no feature anyway
        elif name.isdecimal() and int(name) < schema.n_features:
            mask[int(name)] = True
        elif in_range := places_in_range(name, schema.names, schema.n_features):
            mask[in_range] = True
        else:
            raise _no_such_feature(schema, name, option)
    return mask


def _no_such_feature(schema: Schema, name: str, option: str) -> InputError:
    known = some_of(schema.names) if schema.names else f"positions 0 to {schema.n_features - 1}"
    message = f"{option} names {name!r}, which is no feature. There are {known}."
    if may_be_range(name):
        return InputError(f"{message}\n{SPELLING} The last is {schema.n_features - 1}.")
    masks = [key for key, values in schema.feature_columns.items() if values.dtype == bool]
    if schema.density is not None or masks:  # so it is likely to be AnnData
        message += f"\nNor is it a boolean column of var: those are {some_of(masks) or 'none'}."
    return InputError(message)


def _narrowed(schema: Schema, picked: np.ndarray) -> Schema:
    """The schema of the picked features alone."""
    has_several_fields = len(schema.fields) > 1
    if (has_several_fields and schema.names is None) or len(schema.feature_axes) > 1:
        raise InputError("a grid has no columns. Mask cells with --feature-weights of 0.")
    [dim] = schema.feature_axes

    coords = dict(schema.coords)
    names = None
    if schema.names is None:  # then their positions in the input are their labels
        coords = {dim: Coordinate((dim,), np.arange(schema.n_features)), **coords}
    else:
        names = tuple(schema.names[i] for i in picked)
    for name, coordinate in coords.items():
        if coordinate.dims == (dim,):
            coords[name] = replace(coordinate, values=coordinate.values[picked])

    field = replace(schema.fields[0], dims=(dim,), shape=(len(picked),))
    if has_several_fields:  # each was one feature, and the first does not describe the others
        field = replace(field, name="", attrs={}, stored_dims=())
        units = [str(schema.fields[place].attrs.get("units", "")) for place in picked]
        if any(units):
            coords[UNITS_COORDINATE] = Coordinate((dim,), np.array(units, object))
    return replace(schema, fields=(field,), names=names, coords=coords)
