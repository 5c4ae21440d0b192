"""A pandas frame as a source. Whoever has a frame has pandas, and needs nothing more."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bigpca.errors import InputError
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source
from bigpca.readers.tables.columns import FLOAT64, TEXT, TableColumn
from bigpca.readers.tables.frame_columns import plan_frame
from bigpca.readers.tables.frame_values import (
    index_as_series,
    to_labels,
    to_list_matrix,
    to_numbers,
)
from bigpca.readers.tables.table_plan import TablePlan

TEXT_LABEL_BYTES = 128
MOST_CHARACTER_BYTES = 4  # in a Python string
BLOCK_COPIES = 4  # two blocks, and the columns that each is converted from


def pandas_sources(frame: pd.DataFrame, selection: Selection) -> Sequence[Source]:
    """The one source of a pandas frame."""
    check_is_frame(frame)
    is_default_index = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    plan = plan_frame(
        frame,
        selection,
        first_rows=lambda _: frame,
        use_index=not is_default_index,
        assume_missing=False,
    )
    return [FrameSource(plan, frame)]


class FrameSource(Source):
    """The rows of a pandas frame."""

    in_memory = True
    selects_columns = True

    def __init__(self, plan: TablePlan, frame: pd.DataFrame) -> None:
        self.plan = plan
        self.frame = frame
        self.schema = plan.schema
        self.n_rows = len(frame)
        self.step = 1
        self.positions = {str(name): i for i, name in enumerate(frame.columns)}
        self.feature_positions = [self.positions[feature.column.name] for feature in plan.features]
        dtypes = set(frame.dtypes.iloc[self.feature_positions])
        self.has_numpy_numbers = all(isinstance(d, np.dtype) and d.kind != "O" for d in dtypes)

        row_bytes = self.schema.row_bytes
        if self.schema.label_dtype == TEXT:
            row_bytes += TEXT_LABEL_BYTES + self._longest_copied_label_bytes()
        self.block_rows = max(1, min(BLOCK_BYTES // row_bytes, len(frame)))
        self.read_bytes = BLOCK_COPIES * self.block_rows * row_bytes

    def _longest_copied_label_bytes(self) -> int:
        """Text that arrow holds is copied into a block. Python's own strings are shared."""
        assert self.plan.index is not None
        dtype = self._series(self.frame.iloc[:0], self.plan.index).dtype
        if not isinstance(dtype, pd.StringDtype | pd.ArrowDtype) or dtype.type is not str:
            return 0
        lengths = self._series(self.frame, self.plan.index).str.len().dropna()
        return MOST_CHARACTER_BYTES * int(lengths.max()) if len(lengths) else 0

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = len(self.frame) if stop is None else min(stop, len(self.frame))
        for first_row in range(start, stop, self.block_rows):
            rows = self.frame.iloc[first_row : min(first_row + self.block_rows, stop)]
            values = self._feature_values(rows, first_row)
            weights = row_labels = None
            if self.plan.weights:
                weights = to_numbers(self._series(rows, self.plan.weights), FLOAT64)
            if labels and self.plan.index:
                row_labels = to_labels(self._series(rows, self.plan.index), self.plan.index.dtype)
            yield Block(values, weights, row_labels)

    def _feature_values(self, rows: pd.DataFrame, first_row: int) -> np.ndarray:
        dtype = self.schema.dtype
        if self.has_numpy_numbers:
            if len(self.feature_positions) < rows.shape[1]:
                rows = rows.iloc[:, self.feature_positions]
            return rows.to_numpy(dtype)  # a view, if the frame is one array
        values = np.empty((len(rows), self.schema.n_features), dtype, order="F")
        for column, place, elements in self.plan.features:
            series = self._series(rows, column)
            if column.list_length is None:
                values[:, place.start] = to_numbers(series, dtype)
            else:
                values[:, place] = to_list_matrix(series, column, first_row)[:, elements]
        return values

    def _series(self, rows: pd.DataFrame, column: TableColumn) -> pd.Series:
        """A column's cells. The plan's one column that the frame lacks is the frame's index."""
        if column.name in self.positions:
            return rows.iloc[:, self.positions[column.name]]
        return index_as_series(rows.index)


def check_is_frame(data: object) -> None:
    """The registry sends every object of pandas and dask.dataframe here."""
    if not hasattr(data, "dtypes"):
        raise InputError(f"the input is a {type(data).__name__}. PCA needs a data frame.")
    if getattr(data, "ndim", None) == 1:
        raise InputError("the input is a Series. If it is one feature, pass its `to_frame()`.")
