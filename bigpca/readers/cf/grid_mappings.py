"""CF's grid mapping: the scalar whose attributes say where on the globe a grid lies."""

from collections.abc import Mapping

from bigpca.readers.decisions.roles import HORIZONTAL, role_of_axis
from bigpca.readers.schema import Coordinate, Schema

GEOTRANSFORM = "GeoTransform"  # GDAL's six numbers, from a pixel's corner to x and y
WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")
MAPPING_ATTRIBUTES = {"grid_mapping_name", GEOTRANSFORM, *WKT_ATTRIBUTES}


def grid_mappings(coords: Mapping[str, Coordinate]) -> dict[str, Coordinate]:
    return {
        name: coordinate
        for name, coordinate in coords.items()
        if not coordinate.dims and not MAPPING_ATTRIBUTES.isdisjoint(coordinate.attrs)
    }


def has_pixel_rows(schema: Schema) -> bool:
    """Whether both axes of a map are among the sample axes."""
    return sum(role_of_axis(dim, schema.coords) in HORIZONTAL for dim in schema.sample_dims) == 2
