"""update: the nightly command."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import GateError, InputError
from bigpca.jobs import fitting, inputs, scoring, summary, weights
from bigpca.jobs.changes import Changes, state
from bigpca.jobs.gaps import Cleaning
from bigpca.jobs.gates import Hold, gate_reason
from bigpca.jobs.job import Job, digest
from bigpca.jobs.night import Night, history_with
from bigpca.jobs.nightly_scores import ScoresOutput
from bigpca.jobs.summary import Summary
from bigpca.options import FIXED, KEPT, Options, flag
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import some_of
from bigpca.results.destination import Destination
from bigpca.results.layout import ResultWriter
from bigpca.results.record import Fitted
from bigpca.results.result import Result


def inherit(options: Options, old: Fitted) -> Options:
    """Options that are left out come from the model, and those that contradict it are errors."""
    given, stored = options.settings(), old.settings
    for name in options.given.intersection(FIXED):
        starts_window = name == "window" and stored[name] is None
        values_again = (
            name.endswith("_weights")
            and stored[name]
            and given[name]
            and True in (stored[name], given[name])
        )
        if given[name] != stored[name] and not starts_window and not values_again:
            raise InputError(
                f"{flag(name)} {given[name]} conflicts with the model, which has {stored[name]}.\n"
                "Leave it out, or start a new model."
            )
    inherited = options.inheriting(stored, KEPT)
    # A fraction became a count on the first night, and stays one until it is itself changed.
    if inherited.n_components == stored["n_components"]:
        return replace(inherited, n_components=old.model.n_components)
    return inherited


def _check_feature_weights(job: Job, dataset: Dataset, old: Fitted) -> None:
    if "feature_weights" in job.options.given and not isinstance(job.options.feature_weights, str):
        features, active = weights.choose_features(job, dataset)
        assert active is not None and old.feature_weights is not None
        given = features.expand(active, 0)
        if len(given) != len(old.features.active) or not np.allclose(
            given[old.features.active], old.feature_weights, 1e-12, 0
        ):
            raise InputError("--feature-weights conflicts with the weights that the model has.")


def update(data: Any, model: Any, options: Options) -> Summary:
    with Job("update", options) as job:
        destination = job.claim(model, data)
        old = None
        if destination.existing:
            old = Result(destination.location, destination.existing).fitted(with_moments=True)
            job.options = inherit(options, old)
        dataset = inputs.open_input(job, data, old)
        if not dataset.is_stored:
            raise InputError(
                "update needs a path or URL, to tell new rows from old. "
                "For objects, use PCA.partial_fit."
            )
        job.keep_apart(destination.location, dataset)
        lineage = (old and old.lineage) or digest(str(destination.location))
        scores = ScoresOutput.claim(job, lineage, data, dataset, destination.location)
        job.start(dataset)
        dataset = weights.with_sample_weights(job, dataset)
        if old is None:
            facts = _first_night(job, dataset, destination, scores, lineage)
        else:
            _check_feature_weights(job, dataset, old)
            asked = (
                options.n_components
                if "n_components" in options.given
                else old.settings["n_components"]
            )
            old = replace(
                old, lineage=lineage, settings={**job.options.settings(), "n_components": asked}
            )
            facts = _later_night(job, dataset, destination, scores, old)
    facts = job.finished(facts)
    if facts.get("gate"):
        advice = "Old rows have changed. Restore them, or take the new values with --accept."
        if files := facts["held_files"]:
            advice = (
                f"The held rows are in {some_of(files)}.\n"
                "Fold them in with --accept, or drop them all with --skip."
            )
        raise GateError(f"{facts['gate']}. The model stays as it was.\n{advice}", facts)
    return facts


def _first_night(
    job: Job, dataset: Dataset, destination: Destination, scores: ScoresOutput | None, lineage: str
) -> Summary:
    states = [state(source) for source in dataset.sources]
    cleaning = Cleaning(*weights.choose_features(job, dataset))
    planned = fitting.PlannedFit(job, dataset, cleaning, growing=True, scored=bool(scores))
    fit, dataset = planned.run(destination)
    fitted, ledger = fit.fitted, fit.fitted.ledger
    assert ledger is not None
    sources = {
        name: replace(seen, state=known)
        for (name, seen), known in zip(ledger.sources.items(), states, strict=True)
    }
    history = history_with(fitted, time.time(), fitted.model.count, fitted.model.count)
    fitted = replace(
        fitted, ledger=replace(ledger, sources=sources), lineage=lineage, history=history
    )
    facts = {**summary.of_fit(job, dataset, fit), "rows_added": fitted.model.count, "updated": True}
    if scores:
        written = scoring.score_rows(
            job, dataset, replace(fitted, ledger=None), scores.begin(), True, scores.PASSES
        )
        facts |= summary.of_outliers(written.scored)
        scores.publish(written.writer, {**facts, **summary.of_scores(written.scored)}, dataset)
    job.publish(destination, ResultWriter(destination.stage, fitted), facts, dataset)
    Hold.clear(destination.location)
    return facts


def _changes(job: Job, dataset: Dataset, old: Fitted) -> Changes:
    if old.ledger is None:
        raise InputError(
            "this result was written by transform or reconstruct, which keep no record of the "
            "fitted rows.\nUpdate the model that it was made with."
        )
    old.features.columns_in(dataset.schema, dataset.name)
    changes = Changes.find(old.ledger, dataset, job.options.window)
    if changes.rewritten or job.options.scores is not None or job.options.refit:
        changes = changes.with_counts(job.scanner.counted(changes.dataset))
    if changes.vanished and not (job.options.keep_vanished or job.options.refit):
        raise changes.refuse_vanished()
    if job.options.keep_vanished and changes.rewritten & {r.source for r in changes.vanished}:
        job.remarks.append(
            "In a store that lost chunks, the old rows left were taken as unchanged."
        )
    return changes


def _later_night(
    job: Job, dataset: Dataset, destination: Destination, scores: ScoresOutput | None, old: Fitted
) -> Summary:
    options = job.options
    changes, hold = _changes(job, dataset, old), Hold.load(destination.location, old)
    hold = hold and hold.within(dataset)
    facts: Summary = {}
    if hold and (options.accept or options.skip):
        # The decision covers the held rows; any later ones still meet the gates.
        night = Night(job, destination, old, changes, hold.rows)
        facts = night.pass_over() if options.skip else night.fold_in(None)
        old, hold = night.publish(facts), None
        Hold.clear(destination.location)
        job.options = replace(options, refit=False, n_components=old.model.n_components)
        changes = _changes(job, dataset, old)
    elif options.accept or options.skip:
        job.remarks.append("No gate was holding any rows, so there was nothing to decide.")
    night = Night(job, destination, old, changes)
    if night.has_nothing_to_do():
        return facts or night.unchanged()
    earlier, facts = facts, night.fold_in(scores)
    added = earlier.get("rows_added", 0)
    reason = gate_reason(job.options, facts, hold)
    if reason and (night.new_rows or night.changes.rewritten):
        Hold.of(old, job.options, night.new_rows, night.seen, reason, hold).save(
            destination.location
        )
        held = {
            "gate": reason,
            "held_rows": sum(rows.stop - rows.start for rows in night.new_rows),
            "held_files": list(dict.fromkeys(rows.source for rows in night.new_rows)),
            "updated": False,
        }
        return {**facts, **summary.of_model(old), **held, "rows_added": added}
    if not night.is_idle:
        night.publish(facts)
    Hold.clear(destination.location)
    return {**earlier, **facts, "rows_added": added + facts["rows_added"]}
