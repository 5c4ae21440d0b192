"""Small scenes, written by rasterio or by hand."""

import warnings

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.errors import NotGeoreferencedWarning
from reference import signal

UTM = "EPSG:32616"
PLACE = Affine(20, 0, 500_000, 0, -20, 4_480_000)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}
ENVI_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def cube(bands=5, height=40, width=50, seed=0, dtype="u2"):
    """Values (band, y, x), all above 0."""
    rows = 3000 + 100 * signal(height * width, bands, rank=min(bands, 3), seed=seed)
    return rows.T.reshape(bands, height, width).clip(1).astype(dtype)


def pixels(values):
    return values.reshape(len(values), -1).T


def open_raster(path, *mode, **details):
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path, *mode, **details)


def write_tiff(path, values, *, mask=None, wavelengths=(), units_of_those="Nanometers", **details):
    """`details` are rasterio's keywords, or attributes of its writer such as `scales`."""
    attributes = ("descriptions", "scales", "offsets", "units", "colorinterp")
    later = {name: details.pop(name) for name in attributes if name in details}
    details = {"driver": "GTiff", "crs": UTM, "transform": PLACE, **details}
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    with open_raster(path, "w", dtype=values.dtype, **shape, **details) as file:
        for name, value in later.items():
            setattr(file, name, value)
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
        for index, wavelength in enumerate(wavelengths, start=1):
            file.update_tags(index, wavelength=wavelength, wavelength_units=units_of_those)
    return str(path)


def write_envi(path, values, interleave="bsq", offset=0, **fields):
    """Returns the paths of the data file and the header."""
    path.write_bytes(bytes(offset) + values.transpose(ENVI_AXES[interleave]).tobytes())
    fields = {
        **dict(zip(("bands", "lines", "samples"), values.shape, strict=True)),
        "header_offset": offset,
        "data_type": {"i2": 2, "f4": 4, "u2": 12}[values.dtype.str[1:]],
        "interleave": interleave,
        "byte_order": int(values.dtype.str[0] == ">"),
        "map_info": ["UTM", 1, 1, PLACE.c, PLACE.f, 20, 20, 16, "North", "WGS-84"],
        **fields,
    }
    lines = ["ENVI"]
    for name, value in fields.items():
        text = "{" + ", ".join(map(str, value)) + "}" if np.ndim(value) else value
        lines.append(f"{name.replace('_', ' ')} = {text}")
    path.with_suffix(".hdr").write_text("\n".join(lines) + "\n")
    return str(path), str(path.with_suffix(".hdr"))
