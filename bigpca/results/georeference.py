"""Where a result's pixels lie. A model that is applied to another scene takes that one's place."""

from dataclasses import replace

from bigpca.pca.fitted import FittedModel
from bigpca.readers.cf.grid_mappings import GEOTRANSFORM, grid_mappings, has_pixel_rows
from bigpca.readers.dataset import Dataset
from bigpca.readers.schema import Coordinate


def shared_grid_mappings(dataset: Dataset) -> dict[str, Coordinate]:
    """Those that hold for all the chosen rows, if these are pixels."""
    schemas = [dataset.sources[span.source].schema for span in dataset.spans]
    if not schemas or not has_pixel_rows(schemas[0]):
        return {}
    first, *others = (grid_mappings(schema.coords) for schema in schemas)
    # The blocks of one dask array are one image, but files end to end are not.
    if dataset.chosen is None and (not others or dataset.is_deferred):
        return first
    shared = {}
    for name, mapping in first.items():
        crs = _without_transform(mapping)
        theirs = (each.get(name) for each in others)
        if all(other and _without_transform(other).attrs == crs.attrs for other in theirs):
            shared[name] = crs
    return shared


def _without_transform(mapping: Coordinate) -> Coordinate:
    return replace(mapping, attrs={k: v for k, v in mapping.attrs.items() if k != GEOTRANSFORM})


def with_grid_mappings(fitted: FittedModel, mappings: dict[str, Coordinate]) -> FittedModel:
    """Scalar coordinates are stored with the features'. These replace those of the fitted scene."""
    schema = fitted.features.schema
    if not mappings and not has_pixel_rows(schema):
        return fitted  # its own, if it has any, are those of its maps
    old = grid_mappings(schema.coords)
    coords = {name: each for name, each in schema.coords.items() if name not in old}
    features = replace(fitted.features, schema=replace(schema, coords=coords | mappings))
    return replace(fitted, preprocessing=replace(fitted.preprocessing, features=features))
