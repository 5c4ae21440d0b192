"""Choosing where a call's tasks run, and with how much memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from bigpca.engine import host
from bigpca.engine.executor import Executor
from bigpca.engine.executors.cluster import ClusterBackend, active_client
from bigpca.engine.executors.threads import ThreadBackend
from bigpca.engine.executors.work import Backend
from bigpca.engine.fetching import copies_of, copy_memory, fetching_once, new_copy_file
from bigpca.engine.planning.sizes import TRIVIAL_RESOURCES, Resources
from bigpca.engine.progress import logging_to_stderr
from bigpca.engine.raster_cache import limited_raster_cache
from bigpca.options import Options
from bigpca.readers.dataset import Dataset

SMALL_VALUES = 1 << 19  # a job on fewer values is over before threads would pay


def memory_baseline(options: Options) -> int:
    """Bytes that do not count against the budget, to be asked for as a call begins.

    A function's budget is for what it adds, the libraries that it loads included. The command
    line's is for the whole process.
    """
    return host.resident_bytes() if options.memory and not host.owns_process else 0


def local_resources(options: Options, baseline: int) -> Resources:
    cores = host.core_count()  # first, since it imports dask
    base = 0
    if host.owns_process or options.memory:
        base = max(0, host.resident_bytes() - baseline)
    budget = options.memory or base + int(host.DEFAULT_SHARE * host.free_bytes())
    return Resources(threads=options.threads or cores, budget=budget, base=base)


@contextmanager
def start_executor(
    options: Options,
    baseline: int,
    dataset: Dataset | None = None,
    output_width: int = 0,
    may_be_trivial: bool = True,
) -> Iterator[Executor]:
    """On a cluster if there is one and the data is not here already, else on local threads."""
    scheduler = None
    if dataset and not dataset.in_memory and dataset.sources[0].is_portable:
        scheduler = options.scheduler or active_client()
    has_limits = options.memory or options.threads or scheduler
    is_copied = dataset is not None and not scheduler and bool(copies_of(dataset))
    with ExitStack() as cleanup:
        if options.verbose:
            cleanup.enter_context(logging_to_stderr())
        backend: Backend
        if may_be_trivial and not has_limits and dataset and _is_small(dataset, output_width):
            backend = ThreadBackend(TRIVIAL_RESOURCES)
        else:
            local = local_resources(options, baseline)
            if is_copied:
                local = replace(local, base=local.base + copy_memory(local))
            if dataset and not dataset.is_stored and not dataset.in_memory:
                cache_bytes = cleanup.enter_context(limited_raster_cache(dataset, options, local))
                local = replace(local, base=local.base + cache_bytes)
            cleanup.enter_context(host.blas_threads(local.threads))
            backend = ThreadBackend(local)
            if scheduler:
                backend = ClusterBackend(scheduler, options.memory, local, options.worker_timeout)
                cleanup.callback(backend.close)
        if dataset:  # workers keep nothing: the next pass would give them other rows
            file = new_copy_file(options, backend.resources) if is_copied else None
            cleanup.enter_context(fetching_once(dataset, file))
        yield Executor(backend, options, cleanup)


def _is_small(dataset: Dataset, output_width: int) -> bool:
    if not dataset.n_rows:
        return False
    return dataset.n_rows * max(output_width, dataset.schema.n_features) < SMALL_VALUES
