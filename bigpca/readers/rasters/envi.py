"""An ENVI file's stored bands as a grid (band, y, x).

GDAL interprets the header. The values are read as those of any raw array, since GDAL would take the
missing end of a truncated file for zeros, and would ask remote storage for each line of each band.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from rasterio.enums import Interleaving
from rasterio.io import DatasetReader

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.raw_grid import RawGrid, refuse_truncated
from bigpca.readers.arrays.regions import Region
from bigpca.readers.rasters.handles import RasterFile
from bigpca.readers.rasters.tiles import stored_dtype

# The axes of (band, y, x) in the order of a BSQ, BIL and BIP file.
STORED_AXES = {
    Interleaving.band: (0, 1, 2),
    Interleaving.line: (1, 0, 2),
    Interleaving.pixel: (1, 2, 0),
}
FIELD = re.compile(r"^([^=;\n]+)=[ \t]*(\{[^}]*\}|.*)", re.MULTILINE)


def header_fields(header: Location) -> dict[str, str]:
    """From the file itself: GDAL would give the stale copies that it keeps in an .aux.xml."""
    text = (header.read() or b"").decode(errors="replace")
    return {name.strip().lower(): value.strip() for name, value in FIELD.findall(text)}


def listed(field: str) -> list[str]:
    """The items of a field such as {a, b}."""
    return [item.strip() for item in field.strip("{} ").split(",")] if field else []


class EnviGrid(Grid):
    def __init__(self, file: RasterFile, dataset: DatasetReader, header: Mapping[str, str]) -> None:
        for field in ("file compression", "major frame offsets"):
            if set(listed(header.get(field, ""))) - {"0"}:
                raise InputError(
                    f"{file.location} has {field}, which bigpca does not read.\n"
                    'Convert it with "rio convert OLD NEW.tif".'
                )
        self.shape = (dataset.count, *dataset.shape)
        self.dtype = stored_dtype(dataset, file.location)
        self._sidecars = file.sidecars
        self._stored_axes = STORED_AXES[dataset.interleaving]
        self._axes = np.argsort(self._stored_axes).tolist()
        self._raw = RawGrid(
            file.location,
            offset=int(header.get("header offset", 0)),
            shape=tuple(self.shape[axis] for axis in self._stored_axes),
            dtype=self.dtype.newbyteorder(">" if int(header.get("byte order", 0)) else "<"),
        )
        refuse_truncated(file.location, [self._raw])
        self.chunks = tuple(self._raw.chunks[axis] for axis in self._axes)

    def read_bytes(self, region_bytes: int) -> int:
        return self._raw.read_bytes(region_bytes)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        stored = [tuple(region[axis] for axis in self._stored_axes) for region in regions]
        return (values.transpose(self._axes) for values in self._raw.regions(stored))

    def linked_files(self) -> Sequence[Location]:
        return self._sidecars
