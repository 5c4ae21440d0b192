"""Fitting a model. Every command, and the estimator on data of any size, comes through `fit`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.routes import Route
from bigpca.engine.progress import log
from bigpca.engine.rechunking import rechunked
from bigpca.errors import BudgetError
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.pca.column_pass import first_pass_by_columns
from bigpca.pca.control_limits import pending_limits
from bigpca.pca.eigenproblem import check_enough_rows
from bigpca.pca.fitted import FittedModel, build_model
from bigpca.pca.iterative_fill import until_fill_settles
from bigpca.pca.known_projections import KnownProjections
from bigpca.pca.ledger import Ledger, Segment, ranges_of, snapshots_of
from bigpca.pca.missing_values import first_pass_around_missing_values
from bigpca.pca.outcome import FitOutcome
from bigpca.pca.plan import Plan, choose_plan, plan_route
from bigpca.pca.request import FitRequest
from bigpca.pca.solvers.solver import FirstPass, RouteFailed
from bigpca.pca.step_passes import LEARNED, with_learned_steps
from bigpca.readers.repeats import refuse_repeated_table_rows
from bigpca.steps.preprocessing import Preprocessing

ROUTE = Key[Route](Stage.FIT, "route")


def fit(request: FitRequest, executor: Executor) -> FitOutcome:
    """Exact PCA in four steps: plan, moments, eigensolve, model. Any steps learn before those."""
    if request.options.missing == "iterative":
        return until_fill_settles(_fit_once, request, executor)
    return _fit_once(request, executor)


def _fit_once(request: FitRequest, executor: Executor) -> FitOutcome:
    request = with_learned_steps(request, executor)
    failed_routes: tuple[Route, ...] = ()
    while True:
        plan = plan_fit(request, executor, failed_routes)
        log.info(f"solver {plan.solver.name}: {plan.route.reason}")
        executor.reads_again |= len(plan.passes) > 1
        try:
            outcome = _fit_as_planned(plan, request, executor)
            executor.journal.discard(LEARNED)
            return outcome
        except RouteFailed as failure:  # which is rare: the plan was made from metadata alone
            failed_routes += (plan.route._replace(reason=str(failure)),)
            executor.journal.discard_stage(Stage.FIT)


def _fit_as_planned(plan: Plan, request: FitRequest, executor: Executor) -> FitOutcome:
    # One pass over the rows gives their mean and scatter.
    first, preprocessing = _first_pass(request, plan, executor)
    moments, times = first.moments, first.counts.time_ranges
    refuse_repeated_table_rows(first.problem.rows.dataset, times, among=times)
    if not request.is_first_batch:
        check_enough_rows(moments.count, moments.weight, len(moments.origin), request.options)

    # Usually `ScatterSolver.eigensolve`, on the driver alone. The others take further passes.
    pairs, covariance = plan.solver.eigensolve(first, executor)

    model = build_model(pairs, covariance, preprocessing)
    outcome = _outcome(model, covariance, preprocessing, first, plan, request)
    known = KnownProjections.of(pairs, model, first.outline, request.dataset)
    return replace(outcome, known_projections=known)


def plan_fit(request: FitRequest, executor: Executor, failed_routes: tuple[Route, ...]) -> Plan:
    """From metadata alone. A resumed job keeps its route, if the budget still allows that."""
    journal, resources = executor.journal, executor.resources
    workload = replace(request.workload(resources), failed_routes=failed_routes)
    if ROUTE in journal:
        with suppress(BudgetError):
            return plan_route(journal[ROUTE], workload, resources)
    plan = choose_plan(workload, resources)
    journal.discard_stage(Stage.FIT)
    journal[ROUTE] = plan.route
    return plan


def _first_pass(
    request: FitRequest, plan: Plan, executor: Executor
) -> tuple[FirstPass[Any], Preprocessing]:
    if plan.route.column_step:
        return first_pass_by_columns(request, plan, executor)
    request = replace(request, dataset=rechunked(request.dataset, executor))
    return first_pass_around_missing_values(request, plan, executor)


def _outcome(
    model: Model,
    covariance: Covariance,
    preprocessing: Preprocessing,
    first: FirstPass[Any],
    plan: Plan,
    request: FitRequest,
) -> FitOutcome:
    dataset, moments = first.problem.rows.dataset, covariance.moments
    kept_moments = moments if plan.solver.keeps_moments else None
    segment = Segment(ranges_of(dataset), kept_moments, has_lost_rows=not dataset.is_stored)
    fitted = FittedModel(
        preprocessing=preprocessing.learning_from(moments),
        model=model,
        control_limits=pending_limits(model, covariance, first.sample, request),
        solver=plan.solver.name,
        input_columns=dataset.schema.table_columns or dataset.schema.names or (),
        ledger=Ledger((segment,), snapshots_of(dataset, request.stamps, first.counts)),
    )
    return FitOutcome(
        fitted=fitted,
        counts=first.counts,
        solver_reason=plan.route.reason,
        retained_bytes=plan.retained_bytes,
    )
