"""A result as the figures see it: its model, and its rows boiled down in two passes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bigpca.engine import host
from bigpca.engine.executor import Executor
from bigpca.engine.planning.schedule import reserve
from bigpca.options import Options
from bigpca.readers.schema import Coordinate
from bigpca.reporting.bins import Axis, Density, Trace, WorstRows
from bigpca.reporting.row_coordinates import (
    BATCH_ROWS,
    RowCoordinate,
    chunk_bytes,
    in_batches,
    stored_labels,
)
from bigpca.results.format import stored_name
from bigpca.results.result import Result, StoredRows

BATCH_BYTES = 256 * BATCH_ROWS  # the float64 columns, and what binning them takes
DRAWING_BYTES = 48 << 20
MODEL_COPIES = 3
WORST_ROWS = 10
ERROR, T2, FIRST_SCORE = 0, 1, 2  # the columns of a batch
# The components drawn against each other, by how many there are.
PAIRS: dict[int, list[tuple[int, ...]]] = {
    1: [(0,)],
    2: [(0, 1)],
    3: [(0, 1), (0, 2)],
    4: [(0, 1), (2, 3)],
}


class Survey(NamedTuple):
    """What the first pass finds."""

    axes: list[Axis]  # for each column of a batch
    traces: tuple[Trace, Trace]  # of the error and of T²
    worst: WorstRows


class RowSummary(ABC):
    """Something of a fixed size that the second pass fills."""

    nbytes = 0  # what it holds, where that is more than a few small arrays
    read_bytes = 0  # what it takes besides, for a moment, to read the rows' labels

    @abstractmethod
    def add(self, start: int, columns: list[np.ndarray]) -> None:
        """The error, T² and leading scores, each (n,), of the rows from `start` on, in order."""


class ReportData:
    """It reads the rows in batches of columns: the error, T² and up to four scores."""

    def __init__(self, result: Result, options: Options, executor: Executor) -> None:
        self.result, self.options, self.executor = result, options, executor
        shape = self.result.arrays()["components"]["shape"]
        self._held = DRAWING_BYTES + MODEL_COPIES * 8 * int(np.prod(shape))
        self.has_rows, self.passes = "scores" in self.result, 0
        self._width = min(shape[0], max(PAIRS))
        self._sources: list[tuple[StoredRows, int]] = []
        if self.has_rows:
            samples = self.result.samples(with_coordinates=False)
            widths = {"reconstruction_error": 1, "t2": 1, "scores": self._width}
            self._sources = [(self.result.rows(n, samples), w) for n, w in widths.items()]
        self.n_columns = FIRST_SCORE + self._width
        self._pass_bytes = BATCH_BYTES + sum(source.read_bytes for source, _ in self._sources)
        self.reserve(self._pass_bytes if self.has_rows else 0)
        self.fitted = self.result.fitted()
        model, limits = self.fitted.model, self.fitted.limits
        # For the error and for T²: the limit, if there is one, and what a large value is.
        self.limits: tuple[float | None, ...] = (limits.q, limits.t2)
        self.yardsticks = (limits.q, limits.t2)
        if limits.no_limit_reason:
            self.limits = (None, None)
            self.yardsticks = (float(model.mean_errors[model.n_components]), model.n_components)

    def reserve(self, size: int) -> None:
        """Refuse a step that does not fit in the budget beside the model and the figures."""
        reserve(self.executor.resources, self._held + size)

    @contextmanager
    def counting_imports(self) -> Iterator[None]:
        """For a step that may load an input's libraries, which then use part of the budget."""
        before = host.resident_bytes()
        yield
        self._held += max(0, host.resident_bytes() - before)
        self.reserve(0)

    def _pass(self) -> Iterator[list[np.ndarray]]:
        self.result.samples(with_coordinates=False)  # refuses a result that holds no scores
        batches = [
            in_batches((block.values for block in source.blocks(0, None)), width)
            for source, width in self._sources
        ]
        for parts in zip(*batches, strict=True):
            yield [column for part in parts for column in part]
        self.passes += 1

    @cached_property
    def survey(self) -> Survey:
        model, n_rows = self.fitted.model, self.result.n_rows
        traces, worst = (Trace(n_rows), Trace(n_rows)), WorstRows(WORST_ROWS, *self.yardsticks)
        lows, highs = np.full((2, self.n_columns), np.nan)
        for number, columns in enumerate(self._pass()):
            lows = np.fmin(lows, [np.fmin.reduce(column) for column in columns])
            highs = np.fmax(highs, [np.fmax.reduce(column) for column in columns])
            for trace, column in zip(traces, columns, strict=False):
                trace.add(number * BATCH_ROWS, column)
            worst.add(number * BATCH_ROWS, columns[ERROR], columns[T2])
        axes = [
            Axis.over(0, float(np.fmax(high, 1.1 * (limit or 0))), large / 2)
            for high, limit, large in zip(highs, self.limits, self.yardsticks, strict=False)
        ]
        spreads = np.ones(self._width) if model.whiten else np.sqrt(model.variance)
        ranges = zip(lows[FIRST_SCORE:], highs[FIRST_SCORE:], 2 * spreads, strict=False)
        return Survey(axes + [Axis.over(*ends) for ends in ranges], traces, worst)

    def summarise(self, *summaries: RowSummary) -> None:
        """The second pass."""
        held = sum(summary.nbytes for summary in summaries)
        self.reserve(self._pass_bytes + held + max(summary.read_bytes for summary in summaries))
        for number, columns in enumerate(self._pass()):
            for summary in summaries:
                summary.add(number * BATCH_ROWS, columns)

    def density(self, *columns: int) -> Density:
        """An empty one, over one or two columns."""
        return Density(columns, [self.survey.axes[i] for i in columns])

    def score_densities(self) -> list[Density]:
        """An empty one for each pair of components that is drawn."""
        return [self.density(*(FIRST_SCORE + i for i in pair)) for pair in PAIRS[self._width]]

    def coordinates(self) -> Iterator[RowCoordinate]:
        """The times and labels that lie along one sample axis."""
        for name, stored in stored_labels(self.result).items():
            if len(self.result.arrays()[stored]["shape"]) == 1:
                coordinate = RowCoordinate(self.result, name, stored)
                self.reserve(self._pass_bytes + coordinate.read_bytes)
                yield coordinate

    def corners(self) -> dict[str, Coordinate]:
        """Of the coordinates over two sample axes, such as a curvilinear grid's latitudes."""
        samples, found = self.result.samples_document, {}
        sizes = dict(zip(samples["dims"], samples["shape"], strict=True))
        for name, dims in samples["coords"].items():
            if len(dims) != 2:
                continue
            values = []
            for corner in product(*((0, sizes[dim] - 1) for dim in dims)):
                indices = dict.fromkeys(sizes, 0) | dict(zip(dims, corner, strict=True))
                position = np.ravel_multi_index(tuple(indices.values()), samples["shape"])
                values.append(self.cell(stored_name(name), int(position)))
            attrs = self.result.arrays()[stored_name(name)]["attributes"]
            found[name] = Coordinate(tuple(dims), np.reshape(values, (2, 2)), attrs)
        return found

    def indices(self, position: int) -> dict[str, int]:
        """Where a row lies on the sample axes."""
        samples = self.result.samples_document
        indices = map(int, np.unravel_index(position, samples["shape"]))
        return dict(zip(samples["dims"], indices, strict=True))

    def cell(self, name: str, position: int) -> np.ndarray:
        """One row's value of an array over sample axes; the whole array may not fit in memory."""
        grid = self.result.grid(name)
        self.reserve(chunk_bytes(self.result, name))
        indices = {stored_name(dim): index for dim, index in self.indices(position).items()}
        dims = self.result.arrays()[name]["dimension_names"] or ()
        [values] = grid.regions([tuple(slice(indices[dim], indices[dim] + 1) for dim in dims)])
        return values.flatten()

    def row_number(self, position: int) -> int:
        """A row's number in the input. The scores of an update begin part of the way through."""
        numbers = self.result.samples_document["row_numbers"]
        return int(self.cell(numbers, position)[0]) if numbers else position
