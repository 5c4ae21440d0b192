"""One GeoTIFF, COG or ENVI file."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from raster_samples import PLACE, TILED, UTM, cube, pixels, write_envi, write_tiff
from rasterio.enums import ColorInterp
from rasterio.env import get_gdal_config
from rasterio.vrt import WarpedVRT
from reference import arrays, assert_result, svd
from source_contract import check_sources, read

import bigpca
from bigpca.errors import InputError
from bigpca.readers.arrays import array_source
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

CUBE = cube()
NAMES = ("blue", "green", "red", "nir", "swir")
WAVELENGTHS = [490.0, 560.0, 665.0, 842.0, 1610.0]


@pytest.fixture
def tif(tmp_path):
    return tmp_path / "scene.tif"


@pytest.mark.parametrize(
    ("layout", "lines"),
    [
        ({"blockysize": 7}, 7),
        ({**TILED, "compress": "deflate", "predictor": 2}, 16),
        ({**TILED, "interleave": "band", "bigtiff": "yes", "endianness": "big"}, 16),
        ({"driver": "COG", "blocksize": 128}, 40),
    ],
)
def test_a_tiff_is_read_along_its_tiles_or_strips(tif, layout, lines):
    cache = get_gdal_config("GDAL_CACHEMAX")
    [source] = check_sources(write_tiff(tif, CUBE, **layout), pixels(CUBE))
    assert source.step == lines * 50
    assert source.schema.dtype == np.uint16
    for _ in source.blocks(0, None):  # on a worker too, since the reader itself sees to it
        assert get_gdal_config("GDAL_CACHEMAX") < source.read_bytes < cache
    assert get_gdal_config("GDAL_CACHEMAX") == cache


@pytest.mark.parametrize(
    ("name", "interleave", "dtype", "offset"),
    [("a", "bsq", "<u2", 0), ("a.img", "bil", ">i2", 128), ("a.dat", "bip", "<f4", 3)],
)
def test_envi_by_its_data_file_header_or_folder(tmp_path, name, interleave, dtype, offset):
    paths = write_envi(tmp_path / name, CUBE.astype(dtype), interleave, offset)
    with rasterio.open(paths[0]) as file:
        np.testing.assert_array_equal(file.read(), CUBE)
    for path in (*paths, tmp_path, tmp_path / "*"):
        check_sources(path, pixels(CUBE))


def test_envi_says_what_its_bands_are(tmp_path):
    values = CUBE.copy()
    values[:, 3, 4] = 0
    fields = {"wavelength": WAVELENGTHS, "wavelength_units": "Nanometers"}
    fields |= {"data_ignore_value": 0, "data_gain_values": [0.5] * 5}
    expected = pixels(np.where(values == 0, np.nan, values / 2))
    data, header = write_envi(tmp_path / "a.bil", values, "bil", band_names=NAMES, **fields)
    [source] = check_sources(data, expected)
    assert source.schema.names == NAMES
    assert source.schema.coords["wavelength"].values.tolist() == WAVELENGTHS
    assert source.schema.coords["wavelength"].attrs == {"units": "nm"}

    stamp = source.stamp(None)
    Path(header).write_text(Path(header).read_text().replace("band names", "notes"))
    [unnamed] = check_sources(data, expected)
    assert unnamed.schema.names is None
    assert not unnamed.unchanged(stamp, 2000)


def test_a_corrected_header_counts_over_gdal_s_copy_of_it(tmp_path):
    data = write_tiff(tmp_path / "a.img", CUBE.byteswap(), driver="ENVI", nodata=0)
    header = tmp_path / "a.hdr"
    header.write_text(header.read_text().replace("byte order = 0", "byte order = 1"))
    assert Path(f"{data}.aux.xml").exists()
    [source] = check_sources(tmp_path, pixels(CUBE))
    assert source.schema.names is None  # GDAL wrote "Band 1" and so on


def test_each_band_has_its_own_scale_and_nodata_is_the_stored_number(tif):
    values = CUBE.copy()
    values[:, :2], values[1, 5, 5], values[2, 6, 6] = 0, 0, 9999
    scales, offsets = np.array([1, 0.5, 0.25, 2, 1]), np.array([0, -1, 0, 8, 0])
    write_tiff(tif, values, nodata=0, scales=scales, offsets=offsets, units=["K"] * 5, **TILED)
    expected = np.where(pixels(values) == 0, np.nan, pixels(values) * scales + offsets)
    [source] = check_sources(tif, expected)
    assert source.schema.fields[0].attrs == {"units": "K"}
    expected[6 * 50 + 6, 2] = np.nan
    check_sources(tif, expected, nodata=(9999.0,))


@pytest.mark.parametrize("kind", ["internal", "sidecar", "alpha"])
def test_masks_and_alpha_bands_leave_pixels_out(tif, out, kind):
    is_shown = np.add.outer(np.arange(40), np.arange(50)) > 12
    if kind == "alpha":
        colours = [ColorInterp.gray, *[ColorInterp.undefined] * 4, ColorInterp.alpha]
        write_tiff(tif, np.vstack([CUBE, [is_shown * np.uint16(65535)]]), colorinterp=colours)
    else:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "internal"):
            write_tiff(tif, CUBE, mask=is_shown, **TILED)
    assert Path(f"{tif}.msk").exists() == (kind == "sidecar")
    check_sources(tif.parent, pixels(np.where(is_shown, CUBE, np.nan)))
    bigpca.run(tif, out, n_components=2)
    found = arrays(out)
    np.testing.assert_array_equal(np.isnan(found["t2"]), ~is_shown)
    reference = svd(pixels(CUBE)[is_shown.ravel()])
    np.testing.assert_allclose(found["explained_variance"], reference.values[:2], rtol=1e-5)


def test_a_fourth_band_of_bytes_is_data_although_gdal_calls_it_alpha(tif):
    values = (CUBE[:4] // 32).astype("u1")
    with rasterio.open(write_tiff(tif, values)) as file:
        assert file.colorinterp[3] is ColorInterp.alpha
    check_sources(tif, pixels(values))


def test_the_result_is_labelled_and_georeferenced(tif, out, tmp_path, small_tasks):
    write_tiff(tif, CUBE.astype("f8"), descriptions=NAMES, wavelengths=WAVELENGTHS, **TILED)
    bigpca.run(tif, out, n_components=3, threads=2)
    assert_result(out, pixels(CUBE).astype("f8"), 3)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    for path, name in ((out, "scores"), (tmp_path / "back.zarr", "reconstruction")):
        result = xr.open_zarr(path)
        assert result[name].attrs["grid_mapping"] == "spatial_ref"
        mapping = result[name].spatial_ref.attrs
        assert rasterio.CRS.from_wkt(mapping["crs_wkt"]) == UTM
        assert mapping["GeoTransform"] == "500000.0 20.0 0.0 4480000.0 0.0 -20.0"
        assert (result.x[1], result.y[1]) == rasterio.transform.xy(PLACE, 1, 1)
        assert tuple(result.band.values) == NAMES
        assert result.components.wavelength.units == "nm"
    assert result.reconstruction.dims == ("band", "y", "x")


def test_a_model_finds_its_bands_by_name_or_wavelength(tmp_path, tif, model):
    write_tiff(tif, CUBE, descriptions=NAMES, wavelengths=WAVELENGTHS)
    bigpca.run(tif, model, n_components=2)
    microns = {"wavelengths": np.array(WAVELENGTHS[::-1]) / 1000, "units_of_those": "Micrometers"}
    numbered = [f"Band {number}" for number in range(1, 6)]
    others = {
        "named": (CUBE[::-1], {"descriptions": NAMES[::-1]}),
        "measured": (CUBE[::-1], {"descriptions": numbered, **microns}),
        "bare": (CUBE, {}),
    }
    for name, (values, details) in others.items():
        scene = write_tiff(tmp_path / f"{name}.tif", values, **details)
        bigpca.transform(scene, tmp_path / f"{name}.zarr", model=model)
        scores = arrays(tmp_path / f"{name}.zarr")["scores"]
        np.testing.assert_allclose(scores, arrays(model)["scores"], atol=1e-2)
    for details in ({"descriptions": list("abcde")}, {"wavelengths": np.add(WAVELENGTHS, 30)}):
        with pytest.raises(InputError, match="lacks"):
            scene = write_tiff(tmp_path / "other.tif", CUBE, **details)
            bigpca.transform(scene, tmp_path / "other.zarr", model=model)


def test_tall_tiles_can_be_copied_thin(tif, tmp_path, monkeypatch):
    from bigpca.filesystem import locate

    monkeypatch.setattr(array_source, "BLOCK_BYTES", 1000)
    write_tiff(tif, CUBE, nodata=CUBE[0, 0, 0], mask=CUBE[1] > 2900, interleave="band", **TILED)
    [source] = open_sources(tif, Selection())
    assert source.relayout_bytes
    steps, copy = pickle.loads(pickle.dumps(source.relayout(locate(tmp_path / "scratch"))))
    for step in steps:
        step()
    np.testing.assert_array_equal(read(copy), read(source))


def test_what_rasterio_has_opened(tif, out):
    with rasterio.open(write_tiff(tif, CUBE, **TILED)) as file:
        check_sources(file, pixels(CUBE))
        window = {"transform": PLACE @ PLACE.translation(10, 0), "width": 30, "height": 40}
        with WarpedVRT(file, crs=UTM, **window) as warped:
            bigpca.run(warped, out, n_components=2, threads=2)
        variances = bigpca.PCA(2).fit(file).explained_variance_
    np.testing.assert_allclose(variances, svd(pixels(CUBE)).values[:2], rtol=1e-5)
    expected = svd(pixels(CUBE[:, :, 10:40])).values[:2]
    np.testing.assert_allclose(arrays(out)["explained_variance"], expected, rtol=1e-5)
    with pytest.raises(InputError, match="closed"):
        bigpca.PCA(2).fit(warped)


def test_damaged_files_are_refused(tif, tmp_path, out):
    data, header = write_envi(tmp_path / "a.img", CUBE)
    packed = write_tiff(tmp_path / "packed.tif", CUBE, driver="COG")
    for path in (data, packed, write_tiff(tif, CUBE)):
        os.truncate(path, os.path.getsize(path) - 900)
        with pytest.raises(InputError, match=rf"(?s){Path(path).name}.*truncated"):
            bigpca.run(path, out, n_components=2)
    os.remove(data)
    with pytest.raises(InputError, match="no data file"):
        bigpca.run(header, out, n_components=2)
    tif.write_text('<VRTDataset rasterXSize="9" rasterYSize="9"></VRTDataset>')
    with pytest.raises(InputError, match="no TIFF"):
        bigpca.run(tif, out, n_components=2)
    with pytest.raises(InputError, match="complex"):
        bigpca.run(write_tiff(tmp_path / "radar.tif", CUBE.astype("c8")), out, n_components=2)


@pytest.mark.parametrize("kind", ["envi", "tiff"])
def test_indian_pines(shared, tmp_path, out, kind):
    values = np.load(shared / "hyperspectral" / "Indian_pines_corrected.npy").transpose(2, 0, 1)
    if kind == "envi":
        _, path = write_envi(tmp_path / "pines", values, "bil")
    else:
        path = write_tiff(tmp_path / "pines.tif", values, **TILED)
    bigpca.run(path, out, n_components=3)
    ratios = arrays(out)["explained_variance_ratio"]
    np.testing.assert_allclose(ratios, [0.68493799, 0.23531371, 0.01496355], rtol=1e-6)
