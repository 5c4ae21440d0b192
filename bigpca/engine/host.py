"""What this process may use: memory, cores and BLAS threads."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

R = TypeVar("R")

DEFAULT_SHARE = 0.6  # of the free memory
SMALL_MATRIX = 1 << 19  # entries; work on such a one is over before other threads would pay
TINY_MATRIX = 1 << 8  # BLAS wakes no thread for it
CGROUP_FILES = (("", "memory.max"), ("memory", "memory.limit_in_bytes"))
MOST_BLAS_THREADS = 64  # numpy's OpenBLAS is built for no more
THREAD_VARIABLES = {
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
}

# Set by the command line, whose budget covers the whole process rather than what a call adds.
owns_process = False


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def release_freed_memory() -> None:
    """glibc keeps what other threads or GDAL have freed, where the next pass cannot use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@functools.cache
def _cgroup_limit() -> float:
    """Containers and Slurm set one, on this process's group or any above it."""
    limits = [float("inf")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = PurePosixPath(line.split(":", 2)[2].lstrip("/"))
            for folder in (group, *group.parents):
                for controller, name in CGROUP_FILES:
                    with suppress(OSError, ValueError):
                        file = Path("/sys/fs/cgroup", controller, folder, name)
                        limits.append(int(file.read_text()))
    return min(limits)


def _slurm_number(name: str) -> int:
    """0 if the variable is not set."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _slurm_cores() -> int:
    return _slurm_number("CPUS_PER_TASK") or _slurm_number("CPUS_ON_NODE")


def _slurm_limit() -> float:
    """Without cgroups, Slurm watches a job and kills it past this. 0 MB means the whole node."""
    megabytes = (
        _slurm_number("MEM_PER_NODE"),
        _slurm_number("MEM_PER_CPU") * max(1, _slurm_cores()),
        _slurm_number("MEM_PER_GPU") * max(1, _slurm_number("GPUS_ON_NODE")),
    )
    return min((size << 20 for size in megabytes if size), default=float("inf"))


def free_bytes() -> int:
    import psutil

    limit = min(_cgroup_limit(), _slurm_limit())
    return int(max(0, min(psutil.virtual_memory().available, limit - resident_bytes())))


def core_count() -> int:
    """The cores that the machine, Slurm and any `threadpool_limits` around this call allow."""
    from dask.system import CPU_COUNT

    cores = min(int(CPU_COUNT), _slurm_cores() or int(CPU_COUNT))
    return min([cores, *_callers_limits(cores)])


def _callers_limits(cores: int) -> Iterator[int]:
    """The sizes of the thread pools that have been made smaller since they were loaded.

    OMP_NUM_THREADS=1 and its like are no such limit. They are how one makes room for the threads
    of dask, so they bind only BLAS.
    """
    openmp = _thread_pools().select(user_api="openmp").lib_controllers
    sizes = [*blas_threads.callers_counts(), *(library.num_threads for library in openmp)]
    for library, size in zip([*_blas().lib_controllers, *openmp], sizes, strict=True):
        names = ("OMP_NUM_THREADS", THREAD_VARIABLES.get(library.internal_api, "OMP_NUM_THREADS"))
        is_from_environment = str(size) in (os.environ.get(name) for name in names)
        if size and size < min(cores, MOST_BLAS_THREADS) and not is_from_environment:
            yield size


@functools.cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.cache
def _blas() -> "ThreadpoolController":
    return _thread_pools().select(user_api="blas")


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas().lib_controllers, counts, strict=False):
        library.set_num_threads(count)
        # Newer threadpoolctl ignores every other thread's limit until this one lets go.
        if release := getattr(library, "clear_controlling_thread", None):
            release()


class _BlasLimit:
    """Lowers BLAS's threads, and never raises them past what the caller has allowed.

    The limit is process-wide, so the last of any overlapping users restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._wanted: list[int] = []
        self._original: list[int] = []

    def callers_counts(self) -> list[int]:
        """Each library's threads, as they are without this limit."""
        with self._lock:
            if self._wanted:
                return self._original
            return [library.num_threads for library in _blas().lib_controllers]

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            self._original = self.callers_counts()
            self._wanted.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(threads)
                self._apply()

    def _apply(self) -> None:
        latest = self._wanted[-1:]
        _set_blas_threads(min([count, *latest]) for count in self._original)


blas_threads = _BlasLimit()


def dense_algebra(function: Callable[[], R], entries: int) -> R:
    """Call LAPACK on the driver, for matrices with this many entries."""
    if entries > SMALL_MATRIX:
        return _interruptible(function)
    if entries <= TINY_MATRIX:
        return function()
    with blas_threads(1):  # BLAS's other threads would go on spinning into the next pass
        return function()


def _interruptible(function: Callable[[], R]) -> R:
    """Call on another thread: Python sees Ctrl-C only between LAPACK calls, which take minutes."""
    outcome: Future[R] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.2)
    return outcome.result()
