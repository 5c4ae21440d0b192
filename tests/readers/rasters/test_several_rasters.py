"""A glob of rasters: the bands of one scene, or scenes with the same bands."""

import numpy as np
import pytest
import xarray as xr
from raster_samples import PLACE, TILED, cube, pixels, write_tiff
from reference import arrays, assert_result
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError

CUBE = cube(dtype="f8")
BANDS = ("B02", "B03", "B04", "B08", "B12")


def write_bands(folder, date, values):
    for name, band in zip(BANDS, values, strict=True):
        write_tiff(folder / f"T16_{date}_{name}_10m.tif", band[None], nodata=0, **TILED)
    return str(folder / f"T16_{date}_B*.tif")


def test_files_of_one_band_are_the_bands_of_a_scene(tmp_path, model, out):
    june = write_bands(tmp_path, "20240601", CUBE)
    [source] = check_sources(june, pixels(CUBE))
    assert source.schema.names == BANDS
    bigpca.run(june, model, n_components=2)
    assert_result(model, pixels(CUBE), 2)

    write_bands(tmp_path, "20240701", CUBE)
    july = sorted(tmp_path.glob("*0701*"), reverse=True)
    bigpca.transform(july, out, model=model)
    np.testing.assert_allclose(arrays(out)["scores"], arrays(model)["scores"], atol=1e-9)

    stamp = source.stamp(None)
    write_tiff(tmp_path / "T16_20240601_B12_10m.tif", CUBE[:1])
    assert not check_sources(june, pixels(CUBE[[0, 1, 2, 3, 0]]))[0].unchanged(stamp, 2000)


@pytest.mark.parametrize(
    ("values", "details", "message"),
    [
        (CUBE[:1, ::2, ::2], {"transform": PLACE @ PLACE.scale(2)}, "not on the grid"),
        (CUBE[:1], {"transform": PLACE @ PLACE.translation(50, 0)}, "not on the grid"),
        (CUBE[:1], {"crs": "EPSG:32617"}, "not on the grid"),
        (CUBE[:3], {}, "has 3 bands"),
    ],
)
def test_a_band_on_another_grid_is_refused(tmp_path, out, values, details, message):
    scene = write_bands(tmp_path, "20240601", CUBE)
    write_tiff(tmp_path / "T16_20240601_B11_20m.tif", values, **details)
    with pytest.raises(InputError, match=message):
        bigpca.run(scene, out, n_components=2)


@pytest.mark.parametrize("width", [50, 31])
def test_scenes_of_any_size_and_place_give_one_model(tmp_path, model, out, width):
    other = cube(height=9, width=width, seed=1, dtype="f8")
    write_tiff(tmp_path / "a.tif", CUBE, descriptions=BANDS)
    place = {"crs": "EPSG:32617", "transform": PLACE @ PLACE.translation(99, 7)}
    second = write_tiff(tmp_path / "b.tif", other[::-1], descriptions=BANDS[::-1], **place)
    bigpca.run(tmp_path / "*.tif", model, n_components=2)
    assert_result(model, np.vstack([pixels(CUBE), pixels(other)]), 2)
    assert not {"x", "spatial_ref"} & set(arrays(model))  # either would be wrong for one scene
    with pytest.raises(InputError, match="by itself"):
        bigpca.export(model, tmp_path / "scores.tiff")

    bigpca.transform(second, out, model=model)
    scores = xr.open_zarr(out).scores
    assert scores.shape == (9, width, 2)
    assert "17N" in scores.spatial_ref.crs_wkt


def test_a_nightly_model_takes_in_scenes_as_they_come(tmp_path, model):
    scenes = [CUBE[:, :20], CUBE[:, 20:30, 7:], CUBE[:, 30:]]
    for number, values in enumerate(scenes):
        write_tiff(tmp_path / f"{number}.tif", values)
        bigpca.update(tmp_path / "*.tif", model, n_components=2)
    assert_result(model, np.vstack([pixels(values) for values in scenes]), 2)
