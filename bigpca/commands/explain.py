"""explain: the features that make up the error and T² of one row, or of the flagged ones."""

from collections.abc import Sequence
from typing import cast

from bigpca.commands import remarks
from bigpca.commands.call import Call
from bigpca.errors import InputError
from bigpca.nightly.hold_file import decode_ranges
from bigpca.options import Options
from bigpca.pca.explain import explain_flagged, explain_row, with_row_numbers
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_for_scoring
from bigpca.pca.ledger import RowRange, spans_of
from bigpca.pca.row_labels import find_row
from bigpca.pca.stored_options import options_as_scored, scoring_options, with_asked_components
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.results.format import SCORED_ROWS, RangeDocument
from bigpca.results.result import open_store
from bigpca.summaries import ExplainSummary
from bigpca.types import Data


def explain(data: Data, options: Options, fitted: FittedModel | None = None) -> ExplainSummary:
    """By the model that the options name, unless one is given."""
    call = Call.begin("explain", options)
    if (options.row is not None) + (options.at is not None) + options.flagged != 1:
        raise InputError("say which rows to explain with one of --row, --at and --flagged.")
    scored: Sequence[RowRange] = ()
    provenance = None
    if fitted is None:
        stored = open_store(options.model, options)
        fitted = with_asked_components(stored.fitted(), options)
        scored = decode_ranges(
            cast(list[RangeDocument], stored.attrs["summary"].get(SCORED_ROWS, []))
        )
        provenance = stored.attrs["provenance"]
    if provenance and (scored or "reading" in provenance):  # rows are then as in those scores
        options = options_as_scored(options, fitted, provenance)
    else:
        options = scoring_options(options, fitted)
    dataset = open_for_scoring(data, options, fitted)
    noted = list(remarks.on_input(dataset, options))
    with call.executor(options, dataset) as executor:
        executor.reads_again = bool(options.flagged)
        if options.flagged:
            fitted.check_features(dataset)
            if spans := _still_there(scored, dataset):
                dataset = dataset.only(spans)
                noted.append("Only the rows that the model's store has scores for were looked at.")
            found = explain_flagged(dataset, options.top, fitted, options, executor)
            return {**found, **call.summary(executor, noted)}
        dataset = with_row_numbers(dataset, fitted, executor)
        row = find_row(dataset, options.at, executor) if options.at else options.row or 0
        found = explain_row(dataset, row, options.top, fitted, options, executor)
    return {**found, **call.summary(executor, noted), "rows_read": 1}


def _still_there(scored: Sequence[RowRange], dataset: Dataset) -> list[Span]:
    """The rows of a night's scores, as far as the input has them."""
    spans = spans_of(scored, dataset)
    lengths = dataset.lengths
    return [span for span in spans if (span.stop or 0) <= (lengths[span.source] or span.stop or 0)]
