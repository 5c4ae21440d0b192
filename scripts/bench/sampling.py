"""The share of a job's time that some of bigpca's code takes, from samples of the call stacks."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import TypeVar

import numpy as np

T = TypeVar("T")
INTERVAL_SECONDS = 0.02  # a sample takes some tens of microseconds


def time_share(modules: tuple[str, ...], threads: int, call: Callable[[], T]) -> tuple[T, float]:
    """What `call` returns, and the share of its time in modules whose names begin like these.

    While the calling thread is in them, the whole job waits. Another thread is one of `threads`.
    """
    caller, done = threading.get_ident(), threading.Event()

    def is_inside(top: FrameType) -> bool:
        names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(top))
        return any(name.startswith(modules) for name in names)

    def share_now() -> float:
        inside = [thread for thread, top in sys._current_frames().items() if is_inside(top)]
        return 1.0 if caller in inside else min(1.0, len(inside) / threads)

    def mean_share() -> float:
        # A call that holds the GIL delays a sample, so each stands for the time since the last.
        times, shares = [time.perf_counter()], []
        while not done.wait(INTERVAL_SECONDS):
            shares.append(share_now())
            times.append(time.perf_counter())
        return float(np.diff(times) @ shares / (time.perf_counter() - times[0]))

    with ThreadPoolExecutor(1) as pool:
        share = pool.submit(mean_share)
        try:
            value = call()
        finally:
            done.set()
    return value, share.result()
