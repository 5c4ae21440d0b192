"""A value that stops a pass, and the error that says where it is."""

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.steps.step import BadValue


class BadCell(Exception):
    """What a task raises: a `BadValue`, with its source and its row there."""

    def __init__(self, source: int, row: int, cause: BadValue) -> None:
        super().__init__(source, row, cause)
        self.source, self.row, self.cause = source, row, cause


class BadCellError(InputError):
    """What the user sees, unless the fit finds a way around `cell`."""

    cell: BadCell


def cell_error(cell: BadCell, dataset: Dataset, missing_advice: str) -> BadCellError:
    error = BadCellError(_message(cell, dataset, missing_advice))
    error.cell = cell
    return error


def _message(cell: BadCell, dataset: Dataset, missing_advice: str) -> str:
    cause, row = cell.cause, _row(cell, dataset)
    name = dataset.sources[cell.source].location or "the input"
    if cause.column is None:
        return f"the sample weight of {name} at {row} is {cause.value}.\n{cause.requirement}."
    column = f"column {cause.column}"
    if label := dataset.schema.feature_label(cause.column):
        column += f' ("{label}")'
    if cause.requirement:
        return f"{name} has {cause.value:g} at {row}, {column}, but {cause.requirement}."
    value = "NaN" if np.isnan(cause.value) else "infinity"
    return f"{name} holds {value} at {row}, {column}.\n{missing_advice}"


def _row(cell: BadCell, dataset: Dataset) -> str:
    offset = dataset.offsets[cell.source]
    if dataset.is_stored:
        in_dataset = f" (row {offset + cell.row} of the data set)" if offset else ""
        return f"row {cell.row}{in_dataset}"
    if offset is None:
        return f"row {cell.row} of block {cell.source}"
    return f"row {offset + cell.row}"
