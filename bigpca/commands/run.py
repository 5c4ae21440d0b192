"""run: fit, then write every row's scores and reconstruction error."""

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.commands.fitting import fit_key, fit_with_checkpoints
from bigpca.commands.transform import passing_the_gate
from bigpca.options import Options
from bigpca.pca.inputs import open_input
from bigpca.pca.request import request_fit
from bigpca.results.scores import write_scores
from bigpca.summaries import RunSummary
from bigpca.types import Data, PathLike


def run(data: Data, path: PathLike, options: Options) -> RunSummary:
    call = Call.begin("run", options)
    dataset = open_input(data, options)
    with (
        open_output(path, options, data, dataset) as output,
        call.executor(options, dataset) as executor,
    ):
        request = request_fit(dataset, options, executor, will_score=True)
        key = fit_key(call, request)
        features = request.preprocessing.features
        if done := call.summary_if_done(RunSummary, output, key, options, executor, features):
            return passing_the_gate(done, options)

        fit = fit_with_checkpoints(call, request, key, output, executor)
        scores = write_scores(
            fit.dataset,
            fit.fitted,
            output.stage,
            options,
            executor,
            retained_bytes=fit.retained_bytes,
            known=fit.known_projections,
        )

        result: RunSummary = {
            **fit.summary,
            **summary.of_scores(scores.totals),
            "n_samples": fit.fitted.model.count,  # rows of weight 0 are scored, but do not count
            **call.summary(executor, fit.summary["remarks"]),
        }
        call.publish(output, fit.fitted, result, fit.dataset, scores.arrays)
    return passing_the_gate(call.ended(result), options)
