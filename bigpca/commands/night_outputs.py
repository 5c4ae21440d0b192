"""What an update of a model that exists puts out: scores, the next model, and one summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bigpca.commands import remarks, summary
from bigpca.commands.call import Call
from bigpca.engine.executor import Executor
from bigpca.engine.rechunking import rechunked
from bigpca.nightly.erosion import with_erosion
from bigpca.nightly.gates import gate_figures, require_limits
from bigpca.nightly.held_rows import HeldRows, count_of, files_of
from bigpca.nightly.held_stamps import held_stamp
from bigpca.nightly.hold_file import encode_ranges
from bigpca.nightly.model_output import ModelOutput
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.step import UpdateOutcome
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import joined
from bigpca.results import undo
from bigpca.results.format import SCORED_ROWS, UndoneRows
from bigpca.results.scores import write_scores
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import Event, UpdateSummary


@dataclass
class NightOutputs:
    call: Call
    model: ModelOutput
    scores: OutputTransaction | None
    executor: Executor
    stored: FittedModel  # as MODEL holds it now
    remarks: list[str] = field(default_factory=list)
    _published: UpdateSummary | None = None  # of tonight's steps so far

    def step_summary(self, step: UpdateStep, outcome: UpdateOutcome) -> UpdateSummary:
        reading = (outcome.dataset, step.old, outcome.counts, outcome.absent_chunks)
        of_reading = summary.of_reading(*reading)
        self.remarks += [*remarks.on_reading(*reading), *outcome.remarks]
        flags = " and ".join(step.old.preprocessing.learned_flags)
        if flags and step.baseline:
            self.remarks.append(f"{flags}: as first fitted, to match the baseline.")
        elif flags and not step.options.refit:
            self.remarks.append(f"{flags}: as first fitted. --refit learns anew.")
        result: UpdateSummary = {
            **summary.of_model(outcome.fitted),
            **of_reading,
            **gate_figures(step, outcome),
            "rows_added": outcome.counts.rows - of_reading["skipped_rows"],
            "updated": True,
            "solver_reason": outcome.solver_reason,
            **self.call.summary(self.executor, self.remarks),
        }
        if outcome.scored.count:
            result = {**result, **summary.of_outliers(outcome.scored)}
        if outcome.rescored.count:
            result["reread_outlier_fraction"] = outcome.rescored.outliers / outcome.rescored.count
        if outcome.drift:
            result["drift"] = outcome.drift
        if step.skipped:
            result["rows_skipped"] = count_of(step.skipped)
        return result

    def summary(self, fitted: FittedModel) -> UpdateSummary:
        """Of a night without an alert."""
        if self._published:
            return {**self._published, **self.call.summary(self.executor, self.remarks)}
        noted = [*self.remarks, "There are no new rows, so nothing was touched."]
        return {
            **summary.of_model(fitted),
            "rows_added": 0,
            "updated": False,
            **self.call.summary(self.executor, noted),
        }

    def alert_summary(
        self, step: UpdateStep, result: UpdateSummary, held: HeldRows, passes_now: bool
    ) -> UpdateSummary:
        alert: UpdateSummary = {
            **result,
            **summary.of_model(step.old),
            "gate": held.reason,
            "held_rows": count_of(held.waiting),
            "held_files": files_of(held.waiting),
            "changed_files": files_of(held.changed),
            "passes_now": passes_now,
            "rows_added": 0,
            "updated": False,
        }
        if held.trouble:
            alert["trouble"] = held.trouble
        return self._with_earlier_rows(alert)

    def _with_earlier_rows(self, result: UpdateSummary) -> UpdateSummary:
        """With the rows that tonight's earlier steps have added and skipped."""
        earlier, result = self._published, result.copy()
        if earlier:
            result["rows_added"] += earlier["rows_added"]
            if skipped := earlier.get("rows_skipped", 0) + result.get("rows_skipped", 0):
                result["rows_skipped"] = skipped
        return result

    def publish_scores(
        self, step: UpdateStep, outcome: UpdateOutcome, held: HeldRows | None
    ) -> None:
        if not (self.scores and outcome.score_arrays):
            return
        old = step.old
        of_scores = {
            **summary.of_model(old),
            **summary.of_scores(outcome.scored),
            **summary.of_reading(outcome.dataset, old, outcome.counts, outcome.absent_chunks),
            **self.call.summary(self.executor, self.remarks),
            SCORED_ROWS: encode_ranges(outcome.new_rows),
        }
        if held:
            of_scores |= {"gate": held.reason, "trouble": held.trouble}
        bare = replace(old, ledger=None)
        self.call.publish(self.scores, bare, of_scores, outcome.dataset, outcome.score_arrays)

    def publish_model(
        self,
        step: UpdateStep,
        outcome: UpdateOutcome,
        result: UpdateSummary,
        events: Sequence[Event],
        held: HeldRows | None,
    ) -> FittedModel:
        """`held` are the rows that are still held afterwards."""
        model, executor, rows = self.model, self.executor, None
        fitted = with_erosion(step, outcome)
        require_limits(fitted, step.options)  # or its stored gate would stop every later update
        if model.stored.attrs["samples"]:
            dataset = rechunked(outcome.dataset, executor)
            rows = write_scores(dataset, fitted, model.stage, step.options, executor).arrays
            self.remarks.append(
                "MODEL also holds scores, so every row was scored again. A model from fit or "
                "update is quicker to keep up to date."
            )
            result = {**result, **self.call.summary(executor, self.remarks)}
        undone = _undone_rows(step, outcome)
        model.watch = model.watch.noting(*events)
        model.keep(*undo.stage_points(model.stored, self.stored, fitted, undone, model.stage), held)
        self.call.publish(model, fitted, result, outcome.dataset, rows)
        self.stored = fitted
        self._published = {**(self._published or result), **self._with_earlier_rows(result)}
        return fitted


def _undone_rows(step: UpdateStep, outcome: UpdateOutcome) -> UndoneRows:
    """What a rollback of this step would have to hold."""
    rows, sources = joined([*outcome.new_rows, *step.skipped]), outcome.ledger.sources
    return UndoneRows(
        rows=encode_ranges(rows),
        skipped=encode_ranges(joined(step.skipped)),
        stamps={name: held_stamp(sources[name]) for name in files_of(rows)},
        has_changed_rows=bool(step.changes.rewritten),
    )
