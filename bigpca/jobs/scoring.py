"""The pass that writes scores, errors and flags for every row."""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine import planner
from bigpca.engine.feed import Feed, Tally
from bigpca.engine.row_folds import Scored, ScoreFold
from bigpca.engine.scheduling import Schedule
from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.jobs import passes
from bigpca.jobs.fitting import output_row_bytes, projection_arithmetic
from bigpca.jobs.job import Job
from bigpca.linalg.arithmetic import float_type
from bigpca.linalg.projection import Projector, fits_float32
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.results.layout import ResultWriter
from bigpca.results.record import Fitted


def output_dtypes(
    job: Job, dataset: Dataset, total_variance: float = 1
) -> tuple[np.dtype, np.dtype]:
    """Of the scores, and of the errors and T²."""
    usual = float_type(dataset.schema.dtype)
    # Errors are squares, which can lie beyond float32 although the input does not.
    holds = fits_float32(total_variance) or not total_variance
    return np.dtype(job.options.dtype or usual), usual if holds else np.dtype(np.float64)


def plan_scoring(job: Job, dataset: Dataset, features: Features, k: int, steps: bool) -> Schedule:
    row_bytes = output_row_bytes(job, dataset, k)
    problem = passes.planned_problem(job, dataset, features, steps)
    return planner.plan_scoring(problem, job.resources, k, row_bytes, job.retained)


def aligned(job: Job, name: str, dataset: Dataset, schedule: Schedule) -> Schedule:
    """Tasks of a whole number of the input's chunks, which the output's chunks then divide."""
    step = dataset.sources[dataset.spans[0].source].step if dataset.spans else 1
    slab = dataset.schema.slab_rows
    rows = (
        -(-schedule.task_rows // step) * step
        if step <= 64 * schedule.task_rows
        else schedule.task_rows
    )
    rows = job.scanner.once(f"{name} rows", lambda: -(-rows // slab) * slab)
    return schedule._replace(task_rows=rows)


def result_writer(
    stage: Location, fitted: Fitted, dataset: Dataset, task_rows: int
) -> ResultWriter:
    samples = replace(dataset.schema, coords=dataset.sample_coordinates())
    writer = ResultWriter(stage, fitted, samples)
    writer.expect_rows(dataset.n_rows or 0, task_rows)
    return writer


def score_fold(
    job: Job, dataset: Dataset, fitted: Fitted, writer: ResultWriter | None, numbered: bool
) -> ScoreFold:
    model = fitted.model
    score_dtype, error_dtype = output_dtypes(job, dataset, model.total_variance)
    if writer:
        writer.add_scores(score_dtype, error_dtype, numbered)
    labelled = bool(writer) and dataset.schema.label_dtype is not None
    return ScoreFold(
        writer.sink() if writer else None,
        labelled,
        dataset.offsets if numbered else None,
        Projector(model, projection_arithmetic(job, dataset, model)),
        fitted.limits,
        error_dtype,
    )


@dataclass(frozen=True)
class Scores:
    writer: ResultWriter
    scored: Scored
    tally: Tally


def score_rows(
    job: Job,
    dataset: Dataset,
    fitted: Fitted,
    stage: Location,
    numbered: bool = False,
    name: str = "scoring",
) -> Scores:
    """Write the row outputs to a staging folder."""
    preparation = fitted.preparation(dataset.schema, dataset.name)
    dataset = job.scanner.counted(dataset)
    if not dataset.n_rows:
        raise InputError(f"{dataset.name} has 0 rows.")
    k = fitted.model.n_components
    schedule = plan_scoring(job, dataset, fitted.features, k, bool(preparation.steps))
    schedule = aligned(job, name, dataset, schedule)
    writer = result_writer(stage, fitted, dataset, schedule.task_rows)
    feed = Feed(dataset, preparation, (score_fold(job, dataset, fitted, writer, numbered),))
    with passes.naming_cells(job, dataset, preparation.missing):
        tally, scored = job.scanner.scan(name, feed, schedule, schedule.task_rows)
    return Scores(writer, scored, tally)
