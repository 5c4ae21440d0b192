"""merge: the exact model of several models' rows together."""

from collections.abc import Sequence
from dataclasses import replace

from bigpca.commands import summary
from bigpca.commands.call import Call, open_output
from bigpca.engine.planning.schedule import reserve
from bigpca.engine.planning.sizes import Resources
from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.pca.add_rows import NextModelRows, add_rows
from bigpca.pca.eigenproblem import check_enough_rows
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import job_key
from bigpca.pca.ledger import Ledger
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.pca.union import ModelUnion
from bigpca.results.result import Result, open_store
from bigpca.summaries import StoreSummary
from bigpca.types import PathLike

MATRICES = 7  # the total so far, and the eigensolve's


def merge(paths: Sequence[PathLike], options: Options) -> StoreSummary:
    """`paths` are the models, and then the output."""
    if len(paths) < 3:
        raise InputError("merge takes at least two models, and then the output.")
    call = Call.begin("merge", options)
    parts = [open_store(path, options) for path in paths[:-1]]
    with (
        open_output(paths[-1], options, *(part.location for part in parts)) as output,
        call.executor(options) as executor,
    ):
        key = job_key(call.command, options, [part.attrs["model_id"] for part in parts])
        if done := call.summary_if_done(StoreSummary, output, key, options, executor):
            return done
        fitted = _merged(parts, options, executor.resources)
        output.begin(key, options)
        noted = []
        if fitted.options.missing == "mean":
            noted.append("Any gaps stay filled with each part's own mean, not with that of all.")
        result: StoreSummary = {**summary.of_model(fitted), **call.summary(executor, noted)}
        call.publish(output, fitted, result)
    return call.ended(result)


def _merged(parts: Sequence[Result], options: Options, resources: Resources) -> FittedModel:
    first = parts[0].fitted()
    width = first.model.width
    reserve(resources, MATRICES * 8 * width**2 if SOLVERS[first.solver].keeps_moments else 0)
    union = ModelUnion(first, str(parts[0].location))
    for part in parts:  # one at a time, since each has a scatter matrix
        union.add(part.fitted(with_moments=True), str(part.location))

    k = options.n_components if "n_components" in options.given else union.n_components
    stored = replace(first.options, n_components=k, window=None)
    segment = union.segment()
    assert segment.moments is not None
    check_enough_rows(segment.moments.count, segment.moments.weight, width, stored)
    base = replace(
        first.with_options(stored),
        control_limits=replace(first.limits, calibrated_at=None),
        ledger=Ledger((), union.sources),
        history=(),
        lineage=None,
    )
    # The limits need each part's moments again, once the components are known.
    merged = (union.remembered(p.fitted(with_moments=True), str(p.location)) for p in parts)
    return add_rows(base, NextModelRows(segments=[segment], merged=merged), k, keep_signs=False)
