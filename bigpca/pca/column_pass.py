"""The first pass for an input that is stored by columns, which need not be read by rows at all.

It masks the columns that are NaN throughout. Any other missing value is a matter of rows, and sends
the fit to a route that reads those.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigpca.engine.batches import Batch, PreparedDataset, ScanCounts
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.gathering import Gathering
from bigpca.linalg.arithmetic import Arithmetic, float_type
from bigpca.linalg.centring import Standardization
from bigpca.linalg.moments import Moments, side_by_side
from bigpca.linalg.variances import Variances
from bigpca.monitoring.sample import RowSample
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.plan import Plan
from bigpca.pca.request import FitRequest
from bigpca.pca.solvers.gram import column_pass_cost
from bigpca.pca.solvers.solver import FirstPass, RouteFailed
from bigpca.pca.solvers.stored_columns import StoredPanels
from bigpca.pca.solvers.transposition import TransposedSource
from bigpca.readers.contents import first_row_digest
from bigpca.readers.dataset import Dataset
from bigpca.steps.preprocessing import NO_STEPS, Preprocessing


class PanelSummary(NamedTuple):
    moments: Moments  # only the diagonal; NaN for a column that has a missing value
    is_blank: np.ndarray  # (columns,) NaN in every row
    sampled: np.ndarray  # (sampled rows, columns)


COLUMN_PASS = Pass[tuple[PanelSummary, ...]](Stage.FIT, "column pass", label="fitting")


@dataclass(frozen=True)
class PanelReducer(Gathering[PanelSummary]):
    """Its batches' rows are the input's columns."""

    sampled_rows: np.ndarray
    dtype: np.dtype  # of the input

    def items(self, batch: Batch) -> list[PanelSummary]:
        columns = batch.rows.T
        variances = Variances(columns.shape[1], Arithmetic())
        variances.add(columns)
        moments = variances.moments()
        assert moments is not None
        is_blank = np.isnan(columns[0])
        is_blank[is_blank] = np.isnan(columns[:, is_blank]).all(axis=0)
        return [PanelSummary(moments, is_blank, columns[self.sampled_rows].astype(self.dtype))]


def first_pass_by_columns(
    request: FitRequest, plan: Plan, executor: Executor
) -> tuple[FirstPass[None], Preprocessing]:
    """As `first_pass_around_missing_values`."""
    dataset, preprocessing = request.dataset, request.preprocessing
    problem = _problem(request, preprocessing, plan)
    outline = _outline(dataset)
    sample = executor.reduce_held(outline, problem.sample_reducer(), concurrency=1)
    firsts = [batch.rows[0, 0] for batch in outline]
    wanted = np.concatenate([firsts, *(piece.rows[:, 0] for piece in sample.pieces)])

    found = _summaries(problem, wanted, executor)

    columns = preprocessing.features.own_columns()
    if columns is None:
        columns = np.arange(dataset.schema.n_features)
    is_blank = np.concatenate([panel.is_blank for panel in found])[columns]
    columns = columns[~is_blank]
    moments = side_by_side([panel.moments for panel in found], columns)
    if not len(columns) or not np.isfinite(moments.offset).all():
        raise RouteFailed("missing values have to be dealt with by rows")
    preprocessing = preprocessing.masking(is_blank)
    rows = np.hstack([panel.sampled for panel in found])
    digests = [(batch.source, first_row_digest(rows[i:])) for i, batch in enumerate(outline)]
    first = FirstPass[None](
        problem=_problem(request, preprocessing, plan),
        moments=moments,
        sample=_filled(sample, rows[len(outline) :], columns),
        counts=ScanCounts(rows=moments.count, first_row_digests=tuple(digests)),
        extra=None,
        outline=tuple(batch._replace(rows=np.empty((batch.size, 0))) for batch in outline),
    )
    return first, preprocessing


def _problem(request: FitRequest, preprocessing: Preprocessing, plan: Plan) -> Eigenproblem:
    steps = preprocessing.row_steps(preprocessing.features.own_columns())
    rows = PreparedDataset(request.dataset, steps)
    return Eigenproblem.of(rows, preprocessing, request.options, plan.route)


def _outline(dataset: Dataset) -> list[Batch]:
    """A batch for each source that has rows, holding their numbers (n, 1) in place of values."""
    batches = []
    for source, (first, length) in enumerate(zip(dataset.offsets, dataset.lengths, strict=False)):
        if length:
            numbers = (first or 0) + np.arange(length)[:, None]
            batches.append(Batch(source=source, start=0, size=length, rows=numbers))
    return batches


def _summaries(
    problem: Eigenproblem, sampled_rows: np.ndarray, executor: Executor
) -> tuple[PanelSummary, ...]:
    """Of all the stored columns, in order."""
    dataset = problem.rows.dataset
    schema, panels = dataset.schema, StoredPanels(dataset, None, problem.route.column_step)
    as_stored = Standardization.unit(schema.n_features)
    source = TransposedSource(panels, as_stored, float32=float_type(schema.dtype) == np.float32)
    rows = PreparedDataset(Dataset.of([source]), NO_STEPS, is_input=False)
    size = replace(problem.size, column_read_bytes=panels.read_bytes)
    schedule = problem.schedule(column_pass_cost(size, problem.route), executor)
    found = executor.reduce(rows, PanelReducer(sampled_rows, schema.dtype), schedule, COLUMN_PASS)
    executor.usage.rows_read += panels.n_rows
    return found.value


def _filled(sample: RowSample, rows: np.ndarray, columns: np.ndarray) -> RowSample:
    """The sample with these columns of its rows (count, stored columns) in place of numbers."""
    pieces = []
    for piece in sample.pieces:
        count = len(piece.keys)
        pieces.append(replace(piece, rows=rows[:count].take(columns, axis=1)))
        rows = rows[count:]
    return replace(sample, pieces=tuple(pieces))
