"""`partial_fit`: batches are summed as they come, and the model is solved when it is wanted."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

from bigpca.commands.call import Call
from bigpca.engine import host
from bigpca.engine.batches import ScanCounts
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Stage
from bigpca.engine.planning.routes import Route
from bigpca.engine.rechunking import size_as_read
from bigpca.engine.reducers.sample import SampleReducer
from bigpca.errors import InputError
from bigpca.estimator.fitting import fit_data
from bigpca.linalg.arithmetic import no_float_warnings
from bigpca.monitoring.limits import PendingLimits
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.pca.add_rows import NextModelRows, add_rows
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import stamps_of
from bigpca.pca.inputs import open_input, refuse_unwritten_rows
from bigpca.pca.ledger import (
    Ledger,
    Segment,
    as_one_segment,
    ranges_of,
    rows_in,
    snapshots_of,
    total_moments,
    without,
)
from bigpca.pca.measure import (
    MeasuredRows,
    MeasuringPass,
    measure_rows,
    measuring_schedule,
    problem_for,
)
from bigpca.pca.plan import Workload, choose_plan
from bigpca.pca.stored_options import adding_options
from bigpca.pca.weights import with_sample_weights
from bigpca.readers.dataset import Dataset
from bigpca.readers.selecting.conditions import NothingSelected
from bigpca.types import Data

BATCH_PASS = MeasuringPass(Stage.JOB, "batch", label="adding rows")
NO_ROWS = Segment((), None)


@dataclass(frozen=True, kw_only=True)
class SummedBatches:
    """A model, and the moments and a sample of the rows that it has yet to be solved with."""

    old: FittedModel  # its ledger holds only the rows that the sample is not of
    added: Segment = NO_ROWS
    sample: RowSample | None = None
    options: Options  # of the latest batch
    may_use_lapack: bool = True
    keep_signs: bool = True

    @classmethod
    def first(cls, data: Data, options: Options) -> "SummedBatches":
        """The first batch settles the features. Its components are never seen."""
        fitted, _ = fit_data(data, options, is_first_batch=True)
        return replace(cls.onto(fitted, options), keep_signs=False)

    @classmethod
    def onto(cls, fitted: FittedModel, options: Options) -> "SummedBatches":
        """None yet. If the model still has a sample of its rows, that is carried on."""
        ledger, limits = fitted.ledger, fitted.control_limits
        if ledger is None or not ledger.has_moments:
            raise InputError(
                "this model holds no moments to add rows to. Begin with partial_fit, or fit with "
                "--solver scatter."
            )
        rows = as_one_segment(ledger.segments, total_moments(ledger.segments))
        if isinstance(limits, PendingLimits) and limits.sample:
            old = replace(fitted, ledger=Ledger((), ledger.sources))
            return cls(old=old, added=rows, sample=limits.sample, options=options)
        return cls(old=replace(fitted, ledger=Ledger((rows,), ledger.sources)), options=options)

    @property
    def _ledger(self) -> Ledger:
        assert self.old.ledger is not None
        return self.old.ledger

    @property
    def may_be_inaccurate(self) -> bool:
        """Whether solving may be refused, which float64 moments never are."""
        segments = (*self._ledger.segments, self.added)
        return any(segment.moments and segment.moments.is_float32 for segment in segments)

    def adding(self, data: Data, given: Options) -> "SummedBatches":
        """With one more batch. Whatever is wrong with it is an error now."""
        call, old, k = Call.begin("partial_fit", given), self.old, given.n_components
        # Each batch has weights of its own, or none.
        options = adding_options(replace(given, given=given.given - {"sample_weights"}), old)
        options = replace(options, n_components=k, sample_weights=given.sample_weights)
        try:
            dataset = open_input(data, options, old)
        except NothingSelected:  # it is passed over, as a file is
            return self
        with call.executor(options, dataset) as executor:
            dataset = with_sample_weights(dataset, options, executor)
            stamps = stamps_of(dataset)
            batch, route = self._measure(dataset, options, executor)

        dataset = dataset.with_lengths(dict(batch.counts.lengths))
        rows = ranges_of(dataset)
        # Reading the named rows again would not give these moments if any came twice, or with
        # other weights than the model's options say.
        came_twice = without(rows, rows_in([*self._ledger.segments, self.added])) != rows
        is_reweighted = options.as_stored().sample_weights != old.options.sample_weights
        is_lost = came_twice or is_reweighted or not dataset.is_stored
        parts = [self.added, Segment(rows, batch.moments, is_lost)]
        has_moments = any(part.moments for part in parts)
        with no_float_warnings():
            added = as_one_segment(parts, total_moments(parts) if has_moments else None)
            # Missing values in the next batch may need all the rows' means, but not their scatter.
            variances = total_moments(map(_with_variances_only, (*self._ledger.segments, added)))
        old.preprocessing.covariance(variances)  # refuses values whose squares overflow
        sources = {**self._ledger.sources, **snapshots_of(dataset, stamps, batch.counts)}
        old = replace(
            old,
            preprocessing=old.preprocessing.learning_from(variances),
            ledger=Ledger(self._ledger.segments, sources),
        )
        assert batch.sample is not None
        return replace(
            self,
            old=old,
            added=added,
            sample=self.sample.merge(batch.sample) if self.sample else batch.sample,
            options=given,
            may_use_lapack=route.may_use_lapack,
        )

    def _measure(
        self, dataset: Dataset, options: Options, executor: Executor
    ) -> tuple[MeasuredRows, Route]:
        old = self.old
        size = size_as_read(size_of(dataset, old.preprocessing), executor.resources)
        workload = Workload(size=size, n_components=options.n_components, solver=old.solver)
        route = choose_plan(workload, executor.resources).route
        refuse_unwritten_rows(dataset, options)
        problem = problem_for(dataset, old, route, options, executor)
        sampling = problem.sample_reducer()
        if self.sample and self.added.moments:  # no row is copied only to be thinned out
            empty = replace(sampling.empty, bound=min(sampling.empty.bound, self.sample.bound))
            sampling = SampleReducer(empty, rows_before=self.added.moments.count)
        schedule = measuring_schedule(problem, old, executor)
        return measure_rows(problem, schedule, BATCH_PASS, executor, sampling=sampling), route

    @cached_property
    def solved(self) -> FittedModel:
        """The exact model of all the rows."""
        old, k, threads = self.old, self.options.n_components, self.options.threads
        measured = MeasuredRows(counts=ScanCounts(), moments=self.added.moments, sample=self.sample)
        model_rows = NextModelRows(
            segments=[*self._ledger.segments, self.added], measured=[measured]
        )
        with host.blas_threads(threads) if threads else nullcontext():
            fitted = add_rows(
                old.with_options(replace(old.options, n_components=k)),
                model_rows,
                k,
                may_use_lapack=self.may_use_lapack,
                keep_signs=self.keep_signs,
                allow_tiny_components=True,
            )
        assert fitted.ledger is not None
        segments = fitted.ledger.segments  # made one, to take one place in a window
        whole = as_one_segment(segments, total_moments(segments))
        return replace(fitted, ledger=Ledger((whole,), fitted.ledger.sources))


def _with_variances_only(segment: Segment) -> Segment:
    moments = segment.moments
    return replace(segment, moments=moments and replace(moments, scatter=moments.diagonal))
