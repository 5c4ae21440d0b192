"""Spark ML's vectors: a struct in which each row is either dense or sparse."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.tables.arrow_numpy import from_numpy, is_valid, list_lengths, to_numbers
from bigpca.readers.tables.arrow_types import is_list
from bigpca.readers.tables.columns import FLOAT64, TableColumn, list_length_error

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_matrix
else:
    pa = require("pyarrow", "tables")

FIELDS = {"type", "size", "indices", "values"}
DENSE = 1  # the `type` of a vector that has only `values`; a sparse one has 0


def is_vector(arrow_type: pa.DataType) -> bool:
    if not pa.types.is_struct(arrow_type) or {field.name for field in arrow_type} != FIELDS:
        return False
    return is_list(arrow_type.field("values").type)


def vector_sizes(vectors: pa.Array) -> np.ndarray:
    """Each vector's size (n,); NaN for a null vector."""
    parts = _parts(vectors)
    is_dense = to_numbers(parts["type"]) == DENSE
    return np.where(is_dense, _lengths(parts["values"]), to_numbers(parts["size"]))


def stored_counts(vectors: pa.Array) -> np.ndarray:
    """How many values each vector stores (n,)."""
    return _lengths(_parts(vectors)["values"])


def as_lists(vectors: pa.Array, column: TableColumn, table_name: str, first_row: int) -> pa.Array:
    """The vectors as lists of all their elements."""
    parts = _parts(vectors)
    if (to_numbers(parts["type"]) == DENSE).all():
        return parts["values"]
    matrix = as_csr(vectors, column, table_name, first_row).toarray()
    return pa.FixedSizeListArray.from_arrays(from_numpy(matrix.ravel()), column.list_length)


def as_csr(vectors: pa.Array, column: TableColumn, table_name: str, first_row: int) -> "csr_matrix":
    """The vectors as a canonical matrix (n, size). A null vector is a row of NaN."""
    from scipy.sparse import csr_matrix

    size, parts = column.list_length, _parts(vectors)
    assert size is not None
    sizes = vector_sizes(vectors)
    is_null = ~is_valid(vectors)
    if len(wrong := np.flatnonzero((sizes != size) & ~is_null)):
        row = int(wrong[0])
        raise list_length_error(table_name, column, first_row + row, int(np.nan_to_num(sizes[row])))

    is_sparse = (to_numbers(parts["type"]) != DENSE) & ~is_null
    counts = np.where(is_sparse, _lengths(parts["values"]), size)
    given = parts["indices"].filter(from_numpy(is_sparse))
    given_indices = to_numbers(given.flatten()) if len(given) else np.empty(0, int)
    is_in_range = ((given_indices >= 0) & (given_indices < size)).all()
    if not is_in_range or (_lengths(given) != counts[is_sparse]).any():
        raise InputError(
            f'{table_name} holds a sparse vector in column "{column.name}", at or after row '
            f"{first_row}, whose indices do not fit its values or its size. Write the table again."
        )

    pointers = np.concatenate([[0], np.cumsum(counts)])
    indices = np.arange(pointers[-1]) - np.repeat(pointers[:-1], counts)  # as if all were dense
    indices[np.repeat(is_sparse, counts)] = given_indices
    values = np.full(pointers[-1], np.nan, FLOAT64)
    values[np.repeat(~is_null, counts)] = to_numbers(parts["values"].flatten())
    matrix = csr_matrix((values, indices, pointers), shape=(len(vectors), size))
    matrix.sum_duplicates()
    return matrix


def _parts(vectors: pa.Array) -> dict[str, pa.Array]:
    """The struct's fields by name, null wherever the vector is."""
    return dict(zip((field.name for field in vectors.type), vectors.flatten(), strict=True))


def _lengths(lists: pa.Array) -> np.ndarray:
    if pa.types.is_null(lists.type):
        return np.zeros(len(lists), int)
    return list_lengths(lists, of_null=0)
