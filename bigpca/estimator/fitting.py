"""The estimator's methods that make or store a model."""

from dataclasses import replace

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.options import Options
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import job_key
from bigpca.pca.inputs import open_for_fitting, refuse_unwritten_rows
from bigpca.pca.plan import choose_plan
from bigpca.pca.request import request_fit
from bigpca.readers.dataset import Dataset
from bigpca.summaries import StoreSummary
from bigpca.types import Data, PathLike


def fit_data(
    data: Data, options: Options, is_first_batch: bool = False
) -> tuple[FittedModel, Dataset]:
    """The model, and the data as it was opened.

    The first batch of `partial_fit` keeps float64 moments, and gets only one component.
    """
    call = Call.begin("fit", options)
    if is_first_batch:
        options = replace(options, solver="scatter")
    dataset = open_for_fitting(data, options)
    with call.executor(options, dataset) as executor:
        request = request_fit(
            dataset, options, executor, will_grow=is_first_batch, is_first_batch=is_first_batch
        )
        if is_first_batch:
            choose_plan(request.workload(executor.resources), executor.resources)  # may refuse k
            request = replace(request, options=replace(request.options, n_components=1))
        refuse_unwritten_rows(request.dataset, options)
        return fit(request, executor).fitted, dataset


def save(fitted: FittedModel, path: PathLike, options: Options) -> None:
    call = Call.begin("save", options)
    with open_output(path, options) as output, call.executor(options) as executor:
        key = job_key(call.command, options, fitted.model_id)
        if not call.summary_if_done(StoreSummary, output, key, options, executor):
            output.begin(key, options)
            call.publish(output, fitted, {**summary.of_model(fitted), **call.summary(executor)})
