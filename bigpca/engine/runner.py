"""Running a task over partitions on local dask threads, with results handed back in order.

Order makes a result independent of timing, and makes any prefix of a pass a checkpoint.
"""

import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from bigpca.engine import host
from bigpca.engine.memory import Resources, waiting_results
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import recycle_buffers, recycling

STOP_SECONDS = 1.0


@dataclass(frozen=True)
class Work:
    """`task(item, bound, tick)` for each item. `bound` holds what `needs(item)` computes to."""

    task: Callable[..., Any]
    items: Sequence[Any]
    concurrency: int  # in each process
    needs: Callable[[Any], dict[int, Any]] = lambda item: {}
    shared: Sequence[Location] = ()  # what the tasks must be able to see, wherever they run
    blas_share: float = 1  # of a task's cores; idle BLAS threads spin, and would slow its reader

    def graph(self, name: str, task: Any) -> dict[Any, Any]:
        """Keys are new for each pass, so that a cluster never serves an earlier result."""
        from dask.task_spec import TaskRef

        graph: dict[Any, Any] = {}
        seen = set()
        for number, item in enumerate(self.items):
            needs = self.needs(item)
            for delayed in needs.values():
                if id(delayed.dask) not in seen:
                    seen.add(id(delayed.dask))
                    graph.update(delayed.dask)
            # A persisted block is in no graph, so its bare key would pass for a value.
            keys = [TaskRef(delayed.key) for delayed in needs.values()]
            graph[name, number] = (partial(_call, item, tuple(needs)), task, keys)
        return graph


def _call(item: Any, sources: Sequence[int], task: Any, values: Sequence[Any], *_: Any) -> Any:
    return task(item, dict(zip(sources, values, strict=True)))


def _oldest_first(graph: Any, state: dict[str, Any]) -> None:
    """dask takes the newest ready task, which would starve the one that the merges wait for."""
    state["ready"].sort(key=lambda key: -key[1])


class Runner(Protocol):
    resources: Resources

    def run(
        self, work: Work, consume: Callable[[int, Any], None], tick: Callable[[int], None]
    ) -> None:
        """Call `consume(count, value)` with the merged values of each next `count` items."""

    def close(self) -> None: ...


class Stopped(Exception):
    """Ends the other tasks once the pass has failed."""


class ThreadRunner:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def close(self) -> None:
        pass

    def run(
        self, work: Work, consume: Callable[[int, Any], None], tick: Callable[[int], None]
    ) -> None:
        if len(work.items) == 1 and not work.needs(work.items[0]):  # no graph to schedule
            with recycling(), self._blas(work, 1) if work.blas_share < 1 else nullcontext():
                value = work.task(work.items[0], {}, tick)
            consume(1, value)
        elif work.items:
            self._run_graph(work, consume, tick)

    def _blas(self, work: Work, tasks: int) -> AbstractContextManager[None]:
        return host.blas_threads(max(1, int(self.resources.threads * work.blas_share / tasks)))

    def _run_graph(
        self, work: Work, consume: Callable[[int, Any], None], tick: Callable[[int], None]
    ) -> None:
        import dask.threaded
        from dask.callbacks import Callback

        stopping, consuming = threading.Event(), threading.Lock()

        def checked_tick(rows: int) -> None:
            if stopping.is_set():
                raise Stopped
            tick(rows)

        def hand_over(outcome: Any, *_: Any) -> None:
            if isinstance(outcome, Exception):
                raise outcome
            with consuming:
                checked_tick(0)
                consume(1, outcome)

        def attempt(item: Any, bound: Any) -> Any:
            try:
                return work.task(item, bound, checked_tick)
            except Exception as error:  # raised in turn, so that the first bad row is named
                return error

        name, count = f"bigpca-{uuid.uuid4().hex}", len(work.items)
        threads = min(work.concurrency, count)
        graph = work.graph(name, attempt)
        ahead = threads + waiting_results(threads)
        for number in range(count):
            before = [(f"{name}-merge", number - 1)] if number else []
            graph[f"{name}-merge", number] = (hand_over, (name, number), *before)
            if number >= ahead and not work.needs(work.items[number]):
                graph[name, number] += ((f"{name}-merge", number - ahead),)  # bounds the backlog
        callbacks = list(Callback.active)
        if not work.needs(work.items[0]):
            callbacks.append((None, _oldest_first, None, lambda *a: _oldest_first(*a[2:4]), None))
        pool = ThreadPoolExecutor(threads, "bigpca", initializer=recycle_buffers)
        try:
            with self._blas(work, threads):
                dask.threaded.get(
                    graph, (f"{name}-merge", count - 1), pool=pool, callbacks=callbacks
                )
        finally:
            stopping.set()
            closing = threading.Thread(target=pool.shutdown, daemon=True)
            closing.start()
            closing.join(STOP_SECONDS)
            with consuming:  # no checkpoint is being written once this returns
                pass
