"""numpy's .npy files."""

from collections.abc import Sequence

from numpy.lib import format as npy

from bigpca.filesystem import Location
from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.narrow_floats import BFLOAT16_BITS
from bigpca.readers.arrays.raw_grid import RawGrid, refuse_truncated
from bigpca.readers.damage import reading
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.schema import check_numeric
from bigpca.readers.source import Selection, Source

# numpy has no name for bfloat16, and saves it as two bytes with a byte order. Mere bytes are "|V2".
BFLOAT16_HEADER = b"'descr': '<V2'"


def open_npy(location: Location, selection: Selection) -> Sequence[Source]:
    refuse_member_names(location, *selection.variable, selection.sample_weights, selection.index)
    with reading(location), location.open() as file:
        major_version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset = file.tell()
        if min(shape, default=0) < 0:
            raise ValueError(f"its shape is {shape}")
        file.seek(0)
        is_bfloat16 = BFLOAT16_HEADER in file.read(offset)
    if is_bfloat16:
        dtype = BFLOAT16_BITS
    else:
        check_numeric(dtype, location)
    grid = RawGrid(location, offset=offset, shape=shape, dtype=dtype, fortran_order=fortran_order)
    refuse_truncated(location, [grid])
    return [unlabelled_source(grid, selection.sample_dims, location)]
