"""What an axis or coordinate stands for, by its CF attributes or else by its usual names."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from bigpca.readers.schema import Coordinate
from bigpca.readers.units import conversion_factor

LATITUDE_UNITS = re.compile(r"degrees?[_ ]?n(orth)?", re.IGNORECASE)
LONGITUDE_UNITS = re.compile(r"degrees?[_ ]?e(ast)?", re.IGNORECASE)
LONGEST_WAVELENGTH_UNIT = 1e-6  # in metres


class Role(Enum):
    TIME = auto()
    LATITUDE = auto()
    LONGITUDE = auto()
    Y = auto()  # of a projected, rotated or curved grid, or of an image
    X = auto()
    LEVEL = auto()
    PLACE = auto()  # stations, or the cells of an unstructured grid
    BAND = auto()  # or any other list of things that are measured together
    MEMBER = auto()
    SAMPLE = auto()


NORTHWARD = (Role.LATITUDE, Role.Y)
EASTWARD = (Role.LONGITUDE, Role.X)
HORIZONTAL = (*NORTHWARD, *EASTWARD)

# These stand for times, but are as often the features, as in (country, year).
PERIODS = ("year", "season", "month", "week", "day", "dayofyear", "step")
# CF's standard names, and the names that common products give their axes.
NAMES = {
    Role.TIME: "time times valid_time forecast_reference_time time_counter date datetime timestamp "
    + " ".join(PERIODS),
    Role.LATITUDE: "lat lats latitude nav_lat xlat",
    Role.LONGITUDE: "lon lons long longitude nav_lon xlong",
    Role.Y: "y rlat grid_latitude projection_y_coordinate northing south_north nlat row "
    "rows downtrack",
    Role.X: "x rlon grid_longitude projection_x_coordinate easting west_east nlon col "
    "cols column columns crosstrack",
    Role.LEVEL: "lev level levels plev pressure_level isobaricinhpa air_pressure depth height "
    "altitude zlev heightaboveground model_level_number bottom_top",
    Role.PLACE: "station stations site sites location locations cell cells ncells ncol node "
    "gridcell point points",
    Role.BAND: "band bands wavelength wavelengths radiation_wavelength channel channels sensor "
    "sensors wavenumber wavenumbers variable variables feature features",
    Role.MEMBER: "member members member_id realization realisation number ens ensemble "
    "ensemble_member",
    Role.SAMPLE: "sample samples obs observation observations epoch epochs trial trials "
    "subject subjects patient patients profile profiles n_prof",
}
ROLE_OF_NAME = {name: role for role, names in NAMES.items() for name in names.split()}
ROLE_OF_AXIS = {"T": Role.TIME, "Y": Role.Y, "X": Role.X, "Z": Role.LEVEL}


def role_of(name: str, attrs: Mapping[str, object]) -> Role | None:
    """The role of a coordinate, or of an axis that has none. None if nothing tells."""
    units = str(attrs.get("units", "")).strip()
    by_name = ROLE_OF_NAME.get(str(attrs.get("standard_name"))) or ROLE_OF_NAME.get(name.lower())
    if " since " in units:
        return Role.TIME
    if LATITUDE_UNITS.fullmatch(units):
        return Role.LATITUDE
    if LONGITUDE_UNITS.fullmatch(units):
        return Role.LONGITUDE
    if by_name:
        return by_name
    if "positive" in attrs or (units and conversion_factor(units, "Pa")):
        return Role.LEVEL
    if units and (conversion_factor(units, "m") or 1) <= LONGEST_WAVELENGTH_UNIT:
        return Role.BAND
    return ROLE_OF_AXIS.get(str(attrs.get("axis")))


def role_of_axis(dim: str, coords: Mapping[str, Coordinate]) -> Role | None:
    return role_of(dim, coords[dim].attrs if dim in coords else {})


def is_unnamed(dim: str) -> bool:
    """Whether this is what bigpca, xarray or h5netcdf calls an axis that has no name."""
    return re.fullmatch(r"sample|feature|(phony_)?dim_\d+", dim) is not None
