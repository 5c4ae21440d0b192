"""A limit on GDAL's cache for lazy objects. Raster files count their share in `read_bytes`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.engine.planning.sizes import MB, ProblemSize, Resources
from bigpca.engine.rechunking import size_as_read
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.rasters.cache import ALLOCATOR_SLACK, cache_share

LEAST_CACHE_BYTES = 32 * MB
READER_SHARE = 1 / 4  # of a reader's memory: enough for a block, which is read again for its mask
DEFAULT_BUDGET_SHARE = 1 / 16  # helps a dask expression whose chunks cut the tiles


@contextmanager
def limited_raster_cache(dataset: Dataset, options: Options, resources: Resources) -> Iterator[int]:
    """Gives the bytes that the cache may take meanwhile; 0 if the program does not use rasterio.

    Any lazy object may read through it, since dask and xarray hide what they compute from.
    """
    if "rasterio.env" not in sys.modules:
        yield 0
        return
    size = size_as_read(ProblemSize.of(dataset, dataset.schema.n_features), resources)
    to_spare = 0 if options.memory else DEFAULT_BUDGET_SHARE * resources.budget
    wanted = max(LEAST_CACHE_BYTES, READER_SHARE * size.read_bytes, to_spare)
    with cache_share(int(wanted)) as limit:
        yield ALLOCATOR_SLACK * limit
