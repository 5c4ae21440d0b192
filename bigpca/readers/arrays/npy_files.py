"""numpy's .npy files."""

from collections.abc import Sequence

from numpy.lib import format as npy

from bigpca.filesystem import Location
from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.raw_grid import RawGrid
from bigpca.readers.damage import reading
from bigpca.readers.decisions.which_data import refuse_member_names
from bigpca.readers.schema import check_numeric
from bigpca.readers.source import Selection, Source


def open_npy(location: Location, selection: Selection) -> Sequence[Source]:
    refuse_member_names(location, *selection.variable, selection.sample_weights, selection.index)
    with reading(location), location.open() as file:
        major_version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
    check_numeric(dtype, location)
    grid = RawGrid(location, offset=offset, shape=shape, dtype=dtype, fortran_order=fortran_order)
    return [unlabelled_source(grid, selection.sample_dims, location)]
