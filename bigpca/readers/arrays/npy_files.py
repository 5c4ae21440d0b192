"""numpy's .npy files."""

from collections.abc import Sequence

from numpy.lib import format as npy

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.grids import unlabelled_source
from bigpca.readers.arrays.raw_grid import RawGrid
from bigpca.readers.damage import reading
from bigpca.readers.schema import check_numeric
from bigpca.readers.source import Selection, Source


def open_npy(location: Location, selection: Selection) -> Sequence[Source]:
    if name := next(iter(selection.variable), selection.sample_weights or selection.index):
        raise InputError(f"{location} is one array, not a group that could hold {name!r}.")
    with reading(location), location.open() as file:
        major, _ = npy.read_magic(file)
        header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, fortran, dtype = header(file)
        offset = file.tell()
    check_numeric(dtype, location)
    grid = RawGrid(location, offset, shape, dtype, fortran)
    return [unlabelled_source(grid, selection.sample_dims, location)]
