"""The estimator's methods that make or store a model."""

from dataclasses import replace
from functools import partial

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.engine.journal import Stage
from bigpca.engine.rechunking import rechunked, size_as_read
from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.pca.add_rows import NextModelRows, add_rows
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import job_key, stamps_of
from bigpca.pca.inputs import open_for_fitting, open_input, refuse_unwritten_rows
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
from bigpca.pca.measure import MeasuringPass, measure_rows, measuring_schedule, problem_for
from bigpca.pca.plan import Workload, choose_plan
from bigpca.pca.precision import projection_arithmetic
from bigpca.pca.request import request_fit
from bigpca.pca.stored_options import adding_options
from bigpca.pca.weights import with_sample_weights
from bigpca.summaries import StoreSummary
from bigpca.types import Data, PathLike

BATCH_PASS = MeasuringPass(Stage.JOB, "batch", label="adding rows")


def fit_data(data: Data, options: Options, is_first_batch: bool = False) -> FittedModel:
    """The first batch of `partial_fit` keeps float64 moments, and may have fewer rows than k."""
    call = Call.begin("fit", options)
    if is_first_batch:
        options = replace(options, solver="scatter")
    dataset = open_for_fitting(data, options)
    with call.executor(options, dataset) as executor:
        request = request_fit(
            dataset, options, executor, will_grow=is_first_batch, is_first_batch=is_first_batch
        )
        refuse_unwritten_rows(request.dataset, options)
        request = replace(request, dataset=rechunked(request.dataset, executor))
        return fit(request, executor).fitted


def add_batch(old: FittedModel, data: Data, given: Options) -> FittedModel:
    """The exact model of the old model's rows and these."""
    if old.ledger is None or not old.ledger.has_moments:
        raise InputError(
            "this model holds no moments to add rows to. Begin with partial_fit, or fit with "
            "--solver scatter."
        )
    call, k = Call.begin("partial_fit", given), given.n_components
    # Each batch has weights of its own, or none.
    options = adding_options(replace(given, given=given.given - {"sample_weights"}), old)
    options = replace(options, n_components=k, sample_weights=given.sample_weights)
    dataset = open_input(data, options, old)
    with call.executor(options, dataset) as executor:
        dataset = with_sample_weights(dataset, options, executor)
        size = size_as_read(size_of(dataset, old.preprocessing), executor.resources)
        workload = Workload(size=size, n_components=k, solver=old.solver)
        route = choose_plan(workload, executor.resources).route
        stamps = stamps_of(dataset)
        refuse_unwritten_rows(dataset, options)
        problem = problem_for(dataset, old, route, options, executor)
        batch = measure_rows(
            problem, measuring_schedule(problem, old, executor), BATCH_PASS, executor
        )

        dataset = dataset.with_lengths(dict(batch.counts.lengths))
        rows = ranges_of(dataset)
        # Reading the named rows again would not give these moments if any came twice, or with
        # other weights than the model's options say.
        came_twice = without(rows, rows_in(old.ledger.segments)) != rows
        is_reweighted = options.as_stored().sample_weights != old.options.sample_weights
        is_lost = came_twice or is_reweighted or not dataset.is_stored
        segments = [*old.ledger.segments, Segment(rows, batch.moments, is_lost)]
        sources = {**old.ledger.sources, **snapshots_of(dataset, stamps, batch.counts)}
        model_rows = NextModelRows(
            segments=[as_one_segment(segments, total_moments(segments))],
            measured=[batch],
            arithmetic_for=partial(projection_arithmetic, dataset, options=options),
        )
        base = old.with_options(replace(old.options, n_components=k))
        return add_rows(
            replace(base, ledger=Ledger((), sources)),
            model_rows,
            k,
            may_use_lapack=route.may_use_lapack,
            allow_tiny_components=True,
        )


def save(fitted: FittedModel, path: PathLike, options: Options) -> None:
    call = Call.begin("save", options)
    with open_output(path, options) as output, call.executor(options) as executor:
        key = job_key(call.command, options, fitted.model_id)
        if not call.summary_if_done(StoreSummary, output, key, options, executor):
            output.begin(key, options)
            call.publish(output, fitted, {**summary.of_model(fitted), **call.summary(executor)})
