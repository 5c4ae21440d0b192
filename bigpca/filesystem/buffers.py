"""Read buffers that are used again: first touching fresh memory costs as much as decoding."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

SMALL = 1 << 20  # the allocator itself recycles anything below this


class _Spares(threading.local):
    def __init__(self) -> None:
        self.buffers: list[np.ndarray] | None = None


_spares = _Spares()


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
    if spares is None or size < SMALL:
        yield np.empty(shape, dtype)
        return
    spares.sort(key=len)
    fitting = next((i for i, spare in enumerate(spares) if len(spare) >= size), None)
    if fitting is None:
        del spares[-1:]  # outgrown
        buffer = np.empty(size + size // 16, np.uint8)  # the next may be a little larger
    else:
        buffer = spares.pop(fitting)
    try:
        yield buffer[:size].view(dtype).reshape(shape)
    finally:
        spares.append(buffer)
