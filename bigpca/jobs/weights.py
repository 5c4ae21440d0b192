"""Which features count and how much, and how much each row does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import InputError, NotFoundError
from bigpca.jobs.job import Job
from bigpca.options import Options
from bigpca.readers.cf import weights as labelled_weights
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.readers.source import Selection
from bigpca.results.record import row_steps


def is_name(weights: Any) -> bool:
    """Whether weights are a column or variable of the input, rather than data of their own."""
    suffixes = (".zarr", ".zip", ".npy", ".nc", ".h5", ".csv", ".tsv", ".txt", ".parquet")
    return isinstance(weights, str) and not any(
        part.lower().endswith(suffixes) for part in weights.replace("\\", "/").split("/")
    )


def open_weights(weights: Any, options: Options, option: str) -> Dataset:
    if weights is True:
        raise InputError(f"the model was fitted with an array of {option}. Give one again.")
    if not isinstance(weights, str):
        try:
            weights = np.asarray([*weights.values()] if isinstance(weights, Mapping) else weights)
            weights = np.atleast_1d(
                weights if weights.dtype.kind in "biuf" else weights.astype(float)
            )
        except (TypeError, ValueError):
            raise InputError(f"{option} must be numbers, a column's name or a path.") from None
    try:
        return Dataset.open(weights, Selection(storage_options=options.storage_option or {}))
    except NotFoundError as error:
        raise NotFoundError(
            f"{option} {weights!r} is no column of the input, and {error}"
        ) from None


def all_values(dataset: Dataset) -> np.ndarray:
    blocks = (block for span in dataset.spans for block in dataset.blocks(span))
    return np.concatenate([np.empty(0), *(block.values.astype(float).ravel() for block in blocks)])


def with_sample_weights(job: Job, dataset: Dataset) -> Dataset:
    """The data set with any weights that were given apart from it. Needs a started job."""
    given = job.options.sample_weights
    if given is None or is_name(given):
        return dataset
    if set(getattr(given, "dims", ())) == set(dataset.schema.sample_dims):
        given = given.transpose(*dataset.schema.sample_dims)
    weights = open_weights(given, job.options, "--sample-weights")
    dataset = job.scanner.counted(dataset)
    source = weights.sources[0]
    if len(weights.sources) > 1 or source.n_rows is None or weights.schema.n_features > 1:
        source = Dataset.open(all_values(weights), Selection()).sources[0]
    misshapen = weights.schema.fields[0].shape != dataset.schema.sample_shape
    if source.n_rows != dataset.offsets[-1] or (weights.schema.n_features > 1 and misshapen):
        raise InputError(
            f"--sample-weights holds {source.n_rows} weights for {dataset.offsets[-1]} rows. "
            "It needs one for each row, along one axis or in the shape of the sample axes."
        )
    if weights.is_stored and source.absence().rows and job.options.absent_chunks == "error":
        raise InputError(
            f"{weights.name} has absent chunks. If they are weights of 0, give "
            "--absent-chunks fill."
        )
    return replace(dataset, weights=source)


def choose_features(job: Job, dataset: Dataset) -> tuple[Features, np.ndarray | None]:
    """The features that the options pick, and the weights of those that stay active."""
    options, schema = job.options, dataset.schema
    whole_rows = row_steps(options.settings()).uses_whole_row
    columns, exclude = options.columns, options.exclude
    if dataset.sources[0].selects_columns:
        columns, exclude = schema.unapplied_columns, ()
    features = Features.choose(schema, columns, exclude, whole_rows)
    given = options.feature_weights
    if given is None:
        return features, None
    if isinstance(given, str) and given in schema.feature_columns:
        weights = schema.feature_columns[given].astype(float).ravel()
    elif isinstance(given, str) and given == "coslat":
        raise InputError(f"{dataset.name} has no latitude coordinate for --feature-weights coslat.")
    elif (spread := labelled_weights.by_axes(given, schema)) is not None:
        weights = spread
    else:
        opened = open_weights(given, options, "--feature-weights")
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
    return features.masking(weights == 0), weights[weights > 0]
