"""bigpca's calls, through its public interface."""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import psutil
import zarr

import bigpca
from bigpca.engine.tasks import CountTask, work_on_partitions
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection

from .sampling import time_share
from .workloads import Job, Outcome

LIMITS_MODULES = ("bigpca.monitoring", "bigpca.pca.control_limits", "bigpca.engine.reducers.sample")


def _options(job: Job) -> dict[str, Any]:
    options: dict[str, Any] = {"n_components": job.workload.k}
    options |= {"scheduler": job.scheduler} if job.scheduler else {"threads": job.threads}
    if job.workload.kind == "cube":
        options["variable"] = "sst"
    if job.memory:
        # The command's budget covers its whole process, and a function's only what it adds.
        options["memory"] = f"{(job.memory - psutil.Process().memory_info().rss) // 1e6:.0f}MB"
    return options


def command(name: str, job: Job, data: Any = None, **extra: Any) -> Outcome:
    """`bigpca.run` or `bigpca.fit`, on the job's input unless `data` stands for it."""
    if data is None:
        data = job.url or str(job.input)
    call = partial(getattr(bigpca, name), data, str(job.output), **_options(job), **extra)
    start = time.perf_counter()
    summary, limits_share = time_share(LIMITS_MODULES, job.threads, call)
    seconds = time.perf_counter() - start
    note = f"{summary['solver']}, {summary['passes']} passes"
    return Outcome(stored_eigenvalues(job), seconds, note, limits_share)


def raster(chunks: bool | None, job: Job) -> Outcome:
    """`run` on what rioxarray opens: a dask array with `chunks`, and else a lazy xarray one."""
    import rioxarray

    with rioxarray.open_rasterio(job.input, chunks=chunks) as image:
        return command("run", job, image)


def stored_eigenvalues(job: Job) -> np.ndarray:
    return zarr.open_group(job.output, mode="r")["explained_variance"][:]


def plan(job: Job) -> Outcome:
    bigpca.plan(str(job.input), **_options(job))
    return Outcome()


def plan_10tb(job: Job) -> Outcome:
    """The same rows and chunks, 10 TB of them, of which only the metadata exists."""
    array = zarr.open_array(job.input, mode="r")
    rows = array.shape[0] if job.workload == job.workload.tiny() else 10**13 // array.shape[1] // 4
    chunks = (job.workload.rows_in(2**25), array.shape[1])
    zarr.create_array(job.output, shape=(rows, array.shape[1]), chunks=chunks, dtype="float32")
    plan = bigpca.plan(str(job.output), n_components=job.workload.k, threads=100, memory="100GB")
    # Every task of both passes, although a cluster is only ever sent a few for each thread.
    dataset = Dataset.open(str(job.output), Selection())
    task, partitions = CountTask(dataset), dataset.partitions(rows // plan["tasks"] + 1)
    graph = work_on_partitions(task, dataset, partitions, 1).graph("pass", task.run)
    return Outcome(note=f"{len(graph):,} tasks")


def update(job: Job) -> Outcome:
    """The second night alone, with 1% more rows than the first."""
    copy, model = job.output / "input.zarr", str(job.output / "model.zarr")
    shutil.copytree(job.input, copy, copy_function=os.link)
    # The append rewrites the metadata and the last chunks: those must not be links to the cache.
    last = max((copy / "c").iterdir(), key=lambda folder: int(folder.name))
    for path in [copy / "zarr.json", *last.iterdir()]:
        path.unlink()
        shutil.copy(job.input / path.relative_to(copy), path)
    bigpca.update(str(copy), model, **_options(job))
    array = zarr.open_array(copy, mode="r+")
    array.append(array[: job.workload.n // 100])
    start = time.perf_counter()
    summary = bigpca.update(str(copy), model, **_options(job))
    return Outcome(None, time.perf_counter() - start, f"{summary['rows_read']:,} rows read")


def help_page(job: Job) -> Outcome:
    script = "from bigpca.cli import main; main()"
    subprocess.run([sys.executable, "-c", script, "--help"], check=True, capture_output=True)
    return Outcome()
