"""What `run`, `fit` and the first `update` share: a fit that can resume, and its summary."""

from dataclasses import dataclass, replace

from bigpca.commands import remarks, summary
from bigpca.commands.call import Call
from bigpca.engine import host
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import identity, job_key
from bigpca.pca.inputs import refuse_unwritten_rows
from bigpca.pca.known_projections import KnownProjections
from bigpca.pca.outcome import FitOutcome
from bigpca.pca.request import FitRequest
from bigpca.readers.dataset import Dataset
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import FitSummary

OUTCOME = Key[FitOutcome](Stage.JOB, "model")


@dataclass(frozen=True, kw_only=True)
class FinishedFit:
    fitted: FittedModel
    dataset: Dataset  # with the lengths that the fit has found
    retained_bytes: int
    known_projections: KnownProjections | None
    summary: FitSummary


def fit_key(call: Call, request: FitRequest) -> str | None:
    arrays = list(request.preprocessing.arrays.values())
    return job_key(call.command, request.options, identity(request.dataset, request.stamps, arrays))


def fit_with_checkpoints(
    call: Call, request: FitRequest, key: str | None, output: OutputTransaction, executor: Executor
) -> FinishedFit:
    """`fit`, with its progress recorded beside the output."""
    options, source = request.options, request.dataset
    absent_chunks = refuse_unwritten_rows(source, options)
    executor.work_in(output.begin(key, options))

    if OUTCOME not in executor.journal:
        outcome = fit(request, executor)
        executor.journal.discard_stage(Stage.FIT)
        executor.journal[OUTCOME] = _with_limits_worked_out(outcome)

    outcome = executor.journal[OUTCOME]
    fitted, dataset = outcome.fitted, request.dataset.with_lengths(dict(outcome.counts.lengths))
    noted = [
        *remarks.on_input(source, options),
        *remarks.on_fit(dataset, fitted),
        *remarks.on_reading(dataset, fitted, outcome.counts, absent_chunks),
        *outcome.remarks,
    ]
    return FinishedFit(
        fitted=fitted,
        dataset=dataset,
        retained_bytes=outcome.retained_bytes,
        known_projections=outcome.known_projections,
        summary={
            **summary.of_model(fitted),
            "solver_reason": outcome.solver_reason,
            **summary.of_reading(dataset, fitted, outcome.counts, absent_chunks),
            **call.summary(executor, noted),
        },
    )


def _with_limits_worked_out(outcome: FitOutcome) -> FitOutcome:
    """Pending limits keep the sample of rows that they need. Once they are known, it is freed."""
    fitted = outcome.fitted
    entries = 8 * fitted.model.components.size  # scoring the sample costs several times these
    limits = host.dense_algebra(lambda: fitted.limits, entries)
    return replace(outcome, fitted=replace(fitted, control_limits=limits))
