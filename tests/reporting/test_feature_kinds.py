import numpy as np
import pytest
from reference import arrays, signal

import bigpca
from bigpca.readers.schema import Coordinate

pytest.importorskip("matplotlib")
pytest.importorskip("xarray")

import pandas as pd
import xarray as xr

from bigpca import plots
from bigpca.reporting.maps import FREE_ASPECT, Frame, map_dims


def test_a_map_is_the_regression_on_a_score_of_one_deviation(out):
    coords = {"lon": [340.0, 350, 0, 10, 20], "lat": [70.0, 60, 50]}
    values = signal(40, 15).reshape(40, 5, 3) * np.arange(1, 4)
    values[:, 4, 0] = np.nan
    field = xr.DataArray(values, coords, ("time", "lon", "lat"), attrs={"units": "K"})
    field.lat.attrs["units"] = "degrees_north"
    bigpca.run(field, out, k=2, standardize=True, feature_weights="coslat", whiten=True)
    score = arrays(out)["scores"][:, 1]
    expected = np.einsum("t,txy->yx", score / score.std(ddof=1), values - values.mean(0)) / 39
    figure = plots.loadings(out, [1])
    figure.draw_without_rendering()
    [axes] = figure.axes
    [mesh] = axes.collections
    np.testing.assert_allclose(mesh.get_array().filled(np.nan), expected, rtol=1e-6)
    assert mesh.colorbar.ax.get_ylabel() == "K"
    assert (axes.get_xlim(), axes.get_ylim()) == ((335, 385), (45, 75))
    assert axes.bbox.height / axes.bbox.width == pytest.approx(30 / (50 * 0.5), rel=1e-3)


def axis(dim, values, **attrs):
    return {dim: Coordinate((dim,), np.array(values, float), attrs)}


WGS84 = {"spatial_ref": Coordinate((), np.array(0), {"crs_wkt": 'GEOGCS["WGS 84"]'})}
ACROSS = axis("x", [0, 9, 18, 27])
CURVED = {"nav_lat": Coordinate(("j", "i"), np.arange(8.0).reshape(2, 4), {"units": "degrees_N"})}


@pytest.mark.parametrize(
    ("dims", "coords", "aspect", "is_y_down"),
    [
        ("yx", axis("y", [5030, 5000]) | axis("x", [0, 10, 20, 30]), 1.5, False),
        ("yx", axis("y", [0, 2], units="km") | axis("x", [0, 1e3, 2e3, 3e3], units="m"), 1, False),
        ("yx", axis("y", [61, 59]) | axis("x", [0, 2, 4, 6]) | WGS84, 1, False),
        ("yx", axis("y", [0.5, 1.5]) | axis("x", [0.5, 1.5, 2.5, 3.5]), 0.5, True),
        ("ji", {}, 0.5, True),
        ("ji", CURVED, 0.5, False),
        ("zx", axis("z", [5, 50], positive="down") | axis("x", [0, 9, 18, 27]), FREE_ASPECT, True),
        (("depth", "x"), axis("depth", [0, -9], positive="up") | ACROSS, FREE_ASPECT, False),
        (("plev", "x"), axis("plev", [1e5, 5e4], units="Pa") | ACROSS, FREE_ASPECT, True),
        ("yx", axis("y", [0, 1], standard_name="projection_y_coordinate") | ACROSS, 0.125, False),
    ],
    ids=[
        "projected",
        "km and m",
        "degrees",
        "pixel centres",
        "image",
        "curvilinear",
        "section",
        "negative depths",
        "pressure",
        "from 0",
    ],
)
def test_the_shape_of_a_map(dims, coords, aspect, is_y_down):
    frame = Frame.of(dict(zip(dims, (2, 4), strict=True)), coords)
    assert (frame.aspect, frame.is_y_down) == (pytest.approx(aspect), is_y_down)


def test_a_map_is_of_the_horizontal_axes():
    assert map_dims(["lon", "lat", "level"], {}) == ("lat", "lon")


@pytest.mark.parametrize("order", ["ji", "ij"])
@pytest.mark.parametrize("as_rows", [False, True])
def test_a_curvilinear_grid_has_north_at_the_top(order, as_rows, out):
    j, i = np.mgrid[:6, :8]
    coords = {"lat": (("j", "i"), 40.0 + j + 0.1 * i, {"units": "degrees_north"})}
    field = xr.DataArray(signal(5, 48).reshape(5, 6, 8), coords, ("band", "j", "i"))
    bigpca.run(
        field.transpose("band", *order), out, k=2, sample_dims=[*order] if as_rows else "band"
    )
    axes = (plots.score_images if as_rows else plots.loadings)(out).axes[0]
    assert (axes.get_ylabel(), axes.get_ylim()) == ("j", (-0.5, 5.5))


def test_spectra_go_by_wavelength_and_break_at_gaps(out):
    wavelengths = np.r_[400:700:10, 685:900:10, 1300:1400:10]  # they overlap, then leave a gap
    rows = signal(30, len(wavelengths))
    coords = {"wavelength": ("band", wavelengths, {"units": "nm"})}
    bigpca.fit(xr.DataArray(rows, coords, ("sample", "band")), out, k=1)
    component, mean = plots.loadings(out).axes
    x, y = mean.lines[-1].get_data()
    assert component.get_xlabel() == "wavelength (nm)" and x[np.isnan(y)].tolist() == [1300]
    np.testing.assert_array_equal(x[~np.isnan(y)], np.sort(wavelengths))
    np.testing.assert_allclose(y[~np.isnan(y)], rows.mean(0)[np.argsort(wavelengths)])


@pytest.mark.parametrize(
    ("names", "positions"),
    [
        (["1100", "1102.5", "1105", "1110", "1120"], [1100, 1102.5, 1105, 1110, 1120]),
        (["900nm", "800nm", "700nm", "600nm", "500nm"], [500, 600, 700, 800, 900]),
        (["0", "1", "2", "3", "4"], None),
        (["7157", "672", "1956", "4609", "348"], None),
    ],
)
def test_columns_that_are_named_by_numbers(out, names, positions):
    bigpca.fit(pd.DataFrame(signal(20, 5, rank=2), columns=names), out, k=1)
    axes = plots.loadings(out).axes[0]
    assert (None if axes.patches else axes.lines[-1].get_xdata().tolist()) == positions
