"""Running the same tasks on dask.distributed."""

import functools
import logging
import math
import pickle
import pkgutil
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, cast

from bigpca.engine import host
from bigpca.engine.bad_cells import BadCell
from bigpca.engine.executors.demand import Demand
from bigpca.engine.executors.work import Backend, Item, T, Task, Tick, Work, no_tick
from bigpca.engine.planning.sizes import Resources
from bigpca.errors import BigpcaError, ClusterError, require
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import recycling
from bigpca.filesystem.redaction import without_secrets
from bigpca.options.secrets import public_url
from bigpca.types import DaskClient
from bigpca.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10
WORKER_SHARE = 0.7  # of its memory limit; dask pauses a worker at 0.8
WORKER_BASE = 150 << 20  # a worker with numpy and zarr loaded, at the least
DRIVER_FAN_IN = 16  # more tasks at once than this are merged on the workers first
INLINE_BYTES = 256 << 10  # a larger task travels once, as a dependency
INSTALL = "Install the same bigpca, with the same extras, on the scheduler and every worker."


def active_client() -> "Client | None":
    """The default client, unless this is itself a task. Nothing is imported to find out."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with suppress(ValueError):  # raised outside a task
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


@functools.lru_cache(maxsize=8)
def _slots(name: str, count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


@dataclass(frozen=True)
class OnWorker(Generic[Item, T]):
    """A task, within the worker's memory and only where its paths can be seen."""

    task: Task[Item, T]
    name: str
    concurrency: int
    shared: Sequence[Location]

    def __call__(self, item: Item, computed: Mapping[int, object]) -> T | BadCell:
        for location in self.shared:  # or its chunks would all read as absent
            if not location.is_remote and not (location.stat() or location.children()):
                raise ClusterError(
                    f"a worker cannot see {location}.\n"
                    "Put inputs, outputs and --scratch on storage that all workers share."
                )
        with _slots(self.name, self.concurrency), host.blas_threads(1), recycling():
            try:
                return self.task.run(item, computed, no_tick)
            except BadCell as cell:  # a fit may find a way around it, but dask would log an error
                return BadCell(cell.source, cell.row, cell.cause.with_traceback(None))


def _loaded(payload: bytes | OnWorker[Item, T]) -> OnWorker[Item, T]:
    return pickle.loads(payload) if isinstance(payload, bytes) else payload


def _run_on_worker(payload: bytes | OnWorker[Item, T], item: Item) -> T | BadCell:
    return _loaded(payload)(item, {})


def merge_on_worker(
    payload: bytes | OnWorker[Item, T], values: Sequence[T | BadCell]
) -> T | BadCell:
    for value in values:
        if isinstance(value, BadCell):
            return value
    return functools.reduce(_loaded(payload).task.merge, cast(Sequence[T], values))


class ClusterBackend(Backend):
    def __init__(
        self,
        scheduler: str | DaskClient,
        memory: int | None,
        driver: Resources,
        worker_timeout: float,
    ) -> None:
        self._worker_timeout = worker_timeout
        self._most_workers = 0  # so far; a cluster may grow during the job
        self._owns_client = isinstance(scheduler, str)
        if isinstance(scheduler, str):
            self._client = self._connect(scheduler)
        else:
            self._client = cast("Client", scheduler)
        try:
            with self._explained():
                self.resources = self._survey(memory, driver)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def _connect(address: str) -> "Client":
        distributed = require("distributed", "cluster")
        if host.owns_process:  # dask logs tracebacks for what the command explains in one line
            for name in ("distributed", "distributed.client", "tornado", "asyncio"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"cannot reach a dask scheduler at {public_url(address)}: "
                f"{without_secrets(error, ())}.\n"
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

    def _result(self, future: "Future[T]") -> T:
        """Wait, but not for ever on a cluster without workers."""
        last_had_workers = time.monotonic()
        while True:
            try:
                return future.result(timeout=min(1, self._worker_timeout))
            except TimeoutError:
                if future.status == "error":
                    raise
            if self._client.status != "running":
                raise ConnectionError(f"the client is {self._client.status}")
            if self._client.nthreads():
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > self._worker_timeout:
                raise ClusterError(
                    f"the dask cluster has had no worker for {self._worker_timeout:g} s.\n"
                    "Start some, or wait longer with --worker-timeout."
                )

    def _survey(self, memory: int | None, driver: Resources) -> Resources:
        """Check the workers, and take the budget from the smallest."""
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
        if memory:
            limits.append(memory)
        return Resources(
            threads=max((worker["nthreads"] for worker in workers), default=1),
            budget=min(limits, default=driver.budget),
            base=WORKER_BASE,
            workers=max(1, len(workers)),
            driver=driver,
        )

    def run(self, work: Work[Item, T], consume: Callable[[int, T], None], tick: Tick) -> None:
        running: deque[tuple[int, Future[T | BadCell]]] = deque()  # (items, their merged value)
        demand, done = Demand(self._client, len(work.items)), 0
        with self._explained(), warnings.catch_warnings(), closing(self._groups(work)) as groups:
            warnings.filterwarnings("ignore", "Sending large graph")  # a wide model is large
            try:
                while True:
                    workers = self._client.nthreads()  # they come and go
                    self._most_workers = max(self._most_workers, len(workers))
                    threads = sum(workers.values()) or 1
                    while sum(count for count, _ in running) < 2 * threads + 1:
                        if (group := next(groups, None)) is None:
                            break
                        running.append(group)
                        del group  # or a traceback would keep its value on the cluster
                    if not running:
                        return
                    if done:
                        demand.update(done, done + sum(count for count, _ in running), threads)
                    count, value = running[0][0], self._result(running[0][1])
                    if isinstance(value, BadCell):
                        raise value
                    running.popleft()
                    done += count
                    tick(work.task.rows_in(value))
                    consume(count, value)
                    del value
            finally:
                running.clear()  # dask drops the tasks whose futures are released
                demand.withdraw()

    def _group_size(self, work: Work[Item, T]) -> int:
        workers = max(self.resources.workers, self._most_workers)
        return math.ceil(workers * work.concurrency / DRIVER_FAN_IN)

    def _groups(self, work: Work[Item, T]) -> "Generator[tuple[int, Future[T | BadCell]]]":
        """The size and future of each group of items, submitted when it is asked for."""
        client, count, name = self._client, len(work.items), f"bigpca-{uuid.uuid4().hex}"
        pickled = pickle.dumps(OnWorker(work.task, name, work.concurrency, work.shared))
        payload: bytes | Future[OnWorker[Item, T]] = pickled
        if len(pickled) > INLINE_BYTES and (
            self._group_size(work) > 1 or not work.has_dependencies
        ):
            # Submitted and not scattered, so that it survives its worker.
            payload = client.submit(pickle.loads, pickled, key=f"{name}-payload")

        futures: Iterator[Future[T | BadCell]]
        if work.has_dependencies:  # one graph, so that steps that blocks share run once
            graph = work.graph(name, f"{name}-task")
            graph[f"{name}-task"] = (functools.partial(pickle.loads, pickled),)
            waiting = deque(client.get(graph, [(name, n) for n in range(count)], sync=False))
            futures = (waiting.popleft() for _ in range(count))
        else:
            futures = (
                client.submit(_run_on_worker, payload, item, key=(name, n), priority=-n)
                for n, item in enumerate(work.items)
            )

        start = 0
        while start < count:
            length = min(self._group_size(work), count - start)
            group = [next(futures) for _ in range(length)]
            if length > 1:
                key = (f"{name}-merge", start)
                group = [client.submit(merge_on_worker, payload, group, key=key, priority=1)]
            start += length
            yield length, group.pop()  # popped, so that only the caller holds the future
