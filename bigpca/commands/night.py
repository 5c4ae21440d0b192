"""An update of a model that exists: decisions on held rows first, and then the gates."""

from collections.abc import Sequence
from dataclasses import replace

from bigpca.commands import remarks
from bigpca.commands.call import now
from bigpca.commands.night_outputs import NightOutputs
from bigpca.errors import InputError
from bigpca.nightly.alerts import holding, tripped
from bigpca.nightly.baseline import lined_up
from bigpca.nightly.blank_features import features_to_take_in
from bigpca.nightly.changes import Changes
from bigpca.nightly.doubtful_moves import checked_changes
from bigpca.nightly.gates import changed_rows_gate, update_gates
from bigpca.nightly.held_rows import Choice, HeldRows, accepted_files, event_of, files_of
from bigpca.nightly.lookalikes import unrecognisable
from bigpca.nightly.mended_rows import with_mended_rows
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.reading_rules import fitted_afresh, refuse_other_values
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.step import take_step
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.flagged import flagged_spans
from bigpca.pca.ledger import RowRange, intersection, joined, ranges_of, without
from bigpca.pca.request import refuse_other_feature_weights
from bigpca.pca.weights import with_sample_weights
from bigpca.readers.dataset import Dataset
from bigpca.readers.repeats import refuse_repeated_rows
from bigpca.readers.text import some_of
from bigpca.summaries import Event, UpdateSummary


class Night:
    """It takes up to three steps, each of which may publish a model."""

    def __init__(
        self,
        outputs: NightOutputs,
        dataset: Dataset,
        old: FittedModel,
        baseline: FittedModel | None,
        options: Options,
    ) -> None:
        self._outputs, self._model, self._executor = outputs, outputs.model, outputs.executor
        self._old, self._baseline, self._options = old, baseline, options
        outputs.remarks += remarks.on_input(dataset, options)
        self._dataset = with_sample_weights(dataset, options, self._executor)
        refuse_other_feature_weights(self._dataset, options, old)
        self._began_with_hold = outputs.model.watch.held is not None
        self._changes: Changes | None = None  # since the model was last published

    def run(self) -> UpdateSummary:
        options, changes, noted = self._options, self._found_changes(), self._outputs.remarks
        if options.keep_vanished and changes.rewritten & {rows.source for rows in changes.vanished}:
            noted.append("In a store that lost chunks, the old rows left were taken as unchanged.")
        if options.keep_vanished and (names := unrecognisable(changes)):
            noted.append(
                f"The model has no digest of {some_of(names)}, and other files begin alike. "
                "Restore such a file only under its old name, or it may be counted again."
            )
        awakened: list[str] = []
        if options.refit:
            self._old = fitted_afresh(self._old, changes, options, self._executor)
        else:
            if changes.under_other_rules:
                refuse_other_values(self._old, changes, options, self._executor)
            awakened = features_to_take_in(self._old, changes, options, self._executor)

        held = self._model.watch.held
        held = held.within(changes) if held else None
        is_deciding = options.accept or options.skip
        if is_deciding and held is None:
            noted.append("No gate was holding any rows, so there was nothing to decide.")
        skipped = held.skipped if held else ()
        if held and held.replaced and (is_deciding or held.is_lifted_by(options)):
            held = self._without_replaced(held)
        if held and (choice := self._choice(held)):
            if alert := self._decide(held, choice):
                return alert
            held = None
        # A decision covers the held rows. Any later ones still meet the gates.
        step = self._step()
        if skipped:
            step = step.skipping(_whole_slabs(skipped, changes.dataset.schema.slab_rows))
        alert = self._through_the_gates(step, held, with_scores=True)
        if awakened and not alert:  # only now, so that the old model was the new rows' judge
            noted.append(f"The model now includes {some_of(awakened)}, blank until tonight.")
            self._options = replace(self._options, refit=True)
            changes = self._found_changes()
            self._old = fitted_afresh(self._old, changes, self._options, self._executor)
            alert = self._through_the_gates(self._step(), None, with_scores=False)
        return alert or self._outputs.summary(self._old)

    def _without_replaced(self, held: HeldRows) -> HeldRows:
        """No alert has told of their present rows. To learn those would not be to skip them."""
        what = "nothing was skipped" if self._options.skip else "they meet the gates again"
        self._outputs.remarks.append(
            f"The held rows of {some_of(held.replaced)} have been replaced, so {what}."
        )
        return held if self._options.skip else held.without_replaced()

    def _choice(self, held: HeldRows) -> Choice | None:
        """What is decided tonight, if the held rows are to be dealt with apart from later ones."""
        options = self._options
        if options.accept or (options.skip and not held.replaced):
            decisions = [e for e in self._model.watch.events if e["kind"] in ("accept", "skip")]
            return held.chosen_by(options, decisions[-1]["files"] if decisions else ())
        if held.is_lifted_by(options) and without(self._step().new_rows, held.rows):
            return Choice((), flagged=False, changes=bool(held.changed))
        if held.skipped and (held.is_loosened_by(options) or not held.waiting):
            return Choice((), flagged=False, changes=False)
        return None

    def _decide(self, held: HeldRows, choice: Choice) -> UpdateSummary | None:
        """Accept or skip the chosen rows, and judge the others again. An alert if those trip."""
        options, others = self._options, without(held.rows, choice.whole)
        events, skipped = [], held.skipped
        if choice.flagged and others:  # by the model that held them
            flagged = self._flagged(self._step().limited_to(others).skipping(skipped))
            events.append(event_of("skip" if options.skip else "accept", now(), flagged, "flagged"))
            if options.skip:
                skipped = joined([*skipped, *flagged])
        rest = replace(held, rows=others, skipped=skipped, changed=()) if others else None
        if (choice.whole or choice.changes) and (alert := self._decide_whole(choice, held, rest)):
            return alert
        if rest is None:
            return None
        step = self._step().limited_to(others).skipping(skipped)
        step = replace(step, accepts_flagged=choice.flagged and options.accept)
        return self._through_the_gates(step, rest, with_scores=False, events=events)

    def _decide_whole(
        self, choice: Choice, held: HeldRows, rest: HeldRows | None
    ) -> UpdateSummary | None:
        """An alert if old rows have changed, of which the user has not been told."""
        is_skip, step = self._options.skip, self._step().limited_to(choice.whole)
        if is_skip:
            step = step.skipping_all()
        else:
            is_told = choice.changes and held.covers(step.changes)
            step = replace(
                step.skipping(held.skipped), accepts_flagged=True, accepts_changes=is_told
            )
        outcome = take_step(step, self._model, None, self._executor)
        if outcome is None:
            return None
        result = self._outputs.step_summary(step, outcome)
        if is_skip and outcome.changed and (trip := update_gates(step, outcome, result)):
            raise InputError(
                f"old rows have changed too, and cannot be skipped: {trip.reason}.\n"
                "Restore them and skip again, or take all the rows with --accept."
            )
        if trip := changed_rows_gate(step, outcome):
            return self._alert(step, result, tripped(held, trip, step, outcome), [], is_news=True)
        rows = without(choice.whole, held.skipped)
        event = event_of("skip" if is_skip else "accept", now(), rows)
        self._go_on_from(self._outputs.publish_model(step, outcome, result, [event], rest))
        return None

    def _flagged(self, step: UpdateStep) -> tuple[RowRange, ...]:
        dataset = step.changes.dataset
        spans = flagged_spans(dataset.only(step.new), self._judges(), step.options, self._executor)
        return joined(ranges_of(dataset.only(spans)))

    def _through_the_gates(
        self,
        step: UpdateStep,
        held: HeldRows | None,
        with_scores: bool,
        events: list[Event] | None = None,
    ) -> UpdateSummary | None:
        """Publish the new rows' scores, and then either the model or a hold and its alert."""
        outputs, model, events = self._outputs, self._model, events or []
        if held and held.is_lifted_by(step.options):
            step = replace(step, accepts_flagged=True, accepts_changes=held.covers(step.changes))
        outcome = take_step(step, model, outputs.scores if with_scores else None, self._executor)
        if outcome is None:
            model.record(model.watch._replace(held=None))
            return None
        result = outputs.step_summary(step, outcome)
        is_released = held is None or step.only is not None or held.is_loosened_by(step.options)
        # Rows that are skipped in any case would only bring back an alert that has been dealt with.
        is_judged = not (held and intersection(held.skipped, outcome.new_rows))
        trip = update_gates(step, outcome, result) if is_judged else None
        hold = None
        if (trip or not is_released) and (outcome.new_rows or step.changes.rewritten):
            hold = holding(step, outcome, trip, held, now())
        outputs.publish_scores(step, outcome, hold)
        if hold is None:
            self._go_on_from(outputs.publish_model(step, outcome, result, events, None))
            return None
        if step.accepts_flagged:  # nothing was folded in
            events = []
        passes_now = is_judged and not trip and hold.is_from_gate and step.options.has_gate
        return self._alert(step, result, hold, events, is_news=bool(trip), passes_now=passes_now)

    def _alert(
        self,
        step: UpdateStep,
        result: UpdateSummary,
        hold: HeldRows,
        events: list[Event],
        *,
        is_news: bool,
        passes_now: bool = False,
    ) -> UpdateSummary:
        """Record the hold, and these events before it."""
        watch = self._model.watch
        if is_news and not _is_same_alert(hold, watch.held):
            events = [*events, event_of("alert", now(), hold.waiting, hold.reason)]
        self._model.record(watch._replace(held=hold).noting(*events))
        return self._outputs.alert_summary(step, result, hold, passes_now)

    def _step(self) -> UpdateStep:
        changes = self._found_changes()
        return UpdateStep.of(self._old, self._lined_up_baseline(), changes, self._options)

    def _lined_up_baseline(self) -> FittedModel | None:
        return self._baseline and lined_up(self._baseline, self._old, self._dataset)

    def _judges(self) -> list[FittedModel]:
        return [*filter(None, (self._old, self._lined_up_baseline()))]

    def _go_on_from(self, fitted: FittedModel) -> None:
        self._old, self._changes = fitted, None
        self._options = replace(self._options, refit=False, n_components=fitted.model.n_components)

    def _found_changes(self) -> Changes:
        if self._changes is None:
            self._changes = self._find_changes(self._dataset, self._options, self._old)
        return self._changes

    def _find_changes(self, dataset: Dataset, options: Options, old: FittedModel) -> Changes:
        if old.ledger is None:
            raise InputError(
                "this result was written by transform or reconstruct, which keep no record of the "
                "fitted rows.\nUpdate the model that it was made with."
            )
        old.check_features(dataset)
        held = self._model.watch.held
        names = list(sources_by_name(dataset))
        known_new = set(files_of(held.rows)) if held else accepted_files(names, options)
        changes = checked_changes(old, dataset, known_new, options, self._executor)
        if changes.rewritten or self._outputs.scores or options.refit or self._began_with_hold:
            changes = changes.with_counts(self._executor.counted(changes.dataset))
        if not options.refit:
            changes.refuse_rewritten_table()
        if changes.vanished and not (options.keep_vanished or options.refit):
            raise changes.vanished_error()
        refuse_repeated_rows(changes.dataset, among={span.source for span in changes.new})
        if changes.edited_skips:
            changes, remark = with_mended_rows(changes, self._judges(), options, self._executor)
            self._outputs.remarks.append(remark)
        return changes


def _whole_slabs(ranges: Sequence[RowRange], slab_rows: int) -> list[RowRange]:
    """Scores on a grid can lack a whole step of its first axis, but no single cell."""
    return [rows for rows in ranges if rows.start % slab_rows == rows.stop % slab_rows == 0]


def _is_same_alert(hold: HeldRows, earlier: HeldRows | None) -> bool:
    """A retry is no further alert."""
    return earlier is not None and (hold.waiting, hold.reason) == (earlier.waiting, earlier.reason)
