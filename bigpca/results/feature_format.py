"""A model's features, with their names and coordinates, to and from what is stored."""

from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np

from bigpca.readers.features import Features
from bigpca.readers.schema import Coordinate, Field, Schema
from bigpca.results.arrays import StoredArray
from bigpca.results.format import FeaturesDocument, FieldDocument, stored_name, stored_names

TABLE_FEATURES = "model/table_features"


def has_layout(document: FeaturesDocument, features: Features) -> bool:
    """Whether a stored model has the same sample axes, and variables of the same shapes."""
    schema = features.schema
    shapes = [tuple(field["shape"]) for field in document["fields"]]
    has_same_rows = tuple(document["sample_dims"]) == schema.sample_dims
    return has_same_rows and shapes == [field.shape for field in schema.fields]


def separate_fields(schema: Schema) -> list[tuple[Field, slice]]:
    """Variables on different grids, which get arrays of their own, and their features."""
    on_one_grid = len(schema.fields) == 1 or "variable" in schema.feature_axes
    return [] if on_one_grid else schema.field_slices()


def coordinates_with_names(schema: Schema) -> dict[str, Coordinate]:
    """With the features' names as the coordinate of their axis, if they have only one."""
    coords, dim = dict(schema.coords), next(iter(schema.feature_axes))
    if schema.names is not None and len(schema.feature_axes) == 1:
        coords[dim] = Coordinate((dim,), np.array(schema.names, object))
    return coords


def encode_coordinates(
    coords: Mapping[str, Coordinate], taken: Container[str]
) -> tuple[dict[str, list[str]], dict[str, StoredArray]]:
    """Their dimensions by name, and their arrays. Those whose names are `taken` are left out."""
    listed, arrays = {}, {}
    for name, coordinate in coords.items():
        if stored_name(name) not in taken:
            listed[name] = list(coordinate.dims)
            dims, values = stored_names(coordinate.dims), np.asarray(coordinate.values)
            arrays[stored_name(name)] = StoredArray(dims, values, coordinate.attrs)
    return listed, arrays


def decode_coordinates(
    listed: Mapping[str, list[str]], arrays: Mapping[str, StoredArray]
) -> dict[str, Coordinate]:
    coords = {}
    for name, dims in listed.items():
        array = arrays[stored_name(name)]
        coords[name] = Coordinate(tuple(dims), array.values, array.attrs)
    return coords


def encode_features(
    features: Features, taken: Container[str]
) -> tuple[FeaturesDocument, dict[str, StoredArray]]:
    """Which features are active is not among these: the others are NaN in the mean."""
    schema = features.schema
    coords, arrays = encode_coordinates(coordinates_with_names(schema), taken)
    if features.picked is not None:
        arrays["model/picked"] = StoredArray(("picked",), features.picked.astype(np.int64))
    if features.picked is not None and features.table_features:
        names = np.array(features.table_features, object)
        arrays[TABLE_FEATURES] = StoredArray(("input_feature",), names)
    if schema.names is not None and len(schema.feature_axes) > 1:
        arrays["model/names"] = StoredArray(("feature",), np.array(schema.names, object))
    fields = [
        FieldDocument(
            name=field.name,
            dims=list(field.dims),
            shape=list(field.shape),
            attrs=field.attrs,
            stored_dims=list(field.stored_dims),
        )
        for field in schema.fields
    ]
    document = FeaturesDocument(
        dtype=schema.dtype.name,
        fields=fields,
        sample_dims=list(schema.sample_dims),
        named=schema.names is not None,
        coords=coords,
        input_width=features.input_width,
        input_names=features.input_names,
    )
    is_bare_table = schema.names is None and schema.table_columns and not schema.label_columns
    if not is_bare_table:
        document["label_columns"] = list(schema.label_columns)
    return document, arrays


def decode_features(
    document: FeaturesDocument, arrays: Mapping[str, StoredArray], active: np.ndarray
) -> Features:
    fields = tuple(
        Field(
            name=field["name"],
            dims=tuple(field["dims"]),
            shape=tuple(field["shape"]),
            attrs=field["attrs"],
            stored_dims=tuple(field["stored_dims"]),
        )
        for field in document["fields"]
    )
    schema = Schema(np.dtype(document["dtype"]), fields, tuple(document["sample_dims"]))
    coords, names = decode_coordinates(document["coords"], arrays), None
    if "model/names" in arrays:
        names = tuple(arrays["model/names"].values)
    elif document["named"]:
        names = tuple(coords.pop(next(iter(schema.feature_axes))).values)
    label_columns = tuple(document.get("label_columns", ()))
    return Features(
        schema=replace(schema, names=names, coords=coords, label_columns=label_columns),
        active=active,
        picked=arrays["model/picked"].values if "model/picked" in arrays else None,
        input_width=document["input_width"],
        input_names=document["input_names"],
        table_features=tuple(arrays[TABLE_FEATURES].values) if TABLE_FEATURES in arrays else (),
    )
