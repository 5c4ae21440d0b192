"""The pass that writes every row's scores, error, T² and flag to a result."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

from bigpca.engine.batches import ScanCounts
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.schedule import Schedule
from bigpca.engine.rechunking import rechunked
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import prepared_for_model
from bigpca.pca.known_projections import KnownProjections, TableProjector
from bigpca.pca.score import Scorer, plan_scoring
from bigpca.readers.dataset import Dataset
from bigpca.results.long_labels import write_long_labels
from bigpca.results.row_arrays import RowArrays
from bigpca.results.row_pieces import PieceReducer, SavedRows, copying_steps

T = TypeVar("T")

SCORING_PASS = Pass[RowTotals](Stage.JOB, "scoring pass", label="scoring", rereads=True)
SAVING_PASS = Pass[SavedRows](Stage.JOB, "saving pass", label="scoring")
COPY_TASK_ROWS = Key[int](Stage.JOB, "rows that size the chunks")
COPIES_DONE = Key[int](Stage.JOB, "copying steps")
LONGEST_STRETCH = 64  # times its planned rows that a task may grow by, to cover whole chunks


class WrittenScores(NamedTuple):
    arrays: RowArrays
    totals: RowTotals
    counts: ScanCounts


def write_scores(
    dataset: Dataset,
    fitted: FittedModel,
    stage: Location,
    options: Options,
    executor: Executor,
    *,
    retained_bytes: int = 0,
    known: KnownProjections | None = None,
    numbered: bool = False,
) -> WrittenScores:
    """`retained_bytes` and `known` are what a fit left. `numbered` stores the rows' numbers too."""
    fitted.check_features(dataset)  # refuses before rows are counted
    if known and (
        written := _write_known(known, dataset, fitted, stage, options, executor, retained_bytes)
    ):
        return written
    dataset = rechunked(dataset, executor)
    if dataset.n_rows is None and not numbered:
        return _score_and_count(dataset, fitted, stage, options, executor, retained_bytes)
    dataset = executor.counted(dataset)
    schedule = _plan_chunks(dataset, fitted, options, executor, retained_bytes)
    reducer, arrays = scores_reducer(dataset, fitted, stage, schedule, options, numbered)
    rows = prepared_for_model(dataset, options, fitted)
    counts, totals = executor.reduce(rows, reducer, schedule, SCORING_PASS)
    write_long_labels(dataset, arrays, totals, stage, schedule, executor)
    return WrittenScores(arrays, totals, counts)


def _write_known(
    known: KnownProjections,
    dataset: Dataset,
    fitted: FittedModel,
    stage: Location,
    options: Options,
    executor: Executor,
    retained_bytes: int,
) -> WrittenScores | None:
    """Without a pass. None if too few of the rows are known well enough."""
    schedule = _plan_chunks(dataset, fitted, options, executor, retained_bytes)
    reducer, arrays = scores_reducer(dataset, fitted, stage, schedule, options, numbered=False)
    scorer = Scorer.of(fitted, dataset, options)
    rows = prepared_for_model(dataset, options, fitted)
    batches = known.batches(rows, scorer.projector, schedule, executor)
    if batches is None:
        return None
    projector = TableProjector(fitted.model, Arithmetic())
    reducer = replace(reducer, function=replace(scorer, projector=projector))
    totals = executor.reduce_held(batches, reducer, schedule.concurrency)
    return WrittenScores(arrays, totals, ScanCounts(rows=dataset.n_rows or 0))


def _score_and_count(
    dataset: Dataset,
    fitted: FittedModel,
    stage: Location,
    options: Options,
    executor: Executor,
    retained_bytes: int,
) -> WrittenScores:
    """For an input of unknown length, which is read once. Its outputs wait in scratch space."""
    schedule = plan_scoring(dataset, fitted, options, executor.resources, retained_bytes)
    scorer = Scorer.of(fitted, dataset, options)
    # Workers are sure to reach the output's storage, but not the driver's temporary folder.
    is_beside_output = executor.resources.driver is not None and options.scratch is None
    folder = (stage.parent if is_beside_output else executor.scratch()) / "pieces"
    reducer = PieceReducer(scorer, folder, with_labels=dataset.schema.label_dtype is not None)
    rows = prepared_for_model(dataset, options, fitted)
    counts, (totals, pieces) = executor.reduce(rows, reducer, schedule, SAVING_PASS)

    dataset = dataset.with_lengths(dict(counts.lengths))
    schedule = _plan_chunks(dataset, fitted, options, executor, retained_bytes)
    task_rows = executor.journal.once(COPY_TASK_ROWS, lambda: schedule.task_rows)
    arrays = RowArrays(dataset, fitted.features.schema, task_rows)
    arrays.add_scores(scorer)
    arrays.make_room_for_labels(totals.label_bytes)
    steps = copying_steps(folder, pieces, arrays.sink(stage))
    executor.perform(steps, schedule.concurrency, COPIES_DONE, "writing scores")
    return WrittenScores(arrays, totals, counts)


def _plan_chunks(
    dataset: Dataset, fitted: FittedModel, options: Options, executor: Executor, retained_bytes: int
) -> Schedule:
    """The schedule for a counted data set, whose tasks size the output's chunks."""
    if not dataset.n_rows:
        raise InputError(f"{dataset.name} has 0 rows.")
    schedule = plan_scoring(dataset, fitted, options, executor.resources, retained_bytes)
    return aligned(schedule, dataset, SCORING_PASS, executor)


def scores_reducer(
    dataset: Dataset,
    fitted: FittedModel,
    stage: Location,
    schedule: Schedule,
    options: Options,
    numbered: bool,
) -> tuple[RowOutputReducer, RowArrays]:
    """The reducer that writes the scores of a counted data set, and the arrays that it fills."""
    scorer = Scorer.of(fitted, dataset, options)
    arrays = RowArrays(dataset, fitted.features.schema, schedule.task_rows)
    arrays.add_scores(scorer)
    offsets = None
    if numbered:
        arrays.add_row_numbers()
        offsets = tuple(offset or 0 for offset in dataset.offsets)
    sink = arrays.sink(stage)  # each task writes its chunks through this
    return RowOutputReducer(scorer, sink, offsets), arrays


def aligned(schedule: Schedule, dataset: Dataset, key: Pass[T], executor: Executor) -> Schedule:
    """With tasks of a whole number of the input's chunks, which the output's chunks then divide."""
    if progress := executor.journal.get(key):  # chunks of that size are written already
        return schedule._replace(task_rows=progress.task_rows, is_aligned=True)
    rows, slab = schedule.task_rows, dataset.schema.slab_rows
    step = dataset.sources[dataset.spans[0].source].step if dataset.spans else 1
    if step <= LONGEST_STRETCH * rows:
        rows = math.ceil(rows / step) * step
    return schedule._replace(task_rows=math.ceil(rows / slab) * slab, is_aligned=True)
