"""CF's grid mapping: the scalar whose attributes say where on the globe a grid lies."""

from collections.abc import Mapping
from dataclasses import replace

from bigpca.readers.decisions.labels import CELL_SHARE
from bigpca.readers.decisions.roles import EASTWARD, HORIZONTAL, NORTHWARD, Role, role_of_axis
from bigpca.readers.schema import NUMERIC_KINDS, Coordinate, Cut, Schema
from bigpca.readers.selecting.numbers import parse_number

GEOTRANSFORM = "GeoTransform"  # GDAL's six numbers, from a pixel's corner to x and y
WKT_ATTRIBUTES = ("crs_wkt", "spatial_ref")
MAPPING_ATTRIBUTES = {"grid_mapping_name", GEOTRANSFORM, *WKT_ATTRIBUTES}


def grid_mappings(coords: Mapping[str, Coordinate]) -> dict[str, Coordinate]:
    return {
        name: coordinate
        for name, coordinate in coords.items()
        if not coordinate.dims and not MAPPING_ATTRIBUTES.isdisjoint(coordinate.attrs)
    }


def moved_grid_mappings(coords: Mapping[str, Coordinate], cut: Cut) -> dict[str, Coordinate]:
    """Those whose GeoTransform --select has made stale, with it at the corner of what is left."""
    moved = {}
    for name, mapping in grid_mappings(coords).items():
        stated = [parse_number(word) for word in str(mapping.attrs.get(GEOTRANSFORM)).split()]
        if len(stated) != 6:
            continue
        left, width, row_shear, top, column_shear, height = stated
        left = _edge_after_cut(left, width, EASTWARD, coords, cut)
        top = _edge_after_cut(top, height, NORTHWARD, coords, cut)
        numbers = [left, width, row_shear, top, column_shear, height]
        if cut.indices and numbers != stated:
            attrs = {**mapping.attrs, GEOTRANSFORM: " ".join(map(str, numbers))}
            moved[name] = replace(mapping, attrs=attrs)
    return moved


def _edge_after_cut(
    edge: float, step: float, roles: tuple[Role, ...], coords: Mapping[str, Coordinate], cut: Cut
) -> float:
    """It stays unless the axis agrees: that may run the other way, or be in other units."""
    for dim, indices in cut.indices.items():
        if dim not in coords or role_of_axis(dim, coords) not in roles or not len(indices):
            continue
        moved, centres = edge + step * int(indices[0]), coords[dim].values
        is_numeric = centres.dtype.kind in NUMERIC_KINDS
        if is_numeric and abs(moved + step / 2 - centres[0]) < CELL_SHARE * abs(step):
            return moved
    return edge


def has_pixel_rows(schema: Schema) -> bool:
    """Whether both axes of a map are among the sample axes."""
    return sum(role_of_axis(dim, schema.coords) in HORIZONTAL for dim in schema.sample_dims) == 2
