"""What a data set's rows and features are, apart from their values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from bigpca.errors import InputError
from bigpca.types import Json

NUMERIC_KINDS = "biuf"  # numpy's letters for bools, signed and unsigned integers, and floats
SPARSE_INDEX_BYTES = 4  # for each stored value of a CSR block
SPARSE_POINTER_BYTES = 8  # for each of its rows


@dataclass(frozen=True)
class Coordinate:
    """Labels along some axes, still encoded as on disk: times are numbers with `units`."""

    dims: tuple[str, ...]
    values: np.ndarray
    attrs: Mapping[str, Json] = field(default_factory=dict)

    @property
    def is_time(self) -> bool:
        """Whether it has CF's units of time, such as "days since 2000-01-01"."""
        return " since " in str(self.attrs.get("units"))


@dataclass(frozen=True)
class Field:
    """One variable's share of the features: its axes other than the sample axes."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    attrs: Mapping[str, Json] = field(default_factory=dict)  # units and the like
    stored_dims: tuple[str, ...] = ()  # all its axes in the input's order; () if samples lead

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis, by name."""
        return dict(zip(self.dims, self.shape, strict=True))


@dataclass(frozen=True)
class Cut:
    """What --select has done to the axes of a source."""

    names: tuple[str, ...] = ()  # those of its conditions that need no more applying
    indices: Mapping[str, np.ndarray] = field(default_factory=dict)  # kept, of each axis it cut
    lengths: Mapping[str, int] = field(default_factory=dict)  # of those axes before
    # The coordinates that leave nothing, by the condition's name. Such a source is passed over.
    unmet: Mapping[str, Coordinate] = field(default_factory=dict)


class SchemaDetails(TypedDict, total=False):
    """The optional fields of a `Schema`."""

    sample_dims: tuple[str, ...]
    sample_shape: tuple[int, ...]
    names: tuple[str, ...] | None
    coords: Mapping[str, Coordinate]
    density: float | None
    label_dtype: np.dtype | None
    label_name: str
    label_columns: tuple[str, ...]
    table_columns: tuple[str, ...]
    unapplied_columns: tuple[str, ...]
    is_logged: bool
    has_cell_names: bool
    feature_columns: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Schema:
    """Rows are the sample axes flattened in C order; features are the fields, likewise, in turn."""

    dtype: np.dtype
    fields: tuple[Field, ...]
    sample_dims: tuple[str, ...] = ("sample",)
    sample_shape: tuple[int, ...] = ()  # of the sample axes after the first
    names: tuple[str, ...] | None = None  # one for each feature
    coords: Mapping[str, Coordinate] = field(default_factory=dict)
    density: float | None = None  # share of stored values if blocks are sparse
    label_dtype: np.dtype | None = None  # of `Block.labels`, if there are any; object means str
    label_name: str = "sample"
    label_columns: tuple[str, ...] = ()  # a table's columns that are not features
    table_columns: tuple[str, ...] = ()  # all of a table's columns, whatever their use
    unapplied_columns: tuple[str, ...] = ()  # a table's --columns, where row steps come first
    is_logged: bool = False  # the input says that log1p has been applied to it
    has_cell_names: bool = False  # it is AnnData, whose labels are unique within a file at most
    # Per-feature values that --columns and --feature-weights may name, such as "coslat".
    feature_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    cut: Cut = field(default=Cut(), compare=False)

    @classmethod
    def plain(cls, dtype: DTypeLike, n_features: int, **details: Unpack[SchemaDetails]) -> "Schema":
        """The schema of a matrix."""
        columns = Field(name="", dims=("feature",), shape=(n_features,))
        return cls(np.dtype(dtype), (columns,), **details)

    @property
    def n_features(self) -> int:
        return sum(field.size for field in self.fields)

    def field_slices(self) -> list[tuple[Field, slice]]:
        """Each field, and its features."""
        edges = pairwise(accumulate((field.size for field in self.fields), initial=0))
        return [(field, slice(*edge)) for field, edge in zip(self.fields, edges, strict=True)]

    @property
    def slab_rows(self) -> int:
        """Rows for each index of the first sample axis."""
        return math.prod(self.sample_shape)

    def sample_sizes(self, n_rows: int) -> dict[str, int]:
        """The length of each sample axis, for so many rows."""
        lengths = (n_rows // self.slab_rows, *self.sample_shape)
        return dict(zip(self.sample_dims, lengths, strict=True))

    @property
    def row_bytes(self) -> int:
        """The size of a row in a block; on average, if blocks are sparse."""
        if self.density is None:
            return self.n_features * self.dtype.itemsize
        value_bytes = self.dtype.itemsize + SPARSE_INDEX_BYTES
        return math.ceil(self.density * self.n_features * value_bytes) + SPARSE_POINTER_BYTES

    @property
    def feature_axes(self) -> dict[str, int]:
        """The axes that per-feature outputs have."""
        first = self.fields[0]
        if len(self.fields) == 1:
            return first.sizes or {"feature": 1}
        if all((f.dims, f.shape) == (first.dims, first.shape) for f in self.fields):
            return {"variable": len(self.fields), **first.sizes}
        return {"feature": self.n_features}

    def feature_label(self, index: int) -> str | None:
        """A feature's name, or its place on the grid; None in an unlabelled matrix."""
        if self.names is not None:
            return self.names[index]
        for owner in self.fields:
            if index < owner.size:
                break
            index -= owner.size
        place = [owner.name] if len(self.fields) > 1 else []
        for dim, position in zip(owner.dims, np.unravel_index(index, owner.shape), strict=True):
            if dim in self.coords:
                place.append(f"{dim}={self.coords[dim].values[position]}")
            elif len(owner.dims) > 1:
                place.append(f"{dim}={position}")
        return ", ".join(place) or None


def check_numeric(dtype: DTypeLike, name: object) -> np.dtype:
    """The dtype in native byte order, if PCA can use it."""
    kind = np.dtype(dtype).kind
    if np.dtype(dtype) == "V2":
        raise InputError(
            f"{name} holds pairs of bytes of no known type. If they are bfloat16, view them as "
            'ml_dtypes.bfloat16, or give the HDF5 dataset the attribute dtype="bfloat16".'
        )
    if kind not in NUMERIC_KINDS:
        by_kind = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        held = by_kind.get(kind, "text")
        raise InputError(f"{name} holds {held} (dtype {dtype}). PCA needs real numbers or bools.")
    return np.dtype(dtype).newbyteorder("=")
