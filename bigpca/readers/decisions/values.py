"""What a stored value means: fill values, valid ranges, packing and units, each applied once.

The masks are those of the netCDF4 library, for every format that has such attributes.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, TypeAlias, TypeGuard

import numpy as np

from bigpca.errors import InputError, require
from bigpca.types import Json

Attributes: TypeAlias = Mapping[str, object]
"""A variable's attributes as its file gives them: text, numbers and small arrays."""

Origin: TypeAlias = Literal["netcdf", "labelled", "plain"]
"""Whether a variable is NetCDF's, has named axes and so may have been, or neither."""

FILL_ATTRIBUTES = ("_FillValue", "missing_value")
NEUTRAL_PACKING = {"scale_factor": 1, "add_offset": 0}
RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
ENCODING_ATTRIBUTES = {*FILL_ATTRIBUTES, *NEUTRAL_PACKING, *RANGE_ATTRIBUTES}
# These say how values were stored, which is no longer true of the decoded ones.
STORAGE_ATTRIBUTES = {*ENCODING_ATTRIBUTES, "coordinates"}
# What NetCDF writes for a missing value if there is no _FillValue. Bytes have no value to spare.
DEFAULT_FILLS = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
    "f4": 1.875 * 2.0**122,  # 9.97e36
    "f8": 1.875 * 2.0**122,
}
# xarray leaves those in the data, and so copies them to any format with named axes. But the
# unsigned ones are also the value of a saturated pixel.
KINDS_WITH_DEFAULT_FILL = {"netcdf": "iuf", "labelled": "if", "plain": ""}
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
    default_fill: np.number | None = None  # one more such value, which no attribute declares
    # The ends of the valid range, before scaling. They are unsigned if `_Unsigned` says so.
    valid_min: np.number | None = None
    valid_max: np.number | None = None

    @classmethod
    def of(cls, dtype: np.dtype, attrs: Attributes, origin: Origin = "plain") -> "ValueEncoding":
        """The encoding of a variable with this stored dtype and these attributes."""
        if dtype.kind not in "iuf":
            return cls()
        dtype = dtype.newbyteorder("=")
        packing = _packing(dtype, attrs)
        valid_min, valid_max = _valid_range(dtype, attrs, packing)
        return cls(
            fill_values=_fill_values(dtype, attrs),
            packing=packing,
            default_fill=_default_fill(dtype, attrs, "netcdf" if packing else origin),
            valid_min=valid_min,
            valid_max=valid_max,
        )

    @property
    def is_identity(self) -> bool:
        return not (self.all_fills or self.packing or self.has_range)

    @property
    def has_range(self) -> bool:
        return self.valid_min is not None or self.valid_max is not None

    @property
    def all_fills(self) -> tuple[np.number, ...]:
        if self.default_fill is None:
            return self.fill_values
        return (*self.fill_values, self.default_fill)

    @property
    def attrs(self) -> Attributes:
        """The packing, and the first declared fill value."""
        if not self.fill_values:
            return self.packing
        return {**self.packing, "_FillValue": self.fill_values[0]}

    @property
    def reading_rules(self) -> tuple[str, ...]:
        """As `Source.reading_rules`."""
        rules = []
        if self.default_fill is not None:
            rules.append("default fill")
        if self.valid_min is not None:
            rules.append(f"valid from {self.valid_min}")
        if self.valid_max is not None:
            rules.append(f"valid up to {self.valid_max}")
        return tuple(rules)

    def with_nodata(self, dtype: np.dtype, nodata: Sequence[float]) -> "ValueEncoding":
        """Users name the stored number, as GDAL does, which unpacking would hide from them."""
        if not self.packing or not nodata:
            return self
        dtype = dtype.newbyteorder("=")
        declared = _with_declared_sign(np.empty(0, dtype), self.packing).dtype
        marks = np.array(_fill_values(declared, {"missing_value": nodata}), declared).view(dtype)
        return replace(self, fill_values=(*self.fill_values, *marks))

    def without_masks(self) -> "ValueEncoding":
        return ValueEncoding(packing=self.packing)

    def without_range(self) -> "ValueEncoding":
        return replace(self, valid_min=None, valid_max=None)

    def is_missing(self, stored: np.ndarray) -> np.ndarray:
        """A bool for each stored value. NaN needs no marking."""
        tests = [stored == fill for fill in self.all_fills]
        counted = _with_declared_sign(stored, self.packing)
        if self.valid_min is not None:
            tests.append(counted < self.valid_min)
        if self.valid_max is not None:
            tests.append(counted > self.valid_max)
        return reduce(np.logical_or, tests) if tests else np.zeros(stored.shape, bool)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """Stored values (n,) with their sign, scale and offset, in the type that xarray gives."""
        if not self.packing:
            return stored
        xarray = require("xarray", "xarray")
        variable = xarray.Variable("value", stored, self.packing)
        # Not in xarray's public API. Its public `decode_cf` builds two Datasets around this call,
        # holding the GIL, which doubles the time for a piece that fits in the cache.
        return xarray.conventions.decode_cf_variable("", variable, decode_times=False).values

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Stored values (n,) unpacked, with NaN for the missing ones."""
        values = self.unpack(stored)
        if not (self.all_fills or self.has_range):
            return values
        floats = values.astype(float_holding(values.dtype), copy=values is stored)
        np.putmask(floats, self.is_missing(stored), np.nan)
        return floats


def float_holding(dtype: np.dtype) -> np.dtype:
    """The narrowest float type for values of this one, which then has room for NaN."""
    return dtype.newbyteorder("=") if dtype.kind == "f" else np.result_type(dtype, np.float32)


def _exactly_as(dtype: np.dtype, attribute: object) -> np.ndarray:
    """An attribute's numbers in the stored dtype. Empty unless that holds each of them exactly."""
    declared = np.asarray(attribute).ravel()
    if declared.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            stored = declared.astype(dtype)
        if np.array_equal(stored, declared, equal_nan=True):
            return stored
    return np.empty(0, dtype)


def _default_fill(dtype: np.dtype, attrs: Attributes, origin: Origin) -> np.number | None:
    fill = DEFAULT_FILLS.get(dtype.str[1:])
    if fill is None or dtype.kind not in KINDS_WITH_DEFAULT_FILL[origin]:
        return None
    # xarray gives every float variable that it writes a _FillValue of NaN, which says nothing.
    if _fill_values(dtype, {**attrs, "missing_value": ()}):
        return None
    return dtype.type(fill)


def _valid_range(
    dtype: np.dtype, attrs: Attributes, packing: Attributes
) -> tuple[np.number | None, np.number | None]:
    """An end that the stored dtype cannot hold is not in stored units, and is passed over."""
    if _has_unpacked_range(dtype, attrs, packing):
        return None, None
    both, lowest, highest = (
        _with_declared_sign(_exactly_as(dtype, attrs.get(name)), packing)
        for name in RANGE_ATTRIBUTES
    )
    if len(both) == 2:
        return both[0], both[1]
    return next(iter(lowest), None), next(iter(highest), None)


def _has_unpacked_range(dtype: np.dtype, attrs: Attributes, packing: Attributes) -> bool:
    """Whether packed integers have a range of floats that fits only unpacked values, as NCEP's do.

    The integers can unpack to it, and those within it would unpack to something else.
    """
    ends = np.ravel(np.asarray(attrs.get("valid_range", ())))
    if dtype.kind == "f" or ends.dtype.kind != "f" or len(ends) != 2:
        return False
    scale, offset = (np.asarray(packing.get(*pair)) for pair in NEUTRAL_PACKING.items())
    is_in_reach = (abs(ends - offset) <= abs(scale) * 256.0**dtype.itemsize).all()
    unpacked = ends * scale + offset
    return bool(is_in_reach and (unpacked.min() > ends[1] or unpacked.max() < ends[0]))


def _with_declared_sign(stored: np.ndarray, packing: Attributes) -> np.ndarray:
    """NetCDF 3 has only signed integers, and `_Unsigned` says that they stand for others."""
    if "_Unsigned" not in packing:
        return stored
    kind = "u" if packing["_Unsigned"] == "true" else "i"
    return stored.view(f"{stored.dtype.byteorder}{kind}{stored.itemsize}")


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
    numbers = {name: _one_number(name, attrs[name]) for name in NEUTRAL_PACKING if name in attrs}
    if any(number != NEUTRAL_PACKING[name] for name, number in numbers.items()):
        for name, number in numbers.items():
            # xarray unpacks to the type of these numbers, so it must be a float.
            packing[name] = number if number.dtype.kind == "f" else float(number)
    unsigned = str(attrs.get("_Unsigned")).lower()
    if (dtype.kind, unsigned) in (("i", "true"), ("u", "false")):
        packing["_Unsigned"] = unsigned
    return packing


def _one_number(name: str, attribute: object) -> np.number:
    """A scale or offset. Writers also store it as text, or once for each band."""
    numbers = np.asarray(attribute).ravel()
    if numbers.dtype.kind not in "iuf":
        with suppress(ValueError):
            numbers = numbers.astype(float)
    if numbers.dtype.kind not in "iuf" or len(np.unique(numbers)) != 1:
        raise InputError(
            f"a variable's {name} is {attribute!r}, which is not one number.\n"
            "Unpack its values yourself, and drop that attribute."
        )
    return numbers[0]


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
