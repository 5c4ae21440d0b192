"""The jobs behind the estimator, whose inputs and outputs are Python objects."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.engine import planner
from bigpca.engine.feed import BadCell, Feed
from bigpca.engine.folds import spread
from bigpca.engine.lazy import MapFold, lazy_rows
from bigpca.engine.scanner import AS_STORED
from bigpca.errors import InputError
from bigpca.jobs import explain, fitting, folding, inputs, scoring, summary
from bigpca.jobs.changes import joined, without
from bigpca.jobs.job import SMALL_VALUES, Job
from bigpca.jobs.summary import Summary
from bigpca.jobs.update import inherit
from bigpca.linalg.arithmetic import Arithmetic, float_type
from bigpca.linalg.limits import PendingLimits
from bigpca.linalg.model import Reconstruction
from bigpca.linalg.preparation import BadValue, Preparation
from bigpca.linalg.projection import Projector
from bigpca.linalg.sample import Sample, row_keys
from bigpca.linalg.scatter import DenseScatter
from bigpca.linalg.spectrum import Goal
from bigpca.options import Options
from bigpca.sources.dataset import Dataset
from bigpca.sources.features import Features
from bigpca.sources.schema import Schema
from bigpca.sources.source import Selection
from bigpca.store.layout import ResultWriter
from bigpca.store.record import Fitted, Ledger, Segment, scaling

LAZY_BLOCK_BYTES = 64 << 20
DIRECT_VALUES = 1 << 20
DIRECT_WIDTH = 256
DIRECT_OPTIONS = frozenset(("n_components", "standardize", "no_center", "whiten", "ddof", "alpha"))


def _fit_directly(rows: np.ndarray, options: Options) -> Fitted | None:
    """A small, clean matrix needs no plan and no pass. None leaves it to the general route."""
    (n, width), settings = rows.shape, options.settings()
    if not (options.n_components <= width < n and n > options.ddof and width <= DIRECT_WIDTH):
        return None
    sums, scaled = DenseScatter(width, Arithmetic()), scaling(settings, None)
    sums.add(rows)
    moments = sums.moments()
    if moments is None or not np.isfinite(moments.scatter.trace()):
        return None
    covariance = scaled.covariance(moments)
    pairs = covariance.solve(Goal(options.n_components, width))
    if covariance.shortfall(pairs, fitting.tolerance(rows.dtype)) is not None:
        return None
    model = fitting.build_model(pairs, covariance, options.ddof, rows.dtype, options.whiten)
    sample = Sample.empty(planner.SAMPLE_ROWS, n).add(row_keys(0, n), rows, None, np.asarray)
    limits = fitting.pending_limits(model, sample, options.alpha, Arithmetic())
    features = Features(Schema.plain(rows.dtype, width), np.ones(width, bool), None, width, "")
    ledger = Ledger((Segment((), moments, lost=True),), {})
    return Fitted(model, features, limits, settings, "scatter", ledger=ledger)


def fit(data: Any, options: Options, growing: bool = False) -> Fitted:
    """A `growing` model keeps float64 moments, and may begin with fewer rows than components."""
    small = type(data) is np.ndarray and data.ndim == 2 and data.size < DIRECT_VALUES
    if small and options.given <= DIRECT_OPTIONS and (fitted := _fit_directly(data, options)):
        return fitted
    with Job("fit", replace(options, solver="scatter") if growing else options) as job:
        job.allows_few_rows = growing
        dataset = inputs.open_input(job, data)
        chosen = inputs.choose_features(job, dataset)
        job.start(dataset)
        dataset = fitting.count_if_wide(job, inputs.with_sample_weights(job, dataset))
        plan, stamps = fitting.plan_fit(job, dataset, chosen[0]), inputs.stamps(dataset)
        inputs.check_absence(job, dataset)
        return fitting.fit_dataset(
            job, inputs.relayout(job, dataset), chosen, plan, stamps, growing
        ).fitted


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
        dataset = inputs.open_input(job, data)
        job.start(dataset)
        dataset = inputs.with_sample_weights(job, dataset)
        problem = inputs.planned(job, inputs.problem_of(job, dataset, old.features, True))
        route = planner.plan_fit(problem, job.resources, options.n_components, "scatter").route
        stamps = inputs.stamps(dataset)
        inputs.check_absence(job, dataset)
        rows = folding.model_rows(job, inputs.relayout(job, dataset), old, route, "adding")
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


@dataclass(frozen=True)
class Output:
    """One of a projection's outputs, as a function of prepared rows."""

    name: str  # scores, errors, t2, outlier or likelihood
    projector: Projector
    limits: Any = None

    def __call__(self, rows: Any) -> np.ndarray:
        found = self.projector.project(rows, with_errors=self.name not in ("scores", "t2"))
        if self.name == "likelihood":
            return self.projector.model.log_likelihood(found.errors, found.t2)
        if self.name == "outlier":
            return self.limits.exceeded(found.errors, found.t2)
        return getattr(found, self.name)


@dataclass(frozen=True)
class Expanded:
    reconstruction: Reconstruction
    features: Features

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.features.expand(self.reconstruction(scores))


class Applier:
    """Applies a model to data. It keeps what a call on a few rows should not have to set up."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._ready: dict[Any, tuple[Preparation, MapFold]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Applier, (self.fitted,)

    def _fold(self, name: str, job: Job, dataset: Dataset) -> MapFold:
        model = self.fitted.model
        scores, errors = scoring.output_dtypes(job, dataset, model.total_variance)
        arithmetic = fitting.projection_arithmetic(job, dataset, model)
        function = Output(
            name, Projector(model, arithmetic), self.fitted.limits if name == "outlier" else None
        )
        if name == "scores":
            return MapFold(function, np.empty((0, model.n_components), scores))
        return MapFold(function, np.empty(0, bool if name == "outlier" else errors))

    def few_rows(self, name: str, rows: np.ndarray, settings: Any) -> np.ndarray | None:
        """The outputs of a small, clean matrix like one that was met before; else None."""
        ready = self._ready.get((name, rows.dtype, rows.shape[1], settings))
        if ready is None or rows.size >= SMALL_VALUES:
            return None
        preparation, fold = ready
        try:
            prepared = preparation.apply(rows)
        except BadValue:
            return None
        return spread(
            fold.function(prepared.rows).astype(fold.empty.dtype, copy=False), prepared.kept
        )

    def apply(self, name: str, data: Any, options: Options, settings: Any = None) -> Any:
        with Job(name, options) as job:
            dataset = inputs.open_for_model(job, data, self.fitted)
            preparation = self.fitted.preparation(dataset.schema, dataset.name)
            fold = self._fold(name, job, dataset)
            if (
                type(data) is np.ndarray
                and data.ndim == 2
                and dataset.n_rows == len(data)
                and dataset.schema.n_features == data.shape[1]
                and not job.options.sample_dims
            ):
                self._ready[name, data.dtype, data.shape[1], settings] = (preparation, fold)
            return self._mapped(job, dataset, preparation, fold, self.fitted.model.n_components)

    def invert(self, scores: Any, options: Options) -> Any:
        model, features = self.fitted.model, self.fitted.features
        dataset = Dataset.open(scores, Selection(storage_options=options.storage_option or {}))
        if dataset.schema.n_features != model.n_components:
            raise InputError(
                f"the scores have {dataset.schema.n_features} columns, "
                f"for {model.n_components} components."
            )
        dtype = float_type(dataset.schema.dtype)
        function = Expanded(Reconstruction(model, dtype), features)
        with Job("inverse_transform", options) as job:
            fold = MapFold(function, np.empty((0, len(features.active)), dtype))
            return self._mapped(job, dataset, AS_STORED, fold, len(features.active))

    def _mapped(
        self, job: Job, dataset: Dataset, preparation: Preparation, fold: MapFold, width: int
    ) -> Any:
        output_bytes = 8 * width
        row_bytes = max(dataset.schema.row_bytes, output_bytes // 2)
        if not dataset.in_memory:
            inputs.check_absence(job, dataset)
            feed = Feed(dataset, preparation, (fold,), row_bytes=row_bytes)
            return lazy_rows(
                feed, max(1, LAZY_BLOCK_BYTES // row_bytes), inputs.gap_advice(preparation.missing)
            )
        out = np.empty((dataset.n_rows or 0, *fold.empty.shape[1:]), fold.empty.dtype)
        job.start(dataset)
        problem = planner.Problem.of(dataset, len(self.fitted.model.space.mean), copies=2)
        schedule = planner.plan_scoring(
            problem, job.resources, self.fitted.model.n_components, output_bytes
        )
        feed = Feed(dataset, preparation, (replace(fold, out=out),), row_bytes=row_bytes)
        try:
            job.scanner.scan(job.command, feed, schedule)
        except BadCell as bad:
            raise inputs.gap_error(job, bad, dataset, preparation.missing) from None
        return out
