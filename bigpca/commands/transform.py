"""transform: project and score rows with a stored model."""

from dataclasses import replace
from typing import TypeVar

from bigpca.commands import remarks, summary
from bigpca.commands.call import Call, open_output
from bigpca.engine.rechunking import rechunked
from bigpca.errors import GateError
from bigpca.nightly.gates import outlier_gate
from bigpca.options import Options
from bigpca.pca.identity import identity, job_key, stamps_of
from bigpca.pca.inputs import open_for_scoring, refuse_unwritten_rows
from bigpca.pca.score import plan_scoring
from bigpca.pca.stored_options import scoring_options, with_asked_components
from bigpca.results.result import open_result
from bigpca.results.scores import write_scores
from bigpca.summaries import TransformSummary
from bigpca.types import Data, PathLike

S = TypeVar("S", bound=TransformSummary)


def transform(data: Data, path: PathLike, options: Options) -> TransformSummary:
    call = Call.begin("transform", options)
    model = open_result(options.model, options)
    # The output is no nightly scores of this model, which the next update could replace.
    fitted = replace(with_asked_components(model.fitted(), options), lineage=None)
    options = scoring_options(options, fitted)
    source = open_for_scoring(data, options, fitted)
    fitted.check_features(source)
    with (
        open_output(path, options, data, source, model.location) as output,
        call.executor(options, source) as executor,
    ):
        plan_scoring(source, fitted, options, executor.resources)  # refuses before any reading
        key = job_key(call.command, options, identity(source, stamps_of(source)), fitted.model_id)
        if done := call.summary_if_done(TransformSummary, output, key, options, executor):
            return passing_the_gate(done, options)
        absent_chunks = refuse_unwritten_rows(source, options)
        executor.work_in(output.begin(key, options))

        dataset = rechunked(source, executor)
        scores = write_scores(dataset, fitted, output.stage, options, executor)

        noted = [
            *remarks.on_input(source, options),
            *remarks.on_reading(dataset, fitted, scores.counts, absent_chunks),
        ]
        result: TransformSummary = {
            **summary.of_model(fitted),
            **summary.of_scores(scores.totals),
            **summary.of_reading(dataset, fitted, scores.counts, absent_chunks),
            **call.summary(executor, noted),
        }
        call.publish(output, fitted, result, dataset, scores.arrays)
    return passing_the_gate(call.ended(result), options)


def passing_the_gate(result: S, options: Options) -> S:
    if reason := outlier_gate(result, options):
        result["gate"] = reason
        raise GateError(f"{reason}. The result was written.", result)
    return result
