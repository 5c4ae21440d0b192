"""Where the values of a NetCDF 3 file lie, which is the one thing that netCDF4 does not tell.

With that they are read as plain ranges of bytes: from any storage, and on many threads at once.
The header's grammar is in the NetCDF Classic Format Specification. This steps over its names and
attributes.
"""

from dataclasses import dataclass
from typing import BinaryIO

WORD_BYTES = 4  # every number and padded string in the header is a multiple of this
OFFSET_BYTES_BY_MAGIC = {b"CDF\x01": 4, b"CDF\x02": 8}
VALUE_BYTES_BY_TYPE = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8}  # byte, char, short, int, float, double


def padded(n_bytes: int) -> int:
    """Rounded up to whole words."""
    return n_bytes + -n_bytes % WORD_BYTES


@dataclass(frozen=True)
class VariableExtent:
    """Where a variable's values are. Those of a record variable lie along the unlimited axis."""

    offset: int
    n_bytes: int  # of one record, for a record variable
    is_record: bool
    offset_field: slice  # the bytes of the header that hold `offset`


@dataclass(frozen=True)
class Netcdf3Offsets:
    header_bytes: int
    n_records: int
    extents: list[VariableExtent]  # in the order in which the variables are declared


def read_offsets(file: BinaryIO) -> Netcdf3Offsets:
    """From a file that is open at its start. Raises ValueError if the header makes no sense."""
    offset_bytes = OFFSET_BYTES_BY_MAGIC.get(file.read(WORD_BYTES))
    if offset_bytes is None:
        raise ValueError("it is in no known version of NetCDF")
    n_records = _read_number(file)

    dimension_lengths = []  # 0 for the unlimited one
    for _ in range(_read_list_length(file)):
        _skip_name(file)
        dimension_lengths.append(_read_number(file))
    _skip_attributes(file)

    extents = []
    for _ in range(_read_list_length(file)):
        _skip_name(file)
        n_dims = _read_number(file)
        lengths = [dimension_lengths[_read_number(file)] for _ in range(n_dims)]
        _skip_attributes(file)
        _read_number(file)  # its type
        n_bytes = _read_number(file)
        offset_field = slice(file.tell(), file.tell() + offset_bytes)
        offset = _read_number(file, offset_bytes)
        is_record = lengths[:1] == [0]
        extents.append(VariableExtent(offset, n_bytes, is_record, offset_field))
    return Netcdf3Offsets(header_bytes=file.tell(), n_records=n_records, extents=extents)


def _read_number(file: BinaryIO, n_bytes: int = WORD_BYTES) -> int:
    data = file.read(n_bytes)
    if len(data) < n_bytes:
        raise ValueError("it ends within its header")
    return int.from_bytes(data, "big")


def _read_list_length(file: BinaryIO) -> int:
    _read_number(file)  # a tag that says what is listed
    return _read_number(file)


def _skip(file: BinaryIO, n_bytes: int) -> None:
    file.seek(file.tell() + padded(n_bytes))


def _skip_name(file: BinaryIO) -> None:
    length = _read_number(file)
    if length == 0:  # or a file of zeros would be walked to its end
        raise ValueError("its header holds an empty name")
    _skip(file, length)


def _skip_attributes(file: BinaryIO) -> None:
    for _ in range(_read_list_length(file)):
        _skip_name(file)
        value_bytes = VALUE_BYTES_BY_TYPE.get(_read_number(file))
        if value_bytes is None:
            raise ValueError("its header holds an attribute of no known type")
        _skip(file, value_bytes * _read_number(file))
