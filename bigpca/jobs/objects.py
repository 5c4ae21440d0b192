"""The estimator's methods that make, store and explain a model."""

from dataclasses import replace
from typing import Any

from bigpca.engine import planner
from bigpca.errors import InputError
from bigpca.jobs import explain, fitting, folding, inputs, passes, summary, weights
from bigpca.jobs.changes import joined, without
from bigpca.jobs.gaps import Cleaning
from bigpca.jobs.job import Job
from bigpca.jobs.small_fit import fit_if_small
from bigpca.jobs.summary import Summary
from bigpca.jobs.update import inherit
from bigpca.monitoring.limits import PendingLimits
from bigpca.options import Options
from bigpca.results.layout import ResultWriter
from bigpca.results.record import Fitted, Ledger, Segment


def fit(data: Any, options: Options, growing: bool = False) -> Fitted:
    """A `growing` model keeps float64 moments, and may begin with fewer rows than components."""
    if fitted := fit_if_small(data, options):
        return fitted
    with Job("fit", replace(options, solver="scatter") if growing else options) as job:
        job.allows_few_rows = growing
        dataset = inputs.open_input(job, data)
        cleaning = Cleaning(*weights.choose_features(job, dataset))
        job.start(dataset)
        dataset = weights.with_sample_weights(job, dataset)
        return fitting.PlannedFit(job, dataset, cleaning, growing).run()[0].fitted


def fold_in(old: Fitted, data: Any, options: Options) -> Fitted:
    """The exact model of the old model's rows and these."""
    if old.ledger is None or not old.ledger.has_moments:
        raise InputError(
            "this model holds no moments to add rows to. Begin with partial_fit, or fit with "
            "solver='scatter'."
        )
    checked = inherit(replace(options, given=options.given - {"sample_weights"}), old)
    checked = replace(
        checked, n_components=options.n_components, sample_weights=options.sample_weights
    )
    with Job("partial_fit", checked) as job:
        dataset = inputs.open_input(job, data, old)
        job.start(dataset)
        dataset = weights.with_sample_weights(job, dataset)
        problem = passes.planned_problem(job, dataset, old.features, True)
        route = planner.plan_fit(problem, job.resources, options.n_components, "scatter").route
        stamps = inputs.stamps(dataset)
        passes.check_absence(job, dataset)
        rows = folding.model_rows(job, passes.relayout(job, dataset), old, route, "adding")
        new = folding.read(rows, folding.reading_schedule(rows, old.model.n_components, True))
        segments = [*old.ledger.segments, Segment((), new.moments, not dataset.is_stored)]
        moments = folding.total_moments(segments)
        pairs = folding.solve_stored(job, old, moments, options.n_components, strict=False)
    model, before, limits = folding.new_model(old, pairs, moments), old.model, old.limits

    def next_limits() -> Any:
        tails = folding.measured_tails(model, [new], limits.alpha, arithmetic)
        return folding.next_limits(limits, model, before, tails, before.weight)

    dataset = dataset.with_lengths(dict(new.tally.lengths))
    arithmetic = fitting.projection_arithmetic(job, dataset, model)
    before_rows = [rows for segment in segments for rows in segment.rows]
    added = fitting.named_rows(dataset)
    # Reading the named rows again would not give these moments.
    reweighted = checked.settings()["sample_weights"] != old.settings["sample_weights"]
    lost = reweighted or without(added, before_rows) != added or any(s.lost for s in segments)
    ledger = Ledger(
        (Segment(joined([*before_rows, *added]), moments, lost),),
        {**old.ledger.sources, **fitting.seen_sources(dataset, stamps, new.tally)},
    )
    settings = {**old.settings, "n_components": options.n_components}
    return replace(
        folding.successor(old, model, PendingLimits(next_limits), moments),
        ledger=ledger,
        settings=settings,
    )


def save(fitted: Fitted, path: Any, options: Options) -> None:
    with Job("save", options) as job:
        destination = job.claim(path)
        job.start()
        key = job.key_for(fitted.model_id)
        if not job.already_done(destination, key):
            job.begin(destination, key)
            job.publish(
                destination, ResultWriter(destination.stage, fitted), summary.of_model(fitted)
            )


def load(path: Any, options: Options) -> Fitted:
    return Job("load", options).open_result(path).fitted(with_moments=True)


def explain_row(fitted: Fitted, data: Any, options: Options) -> Summary:
    with Job("explain", options) as job:
        dataset = explain.open_rows(job, data, fitted)
        return explain.explain_row(job, dataset, fitted, options.row, options.top)
