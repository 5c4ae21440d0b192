"""calibrate: control limits from known-good rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.engine import memory, scheduling
from bigpca.engine.feed import Feed
from bigpca.engine.folds import SampleFold
from bigpca.errors import InputError
from bigpca.jobs import fitting, inputs, passes, summary
from bigpca.jobs.job import Job, now
from bigpca.jobs.summary import Summary
from bigpca.linalg.projection import Projector
from bigpca.monitoring.limits import Limits, calibrated_tails, statistics
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.results.amend import restage_with_limits

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class StatisticsFold(SampleFold):
    """A sample of the rows' Q and T², which is far smaller than one of the rows."""

    projector: Projector

    def sampled(self, rows: Any) -> Any:
        return statistics(self.projector, rows)


def calibrate(data: Any, model: Any, options: Options) -> Summary:
    with Job("calibrate", options) as job:
        if not job.locate(model).exists():
            job.open_result(model)  # finishes publishing it, or says that it is not there
        destination = job.claim(model, data)
        result = job.open_result(model)
        fitted = result.fitted()
        dataset = inputs.open_for_model(job, data, fitted)
        preparation = fitted.preparation(dataset.schema, dataset.name)
        job.start(dataset)
        alpha = options.alpha if "alpha" in options.given else fitted.limits.alpha
        k, steps = fitted.model.n_components, bool(preparation.steps)
        problem = passes.planned_problem(job, dataset, fitted.features, steps)
        needs = memory.scoring_needs(problem, k, 8 * k)._replace(
            held=min(problem.n_rows, SAMPLE_ROWS) * 500
        )
        schedule = scheduling.schedule(
            problem, job.resources, needs, scheduling.product_seconds(problem, k)
        )
        passes.check_absence(job, dataset)
        job.begin(destination, None)
        dataset = passes.relayout(job, dataset)
        plain = replace(fitted.model, whiten=False)
        projector = Projector(plain, fitting.projection_arithmetic(job, dataset, plain))
        fold = StatisticsFold(RowSample.empty(SAMPLE_ROWS, dataset.n_rows), projector)
        with passes.naming_cells(job, dataset, preparation.missing):
            tally, sample = job.scanner.scan(
                "calibrating", Feed(dataset, preparation, (fold,)), schedule
            )
        count = sample.count if sample else 0
        if (count + 1) * alpha < 1:
            raise InputError(
                f"{count} rows cannot set a limit that {alpha:g} of rows pass. "
                f"That takes at least {int(np.ceil(1 / alpha))} rows, or a larger --alpha."
            )
        limits = Limits.of(plain, alpha, calibrated_tails(plain, sample, alpha), "calibrated")
        settings = {**fitted.settings, "alpha": alpha}
        fitted = replace(fitted, control=replace(limits, calibrated_at=now()), settings=settings)
        facts = {**summary.of_model(fitted), **summary.of_reading(job, dataset, fitted, tally)}
        destination.publish(restage_with_limits(result, fitted, destination.stage))
    return job.finished({**facts, "calibration_rows": count})
