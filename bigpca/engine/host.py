"""What this process may use: memory, cores and BLAS threads."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

R = TypeVar("R")

DEFAULT_SHARE = 0.6  # of the free memory
SMALL_MATRIX = 1 << 19  # entries; work on such a one is over before other threads would pay
CGROUP_FILES = (("", "memory.max"), ("memory", "memory.limit_in_bytes"))

# Set by the command line, whose budget covers the whole process rather than what a call adds.
owns_process = False


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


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


def free_bytes() -> int:
    import psutil

    return int(min(psutil.virtual_memory().available, _cgroup_limit() - resident_bytes()))


def core_count() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


@functools.cache
def _blas() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas().lib_controllers, counts, strict=False):
        library.set_num_threads(count)
        # Newer threadpoolctl ignores every other thread's limit until this one lets go.
        if release := getattr(library, "clear_controlling_thread", None):
            release()


class _BlasLimit:
    """The limit is process-wide, so the last of any overlapping users restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[int] = []
        self._original: list[int] = []

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._wanted:
                self._original = [library.num_threads for library in _blas().lib_controllers]
            _set_blas_threads(repeat(threads))
            self._wanted.append(threads)
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(threads)
                _set_blas_threads(repeat(self._wanted[-1]) if self._wanted else self._original)


blas_threads = _BlasLimit()


def dense_algebra(function: Callable[[], R], entries: int) -> R:
    """Call LAPACK on the driver, for matrices with this many entries."""
    if entries > SMALL_MATRIX:
        return _interruptible(function)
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
