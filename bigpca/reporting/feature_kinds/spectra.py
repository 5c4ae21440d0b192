"""Bands with wavelengths, or columns that are named by numbers: spectra."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.pca.fitted import FittedModel
from bigpca.readers.schema import Schema
from bigpca.reporting import canvas
from bigpca.reporting.canvas import Chart
from bigpca.reporting.feature_kinds.kind import (
    AS_PATTERNS,
    COMPONENTS,
    FeatureKind,
    draw_line,
    long_dims,
)
from bigpca.reporting.rulers import Ruler, is_ordered

SPECTRAL = re.compile(r"wave_?length|wave_?number|frequency", re.IGNORECASE)
NUMERIC_NAME = re.compile(r"(\d+(?:\.\d*)?) ?(nm|[uµμ]m|cm-1|k?Hz|ppm|eV|)")
FEWEST_NAMES = 5  # fewer numbers are as likely to be the names of sensors


def _by_coordinate(schema: Schema) -> Ruler | None:
    dims = tuple(long_dims(schema.fields[0]))
    for name, coordinate in schema.coords.items():
        is_along_bands = len(dims) == 1 and coordinate.dims == dims
        is_spectral = SPECTRAL.search(f"{name} {coordinate.attrs.get('standard_name')}")
        if is_along_bands and is_spectral and coordinate.values.dtype.kind in "iuf":
            values = coordinate.values.astype(float)
            if len(schema.fields) == 1 and len(np.unique(values[np.isfinite(values)])) > 1:
                return Ruler(name, values, units=str(coordinate.attrs.get("units", "")))
    return None


def _by_names(schema: Schema) -> Ruler | None:
    """Names such as 1100, 1102.5 or 450nm, in order. Those that count from 0 or 1 are not."""
    matches = [match for name in schema.names or () if (match := NUMERIC_NAME.fullmatch(name))]
    units = {match[2] for match in matches}
    if len(matches) < max(schema.n_features, FEWEST_NAMES) or len(units) > 1:
        return None
    values = np.array([float(match[1]) for match in matches])
    only_counts = values[0] <= 1 and (values % 1 == 0).all() and units == {""}
    if only_counts or not is_ordered(values):
        return None
    return Ruler("feature", values, units=units.pop())


@dataclass(frozen=True)
class Spectra(FeatureKind):
    bands: Ruler  # in the order of the features

    title = "Spectra"
    caption = f"The leading components {AS_PATTERNS}. A line breaks where bands are missing."

    @classmethod
    def recognise(cls, fitted: FittedModel) -> Self | None:
        bands = _by_coordinate(fitted.features.schema) or _by_names(fitted.features.schema)
        return cls(fitted, bands) if bands else None

    @property
    def _shows_mean(self) -> bool:
        """Whether the model has subtracted one spectrum from all the rows."""
        return not (self.fitted.options.no_center or self.fitted.options.remove)

    @property
    def most_components(self) -> int:
        return COMPONENTS - 1 if self._shows_mean else COMPONENTS

    def figure(self, chosen: Sequence[int]) -> Chart:
        # The ranges of an instrument's spectrometers overlap, so its bands need not be in order.
        positions = self.bands.positions
        order = np.argsort(positions, kind="stable")[: np.count_nonzero(~np.isnan(positions))]
        ruler = replace(self.bands, positions=positions[order])
        spectra = [(self.component_title(index), self.pattern(index)) for index in chosen]
        if self._shows_mean:
            mean = self.fitted.model.standardization.mean
            spectra.append(("mean", self.fitted.features.expand(mean)))
        units = self.units(self.fitted.features.schema.fields[0])
        figure, axes = canvas.panels(len(spectra), min(len(spectra), 2), height=2.3)
        for panel, (title, values) in zip(axes, spectra, strict=True):
            draw_line(panel, ruler, values[order], units)
            panel.set_title(title)
        return figure
