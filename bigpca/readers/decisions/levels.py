"""Whether two grids lie at one level or wavelength."""

from dataclasses import replace

from bigpca.errors import InputError
from bigpca.readers.decisions.cells import Cells
from bigpca.readers.decisions.labels import same_labels
from bigpca.readers.decisions.roles import Role
from bigpca.readers.schema import Coordinate


def check_same_level(wanted: Cells, held: Cells, mismatch: str) -> None:
    """A grid at one level or wavelength says so by a scalar, or by an axis of length 1."""
    here, there = (_single_values(cells, Role.LATITUDE).values() for cells in (wanted, held))
    is_another_site = not all(map(same_labels, here, there))  # whose height is its own
    for role in (Role.BAND,) if is_another_site else (Role.LEVEL, Role.BAND):
        ours, theirs = _single_values(wanted, role), _single_values(held, role)
        pairs = [(name, name) for name in ours if name in theirs]
        if len(ours) == len(theirs) == 1:
            pairs = list(zip(ours, theirs, strict=True))
        for name, their_name in pairs:
            if not _is_same_level(ours[name], theirs[their_name]):
                raise InputError(
                    f"{mismatch}: its coordinate {their_name!r} is "
                    f"{_described(theirs[their_name])}, not {_described(ours[name])}.\n"
                    f"Analyse each {name} by itself, or join them along it as one variable."
                )


def _single_values(cells: Cells, role: Role) -> dict[str, Coordinate]:
    return {
        name: coord
        for name, coord in cells.coords.items()
        if coord.values.size == 1 and coord.values.dtype != object and cells.role(name) is role
    }


def _is_same_level(ours: Coordinate, theirs: Coordinate) -> bool:
    """A depth of 5 m is a height of -5 m."""
    directions = {str(each.attrs.get("positive")).lower() for each in (ours, theirs)}
    if directions == {"up", "down"} and same_labels(ours, replace(theirs, values=-theirs.values)):
        return True
    return same_labels(ours, theirs)


def _described(single: Coordinate) -> str:
    return f"{single.values.flat[0]} {single.attrs.get('units', '')}".strip()
