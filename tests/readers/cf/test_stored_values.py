"""Fill values, valid ranges and packing: every container gives what netCDF4 reads."""

import warnings

import dask.array
import h5netcdf
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from reference import assert_result
from source_contract import check_sources, read, readable

import bigpca
from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

SHAPE = (12, 3, 4)
DIMS = ("time", "lat", "lon")
I1, I2, F4 = np.int8, np.int16, np.float32
PACKED = {"scale_factor": 0.25, "add_offset": 100.0}
# The stored type, the attributes, and stored values to put among those from -50 to 50.
CASES = {
    "default float": ("f4", {}, [9.969209968386869e36]),
    "default double": ("f8", {}, [9.969209968386869e36]),
    "default short": ("i2", {}, [-32767, -32768]),
    "default int": ("i4", {}, [-2147483647]),
    "default packed": ("i2", PACKED, [-32767]),
    "default beside missing_value": ("i2", {"missing_value": I2(7)}, [-32767, 7]),
    "no default for bytes": ("i1", {}, [-127]),
    "declared, so no default": ("i2", {"_FillValue": I2(-999)}, [-999, -32767]),
    "several missing values": ("i2", {"missing_value": I2([7, 9])}, [7, 9]),
    "range": ("f4", {"valid_range": F4([-20, 30])}, [-20, 30]),
    "minimum": ("i2", {"valid_min": I2(-20)}, [-20, -21]),
    "maximum": ("f8", {"valid_max": 20.5}, [20.5]),
    "range over ends": ("i1", {"valid_range": I1([-9, 9]), "valid_max": I1(3)}, [9, 10]),
    "packed range": ("i2", {**PACKED, "valid_range": I2([-20, 30])}, [-21, -20, 30, 31]),
    "falling scale": ("i2", {"scale_factor": F4(-0.5), "valid_min": I2(-20)}, [-21, -20]),
    "range in other units": ("i2", {**PACKED, "valid_range": F4([95.5, 104.5])}, []),
    "stored range as floats": ("i2", {"scale_factor": 0.1, "valid_range": F4([1, 30])}, [30, 31]),
    "unsigned range": ("i1", {"_Unsigned": "true", "valid_range": I1([5, -20])}, [-20, -19]),
    "unsigned fill": ("i2", {"_Unsigned": "true", "_FillValue": I2(-1), **PACKED}, [-1]),
    "unsigned default": ("i2", {"_Unsigned": "true"}, [-32767]),
}


@pytest.fixture(autouse=True)
def quiet_libraries():
    with warnings.catch_warnings(action="ignore"):  # about these very attributes
        yield


def write(path, dtype, attrs, special, version="NETCDF4", **settings):
    """Returns the rows that netCDF4 reads."""
    stored = np.random.default_rng(0).integers(-50, 50, SHAPE).astype(dtype)
    stored[5].flat[: len(special)] = special
    attrs = dict(attrs)
    settings.setdefault("fill_value", attrs.pop("_FillValue", None))
    with netCDF4.Dataset(path, "w", format=version) as file:
        for dim, size in zip(DIMS, SHAPE, strict=True):
            file.createDimension(dim, size)
        variable = file.createVariable("v", dtype, DIMS, **settings)
        variable[:] = stored
        variable.setncatts(attrs)
    with netCDF4.Dataset(path) as file:
        return file["v"][:].astype(float).filled(np.nan).reshape(len(stored), -1)


def rows_of(data):
    return np.concatenate([read(readable(source)) for source in open_sources(data, Selection())])


@pytest.mark.parametrize("version", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("case", CASES)
def test_files_and_their_objects(case, version, tmp_path):
    expected = write(path := tmp_path / "a.nc", *CASES[case], version)
    check_sources(path, expected)
    with netCDF4.Dataset(path) as file:
        check_sources(file["v"], expected)
        check_sources(file, expected)
    with netCDF4.Dataset("nowhere", memory=path.read_bytes()) as file:
        check_sources(file["v"], expected)
        assert file["v"].mask
    if version == "NETCDF4":
        with h5py.File(path) as file:
            check_sources(file["v"], expected)
            check_sources(file, expected)
        with h5netcdf.File(path) as file:
            check_sources(file["v"], expected)
            check_sources(file, expected)


@pytest.mark.parametrize("decoded", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_xarray_objects(case, decoded, tmp_path):
    expected = write(path := tmp_path / "a.nc", *CASES[case])
    with xr.open_dataset(path, mask_and_scale=decoded) as data:
        np.testing.assert_array_equal(rows_of(data), expected)
        check_sources(data.v.chunk(time=5), expected)
        check_sources(data.v.load()[2:9], expected[2:9])


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_zarr_written_by_xarray(case, zarr_format, tmp_path):
    expected = write(path := tmp_path / "a.nc", *CASES[case])
    memory = zarr.storage.MemoryStore()
    with xr.open_dataset(path, mask_and_scale=False) as data:
        for store in (tmp_path / "a.zarr", memory):
            data.to_zarr(store, zarr_format=zarr_format)
    check_sources(tmp_path / "a.zarr", expected)
    check_sources(zarr.open_group(memory, mode="r")["v"], expected)
    check_sources(xr.open_zarr(tmp_path / "a.zarr"), expected)


def test_a_default_fill_that_xarray_copied_as_data(tmp_path):
    expected = write(path := tmp_path / "a.nc", *CASES["default float"])
    with xr.open_dataset(path) as data:
        data.to_zarr(tmp_path / "b.zarr")
        data.to_netcdf(tmp_path / "b.nc")
    check_sources(tmp_path / "b.zarr", expected)
    check_sources(tmp_path / "b.nc", expected)


@pytest.mark.parametrize("fill_value", [None, False])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i8", "u8"])
def test_the_types_of_netcdf_4_with_and_without_filling(dtype, fill_value, tmp_path):
    special = [netCDF4.default_fillvals[dtype]]
    expected = write(path := tmp_path / "a.nc", dtype, {}, special, fill_value=fill_value)
    assert np.isnan(expected).any() == (dtype != "u1")
    np.testing.assert_array_equal(rows_of(path).astype(float), expected)


def test_saturated_pixels_outside_netcdf_are_data(tmp_path):
    image = np.full((4, 3), 65535, np.uint16)
    xr.DataArray(image, dims=("pixel", "band"), name="v").to_zarr(tmp_path / "a.zarr")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"] = image
    check_sources(tmp_path / "a.zarr", image)
    check_sources(xr.open_zarr(tmp_path / "a.zarr"), image)
    check_sources(tmp_path / "a.h5", image)


def test_the_result_leaves_out_a_row_of_default_fills(tmp_path, out):
    expected = write(path := tmp_path / "a.nc", *CASES["default double"])
    bigpca.run(path, out, n_components=3, missing="drop-rows")
    kept = np.delete(expected, 5, axis=0)
    variances = np.linalg.eigvalsh(np.cov(kept.T))[::-1][:3]
    np.testing.assert_allclose(bigpca.load(out).explained_variance_, variances, rtol=1e-9)
    assert open_sources(path, Selection())[0].reading_rules == ("default fill",)


@pytest.mark.parametrize("sample_dims", [(), (2,)])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_masked_cubes(dtype, sample_dims):
    cube = np.ma.masked_less(np.random.default_rng(0).integers(-9, 50, SHAPE).astype(dtype), 0)
    rows = np.moveaxis(cube.astype(float).filled(np.nan), sample_dims or 0, 0)
    expected = rows.reshape(len(rows), -1)
    check_sources(cube, expected, sample_dims=sample_dims)
    [first, *_] = check_sources(dask.array.from_array(cube, 2), expected, sample_dims=sample_dims)
    assert first.schema.dtype == np.float32


def undecoded(tmp_path, attrs):
    expected = write(tmp_path / "a.nc", "i2", {"_FillValue": I2(-999), **attrs}, [-999])
    return xr.load_dataset(tmp_path / "a.nc", mask_and_scale=False).v, expected


@pytest.mark.parametrize("lazy", [False, True])
def test_floats_that_were_unpacked_by_hand(lazy, tmp_path):
    packed, expected = undecoded(tmp_path, PACKED)
    packed = packed.chunk(time=5) if lazy else packed
    by_hand = (packed * 0.25 + 100).assign_attrs(packed.attrs)
    check_sources(by_hand, expected)
    check_sources(packed.copy(data=by_hand.data), expected)


def test_floats_that_are_still_packed(tmp_path):
    packed, expected = undecoded(tmp_path, PACKED)
    check_sources(packed.where(packed != -999).assign_attrs(packed.attrs), expected)


def test_floats_that_may_or_may_not_be_unpacked(tmp_path):
    packed, _ = undecoded(tmp_path, {"scale_factor": 10.0})
    by_hand = (packed.where(packed != -999) * 10).assign_attrs(packed.attrs)
    with pytest.raises(InputError, match="do not tell whether those have been applied"):
        rows_of(by_hand)


@pytest.mark.parametrize("valid_range", [I2([-50, 50]), F4([80, 120])])
def test_computed_values_are_not_held_to_the_old_range(valid_range, tmp_path, out):
    write(tmp_path / "a.nc", "i2", PACKED, [])
    data = xr.load_dataset(tmp_path / "a.nc").v
    computed = (data * 2).assign_attrs(valid_range=valid_range)
    bigpca.run(computed, out, n_components=3)
    assert_result(out, computed.values.reshape(SHAPE[0], -1), 3)


def test_a_range_that_is_given_in_memory():
    values = np.random.default_rng(0).random((9, 4))
    values[:, 1:] = -9999
    data = xr.DataArray(values, dims=("time", "x"), attrs={"valid_min": 0.0})
    check_sources(data, np.where(values < 0, np.nan, values))


def test_a_scale_for_each_band_is_refused():
    data = xr.DataArray(np.ones((3, 2), I2), dims=("y", "band"), attrs={"scale_factor": [1, 2]})
    with pytest.raises(InputError, match="not one number"):
        rows_of(data)


def test_the_default_fill_is_data_in_a_plain_array(tmp_path):
    sound = np.full((4, 3), -32767, I2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"] = sound
        check_sources(file["v"].astype("f4"), sound)
    check_sources(tmp_path / "a.h5", sound)
    check_sources(xr.DataArray(sound, dims=("time", "channel")), sound)


def test_a_variable_in_a_group_with_text_labels(tmp_path):
    rows = np.random.default_rng(0).random((6, 2))
    with netCDF4.Dataset(tmp_path / "a.nc", "w", diskless=True) as file:
        file.createDimension("time", 6)
        file.createDimension("site", 2)
        file.createVariable("site", str, "site")[:] = np.array(["a", "b"], object)
        file.createVariable("other", "f8", ("time", "site"))[:] = 0
        group = file.createGroup("g")
        group.createVariable("v", "f8", ("time", "site"))[:] = rows
        for data in (group, group["v"]):
            assert check_sources(data, rows)[0].schema.names == ("a", "b")


def test_a_variable_of_several_files(tmp_path):
    rows = np.ma.masked_less(np.random.default_rng(0).random((6, 2)), 0.2)
    for number, part in enumerate(np.split(rows, 2)):
        with netCDF4.Dataset(tmp_path / f"{number}.nc", "w", format="NETCDF4_CLASSIC") as file:
            file.createDimension("time", None)
            file.createDimension("x", 2)
            file.createVariable("v", "f8", ("time", "x"))[:] = part
    with netCDF4.MFDataset(sorted(tmp_path.iterdir())) as files:
        check_sources(files["v"], rows.filled(np.nan))


def variances(rows):
    complete = rows[~np.isnan(rows).any(axis=1)]
    return np.linalg.eigvalsh(np.cov(complete.T))[:-3:-1]


@pytest.mark.parametrize(
    ("dtype", "attrs", "stored_mark", "nodata"),
    [
        ("i2", PACKED, -9999, -9999),
        ("i2", PACKED, -9999, -9999 * 0.25 + 100),
        ("i2", {"scale_factor": F4(1e-4), "_FillValue": I2(-32768)}, -9999, -9999),
        ("i2", {"_Unsigned": "true", **PACKED}, -60, 2**16 - 60),
        ("f4", PACKED, -9999, -9999),
    ],
)
def test_nodata_in_a_packed_variable(dtype, attrs, stored_mark, nodata, tmp_path):
    path = tmp_path / "a.nc"
    rows = write(path, dtype, attrs, [stored_mark])
    expected = variances(np.delete(rows, 5, axis=0))
    with xr.open_dataset(path) as opened, xr.open_dataset(path, decode_cf=False) as raw:
        for data in (path, opened, opened.chunk(time=5), raw):
            fitted = bigpca.PCA(2, nodata=nodata, missing="drop-rows").fit(data)
            np.testing.assert_allclose(fitted.explained_variance_, expected, rtol=1e-5)
            assert np.isnan(fitted.transform(data)[5]).all()


def test_a_range_in_unpacked_units_masks_nothing(tmp_path):
    packing = {"scale_factor": 0.01, "add_offset": 477.65}
    rows = write(tmp_path / "plain.nc", "i2", packing, [])
    write(tmp_path / "a.nc", "i2", packing, [])
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file["v"][:] -= 200
        file["v"].setncattr("valid_range", F4([150, 400]))
    with xr.open_dataset(tmp_path / "a.nc") as opened:
        for data in (tmp_path / "a.nc", opened):
            np.testing.assert_allclose(bigpca.PCA(2).fit(data).explained_variance_, variances(rows))


def test_values_that_were_changed_in_place_are_not_held_to_the_old_range(tmp_path):
    rows = write(tmp_path / "a.nc", "f8", {"valid_range": [-60.0, 60.0]}, [])
    data = xr.load_dataarray(tmp_path / "a.nc")
    data += 273.15
    np.testing.assert_allclose(bigpca.PCA(2).fit(data).explained_variance_, variances(rows))
