"""reconstruct: scores back to the input's space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.engine import memory, scheduling
from bigpca.engine.feed import Batch, Feed
from bigpca.engine.row_folds import RowsFold, Scored, spread
from bigpca.engine.scanner import AS_STORED
from bigpca.jobs import scoring, summary
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.linalg.arithmetic import float_type
from bigpca.linalg.model import Reconstruction
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Recut

TASK_VALUES = 1 << 22


@dataclass(frozen=True)
class ReconstructFold(RowsFold):
    reconstruction: Reconstruction

    def outputs(self, batch: Batch) -> tuple[dict[str, np.ndarray], Scored]:
        rows = self.reconstruction(batch.rows)
        return {"reconstruction": spread(rows, batch.kept)}, Scored(len(rows))


def cut_for_output(scores: Dataset, width: int) -> Dataset:
    """One chunk of scores gives so many values that several tasks may as well read it."""
    if scores.is_deferred:
        return scores
    slab = scores.schema.slab_rows
    step = slab * max(1, TASK_VALUES // (width * slab))
    sources = (Recut(s, step) if s.n_rows and s.step > step else s for s in scores.sources)
    return replace(scores, sources=tuple(sources))


def reconstruct(source: Any, output: Any, options: Options) -> Summary:
    with Job("reconstruct", options) as job:
        result = job.open_result(source)
        scores = result.rows("scores", result.samples())
        fitted = replace(result.fitted(), lineage=None)
        dataset = cut_for_output(Dataset.of([scores]), len(fitted.features.active))
        if "n_components" in options.given:
            fitted = fitted.with_components(options.n_components)
        destination = job.claim(output, result.location)
        width, k = len(fitted.features.active), fitted.model.n_components
        job.start(dataset, width=width)
        dtype = np.dtype(options.dtype or float_type(fitted.features.schema.dtype))
        row_bytes = width * dtype.itemsize
        problem = replace(memory.Problem.of(dataset, width), row_bytes=8 * width)
        slabs = 2 * dataset.schema.slab_rows * row_bytes
        needs = memory.scoring_needs(problem, k, row_bytes)
        needs = needs._replace(task=needs.task + slabs)
        schedule = scheduling.schedule(
            problem, job.resources, needs, scheduling.product_seconds(problem, k)
        )
        key = job.key_for([str(result.location), result.attrs["provenance"]], fitted.model_id)
        if done := job.already_done(destination, key):
            return done
        job.begin(destination, key)
        schedule = scoring.aligned(job, "reconstructing", dataset, schedule)
        writer = scoring.result_writer(destination.stage, fitted, dataset, schedule.task_rows)
        writer.add_reconstruction(dtype)
        working = (
            np.float64 if options.precision == "float64" else np.result_type(dtype, np.float32)
        )
        fold = ReconstructFold(
            writer.sink(),
            dataset.schema.label_dtype is not None,
            None,
            Reconstruction(fitted.model, fitted.features.active, working),
        )
        preparation = replace(
            AS_STORED, columns=np.arange(k) if k < dataset.schema.n_features else None
        )
        feed = Feed(dataset, preparation, (fold,), row_bytes=width * np.dtype(working).itemsize)
        _, scored = job.scanner.scan("reconstructing", feed, schedule, schedule.task_rows)
        result.check_unreplaced()
        facts = {**summary.of_model(fitted), "n_samples": scored.count}
        if k == dataset.schema.n_features:  # these rows' own errors, not the training rows'
            errors = ("mean_reconstruction_error", "total_reconstruction_error")
            facts |= {name: result.attrs["summary"][name] for name in errors}
        job.publish(destination, writer, facts, dataset)
    return job.finished(facts)
