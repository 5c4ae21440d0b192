"""update: create the model, or fold in the rows that are new."""

import time
from contextlib import ExitStack
from dataclasses import replace

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.commands.fitting import fit_key, fit_with_checkpoints
from bigpca.commands.night import Night
from bigpca.commands.night_outputs import NightOutputs
from bigpca.engine.executor import Executor
from bigpca.errors import GateError, InputError
from bigpca.nightly.alerts import alert_text
from bigpca.nightly.baseline import open_baseline
from bigpca.nightly.file_states import files_digest
from bigpca.nightly.gates import require_limits
from bigpca.nightly.held_rows import HeldRows
from bigpca.nightly.model_output import ModelOutput
from bigpca.nightly.recording import first_snapshots
from bigpca.nightly.scores_output import begin_scores, refuse_other_results
from bigpca.nightly.unfinished import open_finished
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.history import UpdateRecord
from bigpca.pca.identity import digest
from bigpca.pca.request import request_fit
from bigpca.pca.stored_options import adding_options
from bigpca.readers.dataset import Dataset
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.scores import SCORING_PASS, write_scores
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import UpdateSummary
from bigpca.types import Data, PathLike


def update(data: Data, path: PathLike, options: Options) -> UpdateSummary:
    call = Call.begin("update", options)
    if options.only and not (options.accept or options.skip):
        raise InputError("--only limits a decision on held rows. Give it with --accept or --skip.")
    with ExitStack() as stack:
        model = stack.enter_context(ModelOutput(open_output(path, options, data).location))
        stored = old = None
        if options.baseline is not None:  # the model stores it, for jobs that run elsewhere
            options = replace(options, baseline=str(location_of(options.baseline, options)))
        if model.existing:
            stored = model.stored.fitted(with_moments=True)
            model.load_watch()
            old, options = _reconcile_options(stored, options, model.watch.held)
            if model.stored.attrs["provenance"]["command"] == "rollback":
                model.rollback_marker.delete_file()
        dataset, waiting = open_finished(data, options, old)
        if not dataset.is_stored:
            raise InputError(
                "update needs a path or URL, to tell new rows from old. "
                "For objects, use PCA.partial_fit."
            )
        refuse_overlap(model.location, [dataset, options.baseline], options)
        lineage = old.lineage if old and old.lineage else digest(str(model.location))
        scores = None
        if options.scores is not None:
            opened = open_output(
                options.scores, options, data, dataset, model.location, options.baseline
            )
            scores = stack.enter_context(opened)
            refuse_other_results(scores, lineage, options)
        baseline = open_baseline(options)
        executor = stack.enter_context(call.executor(options, dataset))
        executor.reads_again = True  # new rows are judged, learned and scored
        if stored and old:
            outputs = NightOutputs(call, model, scores, executor, stored)
            result = Night(outputs, dataset, replace(old, lineage=lineage), baseline, options).run()
        else:
            options = replace(options, refit=False)  # this is the first fit
            result = _create_model(call, dataset, model, scores, lineage, options, executor)
    result["remarks"] = [*result["remarks"], *waiting]
    if "gate" in result:
        raise GateError(alert_text(result), call.ended(result))
    return call.ended(result)


def _reconcile_options(
    old: FittedModel, given: Options, held: HeldRows | None
) -> tuple[FittedModel, Options]:
    """The model with the options that it stores from now on, and those of this update."""
    options = adding_options(given, old)
    if held:
        options = held.with_its_gates(options)
    updated = old.with_options(options)
    # A fraction became a count on the first night, and stays one until it is itself changed.
    if options.n_components == old.options.n_components:
        options = replace(options, n_components=old.model.n_components)
    return updated, options


def _create_model(
    call: Call,
    dataset: Dataset,
    model: ModelOutput,
    scores: OutputTransaction | None,
    lineage: str,
    options: Options,
    executor: Executor,
) -> UpdateSummary:
    digests = {str(source.location): files_digest(source) for source in dataset.sources}
    will_score = scores is not None
    request = request_fit(dataset, options, executor, will_score=will_score, will_grow=True)
    fit = fit_with_checkpoints(call, request, fit_key(call, request), model, executor)
    require_limits(fit.fitted, options)
    ledger, count = fit.fitted.ledger, fit.fitted.model.count
    assert ledger is not None
    sources = {name: replace(s, files_digest=digests[name]) for name, s in ledger.sources.items()}
    sources = first_snapshots(sources, fit.dataset)
    fitted = replace(fit.fitted, ledger=replace(ledger, sources=sources), lineage=lineage)
    fitted = fitted.recording(UpdateRecord(time.time(), rows_added=count, n_samples=count))
    result: UpdateSummary = {**fit.summary, "rows_added": count, "updated": True}
    if scores:
        stage = begin_scores(scores, model, SCORING_PASS, executor)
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
        call.publish(scores, bare, of_scores, fit.dataset, written.arrays)
    call.publish(model, fitted, result, fit.dataset)
    return result
