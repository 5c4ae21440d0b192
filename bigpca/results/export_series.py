"""Several results as one table: checked to go together, put in order, and with each row once."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from bigpca.errors import InputError
from bigpca.results.export_table import TablePart, table_row
from bigpca.results.result import Result
from bigpca.results.scored_nights import ScoredNight


def table_parts(results: Sequence[Result]) -> list[TablePart]:
    """`results` are in the order of their names, which stands unless their rows are numbered."""
    if len(results) == 1:
        return [TablePart.whole(results[0])]
    first, layout = results[0], _layout(results[0])
    for result in results[1:]:
        _refuse_strangers(first, layout, result)
    if not first.samples_document["row_numbers"]:
        starts = np.cumsum([0, *(result.n_rows for result in results[:-1])]).tolist()
        return [TablePart.whole(r, start) for r, start in zip(results, starts, strict=True)]
    return _parts_of_nights([ScoredNight.of(result) for result in results])


def _parts_of_nights(nights: Sequence[ScoredNight]) -> list[TablePart]:
    nights = sorted(nights, key=lambda night: night.order)
    # Of one model's nights the last counts, as rows may have been mended. Else it is the first.
    by_rank = sorted(nights, key=lambda night: (night.model_time, -nights.index(night)))
    stretches = [
        (stretch, night)
        for night in nights
        for stretch in night.stretches_not_in(by_rank[: by_rank.index(night)])
    ]
    # Rows get new numbers when files come or go. Only the order of the nights is left then.
    by_row = sorted(stretches, key=lambda each: each[0].first_row)
    if all(a.first_row + len(a.places) <= b.first_row for (a, _), (b, _) in pairwise(by_row)):
        stretches = by_row
    return [
        TablePart(night.result, tuple(stretch.places for stretch, _ in group))
        for night, group in groupby(stretches, key=itemgetter(1))
    ]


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
