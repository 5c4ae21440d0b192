"""What a variable's coordinates and attributes say about its axes."""

import posixpath
from collections.abc import Mapping

from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.axes import LabelledAxes
from bigpca.readers.decisions.roles import Role, role_of

# CF's, and those of GDAL, rioxarray and the zarr conventions for rasters.
CRS_ATTRIBUTES = {"grid_mapping", "grid_mapping_name", "crs_wkt", "spatial_ref", "crs", "_CRS"}


def labelled_axes(catalogue: Catalogue, path: str, n_variables: int) -> LabelledAxes:
    variable = catalogue.get(path, "--variable")
    coordinates = catalogue.coordinates_in(posixpath.dirname(path))
    described = (variable, *coordinates.values())
    return LabelledAxes(
        name=f"{path!r} in {catalogue.name}" if path else catalogue.name,
        sizes=variable.sizes,
        roles={dim: _role(dim, coordinates) for dim in variable.sizes},
        scalars={name for name, each in coordinates.items() if not each.grid.shape},
        scalar_time=_scalar_time(catalogue, coordinates),
        has_crs=any(not CRS_ATTRIBUTES.isdisjoint(each.attrs) for each in described),
        n_variables=n_variables,
    )


def _role(dim: str, coordinates: Mapping[str, CfVariable]) -> Role | None:
    """By the axis's own name and coordinate, or else by the other coordinates along it."""
    if role := role_of(dim, coordinates[dim].attrs if dim in coordinates else {}):
        return role
    along = {name: each for name, each in coordinates.items() if dim in each.sizes}
    roles = {role_of(name, each.attrs): each for name, each in along.items()}
    latitude = roles.get(Role.LATITUDE)
    if latitude and len(latitude.sizes) == 2:  # a curved grid
        return Role.Y if dim == next(iter(latitude.sizes)) else Role.X
    for role in (Role.TIME, Role.BAND, Role.LEVEL):
        is_only_label = len(roles) == 1 or role is Role.TIME
        if role in roles and len(roles[role].sizes) == 1 and is_only_label:
            return role
    is_station = any(each.text("cf_role") == "timeseries_id" for each in along.values())
    return Role.PLACE if latitude or is_station else None


def _scalar_time(catalogue: Catalogue, coordinates: Mapping[str, CfVariable]) -> str | None:
    """Of a forecast's two times, the one that the values are valid at."""
    candidates = dict(coordinates)
    if "time" in catalogue.variables:  # which not every writer declares as a coordinate
        candidates.setdefault("time", catalogue.variables["time"])
    times = [
        name
        for name, each in candidates.items()
        if not each.grid.shape and " since " in each.text("units") and name in catalogue.variables
    ]
    valid = [name for name in times if candidates[name].text("standard_name") == "time"]
    return next(iter(valid + [name for name in times if "time" in name] + times), None)
