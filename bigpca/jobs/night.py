"""One night's work on a model that exists."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.engine import planner
from bigpca.engine.feed import Tally
from bigpca.engine.row_folds import Scored
from bigpca.errors import InputError
from bigpca.jobs import fitting, folding, inputs, passes, routes, scoring, summary
from bigpca.jobs.changes import Changes, joined, spans_of, within_window
from bigpca.jobs.folding import Read
from bigpca.jobs.job import Job
from bigpca.jobs.nightly_scores import ScoresOutput
from bigpca.jobs.summary import Summary
from bigpca.linalg.moments import Moments
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.monitoring import drift
from bigpca.readers.dataset import Span
from bigpca.results.destination import Destination
from bigpca.results.layout import ResultWriter
from bigpca.results.record import HISTORY_FIELDS, HISTORY_LENGTH, Fitted, Ledger, Rows, Segment


def history_with(fitted: Fitted, *values: float | None) -> np.ndarray:
    row = np.full(len(HISTORY_FIELDS), np.nan)
    row[: len(values)] = np.array(values, float)
    return np.vstack([fitted.history, row])[-HISTORY_LENGTH:]


class Night:
    """`limit` restricts the new rows to those that a gate held."""

    def __init__(
        self,
        job: Job,
        destination: Destination,
        old: Fitted,
        changes: Changes,
        limit: tuple[Rows, ...] | None = None,
    ) -> None:
        self.job, self.destination, self.old, self.changes = job, destination, old, changes
        self.dataset, self.next, self._limit = changes.dataset, old, limit
        self.spans = (
            changes.new if limit is None else _within(changes.new, spans_of(limit, self.dataset))
        )
        self.segments = changes.segments(job.options.keep_vanished, job.options.refit)
        self.new_rows: tuple[Rows, ...] = ()
        self.is_idle = False  # a file that might have grown had no new rows after all
        self._heads: dict[int, str] = {}
        self._skipping = False
        self._rescored = Scored()  # old rows that changed, under the old model

    def _old_rows_stand(self) -> bool:
        options, changes = self.job.options, self.changes
        same_k = options.n_components == self.old.model.n_components
        return same_k and not (changes.rewritten or changes.vanished or options.refit)

    def has_nothing_to_do(self) -> bool:
        return not any(span.length != 0 for span in self.spans) and self._old_rows_stand()

    def unchanged(self) -> Summary:
        self.job.remarks.append("There are no new rows, so nothing was touched.")
        return {**summary.of_model(self.old), "rows_added": 0, "updated": False}

    def _begin(self) -> None:
        self.seen = self.changes.stamped(self._limit)
        stamps = [seen.stamp for seen in self.seen.values()]
        options = self.job.options
        choices = [
            options.refit,
            options.keep_vanished,
            self._skipping,
            str(options.scores),
            self.spans,
        ]
        identity = inputs.identity(self.dataset, stamps)
        self.job.begin(self.destination, self.job.key_for(identity, self.old.model_id, choices))

    def pass_over(self) -> Summary:
        """Mark the new rows as seen, and leave them out of the model."""
        if self.changes.rewritten and not self.spans:
            raise InputError(
                "the held rows replaced old ones, so they cannot be skipped.\n"
                "Restore the old rows, or take the new ones with --accept."
            )
        self.dataset = self.job.scanner.counted(self.dataset)
        self._skipping, skipped = True, self.dataset.only(self.spans).n_rows
        self.spans = ()
        return {**self.fold_in(None), "rows_skipped": skipped}

    def fold_in(self, scores: ScoresOutput | None) -> Summary:
        """Work out the next model. Only the scores are published."""
        job, old = self.job, self.old
        self._route = self._plan()
        stale = [
            rows for segment in self.segments if segment.moments is None for rows in segment.rows
        ]
        passes.check_absence(job, self.dataset.only([*self.spans, *spans_of(stale, self.dataset)]))
        self._begin()
        self._route = job.scanner.once("route", lambda: self._route)
        new, writer = self._read_new(scores)
        if not self.new_rows and self._old_rows_stand() and not self._skipping:
            self.is_idle = True
            return self.unchanged()
        facts = summary.of_reading(job, self.dataset, old, new.tally)
        scored = new.scored or Scored()
        if scores and writer:
            scores.publish(
                writer,
                {**summary.of_model(old), **summary.of_scores(scored), **facts},
                self.dataset,
            )
        with passes.naming_cells(job, self.dataset, old.settings["missing"]):
            self._advance(new)
        facts |= {
            "rows_added": new.tally.rows - facts["skipped_rows"],
            "updated": True,
            "solver_reason": self._route.reason,
        }
        if scored.count:
            facts |= summary.of_outliers(scored)
        if self._rescored.count:
            facts["reread_outlier_fraction"] = self._rescored.outliers / self._rescored.count
        if scored.count or self.changes.rewritten:
            facts["drift"] = self._drift(scored)
        return {**summary.of_model(self.next), **facts}

    def _plan(self) -> planner.Route:
        job, old = self.job, self.old
        solver = (
            "scatter"
            if all(segment.moments for segment in self.segments) and old.solver == "scatter"
            else job.options.solver
        )
        if solver != "scatter":
            self.dataset = fitting.count_if_wide(job, self.dataset)
        problem = passes.planned_problem(
            job,
            self.dataset,
            old.features,
            bool(old.preparation(self.dataset.schema, "").steps),
        )
        plan = planner.plan_fit(problem, job.resources, job.options.n_components, solver, True)
        if solver == job.options.solver:
            return plan.route
        return replace(plan.route, reason="the new rows join the stored scatter matrix")

    def _rows(self, spans: Any, name: str) -> routes.Rows:
        dataset = passes.relayout(self.job, self.dataset.only(spans))
        return folding.model_rows(self.job, dataset, self.old, self._route, name)

    def _read_new(self, scores: ScoresOutput | None) -> tuple[Read, ResultWriter | None]:
        """One pass scores the new rows by the old model and takes their moments."""
        if not self.spans:
            return Read(Tally(), None, None), None
        job, rows, writer = self.job, self._rows(self.spans, ScoresOutput.PASSES), None
        with_moments = self._route.solver == "scatter"
        schedule = folding.reading_schedule(rows, self.old.model.n_components, with_moments)
        if scores:
            stage = scores.begin()
            schedule = scoring.aligned(job, ScoresOutput.PASSES, rows.dataset, schedule)
            writer = scoring.result_writer(
                stage, replace(self.old, ledger=None), rows.dataset, schedule.task_rows
            )
        fold = scoring.score_fold(job, rows.dataset, self.old, writer, numbered=bool(writer))
        new = folding.read(rows, schedule, fold, with_moments)
        self.dataset = self.dataset.with_lengths(dict(new.tally.lengths))
        self.new_rows = fitting.named_rows(self.dataset.only(self.spans))
        self._heads = dict(new.tally.heads)
        return new, writer

    def _advance(self, new: Read) -> None:
        job, old, window = self.job, self.old, self.job.options.window
        kept = within_window(self.segments, window if new.scored and new.scored.weight else None)
        added = [Segment(self.new_rows, new.moments)] if self.new_rows else []
        if self._route.solver == "scatter":
            self.segments, reads = self._reread(kept, lambda moments: moments is None)
            self.segments = _with_moments([*self.segments, *added])
            pairs, moments = self._solve(reads)
            reads.append(new)
        else:
            self.segments = [Segment(segment.rows, None) for segment in (*kept, *added)]
            route = routes.by_gram if self._route.solver == "gram" else routes.by_krylov
            solution = route(self._all_rows(), old.scaling)
            pairs, moments = solution.pairs, solution.moments
            reads = [Read(solution.tally, moments, solution.sample)]
            job.remarks.append("No moments fit in the model, so all its rows were read again.")
        if not window:
            rows = joined(rows for segment in self.segments for rows in segment.rows)
            whole = moments if moments.scatter.ndim == 2 else None
            self.segments = [Segment(rows, whole, any(segment.lost for segment in self.segments))]
        model = folding.new_model(old, pairs, moments)
        unread = moments.weight - sum(one.moments.weight for one in reads if one.moments)
        tails = folding.measured_tails(
            model, reads, job.options.alpha, fitting.projection_arithmetic(job, self.dataset, model)
        )
        limits = folding.next_limits(
            old.limits, model, old.model, tails, unread * (unread > 1e-9 * moments.weight)
        )
        self.next = replace(
            folding.successor(old, model, limits, moments), solver=self._route.solver
        )

    def _all_rows(self) -> routes.Rows:
        rows = joined(rows for segment in self.segments for rows in segment.rows)
        return self._rows(spans_of(rows, self.dataset), "refitting")

    def _reread(self, segments: list[Segment], wanted: Any) -> tuple[list[Segment], list[Read]]:
        out, reads = [], []
        for number, segment in enumerate(segments):
            if wanted(segment.moments):
                rows = self._rows(
                    spans_of(segment.rows, self.dataset), f"reading old rows {number}"
                )
                changed = self.changes.rewritten & {item.source for item in segment.rows}
                fold = scoring.score_fold(self.job, rows.dataset, self.old, None, False)
                schedule = folding.reading_schedule(rows, self.old.model.n_components, True)
                reads.append(folding.read(rows, schedule, fold if changed else None))
                self._rescored = self._rescored.merge(reads[-1].scored or Scored())
                segment = replace(segment, moments=reads[-1].moments)
                self._heads |= dict(reads[-1].tally.heads)
                why = "it was asked for" if self.job.options.refit else "their moments fell short"
                why = f"those of {min(changed)} have changed" if changed else why
                self.job.remarks.append(f"Old rows were read again: {why}.")
            out.append(segment)
        return out, reads

    def _solve(self, reads: list[Read]) -> tuple[Eigenpairs, Moments]:
        job, old, k = self.job, self.old, self.job.options.n_components
        moments = folding.total_moments(self.segments)
        routes.check_size(moments.count, moments.weight, len(moments.origin), k, job.options.ddof)
        if any(segment.lost for segment in self.segments):
            return folding.solve_stored(job, old, moments, k, strict=True), moments
        everything = folding.model_rows(job, self.dataset, old, self._route, "refitting")
        covariance = old.scaling.covariance(moments)
        pairs = routes.solve(everything, covariance)
        if covariance.shortfall(pairs, everything.tolerance) is None:
            return pairs, moments
        if moments.is_float32:  # stored in float64 from now on, so that this happens once
            self.segments, again = self._reread(self.segments, lambda stored: stored.is_float32)
            reads += again
            moments = folding.total_moments(self.segments)
        return routes.to_tolerance(self._all_rows(), moments, old.scaling)

    def _drift(self, scored: Scored) -> Summary:
        before, after = self.old.model, self.next.model
        angles = drift.principal_angles(before, after)
        found = {
            "max_principal_angle": float(angles.max(initial=0)),
            "mean_principal_angle": float(angles.sum() / (len(angles) or 1)),
            "mean_shift": drift.mean_shift(before, after),
            "new_rows_error": scored.error / (scored.weight or 1),
            "expected_error": float(before.mean_errors[before.n_components]),
        }
        share = scored.outliers / (scored.count or 1)
        history = history_with(
            self.old, time.time(), scored.count, after.count, *found.values(), share
        )
        self.next = replace(self.next, history=history)
        return {**found, "principal_angles": angles.tolist()}

    def _ledger(self) -> Ledger:
        entries = dict(self.seen)
        for number, source in enumerate(self.dataset.sources):
            name = str(source.location)
            if name in entries:
                seen = entries[name]
                length = seen.n_rows if seen.n_rows >= 0 else self.dataset.lengths[number] or 0
                entries[name] = replace(
                    seen, n_rows=length, head=self._heads.get(number, seen.head)
                )
        # A source that is gone matters only while the model may hold its rows.
        remember = any(segment.lost for segment in self.segments)
        return Ledger(
            tuple(self.segments), {n: s for n, s in entries.items() if remember or not s.gone}
        )

    def publish(self, facts: Summary) -> Fitted:
        job, destination = self.job, self.destination
        fitted = replace(self.next, ledger=self._ledger())
        writer = ResultWriter(destination.stage, fitted)
        if destination.existing and destination.existing["attributes"]["samples"]:
            job.remarks.append(
                "MODEL also holds scores, so every row was scored again. A model from fit or "
                "update is quicker to keep up to date."
            )
            writer = scoring.score_rows(
                job, passes.relayout(job, self.dataset), fitted, destination.stage
            ).writer
        job.publish(destination, writer, facts, self.dataset)
        return fitted


def _with_moments(segments: list[Segment]) -> list[Segment]:
    """Rows that were all blank join another segment, so that they count if they are filled in."""
    blank = [rows for segment in segments if segment.moments is None for rows in segment.rows]
    kept = [segment for segment in segments if segment.moments]
    return [*kept[:-1], *(replace(last, rows=joined([*last.rows, *blank])) for last in kept[-1:])]


def _within(spans: tuple[Span, ...], bounds: list[Span]) -> tuple[Span, ...]:
    stops = {bound.source: bound.stop or 0 for bound in bounds}
    clipped = (
        span._replace(
            stop=min(stops[span.source], stops[span.source] if span.stop is None else span.stop)
        )
        for span in spans
        if span.source in stops
    )
    return tuple(span for span in clipped if (span.length or 0) > 0)
