"""An array with named axes and attributes, whatever stores it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.decoded import decoded
from bigpca.readers.arrays.narrow_floats import widened
from bigpca.readers.arrays.regions import Region
from bigpca.readers.decisions.values import Attributes, Origin, ValueEncoding
from bigpca.readers.text import as_str

Sizes = Mapping[str, int]
"""The lengths of some axes, by name and in order."""


@dataclass(frozen=True)
class CfVariable:
    """A variable as it is stored. `dims` is None if its axes have no names."""

    grid: Grid
    dims: tuple[str, ...] | None
    attrs: Attributes = field(default_factory=dict)
    origin: Origin = "plain"
    # Where its attributes may no longer say how to read it, as after xarray has decoded it.
    # Finding out may read some values, so it waits until the variable is used.
    find_encoding: Callable[[tuple[float, ...]], ValueEncoding] | None = None
    nodata: tuple[float, ...] = ()  # what --nodata gives, which `find_encoding` is passed

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", widened(self.grid))

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.grid.shape, strict=True)) if self.dims else {}

    @property
    def encoding(self) -> ValueEncoding:
        if self.find_encoding is not None:
            return self.find_encoding(self.nodata)
        dtype = self.grid.dtype
        return ValueEncoding.of(dtype, self.attrs, self.origin).with_nodata(dtype, self.nodata)

    def with_settled_encoding(self) -> "CfVariable":
        """The same variable, which can be pickled without what told its encoding."""
        return replace(self, find_encoding=partial(_settled, self.encoding))

    def decoded(self) -> Grid:
        """Its real values: unpacked, with NaN for the missing ones."""
        return decoded(self.grid, self.encoding)

    def text(self, attribute: str) -> str:
        """An attribute as a string, which is empty if there is none."""
        return str(self.attrs.get(attribute, "")).strip()

    def lies_along(self, sizes: Sizes) -> bool:
        """Whether its axes have names, and are all among these."""
        return self.dims is not None and self.sizes.items() <= sizes.items()

    def named_like(self, sizes: Sizes) -> "CfVariable":
        """If its axes have no names, it is known by its shape."""
        if self.dims is None and self.grid.shape == tuple(sizes.values()):
            return replace(self, dims=tuple(sizes))
        return self


def _settled(encoding: ValueEncoding, nodata: tuple[float, ...]) -> ValueEncoding:
    return encoding


def describe_sizes(sizes: Sizes) -> str:
    listed = ", ".join(f"{dim}: {size}" for dim, size in sizes.items())
    return f"({listed})"


def wrong_axes(
    variable: CfVariable, name: str, where: object, *, option: str, wanted: Sizes
) -> InputError:
    """The error for a variable that an option names, but that does not lie along `wanted`."""
    found = describe_sizes(variable.sizes) if variable.dims else variable.grid.shape
    return InputError(
        f"{name!r} in {where} has the axes {found}. "
        f"Give {option} a variable along {describe_sizes(wanted)}."
    )


def netcdf_variable(
    grid: Grid, dims: tuple[str, ...] | None, attrs: Attributes, origin: Origin = "netcdf"
) -> CfVariable:
    """A variable of a NetCDF or HDF5 file, with its text and attributes in their usual forms."""
    if grid.dtype == "S1" and dims and grid.shape[-1]:
        grid, dims = _JoinedCharacters(grid), dims[:-1]
    attrs = {name: netcdf_attribute(value) for name, value in attrs.items()}
    return CfVariable(grid, dims, attrs, origin)


def netcdf_attribute(value: object) -> object:
    """A number is stored as an array of one, and text as bytes."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    return as_str(value) if isinstance(value, bytes) else value


class _JoinedCharacters(Grid):
    """NetCDF stores text as single characters along one more axis."""

    def __init__(self, characters: Grid) -> None:
        self.characters = characters
        self.dtype = np.dtype(f"S{characters.shape[-1]}")
        self.shape = characters.shape[:-1]
        self.chunks = characters.chunks[:-1]

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        every_character = slice(0, self.dtype.itemsize)
        for values in self.characters.regions([(*region, every_character) for region in regions]):
            yield np.ascontiguousarray(values).view(self.dtype)[..., 0]
