"""Read buffers that are used again: first touching fresh memory costs as much as decoding."""

import math
import threading
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

SMALLEST_RECYCLED_BYTES = 1 << 20  # the allocator itself recycles anything below this


class _SpareBuffers(threading.local):
    """A thread's idle buffers; None while it does not recycle."""

    def __init__(self) -> None:
        self.buffers: list[np.ndarray] | None = None


_spares = _SpareBuffers()


def recycle_buffers() -> None:
    """Keep this thread's buffers between reads, for as long as the thread lives."""
    if _spares.buffers is None:
        _spares.buffers = []


@contextmanager
def recycling() -> Iterator[None]:
    """As `recycle_buffers`, until the end of the `with` block."""
    before = _spares.buffers
    recycle_buffers()
    try:
        yield
    finally:
        _spares.buffers = before


@contextmanager
def borrowed(shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[np.ndarray]:
    """An uninitialised array, valid inside the `with` block."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spares = _spares.buffers
    if spares is None or size < SMALLEST_RECYCLED_BYTES:
        yield np.empty(shape, dtype)
        return
    buffer = _take(spares, size)
    try:
        yield buffer[:size].view(dtype).reshape(shape)
    finally:
        spares.append(buffer)


def _take(spares: list[np.ndarray], size: int) -> np.ndarray:
    """Remove and return the smallest spare of at least `size` bytes, or make a buffer."""
    spares.sort(key=len)
    smallest_fitting = bisect_left(spares, size, key=len)
    if smallest_fitting < len(spares):
        return spares.pop(smallest_fitting)
    if spares:
        spares.pop()  # the new buffer takes its place, so that outgrown ones do not pile up
    return np.empty(size + size // 16, np.uint8)  # the next request may be a little larger
