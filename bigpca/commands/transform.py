"""transform: project and score rows with a stored model."""

from collections.abc import Sequence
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
from bigpca.pca.stored_options import reading_settings, scoring_options, with_asked_components
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Source, Stamp
from bigpca.results.result import open_store
from bigpca.results.scores import write_scores
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import TransformSummary
from bigpca.types import Data, PathLike

S = TypeVar("S", bound=TransformSummary)


def transform(data: Data, path: PathLike, options: Options) -> TransformSummary:
    call = Call.begin("transform", options)
    model = open_store(options.model, options)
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
        key = _job_key(source, options, fitted.model_id, output)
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
        call.publish(output, fitted, result, dataset, scores.arrays, reading_settings(options))
    return passing_the_gate(call.ended(result), options)


def _job_key(
    dataset: Dataset, options: Options, model_id: str, output: OutputTransaction
) -> str | None:
    def key_of(stamps: Sequence[Stamp | None]) -> str | None:
        return job_key("transform", options, identity(dataset, stamps), model_id)

    location = dataset.sources[0].location
    if location is None:
        return None
    key = key_of(location.each(_stamp_without_reading, dataset.sources))
    existing = None if options.overwrite else output.existing
    if existing and existing["attributes"]["provenance"]["key"] != key:
        return key_of(stamps_of(dataset))  # results of 0.2.0 hold keys with the checksums
    return key


def _stamp_without_reading(source: Source) -> Stamp | None:
    """A CSV file's own stamp takes a pass, for a checksum that only `update` has a use for."""
    return Source.stamp(source, None) if source.n_rows is None else source.stamp(source.n_rows)


def passing_the_gate(result: S, options: Options) -> S:
    if reason := outlier_gate(result, options):
        result["gate"] = reason
        raise GateError(f"{reason}. The result was written.", result)
    return result
