"""What a stored value means: masks, fill values, packing and units, each applied once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

import numpy as np

from bigpca.errors import require
from bigpca.types import Json

Attributes: TypeAlias = Mapping[str, object]
"""A variable's attributes as its file gives them: text, numbers and small arrays."""

FILL_ATTRIBUTES = ("_FillValue", "missing_value")
NEUTRAL_PACKING = {"scale_factor": 1, "add_offset": 0}
ENCODING_ATTRIBUTES = {*FILL_ATTRIBUTES, *NEUTRAL_PACKING}
# These say how values were stored, which is no longer true of the decoded ones.
STORAGE_ATTRIBUTES = {*ENCODING_ATTRIBUTES, "coordinates", "valid_range", "valid_min", "valid_max"}
# These name other variables, which a result does not hold.
REFERENCE_ATTRIBUTES = (
    "bounds",
    "climatology",
    "grid_mapping",
    "cell_measures",
    "ancillary_variables",
    "formula_terms",
)


@dataclass(frozen=True)
class ValueEncoding:
    """How an array's stored numbers stand for its real ones, by the CF conventions."""

    fill_values: tuple[np.number, ...] = ()  # stored values, other than NaN, that mean "missing"
    packing: Attributes = field(default_factory=dict)  # scale_factor, add_offset and _Unsigned

    @classmethod
    def of(cls, dtype: np.dtype, attrs: Attributes) -> "ValueEncoding":
        """The encoding that these attributes declare for values of this stored dtype."""
        if dtype.kind not in "iuf":
            return cls()
        return cls(_fill_values(dtype, attrs), _packing(dtype, attrs))

    @property
    def is_identity(self) -> bool:
        return not self.fill_values and not self.packing

    @property
    def attrs(self) -> Attributes:
        """The packing, and the first fill value."""
        if not self.fill_values:
            return self.packing
        return {**self.packing, "_FillValue": self.fill_values[0]}

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Stored values (n,) unpacked, with NaN for the missing ones."""
        xarray = require("xarray", "xarray")
        for other in self.fill_values[1:]:  # given several, xarray would warn at every call
            stored = np.where(stored == other, self.fill_values[0], stored)
        variable = xarray.Variable("value", stored, self.attrs)
        # Not in xarray's public API. Its public `decode_cf` builds two Datasets around this call,
        # holding the GIL, which doubles the time for a piece that fits in the cache.
        return xarray.conventions.decode_cf_variable("", variable, decode_times=False).values


def _fill_values(dtype: np.dtype, attrs: Attributes) -> tuple[np.number, ...]:
    """The declared fill values, as the stored dtype holds them. Some cannot occur in it."""
    # A float32 array holds its float64 fill value rounded, and an _Unsigned one holds it wrapped.
    may_differ = dtype.kind == "f" or "_Unsigned" in attrs
    fills: set[np.number] = set()
    for name in FILL_ATTRIBUTES:
        declared = np.asarray(attrs.get(name, ())).ravel()
        if declared.dtype.kind not in "iuf":
            continue
        with np.errstate(all="ignore"):
            stored = declared.astype(dtype)
        can_occur = stored == declared
        if may_differ:
            can_occur |= np.isfinite(stored)
        fills.update(stored[can_occur])
    return tuple(sorted(fills))


def _packing(dtype: np.dtype, attrs: Attributes) -> Attributes:
    """The attributes, other than fill values, that change the stored values."""
    packing: dict[str, object] = {}
    numbers = {name: np.asarray(attrs[name]).flat[0] for name in NEUTRAL_PACKING if name in attrs}
    if any(number != NEUTRAL_PACKING[name] for name, number in numbers.items()):
        for name, number in numbers.items():
            # xarray unpacks to the type of these numbers, so it must be a float.
            packing[name] = number if number.dtype.kind == "f" else float(number)
    unsigned = str(attrs.get("_Unsigned")).lower()
    if (dtype.kind, unsigned) in (("i", "true"), ("u", "false")):
        packing["_Unsigned"] = unsigned
    return packing


def masked_as_nan(values: np.ma.MaskedArray) -> np.ndarray:
    """A masked array as floats, with NaN where it is masked."""
    floats = values.astype(np.result_type(values.dtype, np.float32))
    return np.ma.filled(floats, np.nan)


def _is_json(value: object) -> TypeGuard[Json]:
    if isinstance(value, list | tuple):
        return all(_is_json(item) for item in value)
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int)


def descriptive_attrs(attrs: Attributes) -> dict[str, Json]:
    """The attributes that say what decoded values mean, such as units, as JSON values."""
    described: dict[str, Json] = {}
    for name, value in attrs.items():
        if name.startswith("_") or name in STORAGE_ATTRIBUTES or name in REFERENCE_ATTRIBUTES:
            continue
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if _is_json(value):
            described[name] = value
    return described
