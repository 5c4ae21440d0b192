"""Readying a data set for a pass, and naming the cell at which one stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bigpca.engine import memory, planner, scheduling
from bigpca.engine.feed import BadCell
from bigpca.engine.scanner import cell_error
from bigpca.errors import InputError
from bigpca.jobs import remarks
from bigpca.jobs.job import Job
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features


def check_absence(job: Job, dataset: Dataset) -> None:
    """Refuse chosen rows that have no stored chunk at all, and count the other absent chunks."""
    numbers = sorted({span.source for span in dataset.spans}) if dataset.is_stored else []
    for number in numbers:
        source = dataset.sources[number]
        absence = source.absence()
        job.absent_chunks += absence.chunks
        rows = [
            (max(start, span.start), min(stop, span.stop or stop))
            for start, stop in absence.rows
            for span in dataset.spans
            if span.source == number and start < (span.stop or stop) and stop > span.start
        ]
        if rows and job.options.absent_chunks == "error":
            ranges = ", ".join(f"{start} to {stop - 1}" for start, stop in rows[:5])
            ranges += ", ..." * (len(rows) > 5)
            count = sum(stop - start for start, stop in rows)
            raise InputError(
                f"{source.location} has no stored chunk for rows {ranges} ({count} rows); "
                "its writer may not have finished.\n"
                "If those rows really hold the fill value, say so with --absent-chunks fill."
            )
    if job.absent_chunks:
        job.remarks.append(f"{job.absent_chunks} absent chunks were read as the fill value.")


def problem_of(job: Job, dataset: Dataset, features: Features, steps: bool) -> memory.Problem:
    copies = 2 * steps + (not features.is_whole or job.options.missing != "error")
    return memory.Problem.of(dataset, int(np.count_nonzero(features.active)), copies)


def relayout(job: Job, dataset: Dataset) -> Dataset:
    """The data set, with sources whose chunks are too tall to read across copied to scratch."""
    if not any(source.relayout_bytes for source in dataset.sources):
        return dataset
    sources = list(dataset.sources)
    for number in sorted({span.source for span in dataset.spans}):
        problem = memory.Problem.of(Dataset.of([sources[number]]), dataset.schema.n_features)
        folder = f"relayout-{number}"
        begun = f"{folder} rechunking" in job.scanner.journal.entries
        if begun or planner.wants_relayout(problem, job.resources):
            steps, sources[number] = sources[number].relayout(job.scratch() / folder)
            needs = memory.Needs(planner.relaid(problem).reader_bytes, 0, 0)
            concurrency = scheduling.schedule(
                planner.relaid(problem), job.resources, needs, 1
            ).concurrency
            job.scanner.perform(f"{folder} rechunking", steps, concurrency)
            job.remarks.append(
                f"{dataset.sources[number].location} was rechunked once, to scratch space."
            )
    return replace(dataset, sources=tuple(sources))


def planned_problem(job: Job, dataset: Dataset, features: Features, steps: bool) -> memory.Problem:
    """The problem as it will be read, after any relayout."""
    problem = problem_of(job, dataset, features, steps)
    return planner.relaid(problem) if planner.wants_relayout(problem, job.resources) else problem


def gap_advice(missing: str | None) -> str:
    """`missing` is the policy of the model that the rows met, if there is one already."""
    if missing is None:
        return "Choose what to do with --missing drop-rows, drop-columns or mean."
    return (
        f"The model needs that column, and was fitted with --missing {missing}. "
        "Fit it with --missing drop-rows or mean to let such rows through."
    )


def gap_error(job: Job, bad: BadCell, dataset: Dataset, missing: str | None = None) -> InputError:
    if not dataset.is_stored:  # a file's own row number is clear enough
        dataset = job.scanner.counted(dataset, bad.source)
    advice = [gap_advice(missing), remarks.on_sample_axis(dataset, job.options)]
    return cell_error(bad, dataset, "\n".join(filter(None, advice)))


@contextmanager
def naming_cells(job: Job, dataset: Dataset, missing: str | None = None) -> Iterator[None]:
    """Turns a bad value that a pass meets into an error that says where it is."""
    try:
        yield
    except BadCell as bad:
        raise gap_error(job, bad, dataset, missing) from None
