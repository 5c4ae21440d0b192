"""The variables of a labelled data set, and the part that each plays."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from bigpca.errors import InputError
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.roles import LATITUDE_UNITS, LONGITUDE_UNITS
from bigpca.readers.decisions.values import REFERENCE_ATTRIBUTES
from bigpca.readers.source import Selection


def search_paths(name: str, group: str) -> Iterator[str]:
    """Where a variable in `group` looks for another: beside itself, then in the groups above."""
    while group and not name.startswith("/"):
        yield posixpath.normpath(f"{group}/{name}")
        group = posixpath.dirname(group)
    yield name.lstrip("/")


def is_latitude(variable: CfVariable) -> bool:
    by_units = LATITUDE_UNITS.fullmatch(variable.text("units")) is not None
    return by_units or variable.text("standard_name") == "latitude"


def is_longitude(variable: CfVariable) -> bool:
    return LONGITUDE_UNITS.fullmatch(variable.text("units")) is not None


class Catalogue:
    """`variables` by their paths, in the input `name`, which itself declares some coordinates."""

    def __init__(
        self,
        name: object,
        variables: Mapping[str, CfVariable],
        declared_coordinates: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.variables = variables
        self.declared = declared_coordinates
        self.coordinates = {*declared_coordinates, *self._named_by("coordinates")}
        for path, variable in variables.items():
            labels_its_own_axis = variable.dims == (posixpath.basename(path),)
            if labels_its_own_axis or is_latitude(variable) or is_longitude(variable):
                self.coordinates.add(path)

    def _named_by(self, *attributes: str) -> set[str]:
        """The paths of the variables that others name in these attributes."""
        paths = set()
        for path, variable in self.variables.items():
            words = " ".join(map(variable.text, attributes)).split()
            for word in words:  # some attributes have the form "role: name role: name"
                found = self.find(word.rstrip(":"), posixpath.dirname(path))
                if found is not None:
                    paths.add(found)
        return paths

    def find(self, name: str, group: str = "") -> str | None:
        """The path that this name stands for within a group."""
        return next((path for path in search_paths(name, group) if path in self.variables), None)

    def get(self, name: str, option: str, group: str = "") -> CfVariable:
        """The variable that an option names."""
        path = self.find(name, group)
        if path is None:
            held = ", ".join(path for path in self.variables if path)
            choice = f"Give {option} one of: {held}" if held else f"Leave out {option}"
            raise InputError(f"{self.name} has no variable {name!r}. {choice}.")
        return self.variables[path]

    def coordinates_in(self, group: str) -> dict[str, CfVariable]:
        """The coordinates that a variable in this group sees, by their own names."""
        # The declared names are tried whole, since those of an xarray object may hold a slash.
        names = (*map(posixpath.basename, self.variables), *self.declared)
        found = {}
        for name in names:
            path = self.find(name, group)
            if path and path in self.coordinates:
                found[name] = self.variables[path]
        return found

    def only_variable(self, selection: Selection) -> str:
        """The path of the data variable, if there is no doubt which."""
        if not self.variables:
            raise InputError(f"{self.name} holds no variables.")
        candidates = self._data_variables(selection)
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            held = f"{len(candidates)} data variables: {', '.join(candidates)}"
        else:
            held = f"no data variables, only {', '.join(self.variables)}"
        raise InputError(
            f"{self.name} holds {held}.\n"
            "Choose with --variable; repeat it to analyse several together."
        )

    def _data_variables(self, selection: Selection) -> list[str]:
        """The arrays of numbers that play no other part."""
        named_by_options = {selection.sample_weights, selection.feature_weights, selection.index}
        taken = {*self.coordinates, *self._named_by(*REFERENCE_ATTRIBUTES), *named_by_options}
        paths = []
        for path, variable in self.variables.items():
            is_taken = path in taken or posixpath.basename(path) in taken
            is_cell_bounds = path.endswith(("_bnds", "_bounds"))
            holds_numbers = bool(variable.grid.shape) and variable.grid.dtype.kind in "biufc"
            if holds_numbers and not is_taken and not is_cell_bounds:
                paths.append(path)
        return paths
