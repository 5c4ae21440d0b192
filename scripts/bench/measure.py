"""Runs one contender on one workload in a process of its own, and times it."""

import importlib.util
import logging
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from .inputs import WRITER_NEEDS, prepare, size_on_disk
from .storage import Unavailable
from .workloads import CORES, Job, Outcome, Workload

WARM_UP_SECONDS = 300  # imports and compilation, on a slow machine


@dataclass(frozen=True)
class Contender:
    """A way to do a job. Its code is named, not imported, so each process loads only its own."""

    name: str
    function: str  # "module:function" in this package, called with `arguments`, then the job
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    threads: int = CORES
    cores: int = 1  # that the machine must have
    memory: float | None = None
    storage: str = "warm"  # the function in `storage` that places the input
    cluster: bool = False  # on `threads` workers of one thread each
    kind: str | None = None  # takes the workload's values in this format
    growth: int = 1  # takes this many times the workload's rows
    set_up: str | None = None  # a function that is given each job first, in the parent process
    in_process: bool = False

    def __call__(self, job: Job) -> Outcome:
        return _named(self.function)(*self.arguments, job=job, **self.keywords)


def _named(function: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"{__package__}.{function}")


@dataclass(frozen=True)
class Result:
    """With the status "timeout", `seconds` is a lower bound."""

    status: str  # ok, timeout, failed or skipped
    seconds: float | None = None
    process_seconds: float | None = None
    peak_bytes: int | None = None
    error: float | None = None
    note: str = ""
    limits_share: float | None = None
    # Bytes of this process over the input's size, where the system counts them:
    read_share: float | None = None  # given by read calls, from the cache or not
    disk_share: float | None = None  # fetched from the disk
    scratch_share: float | None = None  # written, and no part of the output


def obstacle(contender: Contender, workload: Workload) -> str:
    """Why this cannot run here, or nothing."""
    if contender.cores > CORES:
        return f"needs {contender.cores} cores"
    modules = contender.needs + WRITER_NEEDS.get(workload.kind, ())
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return f"not installed: {', '.join(missing)}" if missing else ""


def inputs_for(contender: Contender, workload: Workload) -> list[Workload]:
    """The warm-up, which takes imports and compilation off the clock, then the real input."""
    workload = replace(
        workload, kind=contender.kind or workload.kind, n=workload.n * contender.growth
    )
    return [workload.tiny(), workload]


def measure(
    contender: Contender, workload: Workload, data: Path, repeat: int, timeout: float
) -> Result:
    """The best of `repeat` runs; one that fails or times out is not repeated."""
    if reason := obstacle(contender, workload):
        return Result("skipped", note=reason)
    results = []
    for _ in range(repeat):
        with tempfile.TemporaryDirectory(dir=data, prefix="output-") as folder:
            jobs = []
            for index, each in enumerate(inputs_for(contender, workload)):
                path, reference = prepare(each, data)
                output = Path(folder, f"{index}.zarr")
                jobs.append(Job(each, path, output, reference, contender.threads, contender.memory))
                if contender.set_up:
                    _named(contender.set_up)(jobs[-1])
            result = _in_place(contender, jobs, timeout)
        if result.status != "ok":
            return result
        results.append(result)
    return min(results, key=lambda result: result.seconds or 0)


def _in_place(contender: Contender, jobs: list[Job], timeout: float) -> Result:
    """One run, with the input where the contender is to find it."""
    try:
        with _named(f"storage:{contender.storage}")(jobs) as placed:
            if contender.in_process:
                result = replace(_attempt(contender, placed.jobs, lambda: None), peak_bytes=None)
            else:
                result = _in_new_process(contender, placed.jobs, timeout)
            return replace(result, note="; ".join(filter(None, [result.note, placed.note()])))
    except Unavailable as reason:
        return Result("skipped", note=str(reason))


def _in_new_process(contender: Contender, jobs: list[Job], timeout: float) -> Result:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(contender, jobs, sender))
    start = time.perf_counter()
    process.start()
    sender.close()
    try:
        if not receiver.poll(WARM_UP_SECONDS):
            return Result("failed", note="the warm-up did not end")
        while (result := receiver.recv()) is None:  # the clock has started
            if not receiver.poll(timeout):
                return Result("timeout", timeout)
        elapsed = time.perf_counter() - start
        process.join(10)
        return replace(result, process_seconds=elapsed)
    except EOFError:
        process.join(10)
        return Result("failed", note=f"the process ended with code {process.exitcode}")
    finally:
        if process.is_alive():
            for member in _family(process.pid):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.join()


def _family(pid: int | None) -> Iterator[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        yield from [parent, *parent.children(recursive=True)]


def _child(contender: Contender, jobs: list[Job], sender: Connection) -> None:
    os.dup2(2, 1)  # stdout is for the table
    os.environ["PYTHONWARNINGS"] = "ignore"  # for a cluster's workers
    os.environ.update(jobs[-1].environment)
    sender.send(_attempt(contender, jobs, lambda: sender.send(None)))


def _attempt(contender: Contender, jobs: list[Job], starting: Callable[[], None]) -> Result:
    try:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            client = _start_cluster(contender.threads, stack) if contender.cluster else None
            address = client.scheduler.address if client else None
            warm_up, job = (replace(each, scheduler=address) for each in jobs)
            contender(warm_up)
            starting()
            before, start = _traffic(), time.perf_counter()
            outcome = contender(job)
            seconds = outcome.seconds or time.perf_counter() - start
            shares = _shares(before, job)
            peak = _peak_bytes() + (sum(client.run(_peak_bytes).values()) if client else 0)
        error = None
        if outcome.eigenvalues is not None:
            error = float(np.abs(outcome.eigenvalues / job.reference - 1).max())
        return Result(
            status="ok",
            seconds=seconds,
            peak_bytes=peak,
            error=error,
            note=outcome.note,
            limits_share=outcome.limits_share,
            **shares,
        )
    except Exception as failure:  # one broken contender must not cost the others' figures
        logging.getLogger(__name__).exception("%s failed", contender.name)
        message = " ".join(f"{type(failure).__name__}: {failure}".split())
        return Result("failed", note=message[:200])


def _traffic() -> np.ndarray | None:
    """The bytes so far that read calls gave, that came from the disk, and that were written."""
    if sys.platform != "linux":
        return None
    counters = psutil.Process().io_counters()
    return np.array([counters.read_chars, counters.read_bytes, counters.write_bytes])


def _shares(before: np.ndarray | None, job: Job) -> dict[str, float]:
    """The fields of `Result` that count bytes, from the traffic since `before`."""
    if before is None:
        return {}
    read, from_disk, written = (_traffic() - before).tolist()
    size = size_on_disk(job.input)
    return {
        "read_share": read / size,
        "disk_share": from_disk / size,
        "scratch_share": max(0, written - size_on_disk(job.output)) / size,
    }


def _start_cluster(workers: int, stack: ExitStack) -> Any:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # where getrusage would include the parent's peak
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
