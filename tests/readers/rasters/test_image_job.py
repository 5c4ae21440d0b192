"""The whole image job, and parts of a scene or of its bands replayed on another."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from command_line import invoke
from raster_samples import PLACE, TILED, cube, pixels, write_tiff
from reference import arrays

import bigpca
from bigpca.errors import InputError

CUBE = cube(bands=12, height=20, width=24, dtype="f8")
NAMED = {"descriptions": list("abcdefghijkl")}
WAVELENGTHS = np.arange(400, 1600, 100)


@pytest.mark.parametrize("solver", ["scatter", "krylov", "gram"])
def test_a_scene_and_then_a_larger_one(solver, tmp_path, model, out):
    scene = write_tiff(tmp_path / "scene.tif", CUBE[:, :12, :16], **TILED)
    invoke("run", scene, model, "-k", 10, "--solver", solver)
    place = PLACE @ PLACE.translation(99, 7)
    later = write_tiff(tmp_path / "later.tif", CUBE, transform=place)
    invoke("transform", later, out, "--model", model)
    invoke("export", out, tmp_path / "scores.tif")

    fitted = pixels(CUBE[:, :12, :16])
    components = np.linalg.svd(fitted - fitted.mean(axis=0), full_matrices=False).Vh[:10]
    expected = (pixels(CUBE) - fitted.mean(axis=0)) @ components.T
    with rasterio.open(tmp_path / "scores.tif") as file:
        assert file.transform == place
        np.testing.assert_allclose(abs(pixels(file.read()[:10])), abs(expected), atol=1e-3)


@pytest.mark.parametrize("bands", ["band=2:6", "band=1:4", "wavelength=500:900"])
def test_selected_bands_are_found_by_wavelength_and_not_by_number(bands, tmp_path, model, out):
    scene = write_tiff(tmp_path / "a.tif", CUBE, wavelengths=WAVELENGTHS)
    bigpca.run(scene, model, n_components=2, select=bands)
    later = write_tiff(tmp_path / "b.tif", CUBE[::-1], wavelengths=WAVELENGTHS[::-1])
    bigpca.transform(later, out, model=model)
    np.testing.assert_allclose(arrays(out)["scores"], arrays(model)["scores"], atol=1e-6)


def test_rows_are_normalized_over_the_selected_bands_again(tmp_path, model, out):
    scene = write_tiff(tmp_path / "a.tif", CUBE, wavelengths=WAVELENGTHS)
    bigpca.run(scene, model, n_components=2, select="band=2:6", exclude="0", normalize_total=100)
    bigpca.transform(scene, out, model=model)
    np.testing.assert_allclose(arrays(out)["scores"], arrays(model)["scores"], atol=1e-6)


def test_the_same_band_numbers_at_other_wavelengths_are_refused(tmp_path, out):
    write_tiff(tmp_path / "a.tif", CUBE, wavelengths=WAVELENGTHS)
    write_tiff(tmp_path / "b.tif", CUBE[::-1], wavelengths=WAVELENGTHS[::-1])
    with pytest.raises(InputError, match="'wavelength' has other values"):
        bigpca.run(tmp_path / "*.tif", out, n_components=2, select="band=2:6")


@pytest.mark.parametrize(("first", "second"), [(NAMED, {}), ({}, NAMED)])
def test_excluded_bands_go_by_position_if_one_scene_has_no_names(
    first, second, tmp_path, model, out
):
    bigpca.run(write_tiff(tmp_path / "a.tif", CUBE, **first), model, n_components=2, exclude="2:4")
    bigpca.transform(write_tiff(tmp_path / "b.tif", CUBE, **second), out, model=model)
    np.testing.assert_allclose(arrays(out)["scores"], arrays(model)["scores"], atol=1e-6)
    fewer = write_tiff(tmp_path / "c.tif", CUBE[:9], **{k: v[:9] for k, v in second.items()})
    with pytest.raises(InputError, match="it has 9, not 12"):
        bigpca.transform(fewer, tmp_path / "c.zarr", model=model)


def test_a_window_of_one_tile_among_several_keeps_its_place(tmp_path, out):
    write_tiff(tmp_path / "a.tif", CUBE, transform=PLACE @ PLACE.translation(-24, 0))
    write_tiff(tmp_path / "b.tif", CUBE)
    window = ["x=500100:500300", "y=4479800:4479900"]
    bigpca.run(tmp_path / "*.tif", out, n_components=2, select=window)
    place = PLACE @ PLACE.translation(5, 5)
    stated = xr.open_zarr(out).spatial_ref.GeoTransform
    assert tuple(map(float, stated.split())) == place.to_gdal()
    bigpca.export(out, tmp_path / "scores.tiff")
    with rasterio.open(tmp_path / "scores.tiff") as file:
        assert (file.transform, file.shape) == (place, (5, 10))
