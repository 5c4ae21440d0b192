"""Finding the cells of one grid in another, whatever the order and direction of its axes."""

from collections.abc import Iterator, Mapping

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.cells import Cells, paired_axes, spread
from bigpca.readers.decisions.labels import LACKING, find_labels, find_points
from bigpca.readers.decisions.numbering import are_named_and_numbered, is_band_number, only_counts
from bigpca.readers.decisions.roles import Role, is_unnamed, role_of
from bigpca.readers.schema import Coordinate

REGRID = "Put it on the same grid, as with xarray's sel, reindex_like or interp_like."


def find_cells(wanted: Cells, held: Cells, mismatch: str, broadcast: bool = False) -> np.ndarray:
    """The flat place in `held` of each wanted cell: (wanted.size,).

    With `broadcast`, `held` may lack axes, along which its cells then repeat.
    `mismatch` begins the error if a needed cell is not there. Another's place is LACKING.
    """
    if is_stacked(wanted, held) or is_stacked(held, wanted):
        return _find_stacked(wanted, held, mismatch)
    pairs = paired_axes(wanted, held)
    absent = [dim for dim in wanted.long_axes if dim not in pairs]
    extra = [dim for dim in held.long_axes if dim not in pairs.values()]
    if wanted.is_bare or held.is_bare or (absent and extra):
        return _by_position(wanted, held, mismatch)
    if absent and not broadcast:
        raise _other_grid(wanted, held, mismatch)

    places = np.zeros(wanted.size, np.intp)
    for dim in extra:  # such as levels, of which the wanted grid is one
        places += held.offsets((dim,))[_find_scalar(wanted, held, dim, mismatch)]
    unlabelled = {}
    for dim, their_dim in pairs.items():
        found = _find_along(wanted, held, dim, their_dim, mismatch)
        if found is None:
            unlabelled[dim] = their_dim
        else:
            places += spread(_offsets_at(held, (their_dim,), found), (dim,), wanted.sizes)

    ours, theirs = _points(wanted), _points(held)
    by_points: tuple[str, ...] = ()
    if ours and theirs and _are_paired(ours[0], theirs[0], unlabelled):
        by_points = ours[0]
        places += _find_by_points(wanted, held, ours, theirs, unlabelled, mismatch)
    for dim, their_dim in unlabelled.items():
        if dim in by_points:
            continue
        if wanted.sizes[dim] != held.sizes[their_dim]:
            raise _other_grid(wanted, held, mismatch)
        places += spread(held.offsets((their_dim,)), (dim,), wanted.sizes)
    places = np.maximum(places, LACKING)
    if not by_points:
        _check_curved_coordinates(wanted, held, places, mismatch)
    return places


def _offsets_at(held: Cells, dims: tuple[str, ...], found: np.ndarray) -> np.ndarray:
    """A lacking one is so far below 0 that the offsets along other axes leave it negative."""
    return np.where(found == LACKING, -held.size, held.offsets(dims)[found])


def is_stacked(flat: Cells, grid: Cells) -> bool:
    """Whether one lists cells of the other along a single axis, as xarray's `stack` makes it."""
    if len(flat.long_axes) != 1 or len(grid.long_axes) < 2:
        return False
    listed = flat.along(flat.long_axes[0])
    return all(dim in listed and dim in grid.coords for dim in grid.long_axes)


def _find_stacked(wanted: Cells, held: Cells, mismatch: str) -> np.ndarray:
    flat, grid = (wanted, held) if is_stacked(wanted, held) else (held, wanted)
    in_grid, is_on_grid = np.zeros(flat.size, np.intp), np.ones(flat.size, bool)
    is_needed = wanted.needed_along(tuple(wanted.sizes))
    for dim in grid.long_axes:
        found = find_labels(flat.coords[dim], grid.coords[dim], grid.role(dim) is Role.LONGITUDE)
        if flat is wanted and LACKING in found[is_needed]:
            raise _lacking(dim, flat.coords[dim].values[is_needed], found[is_needed], mismatch)
        in_grid += grid.offsets((dim,))[found]
        is_on_grid &= found != LACKING
    if flat is wanted:
        return np.where(is_on_grid, in_grid, LACKING)
    if (np.bincount(in_grid[is_on_grid], minlength=grid.size)[is_needed] != 1).any():
        raise InputError(f"{mismatch}: it lacks some cells of {dict(grid.sizes)}.\n{REGRID}")
    places = np.full(grid.size, LACKING)
    places[in_grid[is_on_grid]] = np.flatnonzero(is_on_grid)
    return places


def _other_grid(wanted: Cells, held: Cells, mismatch: str) -> InputError:
    if len(wanted.sizes) <= 1 or len(held.sizes) <= 1:
        return InputError(f"{mismatch}: it has {held.size}, not {wanted.size}.")
    ours, theirs = dict(wanted.sizes), dict(held.sizes)
    return InputError(f"{mismatch}: its grid is {theirs}, not {ours}.\n{REGRID}")


def _by_position(wanted: Cells, held: Cells, mismatch: str) -> np.ndarray:
    """One may be the other flattened, but not reshaped."""
    ours, theirs = ([cells.sizes[dim] for dim in cells.long_axes] for cells in (wanted, held))
    is_reshaped = len(ours) > 1 and len(theirs) > 1 and ours != theirs
    if wanted.size != held.size:
        raise InputError(f"{mismatch}: it has {held.size}, not {wanted.size}.")
    if is_reshaped:
        raise _other_grid(wanted, held, mismatch)
    return np.arange(wanted.size)


def _lacking(name: str, labels: np.ndarray, found: np.ndarray, mismatch: str) -> InputError:
    lacking = labels[found == LACKING]
    shown = repr(lacking[0]) if isinstance(lacking[0], str) else str(lacking[0])
    problem = f"lacks {shown}, or has it twice"
    if len(lacking) > 1:
        problem = f"lacks {shown} and {len(lacking) - 1:,} more, or has them twice"
    if is_unnamed(name):
        return InputError(f"{mismatch}: it {problem}.")
    return InputError(
        f"{mismatch}: its coordinate {name!r} has other values: it {problem}.\n{REGRID}"
    )


def _find_scalar(wanted: Cells, held: Cells, dim: str, mismatch: str) -> int:
    """Where, along an axis that only `held` has, the wanted grid lies."""
    for name, scalar in wanted.coords.items():
        is_alike = name == dim or wanted.role(name) is held.role(dim) is Role.LEVEL
        if is_alike and not scalar.dims and dim in held.coords:
            found = find_labels(scalar, held.coords[dim])
            if found[0] == LACKING:
                raise _lacking(dim, scalar.values.ravel(), found, mismatch)
            return int(found[0])
    if held.role(dim) in (Role.MEMBER, Role.SAMPLE):
        raise InputError(
            f"{mismatch}: it also has the axis {dim!r}.\n"
            "Name that and the other axes of the rows with --sample-dims."
        )
    raise _other_grid(wanted, held, mismatch)


def _find_along(
    wanted: Cells, held: Cells, dim: str, their_dim: str, mismatch: str
) -> np.ndarray | None:
    """The places of an axis's cells along the other's; None if its own labels do not tell."""
    if wanted.sizes[dim] == held.sizes[their_dim] == 1 and wanted.role(dim) is Role.MEMBER:
        return np.zeros(1, np.intp)  # the members of an ensemble share their features
    is_needed = wanted.needed_along((dim,))
    for name, ours, theirs, is_binding in _shared_labels(wanted, held, dim, their_dim):
        found = find_labels(ours, theirs, is_longitude=_is_longitude(wanted, dim, ours))
        if LACKING not in found[is_needed]:
            return found
        if is_binding:
            raise _lacking(name, ours.values[is_needed], found[is_needed], mismatch)
    return None


def _is_longitude(cells: Cells, dim: str, coordinate: Coordinate) -> bool:
    is_rotated = coordinate.attrs.get("standard_name") == "grid_longitude"
    return is_rotated or (cells.role(dim) is Role.LONGITUDE and coordinate is cells.coords.get(dim))


def _shared_labels(
    wanted: Cells, held: Cells, dim: str, their_dim: str
) -> Iterator[tuple[str, Coordinate, Coordinate, bool]]:
    """The coordinates that both axes have, with the most telling first.

    Each comes as its name, the two coordinates, and whether a difference in it is an error.
    """
    ours, theirs = wanted.along(dim), held.along(their_dim)
    own, their_own = ours.pop(dim, None), theirs.pop(their_dim, None)
    shared = [name for name in ours if name in theirs]
    if own and their_own and not only_counts(own) and not only_counts(their_own):
        has_wavelengths = any(wanted.role(name) is Role.BAND for name in shared)
        if not (has_wavelengths and (is_band_number(own) or is_band_number(their_own))):
            yield their_dim, own, their_own, True
    for name in shared:
        if _identifies(ours[name]):
            yield name, ours[name], theirs[name], True
    # One side may have made its identifiers the axis's own coordinate.
    if own and dim in theirs:
        yield dim, own, theirs[dim], True
    if their_own and their_dim in ours:
        yield their_dim, ours[their_dim], their_own, True

    points = _points(wanted), _points(held)
    if points[0] and points[1] and dim in points[0][0] and their_dim in points[1][0]:
        return
    for name in shared:
        if _is_unique(ours[name]):
            yield name, ours[name], theirs[name], wanted.role(name) is not None
    if own and their_own and not are_named_and_numbered(own, their_own):
        yield their_dim, own, their_own, True


def _is_unique(coordinate: Coordinate) -> bool:
    return len(set(coordinate.values.tolist())) == len(coordinate.values)


def _identifies(coordinate: Coordinate) -> bool:
    """Whether it names each station, by CF's attribute for that or by being text."""
    is_name = "cf_role" in coordinate.attrs or coordinate.values.dtype == object
    return is_name and _is_unique(coordinate)


Points = tuple[tuple[str, ...], Coordinate, Coordinate]
"""Some axes, with the latitude and longitude of each cell along them."""


def _points(cells: Cells) -> Points | None:
    """Those of stations, or of a grid whose axes are not latitude and longitude themselves."""
    by_role = {role_of(name, c.attrs): c for name, c in cells.coords.items() if c.dims}
    lat, lon = by_role.get(Role.LATITUDE), by_role.get(Role.LONGITUDE)
    if lat is None or lon is None or lat.dims != lon.dims:
        return None
    return (lat.dims, lat, lon) if lat.values.dtype != object else None


def _are_paired(dims: tuple[str, ...], others: tuple[str, ...], pairs: Mapping[str, str]) -> bool:
    return {pairs.get(dim) for dim in dims} == set(others)


def _find_by_points(
    wanted: Cells,
    held: Cells,
    ours: Points,
    theirs: Points,
    pairs: Mapping[str, str],
    mismatch: str,
) -> np.ndarray:
    dims, their_dims = ours[0], tuple(pairs[dim] for dim in ours[0])
    order = [theirs[0].index(dim) for dim in their_dims]
    our_points = np.stack([each.values.ravel() for each in ours[1:]], axis=1)
    their_points = np.stack([each.values.transpose(order).ravel() for each in theirs[1:]], axis=1)
    found = find_points(our_points, their_points)
    is_needed = wanted.needed_along(dims)
    if LACKING in found[is_needed]:
        name = next(name for name, each in held.coords.items() if each is theirs[1])
        raise _lacking(name, our_points[is_needed], found[is_needed], mismatch)
    return spread(_offsets_at(held, their_dims, found), dims, wanted.sizes)


def _check_curved_coordinates(
    wanted: Cells, held: Cells, places: np.ndarray, mismatch: str
) -> None:
    """Grids with the same axes lie elsewhere on the globe if, say, their poles differ."""
    ours, theirs = _points(wanted), _points(held)
    if not ours or not theirs or len(ours[0]) < 2:
        return
    at = places[wanted.offsets(ours[0])]
    our_points = np.stack([each.values.ravel() for each in ours[1:]], axis=1)
    their_points = np.stack([spread(c.values, c.dims, held.sizes)[at] for c in theirs[1:]], axis=1)
    found = find_points(our_points[at != LACKING], their_points[at != LACKING])
    if not np.array_equal(found, np.arange(len(found))):
        name = next(name for name, each in held.coords.items() if each is theirs[1])
        raise InputError(f"{mismatch}: its coordinate {name!r} has other values.\n{REGRID}")
