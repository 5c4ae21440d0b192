"""A result whose rows are pixels as a GeoTIFF: its scores and statistics, or its reconstruction."""

from collections.abc import Sequence
from pathlib import Path

from bigpca.errors import InputError, require
from bigpca.options import Options
from bigpca.results.result import Result


def write_geotiff(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> Sequence[str]:
    if options.rotate:
        raise InputError("--rotate does not apply to a GeoTIFF. Leave it out, or export to .nc.")
    require("rasterio", "rasters")  # first, since it counts against the budget
    from bigpca.results.geotiff import write_bands

    return write_bands(result, path, options, memory_baseline)
