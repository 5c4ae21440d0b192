"""The data type "bfloat16", which TensorStore writes and the zarr library does not know."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import zarr.dtype
import zarr.errors
from zarr.dtype import Float16, Float32, data_type_registry

from bigpca.readers.arrays.narrow_floats import BFLOAT16_BITS

# Later versions of zarr have moved it, and warn of the former place.
_ERRORS = zarr.errors if hasattr(zarr.errors, "DataTypeValidationError") else zarr.dtype
DataTypeValidationError: type[Exception] = vars(_ERRORS)["DataTypeValidationError"]

NAME = "bfloat16"
HEX_LENGTH = len("0x7fc0")


@dataclass(frozen=True, kw_only=True)
class Bfloat16Bits(Float16):
    """Reads the values as `BFLOAT16_BITS`. No array in memory is ever taken for this type."""

    _zarr_v3_name = NAME  # type: ignore[assignment]
    _zarr_v2_names = (NAME,)  # type: ignore[assignment]

    @classmethod
    def from_native_dtype(cls, dtype: object) -> Self:
        raise DataTypeValidationError(f"{NAME} is only read")

    @classmethod
    def _from_json_v2(cls, data: object) -> Self:
        if isinstance(data, dict) and data.get("name") == NAME:
            return cls()
        raise DataTypeValidationError(f"{data} is not {NAME}")

    def to_native_dtype(self) -> np.dtype:  # type: ignore[override]
        return BFLOAT16_BITS.newbyteorder(">" if self.endianness == "big" else "<")

    def cast_scalar(self, data: object) -> np.void:  # type: ignore[override]
        if isinstance(data, np.void):
            return data
        bits = np.array(data, np.float32).view(np.uint32) >> 16
        return np.array([(bits,)], BFLOAT16_BITS)[0]

    def default_scalar(self) -> np.void:  # type: ignore[override]
        return self.cast_scalar(0)

    def from_json_scalar(self, data: object, *, zarr_format: int) -> np.void:  # type: ignore[override]
        if isinstance(data, str) and data.startswith("0x") and len(data) == HEX_LENGTH:
            data += "0000"
        return self.cast_scalar(Float32().from_json_scalar(data, zarr_format=3))  # type: ignore[arg-type]

    def to_json_scalar(self, data: object, *, zarr_format: int) -> str:
        return f"0x{int(self.cast_scalar(data)[NAME]):04x}"


def register_bfloat16() -> None:
    """Unless the program has given zarr its own."""
    if NAME not in data_type_registry.contents:
        data_type_registry.register(NAME, Bfloat16Bits)  # type: ignore[arg-type]
