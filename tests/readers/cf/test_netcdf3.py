"""NetCDF 3, whose values bigpca finds and reads itself, reads as netCDF4 wrote it."""

from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pytest
import xarray as xr
from source_contract import check_sources, read

from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

VALUES = np.arange(21).reshape(7, 3)


def write(path, dtypes=("f4",), version="NETCDF3_CLASSIC", n_records=None, history="made up"):
    """Variable number i holds VALUES + i."""
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.history = history
        file.createDimension("time", n_records)
        file.createDimension("x", 3)
        for number, dtype in enumerate(dtypes):
            variable = file.createVariable(f"v{number}", dtype, ("time", "x"))
            variable.setncatts({"units": "°C", "odd": np.array([1, 2, 3], dtype)})
            variable[:] = VALUES + number
        file.createVariable("x", "i2", ("x",))[:] = [5, 6, 7]
    return path


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize("n_records", [None, 7])
@pytest.mark.parametrize("dtypes", [["i2"], ["i1", "i2", "i4", "f4", "f8"]])
def test_every_type_fixed_or_in_records(version, n_records, dtypes, tmp_path):
    path = write(tmp_path / "a.nc", dtypes, version, n_records)
    for number, dtype in enumerate(dtypes):
        [source] = check_sources(path, VALUES + number, variable=(f"v{number}",))
        assert next(source.blocks(0, None)).values.dtype == dtype
        assert source.schema.fields[0].attrs == {"units": "°C", "odd": [1, 2, 3]}
        assert source.schema.coords["x"].values.tolist() == [5, 6, 7]


@pytest.mark.parametrize("length", [1, 3900, 4096, 8100, 1_000_001])
def test_headers_of_any_length(length, tmp_path):
    check_sources(write(tmp_path / "a.nc", history="x" * length), VALUES)


@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_a_scalar_that_scipy_wrote_after_the_only_record(dtype, tmp_path):
    data = xr.Dataset({"v": (("time", "x"), VALUES[:1].astype(dtype))}, {"height": 2.0})
    data.to_netcdf(tmp_path / "a.nc", engine="scipy", unlimited_dims=["time"])
    [source] = check_sources(tmp_path / "a.nc", VALUES[:1])
    assert source.schema.coords["height"].values == 2


def test_a_header_that_is_cut_anywhere(tmp_path):
    whole = write(path := tmp_path / "a.nc").read_bytes()
    for length in range(3, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            read(open_sources(path, Selection())[0])


def test_many_threads_open_and_read_at_once(tmp_path):
    path = write(tmp_path / "a.nc")
    with ThreadPoolExecutor(4) as pool:
        for rows in pool.map(lambda _: read(open_sources(path, Selection())[0]), range(100)):
            np.testing.assert_array_equal(rows, VALUES)
