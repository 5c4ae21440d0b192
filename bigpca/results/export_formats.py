"""The files that `export` makes of one result. Tables, which may join several, are apart."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from bigpca.options import Options
from bigpca.results.export_cells import write_h5ad
from bigpca.results.export_netcdf import write_netcdf
from bigpca.results.export_npz import write_npz
from bigpca.results.export_raster import write_geotiff
from bigpca.results.result import Result

Writer: TypeAlias = Callable[[Result, Path, Options, int], tuple[int, Sequence[str]]]
"""Takes the result, the local file, the options and the memory baseline.

Returns how many of the result's rows it wrote, and its remarks.
"""

WRITERS: dict[str, Writer] = {
    ".npz": write_npz,
    ".nc": write_netcdf,
    ".tif": write_geotiff,
    ".tiff": write_geotiff,
    ".h5ad": write_h5ad,
}

# The suffixes that an option means something for. With any other it is an error.
TAKEN_BY = {
    "rotate": (".parquet", ".csv", ".nc", ".npz", ".tif", ".tiff"),
    "as_list": (".parquet",),
    "keep": (".parquet", ".csv"),
}
NEED_A_NAME = (".nc",)  # see `staged_file`
