"""The bands that a result gives a GeoTIFF, a few lines at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bigpca.counting import cut_at_multiples
from bigpca.errors import InputError
from bigpca.linalg.modes import Modes
from bigpca.pca.score import Reconstructor
from bigpca.readers.arrays.array_source import SampledGrid
from bigpca.readers.schema import Schema
from bigpca.results.format import ROW_OUTPUTS, stored_names
from bigpca.results.result import Result
from bigpca.types import Rotation

MOST_BANDS = 2**16 - 1  # of a TIFF


@dataclass(frozen=True, kw_only=True)
class ResultBands:
    """The values of each pixel in some arrays, side by side."""

    arrays: Sequence[SampledGrid]
    names: Sequence[str]
    units: str = ""
    tags: Sequence[Mapping[str, object]] = field(default_factory=list)  # for each band, if any
    modes: Modes | None = None  # if they are scores, which come first and end with the flag

    @classmethod
    def of(cls, result: Result, dims: Sequence[str], rotate: Rotation | None) -> "ResultBands":
        """`dims` are the result's y and x."""
        nodes = result.arrays()

        def by_pixel(name: str) -> SampledGrid:
            stored_dims = list(nodes[name]["dimension_names"] or ())
            axes = tuple(stored_dims.index(dim) for dim in stored_names(dims))
            return SampledGrid(result.grid(name), axes)

        if "scores" in nodes:
            scores = [f"pca{number}" for number in range(nodes["scores"]["shape"][-1])]
            arrays = [by_pixel(name) for name in ROW_OUTPUTS]
            modes = Modes.of(result.fitted().model, rotate)
            return cls(arrays=arrays, names=[*scores, *ROW_OUTPUTS[1:]], modes=modes)
        features = result.fitted().preprocessing.prepared_schema
        if Reconstructor.OUTPUT not in nodes or features.n_features > MOST_BANDS:
            raise InputError(f"the features of {result.location} are no bands. Export it to .nc.")
        units, *others = {str(each.attrs.get("units", "")) for each in features.fields}
        return cls(
            arrays=[by_pixel(Reconstructor.OUTPUT)],
            names=_band_names(features),
            units="" if others else units,
            tags=_wavelength_tags(features),
        )

    @property
    def dtype(self) -> np.dtype:
        """Few programs read float16, so that is widened."""
        return np.result_type(self.arrays[0].grid.dtype, np.float32)

    @property
    def read_bytes(self) -> int:
        """What `read` holds besides its output: a chunk as decoded, by pixel, and rotated."""
        sizes = [array.grid.chunk_bytes for array in self.arrays]
        return max(self.arrays[0].grid.read_bytes(max(sizes)), 5 * max(sizes)) + max(sizes)

    def read(self, top: int, out: np.ndarray) -> None:
        """Fill `out` (band, line, column) with the lines from `top` on."""
        _, n_lines, width = out.shape
        first_band, bottom = 0, top + n_lines
        for array in self.arrays:
            step = array.grid.chunks[array.first_axis]
            pieces = cut_at_multiples(top, bottom, step)
            n_bands = math.prod(array.grid.shape) // (array.grid.shape[array.first_axis] * width)
            bands = slice(first_band, first_band + n_bands)
            edges = [top, *(stop for _, stop in pieces)]
            for (start, stop), rows in zip(pieces, array.rows(edges), strict=True):
                if self.modes and not first_band:
                    rows = self.modes.scores(rows)
                lines = slice(start - top, stop - top)
                out[bands, lines] = rows.T.reshape(n_bands, -1, width)
            first_band += n_bands
        if self.modes:  # the flag is stored as False for a pixel that was left out
            out[-1][np.isnan(out[0])] = np.nan


def _band_names(features: Schema) -> list[str]:
    """rioxarray keeps them in an attribute. Bands that were only numbered keep their numbers."""
    listed = features.fields[0].attrs.get("long_name")
    if not features.names and isinstance(listed, list) and len(listed) == features.n_features:
        return list(map(str, listed))
    labels = (features.feature_label(index) or "" for index in range(features.n_features))
    return [label.replace("band=", "Band ") for label in labels]


def _wavelength_tags(features: Schema) -> list[dict[str, object]]:
    """As GDAL carries them over from ENVI."""
    wavelength = features.coords.get("wavelength")
    if wavelength is None or wavelength.values.shape != (features.n_features,):
        return []
    units = {"wavelength_units": wavelength.attrs["units"]} if "units" in wavelength.attrs else {}
    return [{"wavelength": value, **units} for value in wavelength.values.tolist()]
