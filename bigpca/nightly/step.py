"""One update of a model that exists: from the changes that were found to the next model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine.batches import ScanCounts
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.routes import Route, with_share_of_sample
from bigpca.engine.rechunking import size_as_read
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.errors import AccuracyError, InputError
from bigpca.linalg.arithmetic import no_float_warnings
from bigpca.nightly.bookkeeping import completed_ledger, with_drift, with_time_ranges
from bigpca.nightly.changes import within_window
from bigpca.nightly.influence import SWAMPING, weight_of_flagged
from bigpca.nightly.inspection import inspect_changed_rows, inspector_for, with_room_to_inspect
from bigpca.nightly.lookalikes import refuse_edited_copies, refuse_known_contents
from bigpca.nightly.recording import with_contents
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.rereading import Rereader
from bigpca.nightly.scores_output import begin_scores
from bigpca.nightly.skips import with_skipped_rows
from bigpca.pca.add_rows import NextModelRows, add_rows, next_model
from bigpca.pca.eigenproblem import check_enough_rows, size_of
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import identity, job_key
from bigpca.pca.inputs import refuse_unwritten_rows
from bigpca.pca.ledger import (
    Ledger,
    RowRange,
    Segment,
    SourceSnapshot,
    joined,
    ranges_of,
    rows_in,
    spans_of,
)
from bigpca.pca.measure import (
    MeasuredRows,
    MeasuringPass,
    measure_rows,
    measuring_schedule,
    problem_for,
)
from bigpca.pca.plan import Workload, choose_plan
from bigpca.pca.precision import projection_arithmetic
from bigpca.pca.request import counted_for_planning
from bigpca.pca.score import Scorer
from bigpca.pca.solvers.first_pass import first_pass
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.readers.dataset import Dataset
from bigpca.results.long_labels import write_long_labels
from bigpca.results.row_arrays import RowArrays
from bigpca.results.scores import aligned, scores_reducer
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import Drift

UPDATE_ROUTE = Key[Route](Stage.JOB, "update route")
NEW_ROWS_PASS = MeasuringPass(Stage.JOB, "new rows", label="reading new rows")


@dataclass(frozen=True, kw_only=True)
class UpdateOutcome:
    fitted: FittedModel  # the next model, which the gates have yet to judge
    is_swamped: bool  # the flagged rows are too large for one, so that is the old model
    dataset: Dataset  # with the lengths that were found
    new_rows: tuple[RowRange, ...]
    counts: ScanCounts  # of the new rows
    scored: RowTotals  # the new rows, under the old model
    new_mean: np.ndarray | None  # (d,) theirs, if any was scored
    rescored: RowTotals  # the old rows that were read again for a change, likewise
    changed: MeasuredRows | None  # for the gates: the old rows of the sources that changed
    score_arrays: RowArrays | None  # staged, if scores were asked for
    drift: Drift | None
    solver_reason: str
    absent_chunks: int
    remarks: Sequence[str]

    @property
    def ledger(self) -> Ledger:
        assert self.fitted.ledger is not None
        return self.fitted.ledger


def take_step(
    step: UpdateStep, model: OutputTransaction, scores: OutputTransaction | None, executor: Executor
) -> UpdateOutcome | None:
    """Work out the next model, and publish nothing. None if it turns out that nothing changes."""
    if step.changes_only_by_new_rows and all(span.length == 0 for span in step.new):
        return None
    old, options = step.old, step.options
    dataset, route = _plan(step, executor)
    stale = rows_in(segment for segment in step.segments if segment.moments is None)
    absent_chunks = refuse_unwritten_rows(
        dataset.only([*step.new, *spans_of(stale, dataset)]), options
    )
    snapshots = _snapshots(step, dataset)
    executor.work_in(model.begin(_job_key(step, dataset, snapshots), options))
    route = executor.journal.once(UPDATE_ROUTE, lambda: route)

    new, score_arrays = _read_new_rows(step, dataset, route, model, scores, executor)
    dataset = dataset.with_lengths(dict(new.counts.lengths))
    new_rows, scored = ranges_of(dataset.only(step.new)), new.scored or RowTotals()
    if step.changes_only_by_new_rows and not new_rows:  # a file that might have grown had not
        return None
    snapshots = with_time_ranges(snapshots, dataset, new.counts.time_ranges)

    rereader = Rereader(dataset, old, route, step.changes.rewritten, options, executor)
    model_rows = NextModelRows(
        # Rows that are all blank take no place in the window.
        segments=within_window(step.segments, options.window if scored.weight else None),
        arithmetic_for=partial(projection_arithmetic, dataset, options=options),
    )
    changed = inspect_changed_rows(step, dataset, model_rows.segments, route, executor)
    if SOLVERS[route.solver].keeps_moments:
        solve = partial(_add_to_moments, step, model_rows, new, new_rows, route, rereader)
    else:
        solve = partial(_fit_all_rows, step, model_rows, new_rows, route, rereader, executor)
    solved = _unless_swamped(solve, step, new, changed)
    fitted = solved or old

    ledger = completed_ledger(fitted, snapshots, dataset, new.counts.merge(rereader.counts))
    refuse_known_contents(ledger.sources, step.changes, options.refit)
    refuse_edited_copies(ledger.sources, step.changes)
    fitted = replace(fitted, solver=route.solver, ledger=ledger)
    moved = None
    if solved and (scored.count or step.changes.rewritten):
        fitted, moved = with_drift(old, fitted, scored)
    return UpdateOutcome(
        fitted=fitted,
        is_swamped=solved is None,
        dataset=dataset,
        new_rows=new_rows,
        counts=new.counts,
        scored=scored,
        new_mean=_mean_of(new),
        rescored=rereader.rescored,
        changed=None if rereader.found_no_change else changed,
        score_arrays=score_arrays,
        drift=moved,
        solver_reason=route.reason,
        absent_chunks=absent_chunks,
        remarks=rereader.remarks,
    )


def _snapshots(step: UpdateStep, dataset: Dataset) -> dict[str, SourceSnapshot]:
    # Once rows have vanished, the others can no longer be read again to settle a doubt.
    may_stay_short = () if step.options.keep_vanished else step.changes.untouched
    return with_contents(
        with_skipped_rows(step.changes.snapshots(step.only), dataset, step.skipped),
        dataset,
        to_be_read=() if step.skipped else step.new,
        may_stay_short=may_stay_short,
    )


def _unless_swamped(
    solve: Callable[[], FittedModel],
    step: UpdateStep,
    new: MeasuredRows,
    changed: MeasuredRows | None,
) -> FittedModel | None:
    """A sentinel can leave the next model no digits for the other rows. It still has to alert."""
    of_new = weight_of_flagged(new.scored, step.old)
    of_changed = weight_of_flagged(changed.scored if changed else None, step.old)
    judged = (0 if step.accepts_flagged else of_new) + (0 if step.accepts_changes else of_changed)
    if judged > SWAMPING:
        return None
    try:
        with no_float_warnings():  # accepted rows that overflow are refused with an error
            return solve()
    except (InputError, AccuracyError) as error:
        if judged > 1:
            return None
        if of_new + of_changed <= 1:
            raise
        raise InputError(
            "the flagged rows are too large for an accurate model to include them.\n"
            "Mend them, or leave them out with --skip --only flagged."
        ) from error


def _mean_of(rows: MeasuredRows) -> np.ndarray | None:
    if rows.moments and np.isfinite(rows.moments.diagonal).all():
        return rows.moments.mean
    scored = rows.scored
    return (
        scored.findings.sums / scored.weight
        if scored and scored.findings and scored.weight
        else None
    )


def _plan(step: UpdateStep, executor: Executor) -> tuple[Dataset, Route]:
    """A model that has its moments keeps its solver. Otherwise all is read, by any solver."""
    old, options, dataset = step.old, step.options, step.changes.dataset
    has_moments = SOLVERS[old.solver].keeps_moments and all(s.moments for s in step.segments)
    solver = old.solver if has_moments else options.solver
    if solver not in SOLVERS or not SOLVERS[solver].keeps_moments:
        dataset = counted_for_planning(dataset, options, executor)
    size = size_as_read(size_of(dataset, old.preprocessing), executor.resources)
    workload = Workload(size=size, n_components=options.n_components, solver=solver, will_grow=True)
    route = choose_plan(workload, executor.resources).route
    if solver != options.solver:
        route = route._replace(reason="the new rows join the stored scatter matrix")
    return dataset, route


def _job_key(
    step: UpdateStep, dataset: Dataset, snapshots: Mapping[str, SourceSnapshot]
) -> str | None:
    options = step.options
    choices = (options.refit, options.keep_vanished, step.skipped, options.scores, step.new)
    judges = (step.old.model_id, step.baseline.model_id if step.baseline else "", options.has_gate)
    stamps = [snapshot.stamp for snapshot in snapshots.values()]
    files = step.changes.files_digests  # these show an edit that has kept its size and time
    return job_key("update", options, identity(dataset, stamps), judges, choices, files)


def _read_new_rows(
    step: UpdateStep,
    dataset: Dataset,
    route: Route,
    model: OutputTransaction,
    scores: OutputTransaction | None,
    executor: Executor,
) -> tuple[MeasuredRows, RowArrays | None]:
    """One pass scores the new rows by the old model and takes their moments."""
    if not step.new:
        return MeasuredRows(counts=ScanCounts()), None
    old, options = step.old, step.options
    dataset = dataset.only(step.new)
    if dataset.n_rows and not options.window:
        route = with_share_of_sample(route, dataset.n_rows / (dataset.n_rows + old.model.count))
    problem = problem_for(dataset, old, route, options, executor)
    rows, planned, inspector = problem.rows.dataset, problem, None
    if options.has_gate:
        planned, inspector = with_room_to_inspect(problem, step), inspector_for(step, rows)
    schedule = measuring_schedule(planned, old, executor)
    if not scores:
        scoring = RowOutputReducer(Scorer.of(old, rows, options), sink=None, inspect=inspector)
        return measure_rows(problem, schedule, NEW_ROWS_PASS, executor, scoring), None
    stage = begin_scores(scores, model, NEW_ROWS_PASS, executor)
    schedule = aligned(schedule, rows, NEW_ROWS_PASS, executor)
    scoring, arrays = scores_reducer(rows, old, stage, schedule, options, numbered=True)
    scoring = replace(scoring, inspect=inspector)
    measured = measure_rows(problem, schedule, NEW_ROWS_PASS, executor, scoring)
    write_long_labels(rows, arrays, measured.scored or RowTotals(), stage, schedule, executor)
    return measured, arrays


def _add_to_moments(
    step: UpdateStep,
    old_rows: NextModelRows,
    new: MeasuredRows,
    new_rows: tuple[RowRange, ...],
    route: Route,
    rereader: Rereader,
) -> FittedModel:
    model_rows = rereader.reread_stale(old_rows)
    added = [Segment(new_rows, new.moments)] if new_rows else []
    segments = _without_blank_segments([*model_rows.segments, *added])
    moments = [segment.moments for segment in segments if segment.moments]
    if moments:
        count, weight = sum(part.count for part in moments), sum(part.weight for part in moments)
        check_enough_rows(count, weight, len(moments[0].origin), step.options)
    return add_rows(
        step.old,
        replace(model_rows, segments=segments, measured=[*model_rows.measured, new]),
        step.options.n_components,
        in_storage=None if any(segment.has_lost_rows for segment in segments) else rereader,
        may_use_lapack=route.may_use_lapack,
    )


def _without_blank_segments(segments: list[Segment]) -> list[Segment]:
    """Rows that were all blank join the last segment, so that they count if they are filled in."""
    blank = rows_in(segment for segment in segments if segment.moments is None)
    kept = [segment for segment in segments if segment.moments]
    if kept:
        kept[-1] = replace(kept[-1], rows=joined([*kept[-1].rows, *blank]))
    return kept


def _fit_all_rows(
    step: UpdateStep,
    old_rows: NextModelRows,
    new_rows: tuple[RowRange, ...],
    route: Route,
    rereader: Rereader,
    executor: Executor,
) -> FittedModel:
    """For a solver that keeps no moments."""
    ranges = [*(segment.rows for segment in old_rows.segments), new_rows]
    segments = [Segment(rows, None) for rows in ranges if rows]
    solver = SOLVERS[route.solver]
    first = first_pass(rereader.problem(segments), solver, executor)
    moments = first.moments
    check_enough_rows(moments.count, moments.weight, len(moments.origin), step.options)
    pairs, covariance = solver.eigensolve(first, executor)
    rereader.remarks.append("No moments fit in the model, so all its rows were read again.")
    measured = MeasuredRows(counts=first.counts, moments=moments, sample=first.sample)
    model_rows = replace(old_rows, segments=segments, measured=[measured])
    return next_model(step.old, pairs, covariance, model_rows)
