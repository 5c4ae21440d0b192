"""HDF5's compression filters. Those that h5py lacks, such as zstd, come from hdf5plugin."""

import threading
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from bigpca.errors import InputError, require
from bigpca.readers.text import as_str

if TYPE_CHECKING:
    import h5py

# deflate, shuffle, fletcher32, szip, nbit, scaleoffset and lzf, by HDF5's numbers for them
BUILT_IN = {1, 2, 3, 4, 5, 6, 32000}
NAMES = {307: "bzip2", 32001: "blosc", 32004: "lz4", 32008: "bitshuffle", 32015: "zstd"}

_loading = threading.Lock()


def filters_of(dataset: "h5py.Dataset") -> dict[int, str]:
    """The name of each filter by its number, in the order in which they were applied."""
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(place) for place in range(settings.get_nfilters())]
    return {number: NAMES.get(number) or as_str(name) for number, _, _, name in filters}


def load_plugins() -> None:
    with _loading:  # so that no thread reads while another replaces a filter
        _load_plugins()


@cache
def _load_plugins() -> None:
    """Importing hdf5plugin hands its filters to h5py."""
    with suppress(ImportError):  # HDF5_PLUGIN_PATH may serve instead
        import hdf5plugin

        # netCDF4 puts its own on that path, and its zstd fails on text. This takes its place.
        with suppress(RuntimeError):  # a data set that is open uses it
            hdf5plugin.register("zstd")


def refuse_missing_filter(filters: dict[int, str], name: str) -> None:
    """After a failed read. A chunk may have been spared a filter, so nothing is refused before."""
    h5py = require("h5py", "xarray")
    for number, filter_name in filters.items():
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{name} is compressed with HDF5 filter {number} ({filter_name or 'unnamed'}), "
                "which is not installed.\nInstall the common ones with: pip install hdf5plugin. "
                "For another, set HDF5_PLUGIN_PATH to the folder of its plug-in."
            )
