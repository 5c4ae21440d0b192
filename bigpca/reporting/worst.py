"""The worst rows: what they are called, and which features are to blame."""

from typing import NamedTuple

import numpy as np

from bigpca.errors import BigpcaError, InputError
from bigpca.pca.explain import explain_row, with_row_numbers
from bigpca.pca.inputs import open_for_scoring
from bigpca.pca.row_labels import label_text, readable
from bigpca.pca.stored_options import options_as_scored
from bigpca.readers.anndata.annotations import file_names
from bigpca.readers.schema import Coordinate
from bigpca.reporting.bins import WorstRows
from bigpca.reporting.data import ReportData
from bigpca.reporting.dates import Calendar
from bigpca.reporting.row_coordinates import stored_labels
from bigpca.results.row_chunks import TIME_ATTRS
from bigpca.results.scored_input import are_as_stored
from bigpca.summaries import Contribution
from bigpca.types import Data

FEATURES = 8
ADVICE = "To see their features, give the rows that were scored with --data INPUT."


class BadRow(NamedTuple):
    number: int
    label: str
    error: float
    t2: float
    by_error: bool  # it is further past the limit on the error than past that on T²
    features: tuple[Contribution, ...] = ()  # ranked by their share of that statistic


def _text(coordinate: Coordinate) -> str:
    if coordinate.attrs.get("units") == TIME_ATTRS["units"]:  # a table's labels need no xarray
        return label_text(coordinate.values.astype("M8[us]")[0])
    if files := file_names(coordinate.attrs):
        return files[coordinate.values[0]]
    value = readable(coordinate)[0]
    if isinstance(value, np.number) and (calendar := Calendar.of(coordinate)):  # such as year 0
        return calendar.text(calendar.first_day)
    return label_text(value).removesuffix(" 00:00:00")


def _label(data: ReportData, position: int) -> str:
    result, samples = data.result, data.result.samples_document
    parts: dict[str, object] = {**data.indices(position)} if len(samples["dims"]) > 1 else {}
    for name, stored in stored_labels(result).items():
        attrs = result.arrays()[stored]["attributes"]
        parts[name] = _text(Coordinate(("row",), data.cell(stored, position), attrs))
    return ", ".join(f"{name}={value}" for name, value in parts.items())


def _explained(data: ReportData, source: Data, rows: list[BadRow]) -> list[BadRow]:
    fitted, executor = data.fitted, data.executor
    options = options_as_scored(data.options, fitted, data.result.attrs["provenance"])
    dataset = with_row_numbers(open_for_scoring(source, options, fitted), fitted, executor)
    data.reserve(max(each.read_bytes for each in dataset.sources))
    explained = []
    for row in rows:
        found = explain_row(dataset, row.number, FEATURES, fitted, options, executor)
        error, t2 = found["reconstruction_error"], found["t2"]
        again, stored = np.array([error, t2]), np.array([row.error, row.t2])
        if not are_as_stored(again, stored, fitted.model.total_variance):
            raise InputError(
                f"row {row.number} of {dataset.name} is not the row that was scored: its error and "
                f"T² are {error:.4g} and {t2:.4g}, not {row.error:.4g} and {row.t2:.4g}.\n{ADVICE}"
            )
        ranked = found["error_contributions"] if row.by_error else found["t2_contributions"]
        explained.append(row._replace(features=tuple(ranked)))
    return explained


def worst_rows(data: ReportData) -> tuple[list[BadRow], str | None]:
    """The rows, worst first, and why they lack their features if they do."""
    worst = data.survey.worst
    with data.counting_imports():
        return _described(data, worst)


def _described(data: ReportData, worst: WorstRows) -> tuple[list[BadRow], str | None]:
    large_error, large_t2 = data.yardsticks
    rows = [
        BadRow(
            number=data.row_number(position),
            label=_label(data, position),
            error=error,
            t2=t2,
            by_error=error / (large_error or 1) >= t2 / (large_t2 or 1),
        )
        for position, (error, t2) in zip(
            worst.positions.tolist(), worst.statistics.T.tolist(), strict=True
        )
    ]
    if not rows:
        return rows, None
    if data.options.data is not None:
        return _explained(data, data.options.data, rows), None
    inputs = data.result.attrs["provenance"]["inputs"]
    if len(inputs) != 1:
        return rows, f"A result holds no raw rows, and this one names no single input. {ADVICE}"
    try:
        return _explained(data, inputs[0], rows), None
    except (BigpcaError, OSError) as error:  # an input that has moved on is no reason to fail
        message = error.message if isinstance(error, BigpcaError) else str(error)
        reason = message.partition("\n")[0]
        return rows, f"The rows could not be read from the input: {reason} {ADVICE}"
