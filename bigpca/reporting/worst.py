"""The worst rows: what they are called, and which features are to blame."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bigpca.errors import BigpcaError, InputError, MissingExtraError
from bigpca.jobs.explain import explain_row, open_rows
from bigpca.jobs.summary import Summary
from bigpca.readers.cf.coordinates import with_dates
from bigpca.readers.schema import Coordinate
from bigpca.reporting.data import ReportData
from bigpca.results.layout import stored_name
from bigpca.results.rows import TIME_ATTRS

FEATURES = 8
AGREEMENT = 1e-3  # well above the rounding of stored outputs
ADVICE = "To see their features, give the rows that were scored with --data INPUT."


class BadRow(NamedTuple):
    number: int
    label: str
    error: float
    t2: float
    by_error: bool  # it is further past the limit on the error than past that on T²
    features: tuple[Summary, ...] = ()  # ranked by their share of that statistic


def _text(coordinate: Coordinate) -> str:
    values = coordinate.values
    if coordinate.attrs.get("units") == TIME_ATTRS["units"]:  # a table's labels need no xarray
        values = values.astype("M8[us]")
    else:
        with suppress(MissingExtraError):
            values = with_dates(coordinate)
    if values.dtype.kind == "M":
        return str(np.datetime_as_string(values[0], "auto"))
    return f"{values[0]:.7g}" if values.dtype.kind == "f" else str(values[0])


def _label(subject: ReportData, position: int) -> str:
    result, samples = subject.result, subject.result.attrs["samples"]
    arrays = {name: stored_name(name) for name, dims in samples["coords"].items() if dims}
    if samples["label_name"] is not None:
        arrays[samples["label_name"]] = stored_name(samples["dims"][0])
    parts: dict[str, Any] = subject.indices(position) if len(samples["dims"]) > 1 else {}
    for name, stored in arrays.items():
        attrs = result.arrays()[stored]["attributes"]
        parts[name] = _text(Coordinate(("row",), subject.cell(stored, position), attrs))
    return ", ".join(f"{name}={value}" for name, value in parts.items())


def _explained(subject: ReportData, data: Any, rows: list[BadRow]) -> list[BadRow]:
    job, fitted = subject.job, subject.fitted
    runner = job.scanner.runner
    try:
        dataset = open_rows(job, data, fitted)
    finally:  # a new runner would count the model and the figures against the budget twice
        job.scanner.runner = runner
    subject.reserve(max(source.read_bytes for source in dataset.sources))
    explained = []
    for row in rows:
        found = explain_row(job, dataset, fitted, row.number, FEATURES)
        rounding = 1e-8 * fitted.model.total_variance * (1 + row.t2)
        pairs = ((found["reconstruction_error"], row.error, rounding), (found["t2"], row.t2, 1e-3))
        if not all(math.isclose(a, b, rel_tol=AGREEMENT, abs_tol=floor) for a, b, floor in pairs):
            raise InputError(
                f"row {row.number} of {dataset.name} is not the row that was scored: its error and "
                f"T² are {found['reconstruction_error']:.4g} and {found['t2']:.4g}, not "
                f"{row.error:.4g} and {row.t2:.4g}.\n{ADVICE}"
            )
        ranked = found["error_contributions" if row.by_error else "t2_contributions"]
        explained.append(row._replace(features=tuple(ranked)))
    return explained


def worst_rows(subject: ReportData) -> tuple[list[BadRow], str | None]:
    """The rows, worst first, and why they lack their features if they do."""
    limits = subject.fitted.limits
    rows = [
        BadRow(
            subject.row_number(position),
            _label(subject, position),
            error,
            t2,
            error / (limits.q or 1) >= t2 / (limits.t2 or 1),
        )
        for position, error, t2 in subject.survey.worst.rows
    ]
    if not rows:
        return rows, None
    if subject.job.options.data is not None:
        return _explained(subject, subject.job.options.data, rows), None
    inputs = subject.result.attrs["provenance"]["inputs"]
    if len(inputs) != 1:
        return rows, f"A result holds no raw rows, and this one names no single input. {ADVICE}"
    try:
        return _explained(subject, inputs[0], rows), None
    except (BigpcaError, OSError) as error:  # an input that has moved on is no reason to fail
        reason = str(error).partition("\n")[0]
        return rows, f"The rows could not be read from the input: {reason} {ADVICE}"
