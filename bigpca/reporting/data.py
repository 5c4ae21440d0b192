"""A result as the figures see it: its model, and its rows boiled down in two passes."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.engine.planning.schedule import reserve
from bigpca.options import Options
from bigpca.reporting.bins import Axis, Density, Trace, WorstRows
from bigpca.results.format import stored_name
from bigpca.results.result import Result, StoredRows

BATCH_ROWS = 1 << 16
BATCH_BYTES = 256 * BATCH_ROWS  # the float64 columns, and what binning them takes
DRAWING_BYTES = 48 << 20
MODEL_COPIES = 3
TEXT_COPIES = 4  # of a chunk of labels, as zarr decodes it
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


def _batches(source: StoredRows, width: int) -> Iterator[np.ndarray]:
    """The leading columns, each as a row, in batches of one height whatever the chunks."""
    batch, filled = np.empty((width, BATCH_ROWS)), 0
    for block in source.blocks(0, None):
        rest = block.values[:, :width]
        while len(rest):
            part, rest = rest[: BATCH_ROWS - filled], rest[BATCH_ROWS - filled :]
            batch[:, filled : filled + len(part)] = part.T
            filled = (filled + len(part)) % BATCH_ROWS
            if not filled:
                yield batch
    if filled:
        yield batch[:, :filled]


class ReportData:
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
        reading = sum(source.read_bytes for source, _ in self._sources)
        self.reserve(BATCH_BYTES + reading if self.has_rows else 0)
        self.fitted = self.result.fitted()

    def reserve(self, size: int) -> None:
        """Refuse a step that does not fit in the budget beside the model and the figures."""
        reserve(self.executor.resources, self._held + size)

    def _pass(self) -> Iterator[list[np.ndarray]]:
        self.result.samples(with_coordinates=False)  # refuses a result that holds no scores
        for parts in zip(*(_batches(*source) for source in self._sources), strict=True):
            yield [column for part in parts for column in part]
        self.passes += 1

    @cached_property
    def survey(self) -> Survey:
        model, limits, n_rows = self.fitted.model, self.fitted.limits, self.result.n_rows
        traces, worst = (Trace(n_rows), Trace(n_rows)), WorstRows(WORST_ROWS, limits.q, limits.t2)
        lows, highs = np.full((2, FIRST_SCORE + self._width), np.nan)
        for number, columns in enumerate(self._pass()):
            lows = np.fmin(lows, [np.fmin.reduce(column) for column in columns])
            highs = np.fmax(highs, [np.fmax.reduce(column) for column in columns])
            for trace, column in zip(traces, columns, strict=False):
                trace.add(number * BATCH_ROWS, column)
            worst.add(number * BATCH_ROWS, columns[ERROR], columns[T2])
        axes = [
            Axis.over(0, float(np.fmax(high, 1.1 * limit)), limit / 2)
            for high, limit in zip(highs, (limits.q, limits.t2), strict=False)
        ]
        spreads = np.ones(self._width) if model.whiten else np.sqrt(model.variance)
        ranges = zip(lows[FIRST_SCORE:], highs[FIRST_SCORE:], 2 * spreads, strict=False)
        return Survey(axes + [Axis.over(*ends) for ends in ranges], traces, worst)

    @cached_property
    def densities(self) -> list[Density]:
        """Of the error against T², then of the scores."""
        axes = self.survey.axes
        groups = [(T2, ERROR), *(tuple(FIRST_SCORE + i for i in p) for p in PAIRS[self._width])]
        densities = [Density(group, [axes[i] for i in group]) for group in groups]
        for columns in self._pass():
            skipped = np.isnan(columns[ERROR])
            kept = [column[~skipped] for column in columns] if skipped.any() else columns
            for density in densities:
                density.add(kept)
        return densities

    def indices(self, position: int) -> dict[str, int]:
        """Where a row lies on the sample axes."""
        samples = self.result.samples_document
        indices = map(int, np.unravel_index(position, samples["shape"]))
        return dict(zip(samples["dims"], indices, strict=True))

    def cell(self, name: str, position: int) -> np.ndarray:
        """One row's value of an array over sample axes; the whole array may not fit in memory."""
        grid = self.result.grid(name)
        self.reserve(grid.read_bytes(0) + TEXT_COPIES * self.result.text_chunk_bytes(name))
        indices = {stored_name(dim): index for dim, index in self.indices(position).items()}
        dims = self.result.arrays()[name]["dimension_names"] or ()
        [values] = grid.regions([tuple(slice(indices[dim], indices[dim] + 1) for dim in dims)])
        return values.flatten()

    def row_number(self, position: int) -> int:
        """A row's number in the input. The scores of an update begin part of the way through."""
        numbers = self.result.samples_document["row_numbers"]
        return int(self.cell(numbers, position)[0]) if numbers else position
