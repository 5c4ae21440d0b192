"""Arrays with named axes and attributes, and the CF conventions for masking and packing them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bigpca.errors import require
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.source import Absence, Stamp

MASKS = ("_FillValue", "missing_value")
NO_PACKING = {"scale_factor": 1, "add_offset": 0}
PIECE = 1 << 17  # values decoded at once, so that xarray's copies stay in the cache


@dataclass(frozen=True)
class Labelled:
    """A variable as it is stored. `dims` is None if its axes have no names."""

    grid: Grid
    dims: tuple[str, ...] | None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.grid.shape, strict=True)) if self.dims else {}

    def text(self, attribute: str) -> str:
        return str(self.attrs.get(attribute, "")).strip()


def whole(grid: Grid) -> np.ndarray:
    """All of a small grid's values."""
    (values,) = map(np.array, grid.regions([tuple(slice(0, size) for size in grid.shape)]))
    return values


def fill_values(dtype: np.dtype, attrs: Mapping[str, Any]) -> list[Any]:
    """The stored values, other than NaN, that stand for a missing one."""
    fills = set()
    for declared in (np.ravel(attrs[name]) for name in MASKS if name in attrs):
        if declared.dtype.kind in "iuf" and dtype.kind in "iuf":
            with np.errstate(all="ignore"):
                stored = declared.astype(dtype)
            rounded = np.isfinite(stored) & (dtype.kind == "f" or "_Unsigned" in attrs)
            fills.update(stored[(stored == declared) | rounded])
    return sorted(fills)


def packing(dtype: np.dtype, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes, other than masks, that change the stored values."""
    found: dict[str, Any] = {}
    numbers = {name: np.ravel(attrs[name])[0] for name in NO_PACKING if name in attrs}
    if any(number != NO_PACKING[name] for name, number in numbers.items()):
        # xarray unpacks to the type of these numbers.
        found = {name: n if n.dtype.kind == "f" else float(n) for name, n in numbers.items()}
    unsigned = str(attrs.get("_Unsigned")).lower()
    if (dtype.kind, unsigned) in (("i", "true"), ("u", "false")):
        found["_Unsigned"] = unsigned
    return found


class DecodedGrid(Grid):
    """A grid unpacked, with NaN for what is missing."""

    def __init__(self, stored: Grid, fills: Sequence[Any], encoding: Mapping[str, Any]) -> None:
        self.stored, self.shape, self.chunks = stored, stored.shape, stored.chunks
        self._fills = fills
        self._encoding = {**encoding, "_FillValue": fills[0]} if fills else encoding
        self.dtype = self._decode(np.zeros(1, stored.dtype)).dtype

    def _decode(self, values: np.ndarray) -> np.ndarray:
        xarray = require("xarray", "xarray")
        for other in self._fills[1:]:  # given several, xarray would warn at every call
            values = np.where(values == other, self._fills[0], values)
        variable = xarray.Variable("value", values, self._encoding)
        return xarray.conventions.decode_cf_variable("", variable, decode_times=False).values

    def read_bytes(self, region_bytes: int) -> int:
        stored_bytes = math.ceil(region_bytes * self.stored.dtype.itemsize / self.dtype.itemsize)
        return self.stored.read_bytes(stored_bytes) + region_bytes + 32 * PIECE

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        for values in self.stored.regions(regions):
            flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
            with borrowed((values.size,), self.dtype) as out:
                for at in range(0, values.size, PIECE):
                    out[at : at + PIECE] = self._decode(flat[at : at + PIECE])
                yield out.reshape(values.shape)

    def stamp(self, axis: int, length: int) -> Stamp | None:
        stamp = self.stored.stamp(axis, length)
        encoding = [*map(str, self._fills), *(f"{k}={v}" for k, v in self._encoding.items())]
        return stamp and {**stamp, "encoding": encoding}

    def absence(self, axis: int) -> Absence:
        return self.stored.absence(axis)


def decoded(grid: Grid, attrs: Mapping[str, Any]) -> Grid:
    """The grid's real values. Without anything to decode, xarray is not even imported."""
    if grid.dtype.kind not in "iuf":
        return grid
    fills, encoding = fill_values(grid.dtype, attrs), packing(grid.dtype, attrs)
    return DecodedGrid(grid, fills, encoding) if fills or encoding else grid
