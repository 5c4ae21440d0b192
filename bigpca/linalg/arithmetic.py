"""How tiles are multiplied: in which precision, on which device, in what sizes."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from bigpca.errors import InputError, require

EPSILON = float(np.finfo(np.float64).eps)
GPU_TILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Arithmetic:
    float32: bool = False  # multiply in float32; sums over tiles are always float64
    device: str = "cpu"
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

    def tile_rows(self, width: int, cache_bytes: int, least: int) -> int:
        """Rows that fill a cache of this size, or the fewest on which BLAS runs at full speed."""
        size = cache_bytes if self.device == "cpu" else GPU_TILE_BYTES
        return max(least, size // (width * (4 if self.float32 else 8)))


def check_device(device: str) -> None:
    if device == "cuda":
        try:
            require("cupy", "cuda").zeros(1)
        except RuntimeError as error:
            raise InputError(f"--device cuda found no usable GPU: {error}") from None


def to_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def float_type(dtype: Any) -> np.dtype:
    """float32 for inputs that it holds exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
