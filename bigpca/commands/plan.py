"""plan: how `run` would go, from metadata alone."""

from bigpca.commands import remarks
from bigpca.commands.call import Call
from bigpca.engine.fetching import copies_of, copy_space, remote_bytes
from bigpca.engine.planning.schedule import megabytes
from bigpca.engine.planning.sizes import ProblemSize, Resources
from bigpca.engine.rechunking import copies_to_scratch, wants_rechunking
from bigpca.engine.startup import start_executor
from bigpca.filesystem import locate
from bigpca.filesystem.temporary import temporary_folder
from bigpca.options import Options
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.inputs import open_input
from bigpca.pca.plan import choose_plan
from bigpca.pca.request import FitRequest, choose_features
from bigpca.readers.dataset import Dataset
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
    reads_rows = not planned.route.column_step
    rechunkings = 1 if reads_rows and copies_to_scratch(dataset, size, resources) else 0
    noted = list(remarks.on_input(dataset, options))
    if dataset.n_rows is None:
        noted.append("Only reading tells the number of rows; the plan assumes a million.")
    if options.missing == "iterative":
        noted.append("The passes before the scoring one are repeated until the fill settles.")
    copies = rechunkings + planned.solver.scratch_copies(planned.route)
    planned_summary: PlanSummary = {
        "n_samples": dataset.n_rows,
        "n_features": len(preprocessing.features.active),
        "n_components": options.asked_components,
        "solver": planned.route.solver,
        "solver_reason": planned.route.reason,
        "peak_memory": max(schedule.peak for schedule in planned.passes),
        "memory_budget": resources.budget,
        "tasks": sum(schedule.tasks for schedule in planned.passes),
        "threads": min(schedule.concurrency for schedule in planned.passes),
        "workers": resources.workers,
        "scratch_bytes": copies * size.n_rows * size.row_bytes,
        **call.summary(executor, noted),
        "passes": rechunkings + planned.fewest_passes,
    }
    if planned_summary["scratch_bytes"]:
        _add_scratch_folder(planned_summary, options)
    if copies_of(dataset):
        _add_local_copy(planned_summary, dataset, options, resources)
    return planned_summary


def _add_scratch_folder(summary: PlanSummary, options: Options) -> None:
    """Without `--scratch` the folder depends on the output, which `plan` is not told."""
    if options.scratch:
        summary["scratch_folder"] = str(locate(options.scratch, options.storage_option))
        place = f"in {summary['scratch_folder']}"
    else:
        place = f"beside the output, or in {temporary_folder()} if the output is remote"
    summary["remarks"].append(f"{megabytes(summary['scratch_bytes'])} of scratch go {place}.")


def _add_local_copy(
    summary: PlanSummary, dataset: Dataset, options: Options, resources: Resources
) -> None:
    summary["local_copy_bytes"] = 0
    if wants_rechunking(ProblemSize.of(dataset, summary["n_features"]), resources):
        summary["remarks"].append("The remote input is fetched once, as it is rechunked.")
        return
    if resources.driver:
        summary["remarks"].append("Workers keep no copy of the input, so each pass fetches it.")
        return
    space, size = copy_space(options), remote_bytes(dataset)
    summary["local_copy_bytes"], summary["local_copy_folder"] = min(size, space.room), space.folder
    if size <= space.room:
        remark = (
            f"The remote input is fetched once. Up to {megabytes(size)} of it is kept in "
            f"{space.folder}, in a private file that ends with the job."
        )
    else:
        cause = "lies in memory" if space.lies_in_memory else "has too little room to spare"
        remark = (
            f"Of the remote input's {megabytes(size)}, {megabytes(space.room)} is kept in "
            f"{space.folder}, which {cause}. Each pass fetches the rest; --scratch names "
            "another folder."
        )
    summary["remarks"].append(remark)
