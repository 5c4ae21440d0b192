"""The least that the whole job could take here: each of its parts measured bare."""

import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import deflate
import numcodecs
import numpy as np
import scipy.linalg
import scipy.sparse.linalg
import zarr
from threadpoolctl import threadpool_limits

from .inputs import files
from .storage import read_files
from .workloads import DIRECTIONS, Job, Outcome

# Below this share of the largest eigenvalue, float32 products no longer give 1e-6.
FLOAT32_REACH = 5e-4


@dataclass(frozen=True)
class Work:
    """What a command cannot do without. The default is the whole job."""

    decodes: int = 2
    scatter: bool = True  # n·d² flops and an eigensolve
    products: int = 2  # of 2·n·d·k flops each
    written: Literal["scores", "rows", "nothing"] = "scores"
    double: bool = False  # moments that will be added to are kept in float64


def floor(job: Job, **needed: Any) -> Outcome:
    """Bare decodes, the flops at the best syrk rate, the fastest eigensolve and a bare write."""
    workload, work = job.workload, Work(**needed)
    n, d, k = workload.n, workload.d, workload.k
    read = partial(READERS[workload.kind], job)
    decodes = work.decodes * _seconds(read) if work.decodes else 0.0
    reachable = job.reference[-1] >= FLOAT32_REACH * job.reference[0]
    precision = workload.float_type if reachable and not work.double else "float64"
    rate = _syrk_rate(precision, job.threads, 0.02 if n * d < 1e6 else 0.3)
    stored = d * (workload.density if work.decodes else 1)
    parts = {
        "decodes": decodes,
        "flops": n * stored * (work.scatter * min(n, stored) + 2 * work.products * k) / rate,
        "eigensolve": _eigensolve(min(n, d), k) if work.scatter else 0.0,
        "write": _write(job, {"scores": k + 1, "rows": d, "nothing": 0}[work.written]),
    }
    note = ", ".join(f"{name} {seconds:.2f}" for name, seconds in parts.items())
    return Outcome(None, sum(parts.values()), f"{note}; {rate / 1e9:.0f} GFLOP/s in {precision}")


def bare_read(job: Job) -> Outcome:
    """Every byte of the input's files, and no decoding."""
    _shared_out(job, read_files, files(job.input))
    return Outcome()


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

    _shared_out(job, decode, files(job.input / "c"))


def _shared_out(job: Job, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    with ThreadPoolExecutor(job.threads) as pool:
        list(pool.map(work, [items[i :: job.threads] for i in range(job.threads)]))


def _decode_group(job: Job) -> None:
    """Every chunk of the matrix in a store that xarray or anndata wrote."""
    group = zarr.open_group(job.input, mode="r")
    for name in ["X/data", "X/indices"] if job.workload.is_sparse else ["sst"]:
        array = group[name]
        codec = numcodecs.get_codec({"id": array.compressors[0].to_dict()["name"]})

        def decode(paths: list[Path], array: Any = array, codec: Any = codec) -> None:
            decoded = np.empty(array.chunks, array.dtype)
            for path in paths:
                stored = np.fromfile(path, "uint8")
                count = math.prod(array.shards or (0,)) // decoded.size
                index = stored[-4 - 16 * count : -4].view("<i8").reshape(-1, 2).tolist()
                for start, length in index or [(0, len(stored))]:
                    if length > 0:
                        codec.decode(stored[start : start + length], decoded)

        _shared_out(job, decode, files(job.input / name / "c"))


def _inflate(job: Job) -> None:
    """The chunks of an HDF5 file on every core, by the fastest inflater, and not unshuffled."""
    import h5py

    chunks, size = [], 0
    with h5py.File(job.input) as file:
        for name in ["X/data", "X/indices"] if job.workload.is_sparse else ["sst"]:
            file[name].id.chunk_iter(chunks.append)
            size = max(size, math.prod(file[name].chunks) * file[name].dtype.itemsize)

    def inflate(some: list[Any]) -> None:
        with job.input.open("rb", buffering=0) as file:
            for chunk in some:
                deflate.zlib_decompress(
                    os.pread(file.fileno(), chunk.size, chunk.byte_offset), size
                )

    _shared_out(job, inflate, chunks)


def _read_bytes(job: Job) -> None:
    def read(offsets: range) -> None:
        buffer = bytearray(offsets.step // job.threads)
        with job.input.open("rb", buffering=0) as file:
            for offset in offsets:
                file.seek(offset)
                file.readinto(buffer)

    _shared_out(job, read, range(0, job.input.stat().st_size, 2**20))


def _read_parquet(job: Job) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(job.input) as file:
        for group in range(file.num_row_groups):
            file.read_row_group(group)


def _read_csv(job: Job) -> None:
    import pyarrow.csv

    pyarrow.csv.read_csv(job.input)


READERS = {
    "zarr": _decode_chunks,
    "array": _read_bytes,
    "sparse": _decode_group,
    "cube": _decode_group,
    "h5ad": _inflate,
    "netcdf": _inflate,
    "parquet": _read_parquet,
    "csv": _read_csv,
}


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


def _write(job: Job, columns: int) -> float:
    workload = job.workload
    size = workload.n * columns * np.dtype(workload.float_type).itemsize
    piece = memoryview(os.urandom(2**20))
    job.output.mkdir()

    def write(thread: int) -> None:
        with (job.output / str(thread)).open("wb") as file:
            for left in range(size // job.threads, 0, -len(piece)):
                file.write(piece[:left])

    with ThreadPoolExecutor(job.threads) as pool:
        return _seconds(lambda: list(pool.map(write, range(job.threads))))
