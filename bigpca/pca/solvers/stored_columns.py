"""Panels of columns straight from an input whose layout gives them cheaply."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bigpca.engine.planning.sizes import ProblemSize
from bigpca.pca.solvers.transposition import Panels, panel_width
from bigpca.readers.dataset import Dataset
from bigpca.steps.preprocessing import Preprocessing

FEWEST_PANELS = 4  # with fewer, the layout is one of rows
FEWEST_SOURCE_ROWS = 64  # on average: every panel opens every source


def with_columns(size: ProblemSize, dataset: Dataset, preprocessing: Preprocessing) -> ProblemSize:
    """The size with its `column_step`, if the prepared rows are just some of the stored columns."""
    steps = {source.column_step for source in dataset.sources}
    step, columns = steps.pop(), preprocessing.features.own_columns()
    if steps or step is None or FEWEST_PANELS * step > size.width:
        return size
    has_weights = dataset.weights is not None or dataset.weights_column is not None
    has_row_steps = preprocessing.needs_rows or bool(dataset.row_variables)
    is_reordered = bool(dataset.orders) or (columns is not None and (np.diff(columns) < 0).any())
    if has_weights or has_row_steps or is_reordered or dataset.chosen or dataset.in_memory:
        return size
    dtype = dataset.schema.dtype
    is_rounded = dtype.kind in "iu" and dtype.itemsize == 8  # by float64, before it is centred
    if is_rounded or size.n_rows < FEWEST_SOURCE_ROWS * len(dataset.sources):
        return size
    width = panel_width(size, step)
    read_bytes = max(source.column_bytes(width) for source in dataset.sources)
    return replace(size, column_step=width, column_read_bytes=read_bytes)


class StoredPanels(Panels):
    """Of the ascending `columns` (d,) of a data set, which is read `step` columns at a time."""

    def __init__(self, dataset: Dataset, columns: np.ndarray | None, step: int) -> None:
        self._sources, self._step = dataset.sources, step
        self._stored_width = dataset.schema.n_features
        self._columns = np.arange(self._stored_width) if columns is None else columns
        self.n_rows = dataset.n_rows or 0
        _, firsts = np.unique(self._columns // step, return_index=True)
        self.edges = [*firsts.tolist(), len(self._columns)]
        self.read_bytes = max(source.column_bytes(step) for source in self._sources)

    def pieces(self, number: int) -> Iterator[np.ndarray]:
        columns = self._columns[self.edges[number] : self.edges[number + 1]]
        left = int(columns[0]) // self._step * self._step
        right = min(left + self._step, self._stored_width)
        for source in self._sources:
            for rows in source.read_columns(left, right):
                yield rows if len(columns) == right - left else rows[:, columns - left]
