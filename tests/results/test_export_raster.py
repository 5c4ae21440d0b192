"""`export RESULT OUT.tif`."""

import numpy as np
import pytest
import xarray as xr
from raster_samples import PLACE, TILED, UTM, cube, open_raster, pixels, write_tiff
from rasterio import CRS, Affine
from reference import arrays
from source_contract import check_sources

import bigpca
from bigpca.errors import BudgetError, InputError, OutputExistsError
from bigpca.results import geotiff

CUBE = cube()
NAMES = ("blue", "green", "red", "nir", "swir")
X, Y = PLACE.c + 10 + 20.0 * np.arange(50), PLACE.f - 10 - 20.0 * np.arange(40)


@pytest.fixture
def exported(tmp_path, out):
    """Runs on an input, and gives the file's bands and profile, and the remarks."""

    def export(data, **options):
        bigpca.run(data, out, n_components=2, overwrite=True, **options)
        summary = bigpca.export(out, tmp_path / "out.tif", overwrite=True)
        with open_raster(tmp_path / "out.tif") as file:
            return file.read(), {**file.profile, "names": file.descriptions}, summary["remarks"]

    return export


def scores_of(path):
    return np.moveaxis(arrays(path)["scores"], -1, 0)


def labelled(**coords):
    return xr.DataArray(CUBE, dims=("band", *coords), coords=coords, name="radiance")


def test_scores_and_statistics_are_named_bands(tmp_path, out, exported, monkeypatch, small_tasks):
    monkeypatch.setattr(geotiff, "TILE_HEIGHTS", (16,))
    values = CUBE.copy()
    values[:, :3, :9] = 0
    bands, profile, remarks = exported(
        write_tiff(tmp_path / "a.tif", values, nodata=0, blockysize=7)
    )
    assert profile["names"] == ("pca0", "pca1", "reconstruction_error", "t2", "outlier")
    assert (profile["crs"], profile["transform"], remarks) == (UTM, PLACE, [])
    assert profile["tiled"] and np.isnan(profile["nodata"])
    found = arrays(out)
    flags = np.where(values[0] == 0, np.nan, found["outlier"])
    expected = [*scores_of(out), found["reconstruction_error"], found["t2"], flags]
    np.testing.assert_array_equal(bands, np.array(expected, bands.dtype))
    assert np.nansum(flags) > 0 and np.isnan(bands[:, :3, :9]).all()


def test_only_bigpca_s_own_file_is_replaced(tmp_path, out, exported):
    scene = write_tiff(tmp_path / "a.tif", CUBE)
    exported(scene)
    with pytest.raises(OutputExistsError, match="overwrite"):
        bigpca.export(out, tmp_path / "out.tif")
    bigpca.export(out, tmp_path / "out.tif", overwrite=True)
    with pytest.raises(BudgetError, match="needs"):
        bigpca.export(out, tmp_path / "out.tif", overwrite=True, memory="20MB")
    with pytest.raises(OutputExistsError, match="never replaced"):
        bigpca.export(out, scene, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "out.tif", "out.zarr"]


def test_another_scene_and_its_reconstruction_lie_in_their_own_place(tmp_path, model, out):
    described = {"descriptions": NAMES, "wavelengths": [1, 2, 3, 4, 5], "units": ["K"] * 5}
    bigpca.fit(write_tiff(tmp_path / "a.tif", CUBE, **described), model, n_components=5)
    place = {"crs": CRS.from_epsg(4326), "transform": Affine(0.1, 0, 7.3, 0, -0.1, 51.7)}
    other = cube(height=1, width=300, seed=1)
    bigpca.transform(write_tiff(tmp_path / "b.tif", other, **place, **TILED), out, model=model)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    for result, name in ((out, "scores.tif"), (tmp_path / "back.zarr", "back.tif")):
        bigpca.export(result, tmp_path / name)
        with open_raster(tmp_path / name) as file:
            assert (file.crs, file.transform) == tuple(place.values())
            values = file.read()
    np.testing.assert_allclose(values, other, rtol=1e-5)
    [source] = check_sources(tmp_path / "back.tif", pixels(values))
    assert (source.schema.names, source.schema.fields[0].attrs) == (NAMES, {"units": "K"})
    assert source.schema.coords["wavelength"].attrs == {"units": "nm"}


@pytest.mark.parametrize(
    "place",
    [
        {"crs": UTM, "transform": PLACE @ Affine.rotation(30)},
        {"crs": UTM, "transform": PLACE @ Affine.scale(1, -1)},
        {"crs": None, "transform": None},
    ],
)
def test_rotated_and_ungeoreferenced_scenes_stay_so(tmp_path, out, exported, place):
    bands, profile, _ = exported(write_tiff(tmp_path / "a.tif", CUBE, **place))
    assert profile["crs"] == place["crs"]
    assert profile["transform"] == (place["transform"] or Affine.identity())
    np.testing.assert_array_equal(bands[:2], scores_of(out))


def test_strips_of_one_scene_join(tmp_path, exported):
    write_tiff(tmp_path / "a1.tif", CUBE[:, :25])
    write_tiff(tmp_path / "a2.tif", CUBE[:, 25:], transform=PLACE @ Affine.translation(0, 25))
    _, profile, _ = exported(tmp_path / "a?.tif")
    assert (profile["crs"], profile["transform"], profile["height"]) == (UTM, PLACE, 40)


def test_a_cut_of_an_array_from_rioxarray_has_a_stale_transform(exported):
    attrs = {"crs_wkt": CRS.from_string(UTM).wkt, "GeoTransform": "500000 20 0 4480000 0 -20"}
    image = labelled(y=Y, x=X).assign_coords(spatial_ref=((), 0, attrs))
    _, profile, _ = exported(image[:, 4:, 10:].chunk(y=9))
    assert (profile["crs"], profile["transform"]) == (UTM, PLACE @ Affine.translation(10, 4))


def test_a_cut_of_a_rotated_array_from_rioxarray(exported):
    rotated = PLACE @ Affine.rotation(30)
    xc, yc = rotated @ tuple(np.meshgrid(np.arange(50) + 0.5, np.arange(40) + 0.5))
    attrs = {"GeoTransform": " ".join(map(str, rotated.to_gdal()))}
    coords = {"xc": (("y", "x"), xc), "yc": (("y", "x"), yc), "spatial_ref": ((), 0, attrs)}
    image = xr.DataArray(CUBE, coords, ("band", "y", "x"))
    assert exported(image)[1]["transform"] == rotated
    _, profile, _ = exported(image[:, 4:, 10:])
    assert profile["transform"].almost_equals(rotated @ Affine.translation(10, 4))


def test_netcdf_with_a_grid_mapping_in_kilometres_from_the_south(tmp_path, out, exported):
    km = {"units": "km"}
    image = labelled(y=("y", Y[::-1] / 1000, km), x=("x", X / 1000, km))
    bands = image.assign_attrs(grid_mapping="crs").to_dataset()
    bands["crs"] = ((), 0, {"crs_wkt": CRS.from_string(UTM).wkt})
    bands.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    values, profile, _ = exported(tmp_path / "a.nc")
    assert profile["crs"] == UTM and profile["transform"].almost_equals(PLACE)
    np.testing.assert_array_equal(values[:2], scores_of(out)[:, ::-1])


def test_what_is_assumed_is_said(exported):
    _, profile, [remark] = exported(labelled(lat=np.arange(40.0), lon=np.arange(50.0)))
    assert (profile["crs"], profile["transform"]) == ("EPSG:4326", Affine(1, 0, -0.5, 0, -1, 39.5))
    assert "WGS 84" in remark
    _, profile, [remark] = exported(CUBE, sample_dims=[1, 2])
    assert profile["crs"] is None and "not georeferenced" in remark


def test_other_results_are_refused(tmp_path, model, out, exported):
    with pytest.raises(InputError, match=r"lie along \(sample\)"):
        exported(pixels(CUBE))
    with pytest.raises(InputError, match=r"lie along \(x, y\)"):
        exported(labelled(y=Y, x=X), sample_dims=["x", "y"])
    with pytest.raises(InputError, match="regular grid"):
        exported(labelled(y=Y, x=np.arange(50.0) ** 1.1))
    with pytest.raises(InputError, match="rotate"):
        bigpca.export(out, tmp_path / "out.tif", rotate="varimax")
    bigpca.fit(labelled(y=Y, x=X), model, n_components=2)
    with pytest.raises(InputError, match="no scores"):
        bigpca.export(model, tmp_path / "out.tif")
    assert not (tmp_path / "out.tif").exists()
