"""Looking at new rows for the gates, in the pass that scores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.memory import scoring_needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.matrices import densified, tiles
from bigpca.monitoring.findings import Findings, Flagged, RowSums
from bigpca.monitoring.limits import Limits
from bigpca.monitoring.onset import Onset
from bigpca.monitoring.runs import POSITION_BYTES, Runs, column_ranges
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.spread import Spread
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.ledger import Segment, rows_in, spans_of
from bigpca.pca.measure import MeasuredRows, measuring_schedule, problem_for
from bigpca.pca.score import Scorer
from bigpca.readers.dataset import Dataset
from bigpca.steps.remove import Removed
from bigpca.types import Matrix

Outputs = Mapping[str, np.ndarray]

TILE_COPIES = 5  # of flagged rows: as read, analysed, their residuals, whitened, and a square
VECTORS = 60  # (d,) in the findings of a batch, of those before it, and of both
RUNS_BYTES = 5 * POSITION_BYTES
ROUNDED_BITS = 8  # of a float64, which subtracting a number and adding it back may disturb
CHANGED_ROWS_PASS = Pass[RowTotals](Stage.JOB, "changed rows", label="checking changed rows")


@dataclass(frozen=True)
class Inspector:
    scorer: Scorer  # the pass's own
    baseline: Scorer | None
    spread: Spread
    removed: Removed | None  # by --remove
    is_filtered: bool  # rows are left out on purpose, and so are no sign of a dead feed

    def __call__(self, batch: Batch, outputs: Outputs) -> Findings:
        """`outputs` are the scorer's, for the batch's kept rows."""
        rows = batch.rows
        weights = np.ones(rows.shape[0]) if batch.weights is None else batch.weights
        scored = [(self.scorer, outputs)]
        if self.baseline:
            scored.append((self.baseline, self.baseline(rows, None, None)[0]))
        with no_float_warnings():
            return Findings(
                sums=_column_sums(batch, weights),
                runs=Runs.of(
                    self._readings(batch), batch.kept, counts_left_out=not self.is_filtered
                ),
                flagged=tuple(self._flagged(batch, weights, *each) for each in scored),
            )

    def _readings(self, batch: Batch) -> Matrix:
        """The rows (n, d) before `--remove`, since a frozen value less a trend keeps moving."""
        if self.removed is None:
            return batch.rows
        rows = self.removed.of(batch.rows, batch.variables)
        rows += batch.rows
        bits = rows.view(np.int64)
        bits += 1 << (ROUNDED_BITS - 1)
        bits &= -1 << ROUNDED_BITS
        return rows

    def _flagged(
        self, batch: Batch, weights: np.ndarray, scorer: Scorer, outputs: Outputs
    ) -> Flagged:
        model, limits = scorer.projector.model, scorer.limits
        assert limits is not None
        severity = _severity(limits, outputs["reconstruction_error"], outputs["t2"])
        flagged, sums = np.flatnonzero(outputs["outlier"]), RowSums.empty(model)
        low, high = self._switch_levels(batch) if len(flagged) else (np.nan, np.nan)
        for _, chosen in tiles(flagged, _tile_rows(model.width)):
            rows = densified(batch.rows[chosen])
            if (is_level := (rows == low) | (rows == high)).any():
                # An event is rare, and still no fault. What counts is the rest of its row.
                rows = np.where(is_level, self.spread.mean, rows)
                _, errors, t2 = scorer.projector.project(rows)
                severity[chosen] = _severity(limits, errors, t2)
                is_past = limits.exceeded(errors, t2)
                rows, chosen = rows[is_past], chosen[is_past]
            sums = sums.merge(RowSums.of(model, rows, weights[chosen]))
        as_read = np.ones(batch.size)  # a row that was left out speaks for neither side
        as_read[slice(None) if batch.kept is None else batch.kept] = severity
        return Flagged(count=len(flagged), sums=sums, onset=Onset.of(as_read))

    def _switch_levels(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The two levels (d,) of the features that are switches, and NaN for the others."""
        low, high = column_ranges(batch.rows)
        low = np.where(low == high, np.minimum(low, 0), low)  # it may be on throughout
        is_switch = self.spread.is_switch(low, high)
        return np.where(is_switch, low, np.nan), np.where(is_switch, high, np.nan)


def inspector_for(step: UpdateStep, rows: Dataset) -> Inspector:
    baseline = Scorer.of(step.baseline, rows, step.options) if step.baseline else None
    return Inspector(
        scorer=Scorer.of(step.old, rows, step.options),
        baseline=baseline,
        spread=Spread.of(step.old),
        removed=Removed.stored(step.old.preprocessing.settings()),
        is_filtered=bool(step.options.select or step.options.min_nonzero),
    )


def inspect_changed_rows(
    step: UpdateStep,
    dataset: Dataset,
    segments: Sequence[Segment],
    route: Route,
    executor: Executor,
) -> MeasuredRows | None:
    """The old rows of the sources that changed, by themselves: the others would dilute them."""
    stale = rows_in(segment for segment in segments if segment.moments is None)
    ranges = [rows for rows in stale if rows.source in step.changes.rewritten]
    if not (ranges and step.options.has_gate):
        return None
    chosen = dataset.only(spans_of(ranges, dataset))
    problem = problem_for(chosen, step.old, route, step.options, executor)
    inspector = inspector_for(step, problem.rows.dataset)
    reducer = RowOutputReducer(inspector.scorer, sink=None, inspect=inspector)
    schedule = measuring_schedule(with_room_to_inspect(problem, step), step.old, executor)
    counts, scored = executor.reduce(problem.rows, reducer, schedule, CHANGED_ROWS_PASS)
    return MeasuredRows(counts=counts, scored=scored)


def with_room_to_inspect(problem: Eigenproblem, step: UpdateStep) -> Eigenproblem:
    """For planning: with the inspector's arrays charged to each task, as its reader's are."""
    size = problem.size
    tile_rows = min(size.batch_rows, _tile_rows(size.width))
    extra = 8 * size.width * (TILE_COPIES * tile_rows + VECTORS) + RUNS_BYTES
    extra += size.batch_rows * size.row_bytes  # for comparing each row with the one before
    if step.options.remove:
        extra += 8 * size.batch_rows * size.width
    if step.baseline:
        needs = scoring_needs(size, step.baseline.model.n_components, output_row_bytes=0)
        extra += needs.task - size.reader_bytes + needs.shared
    return replace(problem, size=replace(size, read_bytes=size.read_bytes + extra))


def _tile_rows(width: int) -> int:
    """Flagged rows are few, so memory matters more than the speed of their products."""
    return Arithmetic().tile_rows(width, at_least=4)


def _column_sums(batch: Batch, weights: np.ndarray) -> np.ndarray:
    if batch.weights is None:  # a product would first copy the rows in float64
        return batch.rows.sum(axis=0, dtype=np.float64)
    return weights @ batch.rows


def _severity(limits: Limits, errors: np.ndarray, t2: np.ndarray) -> np.ndarray:
    """How many times its limit (n,) the worse of each row's two statistics is."""
    return np.fmax(errors.astype(float) / (limits.q or 1), t2.astype(float) / (limits.t2 or 1))
