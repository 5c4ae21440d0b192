"""Each of bigpca's commands and estimator methods by itself, on a stored input."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import bigpca

from .inputs import prepare
from .product import stored_eigenvalues
from .workloads import Job, Outcome

COMMANDS = (
    *("run", "fit", "transform", "update", "calibrate", "explain", "plan"),
    *("reconstruct", "export", "merge", "info", "report"),
)
METHODS = (
    *("fit", "partial_fit", "transform", "inverse_transform", "reconstruction_error"),
    *("t2", "outlier", "score_samples", "score", "explain", "save"),
)
EARLIER_ROWS = 3000


def _earlier(job: Job) -> Path:
    """A few other rows of the same features, for `update`, `merge` and `partial_fit`."""
    workload = replace(job.workload, n=min(EARLIER_ROWS, job.workload.n // 2))
    return prepare(workload, job.input.parents[1])[0]


def set_up(job: Job) -> None:
    """The results that the commands start from. Once they exist, this returns at once."""
    for data in (job.input, _earlier(job)):
        bigpca.run(data, data.with_name("result.zarr"), n_components=job.workload.k)


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, copy_function=os.link)
    else:
        os.link(source, target)


def _arguments(name: str, job: Job) -> tuple[list[Path], dict[str, Any]]:
    data, result, output, k = job.input, job.result, job.output, {"n_components": job.workload.k}
    if name == "update":  # the input arrives as a second file
        days, model = output / "days", output / "model.zarr"
        _link(_earlier(job), days / f"0{data.suffix}")
        bigpca.update(days, model, **k)
        _link(data, days / f"1{data.suffix}")
        return [days, model], {}
    if name == "calibrate":
        bigpca.load(result).save(output)
    return {
        "run": ([data, output], k),
        "fit": ([data, output], k),
        "transform": ([data, output], {"model": result}),
        "calibrate": ([data, output], {}),
        "explain": ([data], {"model": result, "row": job.workload.n // 2}),
        "plan": ([data], k),
        "reconstruct": ([result, output], {}),
        "export": ([result, output.with_suffix(".parquet")], {}),
        "merge": ([result, _earlier(job).with_name("result.zarr"), output], {}),
        "info": ([result], {}),
        "report": ([result, output.with_suffix(".html")], {}),
    }[name]


def _timed(call: Callable[[], object]) -> Outcome:
    start = time.perf_counter()
    call()
    return Outcome(None, time.perf_counter() - start)


def function(name: str, job: Job) -> Outcome:
    paths, options = _arguments(name, job)
    outcome = _timed(partial(getattr(bigpca, name), *paths, **options))
    if name in ("run", "fit"):
        return replace(outcome, eigenvalues=stored_eigenvalues(job))
    return outcome


def whole_run(job: Job) -> Outcome:
    """`bigpca run` as a process, imports included, after a first one that compiles."""
    if job.workload == job.workload.tiny():
        return Outcome()
    environment = dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    def run(output: Path) -> None:
        words = [sys.executable, "-m", "bigpca", "run", job.input, output, f"-k{job.workload.k}"]
        subprocess.run(words, env=environment, check=True, capture_output=True)

    run(job.output.with_name("first.zarr"))
    return replace(_timed(partial(run, job.output)), eigenvalues=stored_eigenvalues(job))


def method(name: str, job: Job) -> Outcome:
    """Lazy outputs are summed, which computes them without holding them."""
    pca, data = bigpca.load(job.result), job.input
    if name == "partial_fit":
        pca = bigpca.load(_earlier(job).with_name("result.zarr"))
    arguments = {
        "inverse_transform": [job.result / "scores"],
        "explain": [data, job.workload.n // 2],
        "save": [job.output],
    }.get(name, [data])

    def call() -> None:
        if hasattr(value := getattr(pca, name)(*arguments), "compute"):
            value.sum().compute()

    return _timed(call)
