"""Passes over a data set, with progress, checkpoints and errors that name their cell."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bigpca.engine import memory, scheduling
from bigpca.engine.feed import BadCell, Feed, Tally, merged
from bigpca.engine.folds import FirstRows, FirstRowsFold
from bigpca.engine.runner import Runner, Work
from bigpca.engine.scheduling import Schedule
from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.linalg.preparation import Preparation, RowSteps
from bigpca.readers.dataset import Dataset, Partition, Span

R = TypeVar("R")
PARSING_FLOPS = 700  # take as long as parsing one cell of text
AS_STORED = Preparation(RowSteps())


class Journal:
    """What a job has done so far, by name. This one forgets it when the process ends."""

    is_saved = False

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}

    def save_if_due(self) -> None:
        pass


class Scanner:
    def __init__(self, runner: Runner, progress: bool = False) -> None:
        self.runner, self.progress = runner, progress
        self.journal: Any = Journal()
        self.shared: list[Location] = []  # outputs and scratch space that workers write to
        self.passes = self.rows_read = 0

    def once(self, name: str, compute: Callable[[], R]) -> R:
        """A value that a resumed job takes from its checkpoint."""
        if name not in self.journal.entries:
            self.journal.entries[name] = compute()
        return self.journal.entries[name]

    def forget(self, prefix: str) -> None:
        for name in [name for name in self.journal.entries if name.startswith(prefix)]:
            del self.journal.entries[name]

    @contextmanager
    def _bar(self, name: str, total: int | None, done: int, unit: str) -> Iterator[Any]:
        if not self.progress:
            yield lambda count: None
            return
        from tqdm.auto import tqdm

        with tqdm(
            desc=name, total=total, initial=done, unit=unit, unit_scale=True, leave=False
        ) as bar:
            yield bar.update

    def scan(
        self,
        name: str,
        feed: Feed,
        schedule: Schedule,
        multiple: int = 1,
        reads_input: bool = True,
    ) -> tuple[Any, ...]:
        """One pass. Returns the tally, followed by each fold's value."""
        entries, dataset = self.journal.entries, feed.dataset
        start = (schedule.task_rows, 0, (Tally(), *(None for _ in feed.folds)))
        task_rows, done, values = entries.setdefault(name, start)
        partitions = dataset.partitions(task_rows, multiple)
        before = values[0].rows
        del values

        def consume(count: int, value: tuple[Any, ...]) -> None:
            _, done, values = entries[name]
            tally, *values = merged(values, value)
            settled = (fold.settle(v) for fold, v in zip(feed.folds, values, strict=True))
            entries[name] = (task_rows, done + count, (tally, *settled))
            self.journal.save_if_due()

        if len(partitions) > 4 * schedule.concurrency and _may_hope(feed):
            feed = replace(feed, hope=uuid.uuid4().hex)
        work = work_of(feed, partitions[done:], schedule.concurrency, self.shared)
        try:
            with self._bar(name, dataset.n_rows, before, " rows") as tick:
                self.runner.run(work, consume, tick)
        except BadCell:
            del entries[name]
            raise
        values = entries[name][2]
        self.passes += 1
        self.rows_read += (values[0].rows - before) * reads_input
        return values

    def perform(self, name: str, steps: Sequence[Callable[[], None]], concurrency: int) -> None:
        """Independent steps that return nothing."""
        entries = self.journal.entries
        with self._bar(name, len(steps), entries.setdefault(name, 0), " parts") as tick:

            def consume(count: int, value: None) -> None:
                entries[name] += count
                tick(count)
                self.journal.save_if_due()

            work = Work(_perform, steps[entries[name] :], concurrency, shared=self.shared)
            self.runner.run(work, consume, lambda rows: None)
        self.passes += 1

    def light_schedule(self, dataset: Dataset) -> Schedule:
        """For a pass that does little more than read."""
        problem = memory.Problem.of(dataset, dataset.schema.n_features, copies=2)
        needs, seconds = memory.variances_needs(problem), scheduling.seconds_per_row(problem, 0)
        return scheduling.schedule(problem, self.runner.resources, needs, seconds)

    def counted(self, dataset: Dataset, before: int | None = None) -> Dataset:
        """The data set with the lengths of its sources known, or of those before this one."""
        unknown = [Span(i, 0, None) for i, n in enumerate(dataset.lengths[:before]) if n is None]
        if not unknown:
            return dataset
        feed = Feed(replace(dataset.only(unknown), weights=None), AS_STORED, ())
        [tally] = self.scan("counting rows", feed, self.light_schedule(dataset))
        self.forget("counting rows")
        return dataset.with_lengths(dict(tally.lengths))

    def peek(self, feed: Feed, rows: int, enough: Callable[[Any], bool]) -> Any:
        """The first fold's value over as few leading rows as make it `enough`. Not a pass."""
        found: list[Any] = [None]

        def consume(count: int, value: tuple[Any, ...]) -> None:
            found[0] = merged(found[0], value[1])

        for partition in feed.dataset.partitions(rows):
            self.runner.run(work_of(feed, [partition], 1), consume, lambda rows: None)
            if found[0] is not None and enough(found[0]):
                break
        return found[0]

    def first_rows(
        self, dataset: Dataset, preparation: Preparation, count: int
    ) -> FirstRows | None:
        feed = Feed(dataset, preparation, (FirstRowsFold(count),), keep_gaps=True)
        rows = count if dataset.is_deferred else dataset.n_rows or count
        return self.peek(feed, rows, lambda found: len(found.rows) >= count)


def _may_hope(feed: Feed) -> bool:
    """Whether gaps are unlikely, and would be sure to show in the first fold's value."""
    dataset, preparation = feed.dataset, feed.preparation
    shows = feed.folds and feed.folds[0].can_prove_finite
    weighted = dataset.weights or dataset.weights_column  # rows of weight 0 are not folded
    plain = dataset.schema.dtype in (np.float32, np.float64) and dataset.schema.density is None
    return bool(
        shows
        and plain
        and not weighted
        and preparation.missing == "error"
        and not preparation.checked
    )


def work_of(
    feed: Feed, partitions: Sequence[Partition], concurrency: int, shared: Sequence[Location] = ()
) -> Work:
    sources = feed.dataset.sources

    def needs(partition: Partition) -> dict[int, Any]:
        spans = partition.spans if feed.dataset.is_deferred else ()
        return {span.source: sources[span.source].deferred for span in spans}

    ends = {source.location for source in (sources[0], sources[-1]) if source.location}
    width = feed.dataset.schema.n_features
    blas_share = width / (width + PARSING_FLOPS) if sources[0].is_threaded else 1
    return Work(feed, partitions, concurrency, needs, [*ends, *shared], blas_share)


def cell_error(bad: BadCell, dataset: Dataset, advice: str) -> InputError:
    cause, location = bad.cause, dataset.sources[bad.source].location
    place, offset = f"row {cause.row}", dataset.offsets[bad.source]
    if location is None:
        place = f"{place} of block {bad.source}" if offset is None else f"row {offset + cause.row}"
    elif offset:
        place += f" (row {offset + cause.row} of the data set)"
    name = location or "the input"
    if cause.column is None:
        return InputError(
            f"the sample weight of {name} at {place} is {cause.value}.\n"
            "Weights must be finite and not negative."
        )
    label = dataset.schema.feature_label(cause.column)
    column = f"column {cause.column}" + (f' ("{label}")' if label else "")
    if not cause.is_about_gaps:
        return InputError(
            f"{name} has {cause.value:g} at {place}, {column}, but --log1p needs values above -1."
        )
    value = "NaN" if np.isnan(cause.value) else "infinity"
    return InputError(f"{name} holds {value} at {place}, {column}.\n{advice}")


def _perform(step: Callable[[], None], bound: Any, tick: Any) -> None:
    step()
