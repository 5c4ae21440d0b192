"""Chunks so tall that a row of them does not fit are copied to scratch space, cut thin."""

from dataclasses import replace
from functools import partial

from bigpca.engine.executor import Executor
from bigpca.engine.fetching import reading
from bigpca.engine.host import release_freed_memory
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.memory import Needs
from bigpca.engine.planning.schedule import PassCost, schedule
from bigpca.engine.planning.sizes import MB, ProblemSize, Resources
from bigpca.readers.arrays.deferred import DeferredSource
from bigpca.readers.arrays.tall_chunks import ChunkCopy, TallChunks
from bigpca.readers.dataset import Dataset

LARGE_READ_BYTES = 256 * MB
COPY_CHUNK_BYTES = 8 * MB


def wants_rechunking(size: ProblemSize, resources: Resources) -> bool:
    if size.rechunked_read_bytes is None or size.rechunked_read_bytes >= size.read_bytes:
        return False
    crowds_the_budget = size.read_bytes > (resources.budget - resources.base) / 3
    leaves_threads_idle = size.n_rows < 2 * resources.threads * size.step
    return crowds_the_budget or (leaves_threads_idle and size.read_bytes > LARGE_READ_BYTES)


def size_as_read(size: ProblemSize, resources: Resources) -> ProblemSize:
    """The size that passes will meet, after any rechunking."""
    return _size_of_copy(size) if wants_rechunking(size, resources) else size


def _size_of_copy(size: ProblemSize) -> ProblemSize:
    assert size.rechunked_read_bytes is not None
    step = max(1, COPY_CHUNK_BYTES // size.row_bytes)
    return replace(size, read_bytes=size.rechunked_read_bytes, rechunked_read_bytes=None, step=step)


def copies_to_scratch(dataset: Dataset, size: ProblemSize, resources: Resources) -> bool:
    """A cluster rechunks a dask array by itself, since its workers spill what does not fit."""
    return wants_rechunking(size, resources) and not (dataset.is_deferred and resources.driver)


def _copying_threads(size: ProblemSize, resources: Resources) -> int:
    thin = _size_of_copy(size)
    cost = PassCost(thin, Needs(task=thin.reader_bytes), row_seconds=1)
    return schedule(cost, resources).concurrency


def rechunked(dataset: Dataset, executor: Executor) -> Dataset:
    """The data set, with the sources that need it replaced by their copies. Those are made once."""
    key = (dataset.sources, dataset.chosen)
    if key not in executor.rechunked_sources:
        executor.rechunked_sources[key] = _rechunked(dataset, executor).sources
    sources = executor.rechunked_sources[key]
    return dataset if sources is dataset.sources else replace(dataset, sources=sources)


def _rechunked(dataset: Dataset, executor: Executor) -> Dataset:
    if not any(source.relayout_bytes for source in dataset.sources):
        return dataset
    if dataset.is_deferred:
        return _dask_rechunked(dataset, executor)
    sources = list(dataset.sources)
    for number in sorted({span.source for span in dataset.spans}):
        source = sources[number]
        size = ProblemSize.of(Dataset.of([source]), dataset.schema.n_features)
        steps_done = Key[int](Stage.JOB, "rechunking", number)
        if steps_done in executor.journal or wants_rechunking(size, executor.resources):
            steps, sources[number] = source.relayout(executor.scratch() / f"relayout-{number}")
            concurrency = _copying_threads(size, executor.resources)
            with reading(dataset, again_later=False):
                executor.perform(steps, concurrency, steps_done, "rechunking")
            release_freed_memory()
            executor.usage.rechunked.append(str(source.location or "The input"))
    return replace(dataset, sources=tuple(sources))


def _dask_rechunked(dataset: Dataset, executor: Executor) -> Dataset:
    """All the bands of a dask array share one copy."""
    size, resources = ProblemSize.of(dataset, dataset.schema.n_features), executor.resources
    if not wants_rechunking(size, resources):
        return dataset
    sources = list(dataset.sources)
    copies: dict[TallChunks, list[ChunkCopy]] = {}
    for number, source in enumerate(sources):
        if not isinstance(source, DeferredSource) or (chunks := source.tall_chunks) is None:
            continue
        if not copies_to_scratch(dataset, size, resources):
            sources[number] = source.thinly_from(source.deferred)
            continue
        if chunks not in copies:
            copies[chunks] = chunks.copies(executor.scratch() / f"relayout-{number}")
            fill = partial(chunks.fill, copies[chunks], _copying_threads(size, resources))
            executor.perform([fill], 1, Key[int](Stage.JOB, "rechunking", number), "rechunking")
            executor.usage.rechunked.append("The input")
        stop = source.first_slab + (source.n_rows or 0) // source.schema.slab_rows
        sources[number] = source.thinly_from(chunks.band(copies[chunks], source.first_slab, stop))
    return replace(dataset, sources=tuple(sources))
