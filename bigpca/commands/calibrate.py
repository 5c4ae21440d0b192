"""calibrate: control limits from known-good rows."""

import math
from dataclasses import replace
from functools import partial

from bigpca.commands import remarks, summary
from bigpca.commands.call import Call, now, open_output
from bigpca.engine.executor import Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.schedule import schedule, scoring_cost
from bigpca.engine.rechunking import rechunked, size_as_read
from bigpca.engine.reducers.sample import SampleReducer
from bigpca.errors import InputError
from bigpca.linalg.projection import Projector
from bigpca.monitoring.calibration import calibrated_limits, statistics_at_cuts
from bigpca.monitoring.limits import cuts_of
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.inputs import open_for_scoring, prepared_for_model, refuse_unwritten_rows
from bigpca.pca.precision import projection_arithmetic
from bigpca.pca.stored_options import scoring_options
from bigpca.results.amend import restage_with_limits
from bigpca.results.overlap import location_of
from bigpca.results.result import open_store
from bigpca.summaries import CalibrateSummary
from bigpca.types import Data, PathLike

# The sample holds each row's Q and T², which take far less room than the row.
SAMPLE_ROWS = 100_000
BYTES_PER_CUT = 24  # two statistics, and room for the sample to outgrow its capacity
KEY_BYTES = 32  # a row's key, and its share of sorting one statistic
CALIBRATING_PASS = Pass[RowSample](Stage.JOB, "calibrating pass", label="calibrating")


def calibrate(data: Data, path: PathLike, options: Options) -> CalibrateSummary:
    call = Call.begin("calibrate", options)
    if not location_of(path, options).exists():
        open_store(path, options)  # finishes publishing it, or says that it is not there
    with open_output(path, options, data) as output:
        stored = open_store(path, options)
        fitted = stored.fitted()
        alpha = options.alpha if "alpha" in options.given else fitted.limits.alpha
        options = scoring_options(options, fitted)
        source = open_for_scoring(data, options, fitted)
        fitted.check_features(source)
        model, k = replace(fitted.model, whiten=False), fitted.model.n_components

        with call.executor(options, source) as executor:
            size = size_as_read(size_of(source, fitted.preprocessing), executor.resources)
            row_bytes = KEY_BYTES + BYTES_PER_CUT * len(cuts_of(model))
            held = min(size.n_rows, SAMPLE_ROWS) * row_bytes
            tasks = schedule(scoring_cost(size, k, 8 * k, held), executor.resources)
            absent_chunks = refuse_unwritten_rows(source, options)
            executor.work_in(output.begin(None, options))
            dataset = rechunked(source, executor)
            projector = Projector(model, projection_arithmetic(dataset, model, options))
            empty = RowSample.empty(SAMPLE_ROWS, dataset.n_rows)
            reducer = SampleReducer(empty, keep=partial(statistics_at_cuts, projector))
            rows = prepared_for_model(dataset, options, fitted)
            counts, sample = executor.reduce(rows, reducer, tasks, CALIBRATING_PASS)

        if (sample.count + 1) * alpha < 1:
            raise InputError(
                f"{sample.count} rows cannot set a limit that {alpha:g} of rows pass. "
                f"That takes at least {math.ceil(1 / alpha)} rows, or a larger --alpha."
            )
        limits = calibrated_limits(model, sample, alpha)
        fitted = fitted.with_options(replace(fitted.options, alpha=alpha))
        fitted = replace(fitted, control_limits=replace(limits, calibrated_at=now()))
        output.publish(restage_with_limits(stored, fitted, output.stage))
    noted = [
        *remarks.on_input(source, options),
        *remarks.on_reading(dataset, fitted, counts, absent_chunks),
    ]
    return {
        **summary.of_model(fitted),
        **summary.of_reading(dataset, fitted, counts, absent_chunks),
        "calibration_rows": sample.count,
        **call.summary(executor, noted),
    }
