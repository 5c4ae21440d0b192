"""Where the input lies when the clock starts: in the cache, on disk, beyond RAM or far away.

Each function takes the warm-up's job and the real one, and holds its state until the run is over.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from bigpca.engine.host import free_bytes

from .inputs import files, size_on_disk
from .workloads import Job

OVER_RAM = 1.2  # the size of an input beyond RAM, over the memory that is left
# The ballast leaves the system this much. An input is only judged if it is several times as large.
RESERVE_BYTES = 500e6
BALLAST_PIECE_BYTES = 2**25
LINK_BYTES_PER_SECOND = 25e6  # a pass over the link then takes tens of times a local one


class Unavailable(Exception):
    """This machine, or an input of this size, does not allow the state that is asked for."""


@dataclass(frozen=True)
class Placed:
    jobs: list[Job]
    note: Callable[[], str] = str  # called after the run


@contextmanager
def warm(jobs: list[Job]) -> Iterator[Placed]:
    read_files(files(jobs[-1].input))
    yield Placed(jobs)


@contextmanager
def cold(jobs: list[Job]) -> Iterator[Placed]:
    _drop_from_cache(jobs[-1].input)
    yield Placed(jobs)


@contextmanager
def beyond_ram(jobs: list[Job]) -> Iterator[Placed]:
    """This process holds so much memory that a few GB are more than the machine has left."""
    size = size_on_disk(jobs[-1].input)
    if size < 4 * RESERVE_BYTES:
        raise Unavailable("the input is too small to stand for more than RAM")
    if psutil.swap_memory().total:
        raise Unavailable("swap would free the memory that the ballast holds")
    _drop_from_cache(jobs[-1].input)
    # Taking everything first pushes out other files, which the cache would favour over the input.
    ballast = []
    while free_bytes() > RESERVE_BYTES:
        ballast.append(np.ones(BALLAST_PIECE_BYTES, "uint8"))
    freed = min(len(ballast), round(size / OVER_RAM / BALLAST_PIECE_BYTES))
    del ballast[:freed]
    ram, held = freed * BALLAST_PIECE_BYTES, len(ballast) * BALLAST_PIECE_BYTES
    note = f"a ballast of {held / 1e9:.1f} GB left {ram / 1e9:.1f} GB for {size / 1e9:.1f} GB"
    yield Placed(jobs, lambda: note)


@contextmanager
def slow_link(jobs: list[Job]) -> Iterator[Placed]:
    """The input is on an S3 server on loopback, whose connections share one rate."""
    from loopback_s3 import loopback_s3

    with loopback_s3() as s3:
        remote = []
        for job in jobs:
            objects = {
                path.relative_to(job.input).as_posix(): path.read_bytes()
                for path in files(job.input)
            }
            url = s3.upload(f"{s3.bucket()}/{job.input.name}", objects)
            remote.append(replace(job, url=url, environment=s3.environment()))
        s3.rate, size = LINK_BYTES_PER_SECOND, size_on_disk(jobs[-1].input)
        link = f"{s3.rate / 1e6:g} MB/s, or {size / s3.rate:.1f} s a fetch"
        yield Placed(remote, lambda: f"{s3.carried / size:.2f} fetches at {link}")


def read_files(paths: list[Path]) -> None:
    buffer = bytearray(2**20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _drop_from_cache(input_path: Path) -> None:
    if not hasattr(os, "posix_fadvise"):
        raise Unavailable("this system cannot drop a file from the page cache")
    for path in files(input_path):
        with path.open("rb", buffering=0) as file:
            os.fsync(file.fileno())  # dirty pages would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
