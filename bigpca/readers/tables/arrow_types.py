"""Arrow's types as numpy's dtypes."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.columns import FLOAT64, TEXT

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


def storage_type(arrow_type: pa.DataType) -> pa.DataType:
    """The plain type under an extension type, such as the list under a tensor."""
    return arrow_type.storage_type if isinstance(arrow_type, pa.BaseExtensionType) else arrow_type


def storage_array(array: pa.Array) -> pa.Array:
    """The plain array under an extension array."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def is_list(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
    )


def number_dtype(arrow_type: pa.DataType) -> np.dtype | None:
    """The dtype that holds values of this type, nulls aside; None if they are not numbers."""
    if pa.types.is_floating(arrow_type):
        return np.dtype(f"float{arrow_type.bit_width}")
    if pa.types.is_signed_integer(arrow_type):
        return np.dtype(f"int{arrow_type.bit_width}")
    if pa.types.is_unsigned_integer(arrow_type):
        return np.dtype(f"uint{arrow_type.bit_width}")
    if pa.types.is_boolean(arrow_type):
        return np.dtype(bool)
    if pa.types.is_decimal(arrow_type):
        return FLOAT64
    if pa.types.is_null(arrow_type):  # all missing, which should not widen the other features
        return np.dtype(np.float32)
    return None


def label_dtype(arrow_type: pa.DataType) -> np.dtype:
    """The dtype of labels that are not numbers: times, or else text."""
    if pa.types.is_timestamp(arrow_type):
        return np.dtype(f"datetime64[{arrow_type.unit}]")
    if pa.types.is_date(arrow_type):
        return np.dtype("datetime64[s]")
    return TEXT
