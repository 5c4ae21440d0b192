"""The variables of a labelled data set, and the part that each plays."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from bigpca.errors import InputError
from bigpca.readers.cf.coordinates import REFERENCES
from bigpca.readers.cf.decoding import Labelled
from bigpca.readers.source import Selection

LATITUDE_UNITS = re.compile(r"degrees?[_ ]?n(orth)?", re.IGNORECASE)
LONGITUDE_UNITS = re.compile(r"degrees?[_ ]?e(ast)?", re.IGNORECASE)


def search_paths(name: str, group: str) -> Iterator[str]:
    """Where a variable in `group` looks for another: beside itself, then in the groups above."""
    while group and not name.startswith("/"):
        yield posixpath.normpath(f"{group}/{name}")
        group = posixpath.dirname(group)
    yield name.lstrip("/")


def is_latitude(array: Labelled) -> bool:
    by_units = LATITUDE_UNITS.fullmatch(array.text("units")) is not None
    return by_units or array.text("standard_name") == "latitude"


class Catalogue:
    """`arrays` by their paths. `coordinates` are those that the data set itself declares."""

    def __init__(
        self, name: object, arrays: Mapping[str, Labelled], coordinates: list[str] | None = None
    ) -> None:
        self.name, self.arrays, self._declared = name, arrays, coordinates or []
        self.coordinates = {*self._declared, *self._named_by("coordinates")}
        self.coordinates.update(
            path
            for path, array in arrays.items()
            if array.dims == (posixpath.basename(path),)
            or is_latitude(array)
            or LONGITUDE_UNITS.fullmatch(array.text("units"))
        )

    def _named_by(self, *attributes: str) -> set[str | None]:
        return {
            self.find(word.rstrip(":"), posixpath.dirname(path))
            for path, array in self.arrays.items()
            for attribute in attributes
            for word in array.text(attribute).split()
        }

    def find(self, name: str, group: str = "") -> str | None:
        return next((path for path in search_paths(name, group) if path in self.arrays), None)

    def get(self, name: str, option: str, group: str = "") -> Labelled:
        path = self.find(name, group)
        if path is None:
            held = ", ".join(filter(None, self.arrays))
            choice = f"Give {option} one of: {held}" if held else f"Leave out {option}"
            raise InputError(f"{self.name} has no variable {name!r}. {choice}.")
        return self.arrays[path]

    def coordinates_in(self, group: str) -> dict[str, Labelled]:
        """The coordinates that a variable in this group sees, by their own names."""
        names = (*map(posixpath.basename, self.arrays), *self._declared)  # a name may hold a slash
        paths = {name: self.find(name, group) for name in names}
        return {n: self.arrays[p] for n, p in paths.items() if p and p in self.coordinates}

    def only_variable(self, selection: Selection) -> str:
        """The data variable, if there is no doubt which."""
        helpers = {selection.sample_weights, selection.feature_weights, selection.index}
        others = self.coordinates | self._named_by(*REFERENCES) | helpers
        found = [
            path
            for path, array in self.arrays.items()
            if not {path, posixpath.basename(path)} & others
            and not path.endswith(("_bnds", "_bounds"))
            and array.grid.shape
            and array.grid.dtype.kind in "biufc"
        ]
        if len(found) == 1:
            return found[0]
        if not self.arrays:
            raise InputError(f"{self.name} holds no variables.")
        raise InputError(
            f"{self.name} holds {len(found) or 'no'} data variables"
            f"{': ' if found else ', only '}{', '.join(found or self.arrays)}.\n"
            "Choose with --variable; repeat it to analyse several together."
        )
