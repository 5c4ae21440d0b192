"""A fitted model, to and from the attributes and arrays that are stored."""

import math
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from bigpca.linalg.centring import Standardization
from bigpca.linalg.model import Model
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.history import HISTORY_LENGTH, UpdateRecord
from bigpca.results.arrays import StoredArray
from bigpca.results.feature_format import decode_features, encode_features, separate_fields
from bigpca.results.format import (
    FORMAT_2_SETTINGS,
    FORMAT_VERSION,
    ModelAttributes,
    stored_name,
    stored_names,
)
from bigpca.results.ledger_format import LEDGER, alphabetical_files, decode_ledger, encode_ledger
from bigpca.results.limits_format import decode_limits, encode_limits
from bigpca.results.migrations import unrecorded_table_columns
from bigpca.results.profile_format import decode_profile, encode_profile
from bigpca.steps.preprocessing import Preprocessing

PER_FEATURE = ("active",)  # the dimensions of an array with a value for each active feature
OWN_VECTORS = ("model/mean_residue", "model/deviation")  # the others of those belong to the steps
FILE_ORDER = "model/alphabetical_files"
HISTORY_COLUMNS = (
    "time",
    "rows_added",
    "n_samples",
    "max_principal_angle",
    "mean_principal_angle",
    "mean_shift",
    "new_rows_error",
    "expected_error",
    "outlier_fraction",
)


class StoredModel(NamedTuple):
    attributes: ModelAttributes
    arrays: Mapping[str, StoredArray]


def encode_model(fitted: FittedModel, taken: Container[str] = ()) -> StoredModel:
    """`taken` are the names of other arrays in the same result."""
    model = fitted.model
    arrays = (
        _public_arrays(fitted) | _private_arrays(fitted) | encode_profile(fitted.limits.profile)
    )
    features, feature_arrays = encode_features(fitted.features, taken)
    arrays = feature_arrays | arrays
    if fitted.ledger:
        arrays |= encode_ledger(fitted.ledger)
    attributes: ModelAttributes = {
        "bigpca_format": _format_of(fitted),
        "model_id": fitted.model_id,
        "lineage": fitted.lineage,
        "n_samples": model.count,
        "total_weight": model.weight,
        "total_variance": model.total_variance,
        "input_epsilon": model.input_epsilon,
        "solver": fitted.solver,
        "settings": fitted.options.settings(),
        "features": features,
        **encode_limits(fitted.limits),
    }
    if fitted.preprocessing.constants:
        attributes["step_constants"] = fitted.preprocessing.constants
    return StoredModel(attributes, arrays)


def _format_of(fitted: FittedModel) -> int:
    """The oldest that holds the model, so that earlier versions open what they can."""
    has_new_settings = any(getattr(fitted.options, name) for name in FORMAT_2_SETTINGS)
    return FORMAT_VERSION if has_new_settings or fitted.preprocessing.constants else 1


def _public_arrays(fitted: FittedModel) -> dict[str, StoredArray]:
    """Those at the top level: on the input's own axes, with NaN for masked features."""
    model, features, schema = fitted.model, fitted.features, fitted.features.schema
    dims, shape = stored_names(schema.feature_axes), tuple(schema.feature_axes.values())
    k, components = model.n_components, features.expand(model.components)
    attrs = fitted.preprocessing.prepared_schema.fields[0].attrs
    units = {"units": attrs["units"]} if len(schema.fields) == 1 and "units" in attrs else {}
    arrays = {
        "mean": StoredArray(
            dims, features.expand(model.standardization.mean).reshape(shape), units
        ),
        "scale": StoredArray(dims, features.expand(model.standardization.scale).reshape(shape)),
        "components": StoredArray(("component", *dims), components.reshape(k, *shape)),
    }
    for field, columns in separate_fields(schema):
        maps = components[:, columns].reshape(k, *field.shape)
        name = f"components_{stored_name(field.name)}"
        arrays[name] = StoredArray(("component", *stored_names(field.dims)), maps)
    return arrays | {
        "component": StoredArray(("component",), np.arange(k)),
        "explained_variance": StoredArray(("component",), model.variance),
        "explained_variance_ratio": StoredArray(("component",), model.variance_ratio),
    }


def _private_arrays(fitted: FittedModel) -> dict[str, StoredArray]:
    model = fitted.model
    arrays = {
        "model/spectrum": StoredArray(("rank",), model.spectrum),
        "model/mean_residue": StoredArray(PER_FEATURE, model.standardization.residue),
        "model/deviation": StoredArray(PER_FEATURE, model.deviation),
    }
    for name, values in fitted.preprocessing.arrays.items():
        arrays[f"model/{name}"] = StoredArray(
            (f"{name}_row",) * (values.ndim - 1) + PER_FEATURE, values
        )
    if fitted.input_columns not in ((), fitted.features.schema.names):
        columns = np.array(fitted.input_columns, object)
        arrays["model/input_columns"] = StoredArray(("column",), columns)
    if fitted.alphabetical_files and not fitted.ledger:  # which has them otherwise
        arrays[FILE_ORDER] = StoredArray(
            ("ordered_file",), np.array(fitted.alphabetical_files, object)
        )
    if fitted.history:
        table = [[getattr(update, name) for name in HISTORY_COLUMNS] for update in fitted.history]
        # The chunk always has its full length, so that a model's size does not grow.
        arrays["model/history"] = StoredArray(
            ("update", "field"), np.array(table, float), chunk_length=HISTORY_LENGTH
        )
    return arrays


def decode_model(stored: StoredModel, with_ledger: bool = True) -> FittedModel:
    attributes, arrays = stored
    options = Options.from_settings(attributes["settings"])
    active = ~np.isnan(arrays["mean"].values.ravel())
    features = decode_features(attributes["features"], arrays, active)
    step_arrays = {
        name.removeprefix("model/"): array.values
        for name, array in arrays.items()
        if name.startswith("model/") and array.dims[-1:] == PER_FEATURE and name not in OWN_VECTORS
    }
    model = Model(
        standardization=Standardization(
            mean=arrays["mean"].values.ravel()[active],
            residue=arrays["model/mean_residue"].values,
            scale=arrays["scale"].values.ravel()[active],
        ),
        components=arrays["components"].values.reshape(-1, len(active)).compress(active, axis=1),
        spectrum=arrays["model/spectrum"].values,
        total_variance=attributes["total_variance"],
        deviation=arrays["model/deviation"].values,
        count=attributes["n_samples"],
        weight=attributes["total_weight"],
        ddof=options.ddof,
        input_epsilon=attributes["input_epsilon"],
        whiten=options.whiten,
    )
    input_columns = (features.schema.names or ()) if features.picked is None else ()
    if "model/input_columns" in arrays:
        input_columns = tuple(arrays["model/input_columns"].values)
    if features.schema.names is None:  # only a table has columns but no names
        columns = input_columns or unrecorded_table_columns(attributes["features"], features)
        features = replace(features, schema=replace(features.schema, table_columns=columns))
    history = arrays["model/history"].values.tolist() if "model/history" in arrays else []
    return FittedModel(
        preprocessing=Preprocessing(
            options, features, step_arrays, attributes.get("step_constants", {})
        ),
        model=model,
        control_limits=decode_limits(attributes, decode_profile(arrays)),
        solver=attributes["solver"],
        input_columns=input_columns,
        ledger=decode_ledger(arrays) if with_ledger and LEDGER in arrays else None,
        alphabetical_files=_decode_file_order(arrays),
        history=tuple(map(_decode_update, history)),
        lineage=attributes["lineage"],
    )


def _decode_file_order(arrays: Mapping[str, StoredArray]) -> tuple[str, ...]:
    if LEDGER in arrays:
        return alphabetical_files(arrays[LEDGER])
    return tuple(arrays[FILE_ORDER].values) if FILE_ORDER in arrays else ()


def _decode_update(row: list[float]) -> UpdateRecord:
    time, rows_added, n_samples, *drift = row
    known = {
        name: value
        for name, value in zip(HISTORY_COLUMNS[3:], drift, strict=True)
        if not math.isnan(value)
    }
    return UpdateRecord(time, int(rows_added), int(n_samples), **known)


def model_state(fitted: FittedModel) -> object:
    """For a pickle. It names no class of bigpca's, since those may be renamed."""
    attributes, arrays = encode_model(fitted)
    return attributes, {name: (a.dims, a.values, a.attrs) for name, a in arrays.items()}


def model_from_state(state: object) -> FittedModel:
    attributes, arrays = cast(tuple[ModelAttributes, dict[str, tuple]], state)
    return decode_model(StoredModel(attributes, {n: StoredArray(*a) for n, a in arrays.items()}))
