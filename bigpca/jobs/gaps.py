"""Solving around missing values, which only reading can find."""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.feed import BadCell, Feed
from bigpca.engine.folds import CensusFold, FirstRows
from bigpca.errors import InputError
from bigpca.jobs import passes, routes
from bigpca.jobs.job import Job
from bigpca.linalg.preparation import BadValue, Preparation
from bigpca.linalg.probe import probe_rows
from bigpca.linalg.spectrum import ComponentTarget
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.results.record import row_steps, scaling

PROBE_VALUES = 1 << 22


@dataclass(frozen=True)
class Cleaning:
    """What is known so far about the gaps in the data."""

    features: Features
    weights: np.ndarray | None  # of the active features
    blank: np.ndarray | None = None  # columns of the input that seem to be NaN in every row
    fill: np.ndarray | None = None
    first: tuple[int, int] | None = None  # the source and row at which they were seen to be
    surveyed: bool = False

    def preparation(self, job: Job) -> Preparation:
        steps, columns = row_steps(job.options.settings()), self.features.own_columns()
        return Preparation(steps, columns, self.blank, job.options.missing, self.fill)

    def masking(self, dropped: np.ndarray) -> "Cleaning":
        if dropped.all():
            raise InputError(
                "no column is left: every one has NaN. Try --missing drop-rows or mean."
            )
        weights = None if self.weights is None else self.weights[~dropped]
        return replace(self, features=self.features.masking(dropped), weights=weights)

    def guessing_from(self, first: FirstRows) -> "Cleaning":
        """Mask the columns that are NaN in the first rows. The pass checks that they stay so."""
        dropped, columns = np.isnan(first.rows).all(axis=0), self.features.own_columns()
        blank = np.flatnonzero(dropped) if columns is None else columns[dropped]
        guess = replace(self.masking(dropped), blank=blank) if len(blank) else self
        return replace(guess, first=(first.source, first.row))

    def surveying(self, job: Job, dataset: Dataset) -> "Cleaning":
        """Settle scattered gaps with a pass that looks for them."""
        feed = Feed(dataset, self.preparation(job), (CensusFold(),), keep_gaps=True)
        with passes.naming_cells(job, dataset):
            census = job.scanner.scan("finding gaps", feed, job.scanner.light_schedule(dataset))[1]
        needed = census.rows if job.options.missing == "drop-columns" else 1
        dropped = census.present < max(1, needed)
        fill = census.mean[~dropped] if job.options.missing == "mean" else None
        return replace(self.masking(dropped), fill=fill, surveyed=True)


def _first_rows(job: Job, rows: routes.Rows) -> FirstRows:
    wanted = (
        probe_rows(ComponentTarget(rows.n_components, 0)) if rows.route.solver == "scatter" else 1
    )
    count = max(1, min(wanted, PROBE_VALUES // rows.problem.width))
    with passes.naming_cells(job, rows.dataset):
        first = job.scanner.first_rows(rows.dataset, rows.preparation, count)
    if first is None:
        raise InputError(f"{rows.dataset.name} has no usable row: it is empty, or NaN throughout.")
    return first


def solve_around_gaps(
    job: Job, rows: routes.Rows, start: Cleaning
) -> tuple[routes.Solution, Cleaning]:
    """Clean data costs nothing extra: gaps are looked into only once a pass has met one."""
    entries, probed = job.scanner.journal.entries, None
    cleaning: Cleaning = entries.get("cleaning", start)
    unsettled = replace(rows, preparation=start.preparation(job))
    if (
        rows.route.solver == "scatter"
        and rows.wants_probe
        and not rows.probes_in_tasks
        and f"{rows.name}: precision" not in entries
    ):
        probed = _first_rows(job, unsettled)
        cleaning = cleaning if cleaning.first else start.guessing_from(probed)
    if job.options.missing == "drop-rows" and not (cleaning.first or cleaning.surveyed):
        # No gap stops such a pass, so a land mask would drop every row.
        cleaning = start.guessing_from(_first_rows(job, unsettled))
    while True:
        entries["cleaning"] = cleaning
        problem = rows.problem
        if cleaning.features is not start.features:
            problem = passes.problem_of(
                job, rows.dataset, cleaning.features, bool(unsettled.preparation.steps)
            )
        current = replace(rows, preparation=cleaning.preparation(job), problem=problem)
        scaled = scaling(job.options.settings(), cleaning.weights)
        try:
            if rows.route.solver != "scatter":
                route = routes.by_gram if rows.route.solver == "gram" else routes.by_krylov
                return route(current, scaled), cleaning
            first = None
            if probed:
                first = probed.rows[:, cleaning.features.active[start.features.active]]
                first = first[np.isfinite(first).all(axis=1)]
            return routes.by_scatter(current, scaled, first), cleaning
        except BadCell as bad:
            cleaning = _remedy(job, unsettled, start, cleaning, bad)
            job.scanner.forget(rows.name)


def _remedy(
    job: Job, rows: routes.Rows, start: Cleaning, tried: Cleaning, bad: BadCell
) -> Cleaning:
    if bad.cause.is_about_gaps and not tried.surveyed:
        if tried.first is None:
            guess = start.guessing_from(_first_rows(job, rows))
            if guess.blank is not None:
                return guess
        if job.options.missing != "error":
            return start.surveying(job, rows.dataset)
    if bad.cause.in_blank and tried.first:  # so the NaN in the first row was a gap after all
        bad = BadCell(tried.first[0], BadValue(tried.first[1], bad.cause.column, np.nan))
    raise passes.gap_error(job, bad, rows.dataset) from None
