"""explain: the features that make up one row's error and T²."""

from bigpca.commands import remarks
from bigpca.commands.call import Call
from bigpca.options import Options
from bigpca.pca.explain import explain_row, with_row_numbers
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_for_scoring
from bigpca.pca.stored_options import scoring_options, with_asked_components
from bigpca.results.result import open_result
from bigpca.summaries import ExplainSummary
from bigpca.types import Data


def explain(data: Data, options: Options, fitted: FittedModel | None = None) -> ExplainSummary:
    """By the model that the options name, unless one is given."""
    call = Call.begin("explain", options)
    if fitted is None:
        fitted = with_asked_components(open_result(options.model, options).fitted(), options)
    options = scoring_options(options, fitted)
    dataset = open_for_scoring(data, options, fitted)
    with call.executor(options, dataset) as executor:
        counted = with_row_numbers(dataset, fitted, executor)
        found = explain_row(counted, options.row, options.top, fitted, options, executor)
    return {**found, **call.summary(executor, remarks.on_input(dataset, options)), "rows_read": 1}
