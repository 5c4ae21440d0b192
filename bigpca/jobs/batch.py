"""run, fit and transform."""

from dataclasses import replace
from typing import Any

from bigpca.errors import GateError
from bigpca.jobs import fitting, inputs, passes, scoring, summary, weights
from bigpca.jobs.gaps import Cleaning
from bigpca.jobs.gates import outlier_gate
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.options import Options
from bigpca.results.layout import ResultWriter


def _gated(job: Job, facts: Summary) -> Summary:
    facts = job.finished(facts)
    reason = outlier_gate(job.options.max_outliers, facts)
    if reason:
        raise GateError(f"{reason}. The result was written.", {**facts, "gate": reason})
    return facts


def run(data: Any, output: Any, options: Options) -> Summary:
    return _fit(Job("run", options), data, output, score=True)


def fit(data: Any, output: Any, options: Options) -> Summary:
    return _fit(Job("fit", options), data, output, score=False)


def _fit(job: Job, data: Any, output: Any, score: bool) -> Summary:
    with job:
        dataset = inputs.open_input(job, data)
        cleaning = Cleaning(*weights.choose_features(job, dataset))
        destination = job.claim(output, data, dataset)
        job.start(dataset)
        dataset = weights.with_sample_weights(job, dataset)
        planned = fitting.PlannedFit(job, dataset, cleaning, scored=score)
        if done := job.already_done(destination, planned.key):
            return _gated(job, done)
        fit, dataset = planned.run(destination)
        facts = summary.of_fit(job, dataset, fit)
        writer = ResultWriter(destination.stage, fit.fitted)
        if score:
            scores = scoring.score_rows(job, dataset, fit.fitted, destination.stage)
            writer, facts = scores.writer, {**facts, **summary.of_scores(scores.scored)}
            facts["n_samples"] = fit.fitted.model.count
        job.publish(destination, writer, facts, dataset)
    return _gated(job, facts)


def transform(data: Any, output: Any, options: Options) -> Summary:
    with Job("transform", options) as job:
        model = job.open_result(options.model)
        fitted = model.fitted()
        if "n_components" in options.given:
            fitted = fitted.with_components(options.n_components)
        dataset = inputs.open_for_model(job, data, fitted)
        steps = bool(fitted.preparation(dataset.schema, dataset.name).steps)
        destination = job.claim(output, data, dataset, model.location)
        job.start(dataset)
        scoring.plan_scoring(job, dataset, fitted.features, fitted.model.n_components, steps)
        key = job.key_for(inputs.identity(dataset, inputs.stamps(dataset)), fitted.model_id)
        if done := job.already_done(destination, key):
            return _gated(job, done)
        passes.check_absence(job, dataset)
        job.begin(destination, key)
        dataset, fitted = passes.relayout(job, dataset), replace(fitted, lineage=None)
        scores = scoring.score_rows(job, dataset, fitted, destination.stage)
        reading = summary.of_reading(job, dataset, fitted, scores.tally)
        facts = {**summary.of_model(fitted), **summary.of_scores(scores.scored), **reading}
        job.publish(destination, scores.writer, facts, dataset)
    return _gated(job, facts)
