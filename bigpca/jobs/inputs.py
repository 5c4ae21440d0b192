"""Opening a command's input as its options say."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.jobs import remarks
from bigpca.jobs.job import Job
from bigpca.jobs.weights import all_values, is_name
from bigpca.options import Options, flag
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection, Stamp
from bigpca.results.record import Fitted

# What a model passes on to the reading of other data.
INHERITED = (
    "variable",
    "sample_dims",
    "index",
    "columns",
    "exclude",
    "normalize_total",
    "normalize_l2",
    "absent_chunks",
    "dtype",
    "precision",
)


def _selection(options: Options) -> Selection:
    return Selection(
        options.variable,
        options.sample_dims,
        options.index,
        options.sample_weights if is_name(options.sample_weights) else None,
        options.feature_weights if is_name(options.feature_weights) else None,
        options.columns,
        options.exclude,
        options.storage_option or {},
        whole_rows=bool(options.normalize_total or options.normalize_l2),
    )


def _open_dataset(data: Any, selection: Selection, fitted: Fitted | None) -> Dataset:
    if fitted is None:
        return Dataset.open(data, selection)
    features, selection = fitted.features, replace(selection, for_model=True)
    if not selection.whole_rows:
        return Dataset.open(data, selection, features.schema.names or ())
    dataset = Dataset.open(data, selection)
    if dataset.schema.n_features < features.input_width:  # its rows were normalized over more
        return Dataset.open(data, replace(selection, columns=(), exclude=()))
    return dataset


def open_input(
    job: Job, data: Any, fitted: Fitted | None = None, options: Options | None = None
) -> Dataset:
    """The data set, from its metadata; for this model, if there is one already."""
    options = options or job.options
    selection = _selection(options)
    dataset = _open_dataset(data, selection, fitted)
    for name in options.given & {"variable", "sample_dims"}:
        if dataset.sources[0].selects_columns and getattr(options, name) not in ((), ("0",)):
            raise InputError(f"{dataset.name} is a table, which takes --columns, not {flag(name)}.")
    if options.scratch is not None:
        scratch = job.locate(options.scratch)
        if any(source.location and source.location.contains(scratch) for source in dataset.sources):
            raise InputError(f"--scratch {scratch} lies inside the input. Choose another folder.")
    if selection.sample_weights:
        dataset = replace(dataset, weights_column=selection.sample_weights)
    if options.index and dataset.schema.label_dtype is None and not dataset.schema.coords:
        raise InputError(f"{dataset.name} has no column {options.index!r} for --index.")
    job.remarks += remarks.on_input(dataset, options)
    return dataset


def _looser_readings(options: Options, fitted: Fitted) -> Iterator[Options]:
    """Other ways to read data for a model, with those that give up the least first."""
    names = tuple(field.name for field in fitted.features.schema.fields)
    if all(names) and not options.variable:  # at the fit, its neighbours were known as weights
        yield replace(options, variable=names)
    left_out: dict[str, Any] = {"columns": (), "exclude": ()}
    bare: dict[str, Any] = {"variable": (), "sample_dims": (), "index": None}
    for changes in (left_out, {**left_out, "index": None}, {**left_out, **bare}):
        unset: dict[str, Any] = {n: v for n, v in changes.items() if n not in options.given}
        looser = replace(options, **unset)
        if any(getattr(looser, name) != getattr(options, name) for name in changes):
            yield looser


def open_for_model(job: Job, data: Any, fitted: Fitted) -> Dataset:
    """Other data for a model, read as the model's own was unless it is a bare array or table."""
    inherited = job.options.inheriting(fitted.settings, INHERITED)
    job.options = replace(inherited, sample_weights=None, feature_weights=None)
    try:
        return open_input(job, data, fitted)
    except InputError as refusal:
        for options in _looser_readings(job.options, fitted):
            with suppress(InputError):
                dataset = open_input(job, data, fitted, options)
                schema = dataset.schema
                picked = schema.fields[0].name or schema.density is not None or schema.label_dtype
                if options.variable or not (job.options.variable and picked):
                    return dataset
        raise refusal from None


def stamps(dataset: Dataset) -> list[Stamp | None]:
    """Taken before reading, so that a change during the job shows next time."""
    if not dataset.is_stored:
        return [None] * len(dataset.sources)
    location = dataset.sources[0].location
    assert location is not None
    return location.each(lambda source: source.stamp(source.n_rows), dataset.sources)


def identity(dataset: Dataset, stamped: list[Stamp | None], *arrays: np.ndarray | None) -> Any:
    """What the data and weights are, as JSON; None if a change in them could pass unseen."""
    if None in stamped:
        return None
    extra: list[Any] = []
    if dataset.weights is not None:
        weights = dataset.weights
        known = weights.location and weights.stamp(weights.n_rows)
        extra = [known, weights.n_rows] if known else []
        arrays += () if known else (all_values(Dataset.of([weights])),)
    extra += [
        hashlib.sha256(values.tobytes()).hexdigest() for values in arrays if values is not None
    ]
    sources = [(str(source.location), source.n_rows) for source in dataset.sources]
    return [sources, stamped, dataset.chosen, extra]
