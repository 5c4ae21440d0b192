"""Running tasks on local threads, through dask's threaded scheduler."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Generic, cast

from bigpca.engine import host
from bigpca.engine.executors.work import Backend, Item, T, Tick, Work
from bigpca.engine.planning.memory import waiting_results
from bigpca.engine.planning.sizes import Resources
from bigpca.filesystem.buffers import recycle_buffers, recycling

STOP_SECONDS = 1.0  # how long a failed pass waits for its other tasks


class ThreadBackend(Backend):
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def run(self, work: Work[Item, T], consume: Callable[[int, T], None], tick: Tick) -> None:
        if not work.items:
            return
        # BLAS rounds differently on other threads, so the end of a resumed pass gets no more.
        side_by_side = min(work.concurrency, work.items_done + len(work.items))
        if len(work.items) == 1 and not work.has_dependencies:  # nothing to schedule
            has_every_core = side_by_side == 1 and work.blas_share == 1
            with recycling(), nullcontext() if has_every_core else self._blas(work, side_by_side):
                value = work.task.run(work.items[0], {}, tick)
            consume(1, value)
            return
        threads = min(work.concurrency, len(work.items))
        with self._blas(work, side_by_side):
            if threads == len(work.items) and not work.has_dependencies:
                _OrderedRun(work, consume, tick).all_at_once()
            else:
                _OrderedRun(work, consume, tick).as_graph(threads)

    def _blas(self, work: Work[Item, T], tasks: int) -> AbstractContextManager[None]:
        """Shares the cores out among the tasks that run at once."""
        return host.blas_threads(max(1, int(self.resources.threads * work.blas_share / tasks)))


class _Stopped(Exception):
    """Ends the other tasks once the pass has failed."""


class _OrderedRun(Generic[Item, T]):
    """Runs a task for each item, and consumes their values in turn."""

    def __init__(self, work: Work[Item, T], consume: Callable[[int, T], None], tick: Tick) -> None:
        self._work, self._consume, self._tick = work, consume, tick
        self._stopping, self._consuming = threading.Event(), threading.Lock()

    def all_at_once(self) -> None:
        """With a thread for each item, a graph would only cost a small job a millisecond."""
        with self._pool(len(self._work.items)) as pool:
            for outcome in pool.map(lambda item: self._attempt(item, {}), self._work.items):
                self._hand_over(outcome)
                del outcome  # before the next one is waited for

    def as_graph(self, threads: int) -> None:
        """A dask graph of the tasks, and a chain of steps that consume their values."""
        import dask.threaded
        from dask.callbacks import Callback

        work, name = self._work, f"bigpca-{uuid.uuid4().hex}"
        graph = work.graph(name, self._attempt)
        for number in range(len(work.items)):
            previous = [(f"{name}-consume", number - 1)] if number else []
            graph[f"{name}-consume", number] = (self._hand_over, (name, number), *previous)
        callbacks = list(Callback.active)
        if not work.has_dependencies:  # a dask input is best left to dask's own order
            # A task waits until an earlier value is consumed, so that few values are alive at once.
            ahead = threads + waiting_results(threads)
            for number in range(ahead, len(work.items)):
                task = cast(tuple[object, ...], graph[name, number])
                graph[name, number] = (*task, (f"{name}-consume", number - ahead))
            callbacks.append(oldest_first())
        with self._pool(threads) as pool:
            last = (f"{name}-consume", len(work.items) - 1)
            dask.threaded.get(graph, last, pool=pool, callbacks=callbacks)

    def _attempt(self, item: Item, computed: Mapping[int, object]) -> T | Exception:
        try:
            return self._work.task.run(item, computed, self._checked_tick)
        except Exception as error:  # raised in its turn, so that the first bad row is named
            return error

    def _hand_over(self, outcome: T | Exception, *previous: object) -> None:
        if isinstance(outcome, Exception):
            raise outcome
        with self._consuming:
            self._checked_tick(0)
            self._consume(1, outcome)

    def _checked_tick(self, rows: int) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self._tick(rows)

    @contextmanager
    def _pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        pool = ThreadPoolExecutor(threads, "bigpca", initializer=recycle_buffers)
        try:
            yield pool
        finally:
            self._stopping.set()
            closing = threading.Thread(target=pool.shutdown, daemon=True)
            closing.start()
            closing.join(STOP_SECONDS)  # a task may be deep in BLAS
            with self._consuming:  # no checkpoint is being written once this returns
                pass


def oldest_first() -> tuple[Callable[..., None] | None, ...]:
    """A dask callback that starts ready tasks by the number that ends their keys.

    dask takes the newest ready task, which would starve the one that the merges wait for. Its
    local scheduler has no priorities, so this sorts the list `state["ready"]`, which it shows to
    callbacks but does not promise to keep.
    """

    def sort(graph: object, state: Mapping[str, list[tuple[str, int]]]) -> None:
        state["ready"].sort(key=lambda key: key[1], reverse=True)

    def after_task(
        key: object,
        result: object,
        graph: object,
        state: Mapping[str, list[tuple[str, int]]],
        worker: object,
    ) -> None:
        sort(graph, state)

    return None, sort, None, after_task, None  # start, start_state, pretask, posttask, finish
