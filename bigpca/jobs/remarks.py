"""Likely mistakes, for the summary."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import some_of
from bigpca.readers.schema import Schema
from bigpca.readers.units import other_units
from bigpca.results.record import Fitted, row_steps


def _is_time(schema: Schema, dim: str) -> bool:
    return dim.lower() == "time" or (dim in schema.coords and schema.coords[dim].is_time)


def on_sample_axis(dataset: Dataset, options: Options) -> str | None:
    schema = dataset.schema
    times = [dim for dim in schema.feature_axes if _is_time(schema, dim)]
    if options.sample_dims or not times or _is_time(schema, schema.sample_dims[0]):
        return None
    return (
        f"The rows lie along {schema.sample_dims[0]}, the first axis. "
        f"For a row at each time, give --sample-dims {times[0]}."
    )


def _on_file_order(dataset: Dataset) -> Iterator[str]:
    paths = [str(source.location) for source in dataset.sources]
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), path) for path in paths]
    late = [i for i in range(1, len(paths)) if padded[i] < padded[i - 1]]
    if late and paths == sorted(paths):
        yield (
            f"Files are read in the order of the alphabet, so {paths[late[0]]} follows "
            f"{paths[late[0] - 1]}. For numeric order, pad the numbers with zeros."
        )


def _on_repeated_times(dataset: Dataset) -> Iterator[str]:
    dim = dataset.schema.sample_dims[0]
    with suppress(InputError, KeyError):  # times that cannot be joined cannot be compared
        if _is_time(dataset.schema, dim):
            times = dataset.sample_coordinates()[dim].values
            if repeats := len(times) - len(np.unique(times)):
                yield f"{repeats:,} values of {dim} repeat. If files overlap, rows count twice."


def on_input(dataset: Dataset, options: Options) -> Iterator[str]:
    if dataset.schema.label_columns:
        yield f"These columns are labels, not features: {', '.join(dataset.schema.label_columns)}."
    if dataset.is_stored and dataset.sources[1:]:
        yield from _on_file_order(dataset)
        yield from _on_repeated_times(dataset)
        for units in filter(None, (other_units(dataset.schema, s.schema) for s in dataset.sources)):
            yield f"Some files are in {units[0]!r}, and others in {units[1]!r}."
    yield from filter(None, [on_sample_axis(dataset, options)])


def on_reading(dataset: Dataset, fitted: Fitted) -> Iterator[str]:
    if dataset.schema.is_logged and fitted.settings["log1p"]:
        yield (
            'The input has uns["log1p"], so X may have been logged twice. Choose the raw counts '
            "with --variable, or fit without --normalize-total and --log1p."
        )
    if units := other_units(fitted.features.schema, dataset.schema):
        yield f"The model's units are {units[0]!r}, but the input's are {units[1]!r}."


def on_fit(dataset: Dataset, fitted: Fitted, rising: Sequence[str]) -> Iterator[str]:
    model, label, standardized = fitted.model, fitted.features.label, fitted.settings["standardize"]
    variances = (model.deviation / model.standardization.scale) ** 2
    largest = int(variances.argmax())
    share = variances[largest] / (variances.sum() or 1)
    if len(variances) > 2 and share > 0.6 and not standardized:
        advice = "If the columns have different units, use --standardize."
        if dataset.schema.density is not None and not row_steps(fitted.settings):
            advice += " For raw counts, use --normalize-total and --log1p."
        yield f"Column {label(largest)} alone holds {share:.0%} of the variance. {advice}"
    for name in rising[:5]:
        yield (
            f"Column {name} only ever rises, like a timestamp. "
            "If it is one, use --exclude or --index."
        )
    constant = np.flatnonzero(variances == 0)
    if not model.total_variance:
        yield "All rows are the same: there is no variance to explain."
    elif standardized and len(constant) and dataset.sources[0].selects_columns:
        names = some_of([label(column) for column in constant.tolist()])
        yield f"These columns are constant, so a later change counts in their own units: {names}."
