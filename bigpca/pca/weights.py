"""Reading the weights of rows and of features, from wherever the options point."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.errors import InputError, NotFoundError
from bigpca.options import Options
from bigpca.readers.cf import weights as labelled_weights
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.readers.registry import has_known_suffix
from bigpca.readers.source import Selection


def column_name(weights: object) -> str | None:
    """The input's column or variable that these weights name, unless they are data of their own."""
    if not isinstance(weights, str):
        return None
    parts = weights.lower().replace("\\", "/").split("/")
    return None if any(map(has_known_suffix, parts)) else weights


def _open_weights(weights: object, options: Options, flag: str) -> Dataset:
    if weights is True:
        raise InputError(f"the model was fitted with an array of {flag}. Give one again.")
    if not isinstance(weights, str):
        try:
            values = np.atleast_1d(
                np.asarray(list(weights.values()) if isinstance(weights, Mapping) else weights)
            )
            weights = values if values.dtype.kind in "biuf" else values.astype(float)
        except (TypeError, ValueError):
            raise InputError(f"{flag} must be numbers, a column's name or a path.") from None
    try:
        return Dataset.open(weights, Selection(storage_options=options.storage_option or {}))
    except NotFoundError as error:
        raise NotFoundError(
            f"{flag} {weights!r} is no column of the input, and {error.message}"
        ) from None


def all_values(dataset: Dataset) -> np.ndarray:
    """A small data set's values, flattened."""
    blocks = (block for span in dataset.spans for block in dataset.blocks(span))
    return np.concatenate([np.empty(0), *(block.values.astype(float).ravel() for block in blocks)])


def with_sample_weights(dataset: Dataset, options: Options, executor: Executor) -> Dataset:
    """The data set with any weights that were given apart from it."""
    given: object = options.sample_weights
    schema = dataset.schema
    if given is None or column_name(given):
        return dataset
    if hasattr(given, "transpose") and set(getattr(given, "dims", ())) == set(schema.sample_dims):
        given = given.transpose(*schema.sample_dims)
    weights = _open_weights(given, options, "--sample-weights")
    dataset = executor.counted(dataset)
    source, is_grid = weights.sources[0], weights.schema.n_features > 1
    if len(weights.sources) > 1 or source.n_rows is None or is_grid:
        source = Dataset.open(all_values(weights), Selection()).sources[0]
    is_misshapen = is_grid and weights.schema.fields[0].shape != schema.sample_shape
    if source.n_rows != dataset.offsets[-1] or is_misshapen:
        raise InputError(
            f"--sample-weights holds {source.n_rows} weights for {dataset.offsets[-1]} rows. "
            "It needs one for each row, along one axis or in the shape of the sample axes."
        )
    if weights.is_stored and source.absence().rows and options.absent_chunks == "error":
        raise InputError(
            f"{weights.name} has absent chunks. If they are weights of 0, give "
            "--absent-chunks fill."
        )
    return replace(dataset, weights=source)


def feature_weights(dataset: Dataset, features: Features, options: Options) -> np.ndarray | None:
    """A weight for each of the chosen features, if the options give any."""
    given: object = options.feature_weights
    schema = dataset.schema
    if given is None:
        return None
    if isinstance(given, str) and given in schema.feature_columns:
        weights = schema.feature_columns[given].astype(float).ravel()
    elif isinstance(given, str) and given == "coslat":
        raise InputError(f"{dataset.name} has no latitude coordinate for --feature-weights coslat.")
    elif (along_axes := labelled_weights.by_axes(given, schema)) is not None:
        weights = along_axes
    else:
        opened = _open_weights(given, options, "--feature-weights")
        names = given.keys() if hasattr(given, "keys") else opened.schema.names or ()
        weights = labelled_weights.by_name(all_values(opened), list(names), features.schema.names)
    if features.picked is not None and len(weights) == schema.n_features:
        weights = weights[features.picked]
    if len(weights) != len(features.active):
        raise InputError(
            f"--feature-weights holds {len(weights)} weights for {len(features.active)} features."
        )
    if len(schema.feature_axes) > 1:  # cell areas have the land mask of their data
        weights = np.where(np.isnan(weights), 0, weights)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("--feature-weights must be finite, not negative, and not all 0.")
    return weights


def are_same_weights(first: np.ndarray, second: np.ndarray) -> bool:
    """Allowing for their having been computed in another way, or on another machine."""
    return np.allclose(first, second, rtol=1e-12, atol=0)
