"""What is measured: each input's shape and layout, and the job that a contender is handed."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import psutil

_process = psutil.Process()
CORES: int = (
    len(_process.cpu_affinity()) if hasattr(_process, "cpu_affinity") else psutil.cpu_count()
)
DIRECTIONS = 64  # of signal, in every generated input
CHUNK_BYTES = 32 * 2**20
SUFFIXES = {
    "parquet": ".parquet",
    "csv": ".csv",
    "array": ".npy",
    "netcdf": ".nc",
    "h5ad": ".h5ad",
    "raster": ".tif",
    "hdf5": ".h5",
    "arrow": ".arrow",
    "delta": "",
    "climate": "",
    "samples": "",
    "safetensors": ".safetensors",
}

# "gap": a few directions far above flat noise. "harmonic": eigenvalues 1/i all the way down.
# "sorted": the same, but the rows come class by class, and each class has its own directions.
Spectrum = Literal["gap", "harmonic", "sorted"]


@dataclass(frozen=True)
class Workload:
    """An n×d input and the number of components wanted from it."""

    name: str = field(repr=False)  # the repr goes into the cache key
    n: int
    d: int
    k: int = 32
    kind: str = "zarr"  # a key of `inputs.WRITERS` or `JOB_WRITERS`
    dtype: str = "float32"
    chunks: tuple[int, int] | None = None  # None: whole rows, 32 MB
    shards: tuple[int, int] | None = None
    codec: str = "zstd"  # or blosc, none
    density: float = 1.0
    spectrum: Spectrum = field(default="gap", repr=False)

    @property
    def chunk_shape(self) -> tuple[int, int]:
        rows, columns = self.chunks or (self.rows_in(CHUNK_BYTES), self.d)
        return (rows, columns) if self.shards else (min(rows, self.n), min(columns, self.d))

    @property
    def float_type(self) -> str:
        """The type of the row outputs, and of the peers' arithmetic."""
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def is_sparse(self) -> bool:
        return self.kind in ("sparse", "h5ad", "samples")

    def rows_in(self, size: int, dense: bool = False) -> int:
        """How many rows take `size` bytes."""
        # A sparse value comes with its column index.
        value = 8 * self.density if self.is_sparse and not dense else np.dtype(self.dtype).itemsize
        return max(1, int(size / (self.d * value)))

    def path(self, data: Path) -> Path:
        """Where the input is cached, under a name that changes with its description."""
        description = repr(self) if self.spectrum == "gap" else f"{self!r} {self.spectrum}"
        key = hashlib.sha256(description.encode()).hexdigest()[:8]
        return data / f"{self.n}x{self.d}-{key}" / f"input{SUFFIXES.get(self.kind, '.zarr')}"

    def scaled(self, scale: float) -> "Workload":
        """`scale` times the values: fewer rows, and for the widest inputs fewer columns too."""
        across = math.sqrt(scale) if self.d > 4096 else 1.0
        n = max(round(self.n * scale / across), 400)
        d = max(round(self.d * across), min(self.d, 400))
        return replace(self, n=n, d=d, k=min(self.k, n - 1, d))

    def tiny(self) -> "Workload":
        """The same format and orientation, small enough to serve as a warm-up."""
        n, d = (200, 400) if self.d > self.n else (800, min(self.d, 400))
        if self.is_sparse:  # large enough that bigpca compiles or loads its kernels
            n, d = 8000, min(self.d, 2000)
        shards = (n, d) if self.shards else None
        return replace(self, n=n, d=d, k=min(self.k, 4), chunks=(n // 2, d), shards=shards)


@dataclass(frozen=True)
class Job:
    """One contender's turn at one workload."""

    workload: Workload
    input: Path
    output: Path
    reference: np.ndarray  # the k largest eigenvalues
    threads: int
    memory: float | None = None  # bytes, for the whole process
    scheduler: str | None = None
    url: str | None = None  # of a remote copy, which is to be read in place of `input`
    environment: dict[str, str] = field(default_factory=dict)  # the variables that `url` needs

    @property
    def result(self) -> Path:
        """Of `bigpca run` on the input, once `commands.set_up` has made it."""
        return self.input.with_name("result.zarr")


@dataclass(frozen=True)
class Outcome:
    """What a contender found; `seconds` only if it timed itself, to leave out its set-up."""

    eigenvalues: np.ndarray | None = None
    seconds: float | None = None
    note: str = ""
    limits_share: float | None = None  # of its time, spent on control limits
