"""Opening a command's input as its options say."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.engine import memory, planner
from bigpca.engine.feed import BadCell
from bigpca.engine.scanner import cell_error
from bigpca.errors import InputError, NotFoundError
from bigpca.jobs.job import Job
from bigpca.options import Options, flag
from bigpca.sources import labelled_weights
from bigpca.sources.dataset import Dataset
from bigpca.sources.features import Features
from bigpca.sources.source import Selection, Stamp
from bigpca.store.record import Fitted, row_steps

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


def _is_name(weights: Any) -> bool:
    """Whether weights are a column or variable of the input, rather than data of their own."""
    suffixes = (".zarr", ".zip", ".npy", ".nc", ".h5", ".csv", ".tsv", ".txt", ".parquet")
    return isinstance(weights, str) and not any(
        part.lower().endswith(suffixes) for part in weights.replace("\\", "/").split("/")
    )


def _selection(options: Options) -> Selection:
    whole_rows = options.normalize_total or options.normalize_l2
    return Selection(
        options.variable,
        options.sample_dims,
        options.index,
        options.sample_weights if _is_name(options.sample_weights) else None,
        options.feature_weights if _is_name(options.feature_weights) else None,
        () if whole_rows else options.columns,
        () if whole_rows else options.exclude,
        options.storage_option or {},
    )


def _open_weights(weights: Any, options: Options, option: str) -> Dataset:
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


def _values(dataset: Dataset) -> np.ndarray:
    blocks = (block for span in dataset.spans for block in dataset.blocks(span))
    return np.concatenate([np.empty(0), *(block.values.astype(float).ravel() for block in blocks)])


def open_input(job: Job, data: Any, options: Options | None = None) -> Dataset:
    """The data set, from its metadata."""
    options = options or job.options
    selection = _selection(options)
    dataset = Dataset.open(data, selection)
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
    if dataset.schema.label_columns:
        labels = ", ".join(dataset.schema.label_columns)
        job.remarks.append(f"These columns are labels, not features: {labels}.")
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
        return open_input(job, data)
    except InputError as refusal:
        for options in _looser_readings(job.options, fitted):
            with suppress(InputError):
                dataset = open_input(job, data, options)
                schema = dataset.schema
                picked = schema.fields[0].name or schema.density is not None or schema.label_dtype
                if options.variable or not (job.options.variable and picked):
                    return dataset
        raise refusal from None


def with_sample_weights(job: Job, dataset: Dataset) -> Dataset:
    """The data set with any weights that were given apart from it. Needs a started job."""
    given = job.options.sample_weights
    if given is None or _is_name(given):
        return dataset
    if set(getattr(given, "dims", ())) == set(dataset.schema.sample_dims):
        given = given.transpose(*dataset.schema.sample_dims)
    weights = _open_weights(given, job.options, "--sample-weights")
    dataset = job.scanner.counted(dataset)
    source = weights.sources[0]
    if len(weights.sources) > 1 or source.n_rows is None or weights.schema.n_features > 1:
        source = Dataset.open(_values(weights), Selection()).sources[0]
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
    preselected = dataset.sources[0].selects_columns and not whole_rows
    columns, exclude = ((), ()) if preselected else (options.columns, options.exclude)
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
        opened = _open_weights(given, options, "--feature-weights")
        names = given.keys() if hasattr(given, "keys") else opened.schema.names or ()
        weights = labelled_weights.by_name(_values(opened), list(names), features.schema.names)
    if features.picked is not None and len(weights) == schema.n_features:
        weights = weights[features.picked]
    if len(weights) != len(features.active):
        raise InputError(
            f"--feature-weights holds {len(weights)} weights for {len(features.active)} features."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("--feature-weights must be finite, not negative, and not all 0.")
    return features.masking(weights == 0), weights[weights > 0]


def check_absence(job: Job, dataset: Dataset) -> None:
    """Refuse chosen rows that have no stored chunk at all, and count the other absent chunks."""
    numbers = sorted({span.source for span in dataset.spans}) if dataset.is_stored else []
    for number in numbers:
        source = dataset.sources[number]
        absence = source.absence()
        job.absent_chunks += absence.chunks
        rows = [
            (max(start, span.start), min(stop, span.stop or stop))
            for start, stop in absence.rows
            for span in dataset.spans
            if span.source == number and start < (span.stop or stop) and stop > span.start
        ]
        if rows and job.options.absent_chunks == "error":
            ranges = ", ".join(f"{start} to {stop - 1}" for start, stop in rows[:5])
            ranges += ", ..." * (len(rows) > 5)
            count = sum(stop - start for start, stop in rows)
            raise InputError(
                f"{source.location} has no stored chunk for rows {ranges} ({count} rows); "
                "its writer may not have finished.\n"
                "If those rows really hold the fill value, say so with --absent-chunks fill."
            )
    if job.absent_chunks:
        job.remarks.append(f"{job.absent_chunks} absent chunks were read as the fill value.")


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
        arrays += () if known else (_values(Dataset.of([weights])),)
    extra += [
        hashlib.sha256(values.tobytes()).hexdigest() for values in arrays if values is not None
    ]
    sources = [(str(source.location), source.n_rows) for source in dataset.sources]
    return [sources, stamped, dataset.chosen, extra]


def problem_of(job: Job, dataset: Dataset, features: Features, steps: bool) -> memory.Problem:
    copies = 2 * steps + (not features.is_whole or job.options.missing != "error")
    return memory.Problem.of(dataset, int(np.count_nonzero(features.active)), copies)


def relayout(job: Job, dataset: Dataset) -> Dataset:
    """The data set, with sources whose chunks are too tall to read across copied to scratch."""
    if not any(source.relayout_bytes for source in dataset.sources):
        return dataset
    sources = list(dataset.sources)
    for number in sorted({span.source for span in dataset.spans}):
        problem = memory.Problem.of(Dataset.of([sources[number]]), dataset.schema.n_features)
        folder = f"relayout-{number}"
        begun = f"{folder} rechunking" in job.scanner.journal.entries
        if begun or planner.wants_relayout(problem, job.resources):
            steps, sources[number] = sources[number].relayout(job.scratch() / folder)
            needs = memory.Needs(planner.relaid(problem).reader_bytes, 0, 0)
            concurrency = planner.schedule(
                planner.relaid(problem), job.resources, needs, 1
            ).concurrency
            job.scanner.perform(f"{folder} rechunking", steps, concurrency)
            job.remarks.append(
                f"{dataset.sources[number].location} was rechunked once, to scratch space."
            )
    return replace(dataset, sources=tuple(sources))


def planned(job: Job, problem: memory.Problem) -> memory.Problem:
    """The problem as it will be read."""
    return planner.relaid(problem) if planner.wants_relayout(problem, job.resources) else problem


def gap_advice(missing: str | None) -> str:
    """`missing` is the policy of the model that the rows met, if there is one already."""
    if missing is None:
        return "Choose what to do with --missing drop-rows, drop-columns or mean."
    return (
        f"The model needs that column, and was fitted with --missing {missing}. "
        "Fit it with --missing drop-rows or mean to let such rows through."
    )


def gap_error(job: Job, bad: BadCell, dataset: Dataset, missing: str | None = None) -> InputError:
    if not dataset.is_stored:  # a file's own row number is clear enough
        dataset = job.scanner.counted(dataset, bad.source)
    return cell_error(bad, dataset, gap_advice(missing))
