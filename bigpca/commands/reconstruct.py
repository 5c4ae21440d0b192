"""reconstruct: scores back to the input's shape and units."""

from dataclasses import replace
from typing import cast

import numpy as np

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.engine.executor import Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.memory import scoring_needs
from bigpca.engine.planning.schedule import PassCost, product_seconds, schedule
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.linalg.arithmetic import float_type
from bigpca.options import Options
from bigpca.pca.identity import job_key
from bigpca.pca.score import Reconstructor, scores_to_reconstruct
from bigpca.pca.stored_options import with_asked_components
from bigpca.readers.dataset import Dataset
from bigpca.results.result import open_store
from bigpca.results.row_arrays import RowArrays
from bigpca.results.scores import aligned
from bigpca.summaries import ModelSummary, StoreSummary
from bigpca.types import Json, PathLike

RECONSTRUCTING_PASS = Pass[RowTotals](Stage.JOB, "reconstructing pass", label="reconstructing")


def reconstruct(source: PathLike, path: PathLike, options: Options) -> StoreSummary:
    call = Call.begin("reconstruct", options)
    stored = open_store(source, options)
    scores = stored.rows("scores", stored.samples())
    fitted = replace(with_asked_components(stored.fitted(), options), lineage=None)
    width, k = len(fitted.features.active), fitted.model.n_components
    rows = scores_to_reconstruct(Dataset.of([scores]), fitted)
    dataset = rows.dataset
    uses_all_scores = k == dataset.schema.n_features
    dtype = np.dtype(options.dtype or float_type(fitted.features.schema.dtype))
    working = np.result_type(dtype, np.float64 if options.precision == "float64" else np.float32)
    with (
        open_output(path, options, stored.location) as output,
        call.executor(options, dataset, output_width=width) as executor,
    ):
        n_loadings = k + fitted.preprocessing.nbytes // (8 * fitted.model.width)  # at most
        tasks = schedule(_cost(dataset, width, n_loadings, dtype), executor.resources)
        origin = [str(stored.location), cast(Json, stored.attrs["provenance"])]
        key = job_key(call.command, options, origin, fitted.model_id)
        if done := call.summary_if_done(StoreSummary, output, key, options, executor):
            return done
        executor.work_in(output.begin(key, options))

        tasks = aligned(tasks, dataset, RECONSTRUCTING_PASS, executor)
        arrays = RowArrays(dataset, fitted.preprocessing.prepared_schema, tasks.task_rows)
        arrays.add_reconstruction(dtype)
        reducer = RowOutputReducer(
            Reconstructor(fitted, working),
            arrays.sink(output.stage),
            row_bytes=width * working.itemsize,
        )
        totals = executor.reduce(rows, reducer, tasks, RECONSTRUCTING_PASS).value
        stored.check_unreplaced()

        result: StoreSummary = {
            **summary.of_model(fitted),
            "n_samples": totals.count,
            **call.summary(executor),
        }
        if uses_all_scores:  # these rows' own errors, not the training rows'
            earlier = cast(ModelSummary, stored.attrs["summary"])
            result["mean_reconstruction_error"] = earlier["mean_reconstruction_error"]
            result["total_reconstruction_error"] = earlier["total_reconstruction_error"]
        call.publish(output, fitted, result, dataset, arrays)
    return call.ended(result)


def _cost(scores: Dataset, width: int, k: int, dtype: np.dtype) -> PassCost:
    """That of scoring rows as wide as the output's."""
    size = replace(ProblemSize.of(scores, width), row_bytes=8 * width)
    row_bytes = width * dtype.itemsize
    needs = scoring_needs(size, k, row_bytes)
    slabs = 2 * scores.schema.slab_rows * row_bytes  # a chunk is never thinner than one
    return PassCost(size, needs._replace(task=needs.task + slabs), product_seconds(size, k))
