"""The least that the whole job could take here: each of its parts measured bare."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numcodecs
import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from threadpoolctl import threadpool_limits

from .inputs import files
from .workloads import DIRECTIONS, Job, Outcome

# Below this share of the largest eigenvalue, float32 products no longer give 1e-6.
FLOAT32_REACH = 5e-4


def floor(job: Job) -> Outcome:
    """Two decodes, n·d² + 4·n·d·k flops at the best syrk rate, an eigensolve and a bare write."""
    workload = job.workload
    n, d, k = workload.n, workload.d, workload.k
    read = partial(READERS[workload.kind], job)
    decodes = _seconds(read) + _seconds(read) if workload.cold else 2 * _seconds(read)
    reachable = job.reference[-1] >= FLOAT32_REACH * job.reference[0]
    precision = workload.float_type if reachable else "float64"
    rate = _syrk_rate(precision, job.threads, 0.02 if n * d < 1e6 else 0.3)
    parts = {
        "decodes": decodes,
        "flops": (n * d * min(n, d) + 4 * n * d * k) / rate,
        "eigensolve": _eigensolve(min(n, d), k),
        "write": _write(job),
    }
    note = ", ".join(f"{name} {seconds:.2f}" for name, seconds in parts.items())
    return Outcome(None, sum(parts.values()), f"{note}; {rate / 1e9:.0f} GFLOP/s in {precision}")


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _decode_chunks(job: Job) -> None:
    workload = job.workload
    size = math.prod(workload.chunk_shape) * np.dtype(workload.dtype).itemsize
    per_shard = math.prod(workload.shards or (0,)) // math.prod(workload.chunk_shape)
    codec = {"zstd": numcodecs.Zstd(), "blosc": numcodecs.Blosc()}.get(workload.codec)

    def decode(paths: list[Path]) -> None:
        # Compressing noise can add a little, and a shard ends in its index.
        buffer = np.empty(size * max(per_shard, 1) * 17 // 16 + 4096, "uint8")
        decoded = np.empty(size, "uint8")
        for path in paths:
            with path.open("rb", buffering=0) as file:
                stored = buffer[: file.readinto(buffer)]
            spans = [(0, len(stored))]
            if per_shard:  # (offset, length) pairs, then a checksum
                spans = stored[-4 - 16 * per_shard : -4].view("<i8").reshape(-1, 2).tolist()
            for start, length in spans:
                if codec and length > 0:
                    codec.decode(stored[start : start + length], decoded)

    paths = files(job.input / "c")
    with ThreadPoolExecutor(job.threads) as pool:
        list(pool.map(decode, [paths[i :: job.threads] for i in range(job.threads)]))


def _read_parquet(job: Job) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(job.input) as file:
        for group in range(file.num_row_groups):
            file.read_row_group(group)


def _read_csv(job: Job) -> None:
    import pyarrow.csv

    pyarrow.csv.read_csv(job.input)


READERS = {"zarr": _decode_chunks, "parquet": _read_parquet, "csv": _read_csv}


def _syrk_rate(precision: str, threads: int, duration: float) -> float:
    """Flops a second over all cores, each at its best on a tile that suits the kernel."""

    def rate(seed: int) -> float:
        tile = np.random.default_rng(seed).random((2048, 512), precision)
        product = partial(np.matmul, tile.T, tile, out=np.empty((512, 512), precision))
        times = [_seconds(product)]
        while sum(times) < duration:
            times.append(_seconds(product))
        return 2048 * 512**2 / min(times)

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))


def _eigensolve(size: int, k: int) -> float:
    """The fastest solver's time on a matrix with the inputs' spectrum."""
    rng, rank = np.random.default_rng(0), min(size, DIRECTIONS)
    signal = np.linalg.qr(rng.standard_normal((size, rank)))[0] * 30 / np.arange(1, rank + 1)
    matrix = signal @ signal.T
    matrix[np.diag_indices(size)] += rng.uniform(0.009, 0.011, size)
    eigh = partial(scipy.linalg.eigh, matrix, check_finite=False)
    solvers = [partial(scipy.sparse.linalg.eigsh, matrix, k)] if 4 * k < size else []
    if size <= 1024 or not solvers:  # beyond that they lose to Lanczos, and slowly
        solvers += [
            partial(eigh, driver="evd"),
            partial(eigh, subset_by_index=(size - k, size - 1)),
        ]
    return min(map(_seconds, solvers))


def _write(job: Job) -> float:
    workload = job.workload
    size = workload.n * (workload.k + 1) * np.dtype(workload.float_type).itemsize
    piece = memoryview(os.urandom(2**20))
    job.output.mkdir()

    def write(thread: int) -> None:
        with (job.output / str(thread)).open("wb") as file:
            for left in range(size // job.threads, 0, -len(piece)):
                file.write(piece[:left])

    with ThreadPoolExecutor(job.threads) as pool:
        return _seconds(lambda: list(pool.map(write, range(job.threads))))
