"""Names for the kinds of value that cross every layer. Importing this loads no numpy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

PathLike: TypeAlias = str | os.PathLike[str]
"""A path or URL."""

Json: TypeAlias = "str | float | bool | Sequence[Json] | Mapping[str, Json] | None"

Matrix: TypeAlias = "np.ndarray | csr_array"
"""Rows of shape (n, d), dense or sparse."""


class HasShape(Protocol):
    """An array, a sparse matrix, a data frame or an AnnData, of whichever library."""

    @property
    def shape(self) -> object: ...


class HasDims(Protocol):
    """An `xarray.Dataset`, which has no shape."""

    @property
    def dims(self) -> object: ...


class HasDtype(Protocol):
    """A numpy scalar type or dtype, such as `numpy.float32`."""

    @property
    def itemsize(self) -> object: ...


class DaskClient(Protocol):
    """A `distributed.Client`."""

    def scheduler_info(self) -> object: ...


Data: TypeAlias = PathLike | Iterable[object] | HasShape | HasDims
"""An input: a path, URL or glob, an object that holds rows, or several of either."""

Weights: TypeAlias = PathLike | Sequence[object] | HasShape | Mapping[str, float]
"""A column's name, a file, the values, or the values by name."""

Names: TypeAlias = str | int | Iterable[str | int]
"""Names or positions: one, several, or a string of them with commas between."""

Components: TypeAlias = float | Literal["auto"]
"""How many to keep: a count, a fraction of the variance, or those above the noise."""

AUTO_COMPONENTS = 0.0  # stands for "auto" once the options are checked

Total: TypeAlias = float | Literal["median"]

Texts: TypeAlias = str | Iterable[str]
"""One text or several. A comma is part of a text."""

Numbers: TypeAlias = float | Iterable[float]

Label: TypeAlias = str | float | date | HasDtype | Sequence[object] | Mapping[str, object]
"""A row's name or time, or its position on several axes."""

MissingPolicy: TypeAlias = Literal["error", "drop-rows", "drop-columns", "mean", "iterative"]
SolverName: TypeAlias = Literal["auto", "scatter", "gram", "krylov"]
Join: TypeAlias = Literal["inner", "outer"]
Rotation: TypeAlias = Literal["varimax"]
Header: TypeAlias = Literal["yes", "no"]
AbsentChunks: TypeAlias = Literal["error", "fill"]
FloatName: TypeAlias = Literal["float16", "float32", "float64"]
FloatType: TypeAlias = FloatName | type | HasDtype
Precision: TypeAlias = Literal["auto", "float64"]
Device: TypeAlias = Literal["cpu", "cuda"]
StorageOptions: TypeAlias = Mapping[str, object] | Sequence[str]
"""Settings for object storage: a mapping, or strings of the form KEY=VALUE."""
