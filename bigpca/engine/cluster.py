"""Running the same tasks on dask.distributed."""

import functools
import logging
import pickle
import pkgutil
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bigpca.engine import host
from bigpca.engine.feed import merge_all
from bigpca.engine.memory import Resources
from bigpca.engine.runner import Work
from bigpca.errors import BigpcaError, ClusterError, require
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import recycling
from bigpca.version import __version__

CONNECT_SECONDS = 10
WORKER_SHARE = 0.7  # of its memory limit; dask pauses a worker at 0.8
WORKER_BASE = 150 << 20  # a worker with numpy and zarr loaded, at the least
DRIVER_FAN_IN = 16  # more tasks at once than this are merged on the workers first
INLINE_BYTES = 256 << 10  # a larger task travels once, as a dependency
INSTALL = "Install the same bigpca, with the same extras, on the scheduler and every worker."


def active_client() -> Any:
    """The default client, unless this is itself a task. Nothing is imported to find out."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    from distributed.worker import thread_state

    try:
        return None if hasattr(thread_state, "key") else distributed.default_client()
    except ValueError:
        return None


@functools.lru_cache(maxsize=8)
def _slots(name: str, count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


@dataclass(frozen=True)
class OnWorker:
    """A task, within the worker's memory and only where its paths can be seen."""

    task: Callable[..., Any]
    name: str
    concurrency: int
    shared: Sequence[Location]

    def __call__(self, item: Any, bound: Any) -> Any:
        for location in self.shared:  # or its chunks would all read as absent
            if not location.is_remote and not (location.stat() or location.children()):
                raise ClusterError(
                    f"a worker cannot see {location}.\n"
                    "Put inputs, outputs and --scratch on storage that all workers share."
                )
        with _slots(self.name, self.concurrency), host.blas_threads(1), recycling():
            return self.task(item, bound, None)


def _run_pickled(task: Any, item: Any) -> Any:
    return (pickle.loads(task) if isinstance(task, bytes) else task)(item, {})


class ClusterRunner:
    def __init__(self, scheduler: Any, memory: int | None, driver: Resources, patience: float):
        self._patience = patience
        self._owns_client = isinstance(scheduler, str)
        self._client = self._connect(scheduler) if self._owns_client else scheduler
        try:
            with self._explained():
                self.resources = self._survey(memory, driver)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def _connect(address: str) -> Any:
        distributed = require("distributed", "cluster")
        if host.owns_process:  # dask logs tracebacks for what the command explains in one line
            logging.disable(logging.ERROR)
        try:
            return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"cannot reach a dask scheduler at {address}: {error}.\n"
                "Check the address, and that the scheduler is running."
            ) from None

    def close(self) -> None:
        if self._owns_client:
            self._client.close(timeout=1)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except BigpcaError:
            raise
        except ModuleNotFoundError as error:
            raise ClusterError(f"a worker lacks {error.name or error}.\n{INSTALL}") from error
        except KilledWorker as error:
            raise ClusterError(
                "one task killed several workers in turn, probably for lack of memory.\n"
                "Give workers more memory, or lower --memory."
            ) from error
        except Exception as error:
            # A dead scheduler shows as all kinds of error, by where the client happened to be.
            cut_off = isinstance(error, CancelledError | CommClosedError | ConnectionError)
            if cut_off or self._client.status != "running":
                raise ClusterError(
                    "lost the connection to the dask scheduler.\n"
                    "Once it is back, the same command takes up from its last checkpoint."
                ) from error
            if isinstance(error, RuntimeError) and "deserializ" in str(error):
                message = f"the scheduler cannot load bigpca's tasks.\n{INSTALL}"
                raise ClusterError(message) from error
            raise

    def _result(self, future: Any) -> Any:
        """Wait, but not for ever on a cluster without workers."""
        staffed = time.monotonic()
        while True:
            try:
                return future.result(timeout=min(1, self._patience))
            except TimeoutError:
                if future.status == "error":
                    raise
            if self._client.status != "running":
                raise ConnectionError(f"the client is {self._client.status}")
            if self._client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._patience:
                raise ClusterError(
                    f"the dask cluster has had no worker for {self._patience:g} s.\n"
                    "Start some, or wait longer with --worker-timeout."
                )

    def _survey(self, memory: int | None, driver: Resources) -> Resources:
        client = self._client
        if not client.nthreads():  # a waiting task also makes an adaptive cluster grow
            self._result(client.submit(int, pure=False))
        versions = client.run(pkgutil.resolve_name, "bigpca:__version__", on_error="return")
        for address, version in versions.items():
            if isinstance(version, ImportError):
                raise ClusterError(f"the worker at {address} lacks bigpca.\n{INSTALL}")
            if isinstance(version, str) and version != __version__:
                raise ClusterError(
                    f"the worker at {address} has bigpca {version}, not {__version__}.\n{INSTALL}"
                )
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [int(WORKER_SHARE * w["memory_limit"]) for w in workers if w["memory_limit"]]
        return Resources(
            threads=max((worker["nthreads"] for worker in workers), default=1),
            budget=min([*limits, *filter(None, [memory])], default=driver.budget),
            base=WORKER_BASE,
            workers=max(1, len(workers)),
            driver=driver,
        )

    def run(
        self, work: Work, consume: Callable[[int, Any], None], tick: Callable[[int], None]
    ) -> None:
        name = f"bigpca-{uuid.uuid4().hex}"
        task = OnWorker(work.task, name, work.concurrency, work.shared)
        flying: deque[tuple[int, Any]] = deque()
        with self._explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a wide model is large
            groups = self._submitted(work, name, task)
            try:
                while True:
                    threads = sum(self._client.nthreads().values()) or 1  # workers come and go
                    while sum(count for count, _ in flying) < 2 * threads + 1:
                        if (group := next(groups, None)) is None:
                            break
                        flying.append(group)
                    if not flying:
                        return
                    count, value = flying[0][0], self._result(flying[0][1])
                    flying.popleft()
                    tick(value[0].rows if value else 0)
                    consume(count, value)
                    del value
            finally:
                flying.clear()  # dask drops the tasks whose futures are released
                groups.close()

    def _submitted(self, work: Work, name: str, task: OnWorker) -> Any:
        """Futures of groups of items, each submitted when it is asked for."""
        client, count = self._client, len(work.items)
        if count and work.needs(work.items[0]):  # one graph, so that shared steps run once
            graph = work.graph(name, f"{name}-task")
            graph[f"{name}-task"] = (functools.partial(pickle.loads, pickle.dumps(task)),)
            waiting = deque(client.get(graph, [(name, n) for n in range(count)], sync=False))
            futures = (waiting.popleft() for _ in range(count))
        else:
            payload: Any = pickle.dumps(task)
            if len(payload) > INLINE_BYTES:  # not scattered: this survives its worker
                payload = client.submit(pickle.loads, payload, key=f"{name}-task")
            futures = (
                client.submit(_run_pickled, payload, item, key=(name, n), priority=-n)
                for n, item in enumerate(work.items)
            )
        size = -(-self.resources.workers * work.concurrency // DRIVER_FAN_IN)
        for start in range(0, count, size):
            group = [next(futures) for _ in range(min(size, count - start))]
            if len(group) > 1:
                group = [client.submit(merge_all, group, key=(f"{name}-merge", start), priority=1)]
            yield min(size, count - start), group.pop()
