"""What a raster says about each of its bands."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader
from rasterio.windows import Window

# GDAL adds the wavelength to the names of ENVI's bands, or puts it in their place.
WAVELENGTH_IN_NAME = re.compile(r" \([\d.]+( \w+)?\)$|^[\d.]+( [A-Za-z]+)?$")
UNITS_BY_ENVI_NAME = {
    "nanometers": "nm",
    "micrometers": "um",
    "microns": "um",
    "millimeters": "mm",
    "centimeters": "cm",
    "meters": "m",
    "wavenumber": "cm-1",
    "unknown": "",
    "index": "",
}
ALPHA_SAMPLES = 16  # windows along the diagonal
ALPHA_SAMPLE_SIZE = 32  # their width and height


@dataclass(frozen=True, kw_only=True)
class Band:
    name: str  # empty if it has none
    nodata: float | None
    scale: float
    offset: float
    units: str
    wavelength: float | None
    wavelength_units: str


def describe_bands(dataset: DatasetReader, indexes: list[int], names: list[str]) -> list[Band]:
    """`names` are those in an ENVI header, if there are any."""
    if len(names) != dataset.count:
        names = [WAVELENGTH_IN_NAME.sub("", name or "") for name in dataset.descriptions]
    bands = []
    for index in indexes:
        name = names[index - 1].strip()
        wavelength, wavelength_units = _wavelength(dataset, index)
        only_counts = re.fullmatch(rf"(band|layer)[ _]?0*{index}", name, re.IGNORECASE)
        band = Band(
            name="" if only_counts else name,
            nodata=dataset.nodatavals[index - 1],
            scale=dataset.scales[index - 1],
            offset=dataset.offsets[index - 1],
            units=dataset.units[index - 1] or "",
            wavelength=wavelength,
            wavelength_units=wavelength_units,
        )
        bands.append(band)
    return bands


def _wavelength(dataset: DatasetReader, index: int) -> tuple[float | None, str]:
    """A band's wavelength and its units: as ENVI states them, or else as GDAL does."""
    own = {name.lower(): value for name, value in dataset.tags(index).items()}
    with suppress(KeyError, ValueError):
        units = own.get("wavelength_units") or dataset.tags().get("wavelength_units", "")
        return float(own["wavelength"]), UNITS_BY_ENVI_NAME.get(units.lower(), units)
    with suppress(KeyError, ValueError):
        return float(dataset.tags(index, ns="IMAGERY")["CENTRAL_WAVELENGTH_UM"]), "um"
    return None, ""


def alpha_band(dataset: DatasetReader) -> int | None:
    """The index of the band that only says which pixels are missing.

    GDAL calls the last of four bands of bytes alpha unless it is told otherwise, and so many a
    near-infrared band is marked as one. In a real one, most pixels that show are fully opaque.
    """
    if dataset.count == 1 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    if name := dataset.descriptions[index - 1]:
        return index if name.lower() in ("alpha", "mask") else None
    sample = []
    for step in range(ALPHA_SAMPLES):
        top, left = (size * step // ALPHA_SAMPLES for size in dataset.shape)
        window = Window(left, top, ALPHA_SAMPLE_SIZE, ALPHA_SAMPLE_SIZE)
        sample.append(dataset.read(index, window=window).ravel())
    values = np.concatenate(sample)
    shown = values[values > 0]
    is_opaque = shown == shown.max(initial=0)
    return index if 2 * is_opaque.sum() >= len(shown) else None
