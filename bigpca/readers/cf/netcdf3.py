"""The variables of a NetCDF 3 file. netCDF4 reads their metadata, from a copy of the header."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.filesystem import Location
from bigpca.readers.arrays.raw_grid import RawGrid, refuse_truncated
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.netcdf3_offsets import Netcdf3Offsets, VariableExtent, padded, read_offsets
from bigpca.readers.cf.variables import netcdf_variable
from bigpca.readers.damage import damaged, reading
from bigpca.readers.decisions.values import Attributes

if TYPE_CHECKING:
    import netCDF4

# The C library reads a header in pieces, the last of which must not pass the end of its memory.
# They are of 4096 bytes, or up to the whole of a smaller file.
READ_AHEAD_BYTES = 8192

netcdf_lock = threading.Lock()  # that library is not safe across threads


@dataclass(frozen=True)
class _DeclaredVariable:
    """What the header says of one variable."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype  # as stored
    attrs: Attributes
    extent: VariableExtent


def netcdf3_catalogue(location: Location) -> Catalogue:
    netcdf4 = require("netCDF4", "xarray")
    with reading(location):
        with location.open() as file:
            offsets = read_offsets(file)
            file.seek(0)
            header = bytearray(file.read(offsets.header_bytes))
        misplaced = _among_the_records(offsets)
        if misplaced:
            _put_in_order(header, offsets)
        header += bytes(READ_AHEAD_BYTES)
        with netcdf_lock, netcdf4.Dataset("header", memory=header) as dataset:
            pairs = zip(dataset.variables.values(), offsets.extents, strict=True)
            declared = [_declared(variable, extent) for variable, extent in pairs]
            coordinates = str(attributes_of(dataset).get("coordinates", "")).split()

    record_bytes = _record_bytes(declared)
    variables, grids = {}, []
    for variable in declared:
        if variable.extent in misplaced and offsets.n_records > 1:
            cause = f"{variable.name!r} was written among the records, over their values"
            raise damaged(location, cause)
        grid = RawGrid(
            location,
            offset=variable.extent.offset,
            shape=variable.shape,
            dtype=variable.dtype,
            record_bytes=record_bytes if variable.extent.is_record else None,
        )
        variables[variable.name] = netcdf_variable(grid, variable.dims, variable.attrs)
        grids.append(grid)
    refuse_truncated(location, grids)
    return Catalogue(location, variables, coordinates)


def attributes_of(owner: "netCDF4.Dataset | netCDF4.Variable") -> Attributes:
    return {name: owner.getncattr(name) for name in owner.ncattrs()}


def _declared(variable: "netCDF4.Variable", extent: VariableExtent) -> _DeclaredVariable:
    return _DeclaredVariable(
        name=variable.name,
        dims=variable.dimensions,
        shape=variable.shape,
        dtype=np.dtype(variable.dtype).newbyteorder(">"),
        attrs=attributes_of(variable),
        extent=extent,
    )


def _record_bytes(variables: Sequence[_DeclaredVariable]) -> int | None:
    """Record variables are interleaved, each padded. None if there is only one, which is not."""
    sizes = [
        math.prod(variable.shape[1:]) * variable.dtype.itemsize
        for variable in variables
        if variable.extent.is_record
    ]
    return sum(map(padded, sizes)) if len(sizes) > 1 else None


def _among_the_records(offsets: Netcdf3Offsets) -> list[VariableExtent]:
    """scipy writes scalars after the first record. That does no harm until there is a second."""
    record_offsets = [extent.offset for extent in offsets.extents if extent.is_record]
    if not record_offsets:
        return []
    first_record = min(record_offsets)
    fixed = [extent for extent in offsets.extents if not extent.is_record]
    return [extent for extent in fixed if extent.offset > first_record]


def _put_in_order(header: bytearray, offsets: Netcdf3Offsets) -> None:
    """Make a header say that its records come last, or netCDF4 would refuse it."""
    position = offsets.header_bytes
    for extent in sorted(offsets.extents, key=lambda extent: extent.is_record):
        field = extent.offset_field
        header[field] = position.to_bytes(field.stop - field.start, "big")
        position += padded(extent.n_bytes)
