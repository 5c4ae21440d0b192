"""Names for the kinds of value that cross every layer. Importing this loads no numpy."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

PathLike: TypeAlias = str | os.PathLike[str]
"""A path or URL."""

Json: TypeAlias = "str | float | bool | Sequence[Json] | Mapping[str, Json] | None"

Matrix: TypeAlias = "np.ndarray | csr_array"
"""Rows of shape (n, d), dense or sparse."""
