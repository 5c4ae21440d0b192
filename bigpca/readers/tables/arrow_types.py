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


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type of the values under a dictionary or run-end encoding."""
    is_encoded = pa.types.is_dictionary(arrow_type) or pa.types.is_run_end_encoded(arrow_type)
    return arrow_type.value_type if is_encoded else arrow_type


def plain_array(array: pa.Array) -> pa.Array:
    """The values of an array, free of extension types and encodings."""
    array = storage_array(array)
    if pa.types.is_dictionary(array.type):
        return without_text_views(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute

        return pyarrow.compute.run_end_decode(array)
    return array


def without_text_views(array: pa.Array) -> pa.Array:
    """pyarrow can neither take from nor filter the views that polars and deltalake hold text in."""
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def extension_name(field: pa.Field) -> str:
    """The name of a field's extension type, even if no loaded library defines it; else ""."""
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()


def is_bfloat16(field: pa.Field) -> bool:
    """Arrow has no such type. Lance and others store it as an extension of two bytes."""
    return extension_name(field).endswith("bfloat16") and storage_type(field.type) == pa.binary(2)


def is_list(arrow_type: pa.DataType) -> bool:
    return (
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
        or pa.types.is_list_view(arrow_type)
        or pa.types.is_large_list_view(arrow_type)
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


def field_dtype(field: pa.Field) -> np.dtype | None:
    """`number_dtype` for a field, whose numbers may be encoded or of an extension type."""
    if is_bfloat16(field):
        return np.dtype(np.float32)
    if extension_name(field) == "arrow.bool8":
        return np.dtype(np.int8)
    return number_dtype(value_type(field.type))


def leaf_types(arrow_type: pa.DataType) -> list[pa.DataType]:
    """The types at the ends of a nested type, in the schema's order."""
    stored = storage_type(arrow_type)
    if not stored.num_fields:
        return [stored]
    return [leaf for i in range(stored.num_fields) for leaf in leaf_types(stored.field(i).type)]


def label_dtype(arrow_type: pa.DataType) -> np.dtype:
    """The dtype of labels that are not numbers: times, or else text."""
    if pa.types.is_timestamp(arrow_type):
        return np.dtype(f"datetime64[{arrow_type.unit}]")
    if pa.types.is_date(arrow_type):
        return np.dtype("datetime64[s]")
    return TEXT
