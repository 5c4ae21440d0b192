"""Which files make up one raster, by their names. This needs no rasterio."""

import os
from collections.abc import Iterable
from contextlib import suppress

from bigpca.errors import InputError, StorageError
from bigpca.filesystem import Location

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ENVI_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin")
# Overviews and masks, which are TIFFs themselves.
SIDECAR_SUFFIXES = (".ovr", ".msk")


def begins_with(location: Location, magic: bytes | tuple[bytes, ...]) -> bool:
    with location.open() as file:
        return file.read(4).startswith(magic)


def _existing(folder: Location, names: Iterable[str]) -> list[Location]:
    def exists(file: Location) -> bool:
        # A web server may refuse, rather than deny, a name that its link does not cover.
        with suppress(*(() if folder.can_list else (StorageError,))):
            return file.stat() is not None
        return False

    files = [folder / name for name in dict.fromkeys(names)]
    return [file for file, found in zip(files, folder.each(exists, files), strict=True) if found]


def header_of(data: Location) -> Location | None:
    """The ENVI header beside a file, if there is one."""
    stem, suffix = os.path.splitext(data.name)
    stems = [data.name, stem] if suffix.lower() in ENVI_SUFFIXES else [data.name]
    headers = _existing(data.parent, (each + end for each in stems for end in (".hdr", ".HDR")))
    return next((header for header in headers if begins_with(header, b"ENVI")), None)


def is_envi_data(location: Location) -> bool:
    return header_of(location) is not None


def data_file(location: Location) -> Location:
    """The file that holds the values: `location` itself, unless that is a header."""
    stem, suffix = os.path.splitext(location.name)
    if suffix.lower() != ".hdr":
        return location
    suffixes = [*ENVI_SUFFIXES, *map(str.upper, ENVI_SUFFIXES)]
    found = _existing(location.parent, (stem + each for each in suffixes))
    found = found or _existing(location.parent, [f"{stem}.tif"])  # ENVI describes TIFFs too
    if len({file.name.lower() for file in found}) != 1:
        held = " and ".join(file.name for file in found) or "no data file"
        raise InputError(
            f"{location} is a header with {held} beside it. Give the data file's path."
        )
    return found[0]


def sidecars_of(data: Location) -> list[Location]:
    """The files from which GDAL takes a raster's metadata, mask or place."""
    stem = os.path.splitext(data.name)[0]
    names = [f"{data.name}.aux.xml", f"{data.name}.msk", f"{stem}.tfw", f"{stem}.wld"]
    return _existing(data.parent, names)
