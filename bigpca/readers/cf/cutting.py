"""`--select` on a catalogue: every variable is cut along the axes that the conditions name."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.arrays.cut import CutGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.coordinates import read_coordinate
from bigpca.readers.cf.variables import CfVariable, describe_sizes
from bigpca.readers.decisions.labels import LACKING, find_labels
from bigpca.readers.decisions.numbering import only_counts
from bigpca.readers.decisions.roles import PERIODS, Role, role_of
from bigpca.readers.schema import Coordinate, Cut, Schema
from bigpca.readers.selecting.conditions import Condition, conditions_of
from bigpca.readers.selecting.numbers import in_one_run, is_longitude
from bigpca.readers.source import Selection


class Cutter:
    """Cuts the axes of some variables of a catalogue, in two goes.

    An axis's own coordinate cuts it first, since what is left decides which axes are the rows'.
    Other coordinates then cut the features. Those along the rows are left to `steps.select_rows`.
    """

    def __init__(self, catalogue: Catalogue, paths: Collection[str], selection: Selection) -> None:
        self._whole = self._so_far = catalogue
        self._group = posixpath.dirname(next(iter(paths)))
        self._model = selection.model
        self._given = conditions_of(selection.select)
        self._replayed = conditions_of(selection.model_select)
        self._sizes: dict[str, int] = {}
        for path in paths:
            self._sizes |= catalogue.get(path, "--variable").sizes
        self._indices: dict[str, np.ndarray] = {}
        self._longitudes: dict[str, Coordinate] = {}  # of the whole axis, where they are turned
        self._names: list[str] = []
        self._unmet: dict[str, Coordinate] = {}

    @property
    def cut(self) -> Cut:
        lengths = {dim: self._sizes[dim] for dim in self._indices}
        return Cut(tuple(self._names), self._indices, lengths, self._unmet)

    def by_own_coordinates(self) -> Catalogue:
        """A scalar coordinate counts too: it keeps or leaves out all of the variable."""
        return self._cut_by(lambda name, variable: variable.dims == (name,) or not variable.sizes)

    def by_feature_coordinates(self, sample_dims: Collection[str]) -> Catalogue:
        return self._cut_by(lambda name, variable: not set(variable.sizes) <= set(sample_dims))

    def _cut_by(self, is_due: Callable[[str, CfVariable], bool]) -> Catalogue:
        if not self._given and not self._replayed:
            return self._so_far
        coordinates = self._coordinates()
        described = {name: variable.attrs for name, variable in coordinates.items()}
        for conditions, apply in ((self._given, self._select), (self._replayed, self._replay)):
            for condition in list(conditions):
                name = own_name(condition.name, described)
                if name is not None and is_due(name, coordinates[name]):
                    conditions.remove(condition)
                    apply(condition, name, coordinates[name])
        if self._indices:
            whole = self._whole
            variables = {path: self._cut(path, each) for path, each in whole.variables.items()}
            self._so_far = Catalogue(whole.name, variables, whole.declared)
        return self._so_far

    def _coordinates(self) -> dict[str, CfVariable]:
        found = self._whole.coordinates_in(self._group)
        if "time" in self._whole.variables and not self._whole.variables["time"].grid.shape:
            found.setdefault("time", self._whole.variables["time"])  # not every writer declares it
        return {
            name: each
            for name, each in found.items()
            if each.lies_along(self._sizes) or not each.grid.shape
        }

    def _select(self, condition: Condition, name: str, variable: CfVariable) -> None:
        if len(variable.sizes) > 1:
            raise InputError(
                f"{condition} cannot cut {self._whole.name}: {name} varies along "
                f"{describe_sizes(variable.sizes)}.\nSelect by the coordinate of one axis, or mask "
                "the other cells with --feature-weights of 0."
            )
        self._names.append(condition.name)
        labels = read_coordinate(name, variable)
        places = _places(condition, labels)
        if not len(places):
            # The source will be passed over. Until then, it is opened as one index of the axis.
            self._unmet[condition.name] = labels
            places = np.arange(min(1, labels.values.size))
        if labels.dims:
            self._keep(condition, name, labels, places)

    def _replay(self, condition: Condition, name: str, variable: CfVariable) -> None:
        """A model's own condition, if it is on its features and leaves all that it has.

        Data that it does not suit, as with levels in other units, is left whole. The model's cells
        are then looked for in it, as in any larger domain.
        """
        wanted = _of_features(condition.name, self._model)
        if wanted is None or len(variable.sizes) != 1:
            return
        labels = read_coordinate(name, variable)
        if (labels.values.dtype == object) != (wanted.values.dtype == object):
            return
        places = _places(condition, labels)
        if only_counts(labels) and self._lacks_model_labels(labels.dims, places):
            return  # the model's wavelengths, say, are at other band numbers here
        left = replace(labels, values=labels.values[places])
        if name != labels.dims[0]:  # such labels need not be unique
            is_enough = len(places) >= wanted.values.size and _has_each(left, wanted)
        else:
            is_enough = LACKING not in find_labels(wanted, left, is_longitude(name, labels))
        if is_enough:
            self._keep(condition, name, labels, places)

    def _lacks_model_labels(self, dims: tuple[str, ...], places: np.ndarray) -> bool:
        """Whether some coordinate of this axis lacks values of the model's, at these places."""
        of_model = self._model.coords if self._model else {}
        for name, variable in self._coordinates().items():
            if name in of_model and variable.dims == of_model[name].dims == dims:
                held = read_coordinate(name, variable)
                left = replace(held, values=held.values[places])
                if LACKING in find_labels(of_model[name], left):
                    return True
        return False

    def _keep(
        self, condition: Condition, name: str, labels: Coordinate, places: np.ndarray
    ) -> None:
        [dim] = labels.dims
        is_round = name == dim and labels.values.dtype != object and is_longitude(name, labels)
        if is_round and len(places) and dim not in self._indices:
            ranges = [condition.number_range(text) for text in condition.texts]
            if run := in_one_run(labels.values, places, ranges):
                places, turned = run
                values = labels.values.astype(turned.dtype)
                values[places] = turned
                self._longitudes[dim] = replace(labels, values=values)
        if dim in self._indices:
            shared = self._indices[dim][np.isin(self._indices[dim], places)]
            if len(shared):
                places = shared
            else:
                left = labels.values[self._indices[dim]]
                self._unmet.setdefault(condition.name, replace(labels, values=left))
        self._indices[dim] = places

    def _cut(self, path: str, variable: CfVariable) -> CfVariable:
        indices = {
            axis: self._indices[dim]
            for axis, (dim, size) in enumerate(variable.sizes.items())
            if dim in self._indices and size == self._sizes[dim]  # another group's may differ
        }
        if not indices:
            return variable
        turned = self._longitudes.get(posixpath.basename(path))
        if turned is not None and variable.dims == turned.dims:
            attrs = {key: value for key, value in turned.attrs.items() if key != "actual_range"}
            return CfVariable(SlicedGrid(turned.values[indices[0]]), turned.dims, attrs)
        return replace(variable, grid=CutGrid(variable.grid, indices))


def own_name(name: str, attrs_by_name: Mapping[str, Mapping[str, object]]) -> str | None:
    """Which of these coordinates a name stands for: one product's "lat" is another's "latitude"."""
    if name in attrs_by_name:
        return name
    role = role_of(name, {})
    if role not in (Role.TIME, Role.LATITUDE, Role.LONGITUDE) or name.lower() in PERIODS:
        return None
    alike = [
        other
        for other, attrs in attrs_by_name.items()
        if role_of(other, attrs) is role and other.lower() not in PERIODS
    ]
    return alike[0] if len(alike) == 1 else None


def _places(condition: Condition, labels: Coordinate) -> np.ndarray:
    flat = replace(labels, values=labels.values.ravel())
    return np.flatnonzero(condition.met_by(flat, is_axis=True))


def _has_each(held: Coordinate, wanted: Coordinate) -> bool:
    return bool(np.isin(wanted.values, held.values).all())


def _of_features(name: str, model: Schema | None) -> Coordinate | None:
    """The model's coordinate of this name, if it lies along a feature axis."""
    coords = model.coords if model else {}
    own = own_name(name, {key: each.attrs for key, each in coords.items()})
    if model is None or own is None or len(coords[own].dims) != 1:
        return None
    return None if coords[own].dims[0] in model.sample_dims else coords[own]
