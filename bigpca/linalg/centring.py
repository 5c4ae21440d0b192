"""Moving rows into the analysed space without losing digits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic

RUN_LENGTH = 1024  # numpy's inner loops are slow on shorter runs
EXACT_INTEGERS = 2.0**52


@dataclass(frozen=True)
class Standardization:
    """An analysed row is (x - mean - residue) / scale. `residue` is what float64 rounds off."""

    mean: np.ndarray
    residue: np.ndarray
    scale: np.ndarray

    @classmethod
    def unit(cls, width: int) -> "Standardization":
        return cls(np.zeros(width), np.zeros(width), np.ones(width))

    @cached_property
    def is_scaled(self) -> bool:
        return bool((self.scale != 1).any())

    def __getitem__(self, columns: slice) -> "Standardization":
        return Standardization(self.mean[columns], self.residue[columns], self.scale[columns])

    @cached_property
    def _shift(self) -> "Shift":
        return Shift(self.mean, Arithmetic())

    def analysed(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A float64 copy of dense rows, in this space."""
        out = self._shift.subtract(rows, np.empty_like(rows, np.float64) if out is None else out)
        if rows.itemsize > 4:  # it lies far below the last digit of anything narrower
            out -= self.residue
        if self.is_scaled:
            out /= self.scale
        return out


class RowVector:
    """A vector, in the working precision, that is applied to every row of many tiles."""

    def __init__(self, vector: np.ndarray, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.vector = arithmetic.xp.asarray(vector, arithmetic.dtype)
        self._group = max(1, RUN_LENGTH // len(vector))

    @cached_property
    def _repeated(self) -> Any:
        return self.arithmetic.xp.tile(self.vector, self._group)

    def apply(self, operation: Any, rows: Any, out: Any) -> Any:
        """`operation(rows, vector)`, with narrow rows joined into long runs."""
        joined = len(rows) // self._group * self._group
        contiguous = rows.flags.c_contiguous and out.flags.c_contiguous
        if self._group == 1 or rows.size < 16 * RUN_LENGTH or not contiguous:
            return operation(rows, self.vector, out=out)
        runs = (-1, len(self._repeated))
        operation(rows[:joined].reshape(runs), self._repeated, out=out[:joined].reshape(runs))
        if joined < len(rows):
            operation(rows[joined:], self.vector, out=out[joined:])
        return out


class Shift(RowVector):
    """Subtracts `origin`: the given point, rounded to the working precision."""

    def __init__(self, point: np.ndarray, arithmetic: Arithmetic) -> None:
        super().__init__(point, arithmetic)
        self.origin = point.astype(arithmetic.dtype).astype(np.float64)

    def subtract(self, rows: Any, out: Any) -> Any:
        xp = self.arithmetic.xp
        rows = xp.asarray(rows)
        if rows.dtype.kind in "iu" and rows.itemsize == 8:
            if np.abs(self.origin).max() > EXACT_INTEGERS:  # casting first would round them
                low = rows & 0xFFFFFFFF
                return xp.add((rows - low) - self.vector, low, out=out)
        elif rows.dtype == np.float16 and out.dtype == np.float32 and xp is np:
            rows = _widened(rows, out)
        elif rows.itemsize < out.itemsize:
            out[...] = rows  # one plain cast is faster than a ufunc's buffered one
            rows = out
        return self.apply(xp.subtract, rows, out)


def _widened(halves: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Finite float16 as float32, exactly, by moving bits: numpy's own cast is far slower."""
    bits = out.view(np.int32)
    bits[...] = halves.view(np.int16)
    bits <<= 13
    bits &= ~0x70000000  # the copies of the sign that landed in the exponent
    out *= np.float32(2.0**112)  # the difference between the exponents' biases
    return out


def rough_mean(rows: np.ndarray) -> np.ndarray:
    """A point near the rows' mean, exact for a constant column.

    Where the values are whole numbers it has few significant bits, which keeps products exact.
    Elsewhere its many bits make the products' roundings fall either way, even for float16.
    """
    some = rows[:: max(1, len(rows) // 64)].astype(np.float64)
    first, whole = some[0].copy(), (some == np.rint(some)).all(axis=0)
    some -= first
    mean = first + some.sum(axis=0) / (len(some) + 0.1)
    if not whole.any():
        return mean
    spread = np.abs(some).sum(axis=0) / len(some)
    grid = np.ldexp(1.0, np.frexp(spread)[1] - 2)
    return np.where(whole & (spread > 0), np.rint(mean / grid) * grid, mean)


def sparse_shift(tile: Any, origin: np.ndarray) -> Any:
    """tile - origin, for an origin that is 0 but in columns that are nearly full anyway."""
    columns = np.flatnonzero(origin)
    if not len(columns):
        return tile
    height = tile.shape[0]
    pointers = np.arange(height + 1) * len(columns)
    parts = (np.tile(origin[columns], height), np.tile(columns, height), pointers)
    return tile - type(tile)(parts, shape=tile.shape)
