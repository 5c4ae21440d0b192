"""Passes over a data set, with progress bars, checkpoints and errors that name their cell."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

from bigpca.engine.bad_cells import BadCell, BadCellError, cell_error
from bigpca.engine.batches import Batch, PreparedDataset, ScanCounts
from bigpca.engine.executors.threads import ThreadBackend
from bigpca.engine.executors.work import Backend, Tick, Work, no_tick
from bigpca.engine.fetching import reading
from bigpca.engine.journal import Journal, Key, Stage
from bigpca.engine.planning.memory import reading_needs
from bigpca.engine.planning.schedule import PassCost, Schedule, schedule, seconds_per_row
from bigpca.engine.planning.sizes import ProblemSize, Resources
from bigpca.engine.progress import progress
from bigpca.engine.reducers.first_rows import FirstRows, FirstRowsReducer
from bigpca.engine.reducers.reducer import ReducerOf
from bigpca.engine.tasks import (
    CallableTask,
    CountTask,
    HeldBatchesTask,
    PartitionTask,
    Reduced,
    held_partitions,
    work_on_partitions,
)
from bigpca.engine.workspace import MARKER, SCRATCH_ATTEMPT, Workspace, scratch_elsewhere
from bigpca.filesystem import Location
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition, Span
from bigpca.readers.source import Source

T = TypeVar("T")
Sources = tuple[Source, ...]

# With more tasks than this for each thread, trying one twice costs little.
SHORT_TASKS_FROM = 4


class PassProgress(NamedTuple, Generic[T]):
    task_rows: int  # a resumed pass has to cut the rows as before
    is_backwards: bool = False
    tasks_done: int = 0
    total: Reduced[T] | None = None


ENDED_AT_THE_END = Key[bool](Stage.JOB, "the last pass went forwards")


@dataclass(frozen=True)
class Pass(Key[PassProgress[T]]):
    """The journal's key for a pass whose reducer gives a T."""

    label: str = field(kw_only=True)  # of its progress bar
    is_whole: bool = field(default=True, kw_only=True)  # or else it reads only a few of the rows
    rereads: bool = field(default=False, kw_only=True)  # the rows of any pass before it


@dataclass
class Usage:
    """What an executor has done, for the summary."""

    passes: int = 0
    rows_read: int = 0
    rechunked: list[str] = field(default_factory=list)  # sources


class Executor:
    """Runs one call's passes. `engine/startup.py` makes it, and `cleanup` ends with that call."""

    def __init__(self, backend: Backend, options: Options, cleanup: ExitStack) -> None:
        self._backend, self._options, self._cleanup = backend, options, cleanup
        self._workspace = Workspace()
        self._scratch: Location | None = None
        self.usage = Usage()
        # The copies that stand for some sources, of which these rows were chosen.
        self.rechunked_sources: dict[tuple[Sources, tuple[Span, ...] | None], Sources] = {}
        self.reads_again = False  # whether passes should keep remote rows for later ones

    @property
    def resources(self) -> Resources:
        return self._backend.resources

    @property
    def journal(self) -> Journal:
        return self._workspace.journal

    def reduce(
        self, rows: PreparedDataset, reducer: ReducerOf[T], schedule: Schedule, key: Pass[T]
    ) -> Reduced[T]:
        """One pass: a `PartitionTask` for each partition, and their values merged in order."""
        journal, dataset = self.journal, rows.dataset
        begun = journal.once(key, lambda: self._begin(key, dataset, schedule))
        task_rows, is_backwards, tasks_done, total = begun
        rows_done = total.counts.rows if total else 0
        del begun, total  # the journal holds it, and lets go of it at the next merge
        partitions = dataset.partitions(task_rows, task_rows if schedule.is_aligned else 1)
        if is_backwards:
            partitions.reverse()
        task = PartitionTask(rows, reducer, is_backwards=is_backwards)
        if len(partitions) > SHORT_TASKS_FROM * schedule.concurrency and task.may_skip_finite_check:
            task = replace(task, unchecked_pass_id=uuid.uuid4().hex)

        def consume(count: int, reduced: Reduced[T]) -> None:
            so_far = journal[key]
            if so_far.total:
                reduced = task.merge(so_far.total, reduced)
            settled = Reduced(reduced.counts, reducer.settle(reduced.value))
            journal[key] = so_far._replace(tasks_done=so_far.tasks_done + count, total=settled)
            del so_far
            journal.save_if_due()

        shared = [*self._markers(), *reducer.demands.shared]
        left = partitions[tasks_done:]
        work = work_on_partitions(task, dataset, left, schedule.concurrency, shared)
        work = replace(work, items_done=tasks_done)
        try:
            with (
                self._progress(key.label, dataset.n_rows, rows_done, "rows") as tick,
                reading(dataset, again_later=self.reads_again),
            ):
                self._backend.run(work, consume, tick)
        except BadCell as cell:
            journal.discard(key)
            raise self.cell_error(cell, rows) from None

        total = journal[key].total
        if total is None:  # there were no rows
            total = Reduced(ScanCounts(), reducer.finish(reducer.start(Partition((), 0))))
        if key.is_whole:
            self.usage.passes += 1
        if rows.is_input:
            self.usage.rows_read += total.counts.rows - rows_done
        return total

    def _begin(self, key: Pass[T], dataset: Dataset, schedule: Schedule) -> PassProgress[T]:
        """A pass starts where the last one ended, with the rows that the page cache still holds."""
        if not key.is_whole or dataset.in_memory or dataset.is_deferred:
            return PassProgress(schedule.task_rows)
        is_backwards = key.rereads and bool(self.journal.get(ENDED_AT_THE_END))
        self.journal[ENDED_AT_THE_END] = not is_backwards
        return PassProgress(schedule.task_rows, is_backwards)

    def reduce_held(self, batches: Sequence[Batch], reducer: ReducerOf[T], concurrency: int) -> T:
        """As `reduce`, on the driver's threads, for batches that it holds. Not a pass."""
        resources = self.resources.driver or self.resources
        groups = held_partitions(batches, min(concurrency, resources.threads))
        totals: list[T] = []

        def consume(count: int, value: T) -> None:
            totals.append(reducer.settle(reducer.merge(totals.pop(), value) if totals else value))

        work = Work(task=HeldBatchesTask(reducer), items=groups, concurrency=len(groups))
        ThreadBackend(resources).run(work, consume, no_tick)
        return totals[0]

    def first_rows(
        self, rows: PreparedDataset, count: int, with_label: bool = False
    ) -> FirstRows | None:
        """About `count` rows that are not wholly NaN, reading no more than it takes. Not a pass."""
        dataset, reducer = rows.dataset, FirstRowsReducer(count, with_label)
        found: FirstRows | None = None

        def consume(tasks: int, reduced: Reduced[FirstRows | None]) -> None:
            nonlocal found
            found = reducer.merge(found, reduced.value)

        # A task can stop in the middle of a file, but dask computes all of a task's blocks.
        for partition in dataset.partitions(
            count if dataset.is_deferred else dataset.n_rows or count
        ):
            work = work_on_partitions(PartitionTask(rows, reducer), dataset, [partition], 1)
            try:
                self._backend.run(work, consume, no_tick)
            except BadCell as cell:
                raise self.cell_error(cell, rows) from None
            if reducer.has_enough(found):
                break
        return found

    def counted(self, dataset: Dataset, before: int | None = None) -> Dataset:
        """The data set with the lengths of its sources known, or of those before this one."""
        unknown = [Span(i, 0, None) for i, n in enumerate(dataset.lengths[:before]) if n is None]
        if not unknown:
            return dataset
        plan, lengths = self.reading_schedule(dataset), {}
        partitions = dataset.only(unknown).partitions(plan.task_rows)
        task = CountTask(replace(dataset, weights=None))
        with self._progress("counting rows", len(unknown), 0, "parts") as tick:

            def consume(count: int, found: dict[int, int]) -> None:
                lengths.update(found)
                tick(len(found))

            work = work_on_partitions(task, dataset, partitions, plan.concurrency)
            self._backend.run(work, consume, no_tick)
        self.usage.passes += 1
        self.usage.rows_read += sum(lengths.values())
        return dataset.with_lengths(lengths)

    def perform(
        self, steps: Sequence[Callable[[], None]], concurrency: int, done: Key[int], label: str
    ) -> None:
        """Independent steps that return nothing. The journal counts them under `done`."""
        journal = self.journal
        left = steps[journal.once(done, lambda: 0) :]
        with self._progress(label, len(steps), journal[done], "parts") as tick:

            def consume(count: int, value: None) -> None:
                journal[done] += count
                tick(count)
                journal.save_if_due()

            shared = self._markers()
            work = Work(task=CallableTask(), items=left, concurrency=concurrency, shared=shared)
            self._backend.run(work, consume, no_tick)

    def reading_schedule(self, dataset: Dataset) -> Schedule:
        """For a pass that does little more than read."""
        size = ProblemSize.of(dataset, dataset.schema.n_features, batch_copies=2)
        cost = PassCost(size, reading_needs(size), seconds_per_row(size, flops=0))
        return schedule(cost, self.resources)

    def cell_error(self, cell: BadCell, rows: PreparedDataset) -> BadCellError:
        dataset = rows.dataset
        if not dataset.is_stored:  # a file's own row number is clear enough
            dataset = self.counted(dataset, before=cell.source)
        return cell_error(cell, dataset, rows.missing_advice)

    def work_in(self, workspace: Workspace) -> None:
        """From now on, record progress in this workspace, and take up what it has recorded."""
        self._workspace, self._scratch = workspace, None
        if SCRATCH_ATTEMPT in workspace.journal:  # to be checked now, and removed in the end
            self.scratch()

    def scratch(self) -> Location:
        """A folder of this job's own that workers can see."""
        folder = self._workspace.folder
        if self._options.scratch is None and folder and not folder.is_remote:
            return folder / "scratch"
        if self._scratch is None:
            elsewhere = scratch_elsewhere(self._workspace, self._options)
            self._scratch = self._cleanup.enter_context(elsewhere)
        return self._scratch

    def _markers(self) -> list[Location]:
        return [folder / MARKER for folder in (self._workspace.folder, self._scratch) if folder]

    def _progress(
        self, label: str, total: int | None, done: int, unit: str
    ) -> AbstractContextManager[Tick]:
        return progress(label, total, done, unit, bar=self._options.progress)
