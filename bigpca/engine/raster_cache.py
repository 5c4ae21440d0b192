"""GDAL keeps the tiles that it has decoded: by default, up to 5% of the machine's memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.engine.planning.sizes import MB, ProblemSize, Resources
from bigpca.engine.rechunking import size_as_read
from bigpca.options import Options
from bigpca.readers.dataset import Dataset

LEAST_CACHE_BYTES = 32 * MB
READER_SHARE = 1 / 4  # of a reader's memory: enough for a block, which is read again for its mask
DEFAULT_BUDGET_SHARE = 1 / 16  # helps a dask expression whose chunks cut the tiles
ALLOCATOR_SLACK = 2  # tiles come and go on many threads, each of which keeps what it has freed
SETTING = "GDAL_CACHEMAX"  # rasterio takes and gives it in bytes


@contextmanager
def limited_raster_cache(dataset: Dataset, options: Options, resources: Resources) -> Iterator[int]:
    """Gives the bytes that the cache may take meanwhile; 0 if the program does not use rasterio.

    Any lazy object may read through it, since dask and xarray hide what they compute from.
    """
    settings = sys.modules.get("rasterio.env")
    if settings is None:
        yield 0
        return
    original = settings.get_gdal_config(SETTING)
    size = size_as_read(ProblemSize.of(dataset, dataset.schema.n_features), resources)
    to_spare = 0 if options.memory else DEFAULT_BUDGET_SHARE * resources.budget
    limit = min(original, int(max(LEAST_CACHE_BYTES, READER_SHARE * size.read_bytes, to_spare)))
    settings.set_gdal_config(SETTING, limit)
    try:
        yield ALLOCATOR_SLACK * limit
    finally:
        settings.set_gdal_config(SETTING, original)
