"""bigpca's calls, through its public interface, and the in-memory estimators beside its own."""

import importlib
import os
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import zarr

import bigpca
from bigpca.engine.tasks import CountTask, work_on_partitions
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection

from .workloads import Job, Outcome


def _options(job: Job) -> dict[str, Any]:
    options: dict[str, Any] = {"n_components": job.workload.k}
    options |= {"scheduler": job.scheduler} if job.scheduler else {"threads": job.threads}
    if job.workload.kind == "cube":
        options["variable"] = "sst"
    if job.memory:
        # The command's budget covers its whole process, and a function's only what it adds.
        options["memory"] = f"{(job.memory - psutil.Process().memory_info().rss) // 1e6:.0f}MB"
    return options


def command(name: str, job: Job, **extra: Any) -> Outcome:
    """`bigpca.run` or `bigpca.fit`."""
    if job.workload.is_sparse:  # the warm-up is too small to import numba
        importlib.import_module("bigpca.linalg.sparse_kernels")
    call, options = getattr(bigpca, name), _options(job) | extra
    start = time.perf_counter()
    summary = call(str(job.input), str(job.output), **options)
    seconds = time.perf_counter() - start
    eigenvalues = zarr.open_group(job.output, mode="r")["explained_variance"][:]
    return Outcome(eigenvalues, seconds, f"{summary['solver']}, {summary['passes']} passes")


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


def estimator(solver: str | None, one_row: bool, job: Job) -> Outcome:
    """`fit`, or a one-row `transform`, by scikit-learn's `solver` or else by `bigpca.PCA`."""
    from sklearn.decomposition import PCA

    x, k = np.load(job.input), job.workload.k
    pca = PCA(k, svd_solver=solver) if solver else bigpca.PCA(n_components=k)
    if one_row:
        pca.fit(x[:2000])
        return Outcome(None, _best_time(lambda: pca.transform(x[:1])))
    seconds = _best_time(lambda: pca.fit(x))
    return Outcome(pca.explained_variance_, seconds)


def _best_time(call: Callable[[], object]) -> float:
    """Short calls are repeated for a fifth of a second, since one reading would be noise."""
    first = timeit.timeit(call, number=1)
    return min([first, *timeit.repeat(call, number=1, repeat=int(0.2 / first))])
