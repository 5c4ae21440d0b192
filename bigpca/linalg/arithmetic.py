"""How tiles are multiplied: in which precision, on which device, in what sizes.

A tile is a run of rows that is small enough to stay in cache. On a GPU the working arrays are
CuPy's. They have numpy's interface, so this package types them as `np.ndarray`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from bigpca.errors import InputError, require
from bigpca.filesystem.buffers import borrowed

EPSILON = float(np.finfo(np.float64).eps)  # 2.2e-16, twice float64's unit roundoff
SQUARES_OVERFLOW = "the values are too large: their squares overflow. Scale them down."
# Stands in for 0 in a divisor. Any value would do that is negligible but still a normal float64,
# of which the smallest is 2.2e-308.
TINY = 1e-300

TILE_BYTES = 1 << 20  # stays in a core's cache, yet needs few handovers of the GIL
GPU_TILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Arithmetic:
    """The working precision, and where the products are computed."""

    float32: bool = False  # multiply in float32; sums over tiles are always float64
    device: str = "cpu"  # or "cuda"
    compiled: bool = False  # use the numba kernels on sparse tiles

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.float32 else np.float64

    @property
    def xp(self) -> ModuleType:
        """numpy, or its counterpart on the GPU."""
        if self.device == "cpu":
            return np
        cupy = require("cupy", "cuda")
        cupy.cuda.Stream.ptds.use()  # so that one thread's copies overlap another's products
        return cupy

    def tile_rows(self, width: int, *, at_least: int, cache_bytes: int = TILE_BYTES) -> int:
        """How many rows of this width fill the cache, or `at_least` if that is more."""
        tile_bytes = cache_bytes if self.device == "cpu" else GPU_TILE_BYTES
        row_bytes = width * (4 if self.float32 else 8)
        return max(at_least, tile_bytes // row_bytes)

    @contextmanager
    def spare_tiles(self, count: int, shape: tuple[int, int], order: str) -> Iterator[np.ndarray]:
        """Uninitialised tiles (count, n, d), each in this memory order, valid inside the block.

        They are recycled, because dask's workers hand every freed array back to the system.
        """
        stored = (count, *(shape if order == "C" else shape[::-1]))
        with ExitStack() as stack:
            if self.device == "cpu":
                tiles = stack.enter_context(borrowed(stored, self.dtype))
            else:
                tiles = self.xp.empty(stored, self.dtype)
            yield tiles if order == "C" else tiles.transpose(0, 2, 1)


def check_device(device: str) -> None:
    """Raise if the device cannot be used."""
    if device == "cuda":
        try:
            require("cupy", "cuda").zeros(1)
        except RuntimeError as error:
            raise InputError(f"--device cuda found no usable GPU: {error}") from None


def to_host(array: np.ndarray) -> np.ndarray:
    """The array in main memory. For a CuPy array this waits until the GPU has computed it."""
    return array if isinstance(array, np.ndarray) else array.get()


def float_type(dtype: DTypeLike) -> np.dtype:
    """float32 for inputs that it holds exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def no_float_warnings() -> np.errstate:
    """For kernels whose results are checked afterwards for overflow, underflow and NaN."""
    return np.errstate(over="ignore", invalid="ignore", under="ignore")
