"""Centring and scaling rows without losing digits."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RUN_LENGTH = 1024  # values; numpy's inner loops are slow on shorter runs
FEWEST_RUNS = 16  # in a smaller tile, joining rows into runs is not worth its overhead
# float64 holds every integer up to 2⁵³. Half of that leaves room for the rows around the origin.
EXACT_INTEGERS = 2.0**52
LOW_32_BITS = 0xFFFFFFFF


@dataclass(frozen=True)
class Standardization:
    """Turns a row x into the analysed row (x - mean - residue) / scale."""

    mean: np.ndarray  # (d,)
    residue: np.ndarray  # (d,) the part of the true mean that float64 rounds off
    scale: np.ndarray  # (d,)

    @classmethod
    def unit(cls, width: int) -> "Standardization":
        """The one that changes nothing."""
        return cls(mean=np.zeros(width), residue=np.zeros(width), scale=np.ones(width))

    @cached_property
    def is_scaled(self) -> bool:
        return bool((self.scale != 1).any())

    def __getitem__(self, columns: slice) -> "Standardization":
        return Standardization(self.mean[columns], self.residue[columns], self.scale[columns])

    @cached_property
    def _shift(self) -> "Shift":
        return Shift(self.mean, Arithmetic())

    def mean_from(self, origin: np.ndarray) -> np.ndarray:
        """What is left (d,) of the true mean once a nearby origin (d,) has been subtracted."""
        return (self.mean - origin) + self.residue

    def analysed(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Dense rows (n, d), centred and scaled, as a float64 copy."""
        if out is None:
            out = np.empty_like(rows, np.float64)
        out = self._shift.subtract(rows, out)
        if rows.itemsize > 4:  # the residue lies far below the last digit of anything narrower
            out -= self.residue
        if self.is_scaled:
            out /= self.scale
        return out


class RowVector:
    """A vector (d,), in the working precision, that is applied to every row of many tiles."""

    def __init__(self, vector: np.ndarray, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.vector = arithmetic.xp.asarray(vector, arithmetic.dtype)
        # Not on a GPU, where one thread could read `_repeated` while another's stream fills it.
        self._rows_per_run = max(1, RUN_LENGTH // len(vector)) if arithmetic.device == "cpu" else 1

    @cached_property
    def _repeated(self) -> np.ndarray:
        return np.tile(self.vector, self._rows_per_run)

    def apply(self, operation: np.ufunc, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """`operation(rows, vector)` for rows (n, d), with narrow rows joined into long runs."""
        worth_joining = self._rows_per_run > 1 and rows.size >= FEWEST_RUNS * RUN_LENGTH
        if not (worth_joining and rows.flags.c_contiguous and out.flags.c_contiguous):
            return operation(rows, self.vector, out=out)
        joined = len(rows) - len(rows) % self._rows_per_run
        runs = (-1, len(self._repeated))
        operation(rows[:joined].reshape(runs), self._repeated, out=out[:joined].reshape(runs))
        if joined < len(rows):
            operation(rows[joined:], self.vector, out=out[joined:])
        return out


class Shift(RowVector):
    """Subtracts `origin` (d,): the given point, rounded to the working precision."""

    def __init__(self, point: np.ndarray, arithmetic: Arithmetic) -> None:
        super().__init__(point, arithmetic)
        self.origin = point.astype(arithmetic.dtype).astype(np.float64)

    def subtract(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """out = rows - origin, for rows (n, d) of any dtype."""
        xp = self.arithmetic.xp
        rows = xp.asarray(rows)
        if rows.dtype.kind in "iu" and rows.itemsize == 8:
            if np.abs(self.origin).max() > EXACT_INTEGERS:
                # A cast would round these integers, but each of their halves is exact in float64.
                low = rows & LOW_32_BITS
                return xp.add((rows - low) - self.vector, low, out=out)
        elif rows.dtype == np.float16 and out.dtype == np.float32 and xp is np:
            rows = _float16_to_float32(rows, out)
        elif rows.itemsize < out.itemsize:
            out[...] = rows  # one plain cast is faster than a ufunc's buffered one
            rows = out
        return self.apply(xp.subtract, rows, out)


def _float16_to_float32(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """An exact cast of finite values, by moving bits: numpy's own is far slower."""
    bits = out.view(np.int32)
    bits[...] = values.view(np.int16)
    bits <<= 13  # float32 has 23 bits of fraction, and float16 has 10
    bits &= ~0x70000000  # the copies of the sign that landed in the exponent
    out *= np.float32(2.0**112)  # the exponents' biases are 127 and 15
    return out


def sparse_shift(tile: "csr_array", origin: np.ndarray) -> "csr_array":
    """tile (n, d) - origin (d,), for an origin that is 0 but in columns that are nearly full."""
    columns = np.flatnonzero(origin)
    if not len(columns):
        return tile
    height = tile.shape[0]
    values = np.tile(origin[columns], height)
    indices = np.tile(columns, height)
    pointers = np.arange(height + 1) * len(columns)
    return tile - type(tile)((values, indices, pointers), shape=tile.shape)
