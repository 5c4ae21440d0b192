"""fit: the model alone."""

from bigpca.commands.call import Call, check_output_is_free, open_output
from bigpca.commands.fitting import fit_key, fit_with_checkpoints
from bigpca.options import Options
from bigpca.pca.inputs import open_for_fitting
from bigpca.pca.request import request_fit
from bigpca.readers.registry import is_iterator
from bigpca.results.overlap import location_of
from bigpca.summaries import FitSummary
from bigpca.types import Data, PathLike


def fit(data: Data, path: PathLike, options: Options) -> FitSummary:
    call = Call.begin("fit", options)
    if is_iterator(data):  # before it is used up
        check_output_is_free(path, options)
    dataset = open_for_fitting(data, options, scratch=location_of(path, options).parent)
    with (
        open_output(path, options, data, dataset) as output,
        call.executor(options, dataset) as executor,
    ):
        request = request_fit(dataset, options, executor)
        key = fit_key(call, request)
        features = request.preprocessing.features
        if done := call.summary_if_done(FitSummary, output, key, options, executor, features):
            return done
        finished = fit_with_checkpoints(call, request, key, output, executor)
        call.publish(output, finished.fitted, finished.summary, finished.dataset)
    return call.ended(finished.summary)
