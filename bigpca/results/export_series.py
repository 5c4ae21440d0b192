"""Several results as one table: checked to go together, put in order, and with each row once."""

from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.results.export_table import TablePart, table_row
from bigpca.results.result import Result

SAME_STATISTICS_RTOL = 1e-4  # the promised accuracy of a row's error in float32


class _Night(NamedTuple):
    """The scores of one update, which carry their rows' numbers."""

    result: Result
    first_row: int
    last_row: int
    model_time: float  # of the last update of the model that scored them
    first_time: np.datetime64 | None  # of its rows, if they have times
    last_time: np.datetime64 | None


def table_parts(results: Sequence[Result]) -> list[TablePart]:
    """`results` are in the order of their names, which stands unless their rows are numbered."""
    if len(results) == 1:
        return [TablePart(results[0])]
    first, layout = results[0], _layout(results[0])
    for result in results[1:]:
        _refuse_strangers(first, layout, result)
    if not first.samples_document["row_numbers"]:
        starts = np.cumsum([0, *(result.n_rows for result in results[:-1])]).tolist()
        return [TablePart(r, first_number=start) for r, start in zip(results, starts, strict=True)]
    return _parts_of_nights([_night(result) for result in results])


def _parts_of_nights(nights: Sequence[_Night]) -> list[TablePart]:
    nights = sorted(nights, key=lambda night: (night.model_time, night.first_row, night.last_row))
    parts = []  # each with the numbers of its first and last row
    for place, night in enumerate(nights):
        start = _rows_repeated(night, nights[:place])
        if start < night.result.n_rows:
            parts.append((night.first_row + start, night.last_row, TablePart(night.result, start)))
    # Rows get new numbers when files come or go. Only the order of the nights is left then.
    by_row = sorted(parts, key=itemgetter(0))
    if all(last < first for (_, last, _), (first, _, _) in pairwise(by_row)):
        parts = by_row
    return [part for _, _, part in parts]


def _layout(result: Result) -> dict[str, str]:
    """The table's columns, each with its dtype."""
    return {name: str(column.dtype) for name, column in table_row(result, 0).items()}


def _refuse_strangers(first: Result, layout: dict[str, str], other: Result) -> None:
    columns, lineage = _layout(other), first.attrs["lineage"]
    is_same_model = first.attrs["model_id"] == other.attrs["model_id"]
    if not (is_same_model or (lineage and lineage == other.attrs["lineage"])):
        fault = "they were scored by different models"
    elif only_in_one := sorted(columns.keys() ^ layout.keys()):
        fault = f"only one has the column {only_in_one[0]!r}"
    elif retyped := [name for name in layout if layout[name] != columns[name]]:
        name = retyped[0]
        fault = f"the column {name!r} is {layout[name]} in one and {columns[name]} in the other"
    elif first.samples_document["row_numbers"] != other.samples_document["row_numbers"]:
        fault = "only one holds the --scores of an update"
    else:
        return
    raise InputError(
        f"{first.location} and {other.location} do not go into one table: {fault}.\n"
        "Narrow the glob, and export the others apart."
    )


def _night(result: Result) -> _Night:
    first, last = (table_row(result, place) for place in (0, result.n_rows - 1))
    history = result.fitted().history
    time = next((name for name, column in first.items() if column.dtype.kind == "M"), None)
    return _Night(
        result=result,
        first_row=int(first["row"][0]),
        last_row=int(last["row"][0]),
        model_time=history[-1].time if history else 0,
        first_time=first[time][0] if time else None,
        last_time=last[time][0] if time else None,
    )


def _rows_repeated(night: _Night, earlier: Sequence[_Night]) -> int:
    """How many of its first rows an earlier night has too, as held rows are scored every night."""
    most = 0
    for other in reversed(earlier):
        offset = night.first_row - other.first_row
        count = min(other.result.n_rows - offset, night.result.n_rows)
        if offset >= 0 and count > most and _may_repeat(night, other):
            ends = {0, count - 1}
            if all(_is_same_row(night.result, end, other.result, offset + end) for end in ends):
                most = count
    return most


def _may_repeat(night: _Night, other: _Night) -> bool:
    """Without times, rows are recognised by their statistics, which takes the same model."""
    if night.first_time is None or other.first_time is None or other.last_time is None:
        return night.result.attrs["model_id"] == other.result.attrs["model_id"]
    return bool(other.first_time <= night.first_time <= other.last_time)


def _is_same_row(result: Result, place: int, other: Result, other_place: int) -> bool:
    ours, theirs = table_row(result, place), table_row(other, other_place)
    times = [name for name, column in ours.items() if column.dtype.kind == "M"]
    if any(ours[name] != theirs[name] for name in ("row", *times)):
        return False
    if result.attrs["model_id"] != other.attrs["model_id"]:
        return True
    return all(
        np.allclose(ours[name], theirs[name], SAME_STATISTICS_RTOL, 0, equal_nan=True)
        for name in ("reconstruction_error", "t2")
    )
