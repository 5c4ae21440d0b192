"""A result whose rows are pixels as a GeoTIFF: its scores and statistics, or its reconstruction."""

from collections.abc import Sequence
from pathlib import Path

from bigpca.errors import require
from bigpca.options import Options
from bigpca.results.result import Result


def write_geotiff(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> tuple[int, Sequence[str]]:
    require("rasterio", "rasters")  # first, since it counts against the budget
    from bigpca.results.geotiff import write_bands

    return result.n_rows, write_bands(result, path, options, memory_baseline)
