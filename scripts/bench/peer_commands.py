"""Single commands' work done with scanpy, dask and pyarrow. Models come from bigpca's result."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import zarr

from .lazy_inputs import open_rows
from .peers import Model, project, scanpy, tuned, write_rows
from .workloads import Job, Outcome


def do(name: str, job: Job) -> Outcome:
    with tuned(job):
        globals()[name](job)
    return Outcome()


def _model(job: Job) -> Model:
    """Without any masked features."""
    result, dtype = zarr.open_group(job.result, mode="r"), job.workload.float_type
    mean, components = result["mean"][:].ravel(), result["components"][:]
    kept = ~np.isnan(mean)
    components = components.reshape(len(components), -1)[:, kept].astype(dtype)
    return mean[kept].astype(dtype), components, result["explained_variance"][:]


def _projections(job: Job) -> list[Any]:
    mean, components, _ = _model(job)
    axes, blocks = np.ascontiguousarray(components.T), open_rows(job).to_delayed().ravel()
    return [dask.delayed(project)(block, mean, axes) for block in blocks]


def _stored(job: Job, name: str) -> da.Array:
    rows = job.workload.rows_in(2**25)
    step = zarr.open_array(job.result / "scores", mode="r").chunks[0]
    return da.from_zarr(job.result / name, chunks={0: step * max(1, rows // step)})


def _reconstruction(job: Job) -> da.Array:
    mean, components, _ = _model(job)
    scores = _stored(job, "scores").rechunk((job.workload.rows_in(2**25, dense=True), -1))
    chunks = (scores.chunks[0], len(mean))
    return scores.map_blocks(lambda z: z @ components + mean, chunks=chunks, dtype=mean.dtype)


def fit(job: Job) -> None:
    scanpy(open_rows(job), job)


def transform(job: Job) -> None:
    x = open_rows(job)
    write_rows(x.to_delayed().ravel(), x.chunksize[0], _model(job), job)


def statistics(job: Job) -> None:
    dask.compute(*(projection[1].sum() for projection in _projections(job)))


def calibrate(job: Job) -> None:
    errors = dask.compute(*(projection[1] for projection in _projections(job)))
    np.quantile(np.concatenate(errors), 0.99)


def explain(job: Job) -> None:
    (mean, components, _), row = _model(job), job.workload.n // 2
    project(open_rows(job)[row : row + 1].compute(), mean, components.T)


def inverse_transform(job: Job) -> None:
    _reconstruction(job).sum().compute()


def reconstruct(job: Job) -> None:
    rows = _reconstruction(job)
    settings = {"dtype": rows.dtype, "compressors": None, "config": {"write_empty_chunks": True}}
    output = zarr.create_array(job.output, shape=rows.shape, chunks=rows.chunksize, **settings)
    da.store(rows, output, lock=False)


def export(job: Job) -> None:
    import dask.dataframe

    names = ("reconstruction_error", "t2", "outlier")
    scores = _stored(job, "scores")
    table = dask.dataframe.from_dask_array(scores, [f"pca{i}" for i in range(job.workload.k)])
    columns = {name: _stored(job, name).rechunk(scores.chunks[:1]) for name in names}
    table.assign(**columns).to_parquet(job.output, compression=None, use_dictionary=False)
