"""Writing the elements of an h5ad file, by anndata's documented on-disk format.

anndata's own writer takes whole arrays, and importing it takes more memory than an export does.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require

if TYPE_CHECKING:
    import h5py
else:
    h5py = require("h5py", "sparse")

INDEX = "_index"
VERSIONS = {"anndata": "0.1.0", "dict": "0.1.0"}  # the others that are written here are 0.2.0


def declare(node: "h5py.Group | h5py.Dataset", kind: str) -> None:
    node.attrs["encoding-type"], node.attrs["encoding-version"] = kind, VERSIONS.get(kind, "0.2.0")


def new_array(
    parent: "h5py.Group", name: str, shape: tuple[int, ...], dtype: np.dtype
) -> "h5py.Dataset":
    """To be filled. A dtype of objects stands for text."""
    is_text = dtype.kind == "O"
    array = parent.create_dataset(name, shape, h5py.string_dtype() if is_text else dtype)
    declare(array, "string-array" if is_text else "array")
    return array


def new_table(parent: "h5py.Group", name: str, columns: Sequence[str]) -> "h5py.Group":
    """To be given its INDEX and these columns."""
    table = parent.create_group(name)
    declare(table, "dataframe")
    table.attrs[INDEX] = INDEX
    table.attrs["column-order"] = np.array(columns, h5py.string_dtype())
    return table


def write_categorical(
    table: "h5py.Group", name: str, codes: np.ndarray, categories: Sequence[str]
) -> None:
    column = table.create_group(name)
    declare(column, "categorical")
    column.attrs["ordered"] = False
    write(column, "codes", codes.astype(np.int32))
    write(column, "categories", np.array(categories, object))


def write(parent: "h5py.Group", name: str, value: object) -> None:
    """An array, a text, a number or a mapping of those. None is left out, as old readers need."""
    if isinstance(value, Mapping):
        declare(parent.create_group(name), "dict")
        for key, member in value.items():
            write(parent[name], key, member)
    elif isinstance(value, np.ndarray):
        new_array(parent, name, value.shape, value.dtype)[...] = value
    elif value is not None:
        scalar = parent.create_dataset(name, data=value)
        declare(scalar, "string" if isinstance(value, str) else "numeric-scalar")
