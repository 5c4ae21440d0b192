"""plan: how `run` would go, from metadata alone."""

from bigpca.commands import remarks
from bigpca.commands.call import Call
from bigpca.engine.rechunking import wants_rechunking
from bigpca.engine.startup import start_executor
from bigpca.options import Options
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.inputs import open_input
from bigpca.pca.plan import choose_plan
from bigpca.pca.request import FitRequest, choose_features
from bigpca.summaries import PlanSummary
from bigpca.types import Data


def plan(data: Data, options: Options) -> PlanSummary:
    call = Call.begin("plan", options)
    dataset = open_input(data, options)
    preprocessing = choose_features(dataset, options)
    request = FitRequest(
        dataset=dataset, options=options, preprocessing=preprocessing, will_score=True
    )
    with start_executor(options, call.memory_baseline, dataset, may_be_trivial=False) as executor:
        resources = executor.resources
    planned = choose_plan(request.workload(resources), resources)
    size = size_of(dataset, preprocessing)
    rechunkings = 1 if wants_rechunking(size, resources) else 0
    noted = list(remarks.on_input(dataset, options))
    if dataset.n_rows is None:
        noted.append("Only reading tells the number of rows; the plan assumes a million.")
    copies = rechunkings + planned.solver.scratch_copies
    return {
        "n_samples": dataset.n_rows,
        "n_features": len(preprocessing.features.active),
        "n_components": options.n_components,
        "solver": planned.route.solver,
        "solver_reason": planned.route.reason,
        "peak_memory": max(schedule.peak for schedule in planned.passes),
        "memory_budget": resources.budget,
        "tasks": sum(schedule.tasks for schedule in planned.passes),
        "threads": min(schedule.concurrency for schedule in planned.passes),
        "workers": resources.workers,
        "scratch_bytes": copies * size.n_rows * size.row_bytes,
        **call.summary(executor, noted),
        "passes": rechunkings + len(planned.passes),
    }
