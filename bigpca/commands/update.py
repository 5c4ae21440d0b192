"""update: create the model, or fold in the rows that are new."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bigpca.commands import remarks, summary
from bigpca.commands.call import Call, open_output
from bigpca.commands.fitting import fit_key, fit_with_checkpoints
from bigpca.engine.executor import Executor
from bigpca.engine.rechunking import rechunked
from bigpca.errors import GateError, InputError
from bigpca.nightly.changes import Changes, files_digest
from bigpca.nightly.gates import holding, update_gates
from bigpca.nightly.held_rows import HeldRows, clear_hold, load_hold, save_hold
from bigpca.nightly.reading_rules import fitted_afresh, refuse_other_values
from bigpca.nightly.scores_output import begin_scores, refuse_other_results
from bigpca.nightly.step import UpdateOutcome, UpdateStep, take_step
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.history import UpdateRecord
from bigpca.pca.identity import digest
from bigpca.pca.inputs import open_input
from bigpca.pca.request import refuse_other_feature_weights, request_fit
from bigpca.pca.stored_options import adding_options
from bigpca.pca.weights import with_sample_weights
from bigpca.readers.dataset import Dataset
from bigpca.readers.repeats import refuse_repeated_rows
from bigpca.readers.text import some_of
from bigpca.results.overlap import refuse_overlap
from bigpca.results.result import Result
from bigpca.results.scores import SCORING_PASS, write_scores
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import UpdateSummary
from bigpca.types import Data, PathLike


def update(data: Data, path: PathLike, options: Options) -> UpdateSummary:
    call = Call.begin("update", options)
    with ExitStack() as stack:
        model, old = stack.enter_context(open_output(path, options, data)), None
        if model.existing:
            old = Result(model.location, model.existing).fitted(with_moments=True)
            old, options = _reconcile_options(old, options)
        dataset = open_input(data, options, old)
        if not dataset.is_stored:
            raise InputError(
                "update needs a path or URL, to tell new rows from old. "
                "For objects, use PCA.partial_fit."
            )
        refuse_overlap(model.location, [dataset], options)
        lineage = old.lineage if old and old.lineage else digest(str(model.location))
        scores = None
        if options.scores is not None:
            opened = open_output(options.scores, options, data, dataset, model.location)
            scores = stack.enter_context(opened)
            refuse_other_results(scores, lineage, options)
        job = _Update(call, model, scores, stack.enter_context(call.executor(options, dataset)))
        if old is None:
            result = job.create_model(dataset, options, lineage)
        else:
            result = job.update_model(dataset, options, replace(old, lineage=lineage))
    if "gate" in result:
        raise GateError(_alert(result), call.ended(result))
    return call.ended(result)


def _reconcile_options(old: FittedModel, given: Options) -> tuple[FittedModel, Options]:
    """The model with the options that it stores from now on, and those of this update."""
    options = adding_options(given, old)
    updated = old.with_options(options)
    # A fraction became a count on the first night, and stays one until it is itself changed.
    if options.n_components == old.options.n_components:
        options = replace(options, n_components=old.model.n_components)
    return updated, options


def _alert(result: UpdateSummary) -> str:
    advice = "Old rows have changed. Restore them, or take the new values with --accept."
    if files := result["held_files"]:
        advice = (
            f"The held rows are in {some_of(files)}.\n"
            "Fold them in with --accept, or drop them all with --skip."
        )
    return f"{result['gate']}. The model stays as it was.\n{advice}"


@dataclass(frozen=True)
class _Update:
    """The outputs of an update, and the order in which they are written."""

    call: Call
    model: OutputTransaction
    scores: OutputTransaction | None
    executor: Executor

    def create_model(self, dataset: Dataset, options: Options, lineage: str) -> UpdateSummary:
        call, executor = self.call, self.executor
        digests = {str(source.location): files_digest(source) for source in dataset.sources}
        will_score = self.scores is not None
        request = request_fit(dataset, options, executor, will_score=will_score, will_grow=True)
        fit = fit_with_checkpoints(call, request, fit_key(call, request), self.model, executor)
        ledger, count = fit.fitted.ledger, fit.fitted.model.count
        assert ledger is not None
        sources = {
            name: replace(s, files_digest=digests[name]) for name, s in ledger.sources.items()
        }
        fitted = replace(fit.fitted, ledger=replace(ledger, sources=sources), lineage=lineage)
        fitted = fitted.recording(UpdateRecord(time.time(), rows_added=count, n_samples=count))
        result: UpdateSummary = {**fit.summary, "rows_added": count, "updated": True}
        if self.scores:
            stage = begin_scores(self.scores, self.model, SCORING_PASS, executor)
            retained = fit.retained_bytes
            written = write_scores(
                fit.dataset,
                fitted,
                stage,
                options,
                executor,
                retained_bytes=retained,
                numbered=True,
            )
            result = {
                **result,
                **summary.of_outliers(written.totals),
                **call.summary(executor, result["remarks"]),
            }
            of_scores = {**result, **summary.of_scores(written.totals)}
            bare = replace(fitted, ledger=None)
            call.publish(self.scores, bare, of_scores, fit.dataset, written.arrays)
        call.publish(self.model, fitted, result, fit.dataset)
        clear_hold(self.model.location)
        return result

    def update_model(self, dataset: Dataset, options: Options, old: FittedModel) -> UpdateSummary:
        noted = list(remarks.on_input(dataset, options))
        dataset = with_sample_weights(dataset, options, self.executor)
        refuse_other_feature_weights(dataset, options, old)
        changes = self._changes(dataset, options, old)
        if options.keep_vanished and changes.rewritten & {rows.source for rows in changes.vanished}:
            noted.append("In a store that lost chunks, the old rows left were taken as unchanged.")
        held = load_hold(self.model.location, old)
        held = held.within(dataset) if held else None
        if changes.under_other_rules and options.refit:
            old = fitted_afresh(old, changes, options, self.executor)
        elif changes.under_other_rules:
            refuse_other_values(old, changes, options, self.executor)
        if not (options.accept or options.skip):
            return self._through_the_gates(UpdateStep.of(old, changes, options), held, noted)
        if held is None:
            noted.append("No gate was holding any rows, so there was nothing to decide.")
            return self._through_the_gates(UpdateStep.of(old, changes, options), None, noted)

        # The decision covers the held rows. Any later ones still meet the gates.
        old, decided = self._decide(UpdateStep.of(old, changes, options, only=held.rows), noted)
        options = replace(options, refit=False, n_components=old.model.n_components)
        step = UpdateStep.of(old, self._changes(dataset, options, old), options)
        return self._through_the_gates(step, None, decided["remarks"], decided)

    def _changes(self, dataset: Dataset, options: Options, old: FittedModel) -> Changes:
        if old.ledger is None:
            raise InputError(
                "this result was written by transform or reconstruct, which keep no record of the "
                "fitted rows.\nUpdate the model that it was made with."
            )
        old.check_features(dataset)
        changes = Changes.find(old.ledger, dataset, options.window)
        if changes.rewritten or self.scores or options.refit:
            changes = changes.with_counts(self.executor.counted(changes.dataset))
        if not options.refit:
            changes.refuse_rewritten_table()
        if changes.vanished and not (options.keep_vanished or options.refit):
            raise changes.vanished_error()
        refuse_repeated_rows(changes.dataset, among={span.source for span in changes.new})
        return changes

    def _decide(self, step: UpdateStep, noted: list[str]) -> tuple[FittedModel, UpdateSummary]:
        """Accept or skip the held rows, and publish the model."""
        held_rows, options = sum(span.length or 0 for span in step.new), step.options
        outcome = take_step(
            step.skipping() if options.skip else step, self.model, None, self.executor
        )
        fitted, result = step.old, self._unchanged(step.old, noted)
        if outcome:
            fitted, result = outcome.fitted, self._summary(outcome, step.old, noted)
            if options.skip:
                result["rows_skipped"] = held_rows
            result = self._publish_model(outcome, result, options)
        clear_hold(self.model.location)
        return fitted, result

    def _through_the_gates(
        self,
        step: UpdateStep,
        held: HeldRows | None,
        noted: list[str],
        decided: UpdateSummary | None = None,
    ) -> UpdateSummary:
        """Publish the new rows' scores, and then either the model or a hold."""
        old, options, location = step.old, step.options, self.model.location
        outcome = take_step(step, self.model, self.scores, self.executor)
        if outcome is None:
            clear_hold(location)
            return decided or self._unchanged(old, noted)
        result = self._summary(outcome, old, noted)
        if self.scores and outcome.score_arrays:
            self._publish_scores(self.scores, outcome, old, result)
        rows_decided = decided["rows_added"] if decided else 0

        reason = update_gates(result, options, held)
        if reason and (outcome.new_rows or step.changes.rewritten):
            save_hold(location, old, holding(outcome, reason, options, held))
            return {
                **result,
                **summary.of_model(old),
                "gate": reason,
                "held_rows": sum(rows.stop - rows.start for rows in outcome.new_rows),
                "held_files": list(dict.fromkeys(rows.source for rows in outcome.new_rows)),
                "rows_added": rows_decided,
                "updated": False,
            }
        result = self._publish_model(outcome, result, options)
        clear_hold(location)
        if decided:
            return {**decided, **result, "rows_added": rows_decided + result["rows_added"]}
        return result

    def _unchanged(self, old: FittedModel, noted: list[str]) -> UpdateSummary:
        noted = [*noted, "There are no new rows, so nothing was touched."]
        return {
            **summary.of_model(old),
            "rows_added": 0,
            "updated": False,
            **self.call.summary(self.executor, noted),
        }

    def _summary(self, outcome: UpdateOutcome, old: FittedModel, noted: list[str]) -> UpdateSummary:
        reading = (outcome.dataset, old, outcome.counts, outcome.absent_chunks)
        of_reading = summary.of_reading(*reading)
        noted = [*noted, *remarks.on_reading(*reading), *outcome.remarks]
        result: UpdateSummary = {
            **summary.of_model(outcome.fitted),
            **of_reading,
            "rows_added": outcome.counts.rows - of_reading["skipped_rows"],
            "updated": True,
            "solver_reason": outcome.solver_reason,
            **self.call.summary(self.executor, noted),
        }
        if outcome.scored.count:
            result = {**result, **summary.of_outliers(outcome.scored)}
        if outcome.rescored.count:
            result["reread_outlier_fraction"] = outcome.rescored.outliers / outcome.rescored.count
        if outcome.drift:
            result["drift"] = outcome.drift
        return result

    def _publish_scores(
        self,
        scores: OutputTransaction,
        outcome: UpdateOutcome,
        old: FittedModel,
        result: UpdateSummary,
    ) -> None:
        of_scores = {
            **summary.of_model(old),
            **summary.of_scores(outcome.scored),
            **summary.of_reading(outcome.dataset, old, outcome.counts, outcome.absent_chunks),
            **self.call.summary(self.executor, result["remarks"]),
        }
        bare = replace(old, ledger=None)
        self.call.publish(scores, bare, of_scores, outcome.dataset, outcome.score_arrays)

    def _publish_model(
        self, outcome: UpdateOutcome, result: UpdateSummary, options: Options
    ) -> UpdateSummary:
        model, executor, rows = self.model, self.executor, None
        if model.existing and model.existing["attributes"]["samples"]:
            dataset = rechunked(outcome.dataset, executor)
            rows = write_scores(dataset, outcome.fitted, model.stage, options, executor).arrays
            remark = (
                "MODEL also holds scores, so every row was scored again. A model from fit or "
                "update is quicker to keep up to date."
            )
            result = {**result, **self.call.summary(executor, [*result["remarks"], remark])}
        self.call.publish(model, outcome.fitted, result, outcome.dataset, rows)
        return result
