"""GDAL's one cache of decoded tiles, which by default takes up to 5% of the machine's memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.errors import require

SETTING = "GDAL_CACHEMAX"  # rasterio takes and gives it in bytes
ALLOCATOR_SLACK = 2  # tiles come and go on many threads, each of which keeps what it has freed


class _Shares:
    """While anything in this process has a share of the cache, the cache is the sum of those."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.total = 0
        self.original = 0

    def add(self, size: int) -> int:
        settings = require("rasterio.env", "rasters")
        with self.lock:
            if not self.total:
                self.original = settings.get_gdal_config(SETTING)
            self.total += size
            limit = min(self.original, self.total or self.original)
            settings.set_gdal_config(SETTING, limit)
        return limit


_shares = _Shares()


@contextmanager
def cache_share(size: int) -> Iterator[int]:
    """Limit the cache to `size` bytes, besides other threads' shares. Gives the limit."""
    limit = _shares.add(size)
    try:
        yield limit
    finally:
        _shares.add(-size)
