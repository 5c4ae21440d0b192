"""plan and info, which read metadata and the model alone."""

from typing import Any

import numpy as np

from bigpca.engine import planner
from bigpca.jobs import fitting, inputs, passes, summary, weights
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.linalg.model import Model
from bigpca.options import Options
from bigpca.results.layout import MARK
from bigpca.results.record import row_steps


def plan(data: Any, options: Options) -> Summary:
    with Job("plan", options) as job:
        dataset = inputs.open_input(job, data)
        features, _ = weights.choose_features(job, dataset)
        job.start(dataset, planning=True)
        fit = fitting.plan_fit(job, dataset, features, scored=True)
        problem = passes.problem_of(job, dataset, features, bool(row_steps(options.settings())))
        relayout = planner.wants_relayout(problem, job.resources)
        copies = relayout + (fit.route.solver == "gram")
        if dataset.n_rows is None:
            job.remarks.append("Only reading tells the number of rows; the plan assumes a million.")
        facts = {
            "n_samples": dataset.n_rows,
            "n_features": len(features.active),
            "n_components": options.n_components,
            "solver": fit.route.solver,
            "solver_reason": fit.route.reason,
            "peak_memory": max(schedule.peak for schedule in fit.passes),
            "memory_budget": job.resources.budget,
            "tasks": sum(schedule.tasks for schedule in fit.passes),
            "threads": min(schedule.concurrency for schedule in fit.passes),
            "workers": job.resources.workers,
            "scratch_bytes": copies * problem.n_rows * problem.row_bytes,
        }
    return {**job.finished(facts), "passes": relayout + len(fit.passes)}


def error_curve(model: Model) -> list[Summary]:
    """The variance kept and the training rows' mean error, for each k that the spectrum covers."""
    kept = np.cumsum(model.spectrum) / (model.total_variance or 1)
    columns = zip(
        model.spectrum.tolist(),
        kept.clip(0, 1).tolist(),
        model.mean_errors[1:].tolist(),
        strict=True,
    )
    return [
        {"k": k, "eigenvalue": value, "variance_kept": share, "mean_reconstruction_error": error}
        for k, (value, share, error) in enumerate(columns, 1)
    ]


def info(source: Any, options: Options) -> Summary:
    with Job("info", options) as job:
        result = job.open_result(source)
        fitted = result.fitted()
    arrays = {
        name: {"dims": node["dimension_names"], "shape": node["shape"], "dtype": node["data_type"]}
        for name, node in result.arrays().items()
    }
    facts = {
        **summary.of_model(fitted),
        **{
            name: value
            for name, value in result.attrs["summary"].items()
            if name != "limits_age_days"
        },
        "format_version": result.attrs[MARK],
        "has_moments": "moments/scatter_0" in result,
        "settings": fitted.settings,
        "provenance": result.attrs["provenance"],
        "arrays": arrays,
        "by_k": error_curve(fitted.model),
        "history": fitted.history_entries(),
    }
    return job.finished(facts)
