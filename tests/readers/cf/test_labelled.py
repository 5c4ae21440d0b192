"""NetCDF, HDF5, .npy, labelled zarr and xarray objects."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from places import NO_SHARED_DATA, SHARED_DATA
from source_contract import check_sources, read, readable

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Coordinate
from bigpca.readers.source import Selection
from bigpca.readers.times import join_coordinates

DATA = SHARED_DATA
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=NO_SHARED_DATA)
FILES = ["netcdf3", "records", "netcdf4", "zarr2", "zarr3"]
FORMS = [*FILES, "memory", "lazy", "dask"]


def cube():
    rng = np.random.default_rng(0)
    sst = rng.normal(280, 5, (12, 5, 3)).astype("f4")
    sst[:, 1, 2] = np.nan
    return xr.Dataset(
        {
            "sst": (("time", "y", "x"), sst, {"units": "K", "grid_mapping": "crs"}),
            "y_edges": (("y", "side"), np.zeros((5, 2))),
            "crs": ((), np.int32(0)),
        },
        {
            "time": xr.date_range("2001-01-01", periods=12),
            "y": ("y", [-90.0, -60, 0, 60, 90], {"units": "degrees_N", "bounds": "y_edges"}),
            "x": ("x", np.arange(3, dtype="i4"), {"range": np.array([0, 2], "i4")}),
            "depth": 2.5,
            "basin": (("y", "x"), np.arange(15.0).reshape(5, 3)),
            "coast": ("x", ["west", "mid", "øst"]),
        },
    )


def saved(data, form, folder):
    if form == "memory":
        return data
    if form == "dask":
        return data.chunk({dim: 5 if dim == "time" else 2 for dim in data.dims})
    if form.startswith("zarr"):
        data.to_zarr(folder / "a.zarr", zarr_format=int(form[-1]), consolidated=False)
        return folder / "a.zarr"
    path = folder / "a.nc"
    if form == "records":  # scipy would write the scalars over the second record
        data = data.drop_vars(["crs", "depth"], errors="ignore").transpose("time", ...)
    engine = "scipy" if form in ("netcdf3", "records") else "h5netcdf"
    data.to_netcdf(path, engine=engine, unlimited_dims=["time"] * (form == "records"))
    return xr.open_dataset(path, engine=engine) if form == "lazy" else path


@pytest.fixture
def save(tmp_path, recwarn):  # the writers warn about strings and the zarr standard
    made = []

    def write(data, form):
        made.append(saved(data, form, tmp_path))
        return made[-1]

    yield write
    for data in made:
        if isinstance(data, xr.Dataset):
            data.close()


def joined(sources, name):
    return join_coordinates([source.schema.coords[name] for source in sources], 0)


def times(coordinate):
    data = xr.Dataset({"t": (coordinate.dims, coordinate.values, coordinate.attrs)})
    return xr.decode_cf(data).t.values


def flat(array):
    return array.values.reshape(len(array), -1)


@pytest.mark.parametrize("form", FORMS)
def test_a_cube_keeps_its_labels(form, save, recwarn):
    data = cube()
    stored = save(data, form)
    recwarn.clear()
    sources = check_sources(stored, flat(data.sst), feature_weights="coslat")
    assert not recwarn.list
    schema = sources[0].schema
    (field,) = schema.fields
    assert (field.name, field.attrs, field.stored_dims) == ("sst", {"units": "K"}, data.sst.dims)
    assert (schema.dtype, schema.sample_dims, schema.names) == ("f4", ("time",), None)
    assert set(schema.coords) | {"depth"} == set(data.coords)
    assert schema.coords["y"].attrs == {"units": "degrees_N"}
    assert schema.coords["coast"].values.tolist() == ["west", "mid", "øst"]
    assert form == "records" or schema.coords["depth"].values == 2.5
    json.dumps([c.attrs for c in schema.coords.values()], allow_nan=False)
    np.testing.assert_array_equal(schema.coords["basin"].values, data.basin)
    np.testing.assert_array_equal(times(joined(sources, "time")), data.time)
    np.testing.assert_allclose(schema.feature_columns["coslat"], np.repeat([0, 0.5, 1, 0.5, 0], 3))


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize(
    "encoding",
    [
        {"_FillValue": -999.0},
        {"_FillValue": None, "missing_value": 1e20},
        {"dtype": "i2", "_FillValue": -32768, "scale_factor": 0.01, "add_offset": 280.0},
        {"dtype": "i1", "_FillValue": -1, "_Unsigned": "true", "scale_factor": 2.0},
    ],
)
def test_masks_and_packing_are_decoded_as_xarray_does(form, encoding, save):
    data = cube()
    data.sst.encoding = encoding
    path = save(data, form)
    options = {"engine": "zarr", "consolidated": False}
    if "zarr" not in form:
        options = {"engine": "h5netcdf" if form == "netcdf4" else "scipy"}
    with xr.open_dataset(path, **options) as reference:
        expected = flat(reference.sst)
    assert np.isnan(expected).sum() == 12
    (source,) = check_sources(path, expected)
    assert read(source).dtype == source.schema.dtype


def test_several_fill_values_and_an_empty_one():
    attrs = {"_FillValue": -1, "missing_value": [-2, 1e20, np.nan]}
    data = xr.DataArray(np.array([[0, -1], [-2, 3]], "i2"), attrs=attrs)
    check_sources(data, np.array([[0, np.nan], [np.nan, 3]]))


@pytest.mark.parametrize("form", [form for form in FORMS if form != "records"])
def test_several_variables_with_weights_and_an_index(form, save):
    data = cube()
    data["wind"] = (data.sst.astype("f8") * 2).transpose("x", "time", "y")
    data["w"] = ("time", np.arange(12, dtype="i2"))
    data["run"] = ("time", [f"r{i}" for i in range(12)])
    data["area"] = (("x", "y"), np.arange(15.0).reshape(3, 5))
    sources = check_sources(
        save(data, form),
        np.hstack([flat(data.sst), flat(data.wind.transpose("time", ...))]),
        variable=("sst", "wind"),
        sample_weights="w",
        feature_weights="area",
        index="run",
    )
    weights = [b.weights.copy() for s in sources for b in readable(s).blocks(0, None)]
    np.testing.assert_array_equal(np.concatenate(weights), data.w)
    np.testing.assert_array_equal(joined(sources, "run").values, data.run)
    area = np.append(data.area.T, data.area)
    np.testing.assert_array_equal(sources[0].schema.feature_columns["area"], area)
    assert sources[0].schema.feature_axes == {"feature": 30}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dims", [("x", "y"), (2, "1")])
def test_sample_dims(form, dims, save):
    data = cube()
    sources = check_sources(save(data, form), data.sst.values.T.reshape(15, 12), sample_dims=dims)
    assert (sources[0].schema.sample_dims, sources[0].schema.sample_shape) == (("x", "y"), (5,))


@pytest.mark.parametrize("form", FORMS)
def test_names_of_features(form, save):
    values = np.arange(12.0).reshape(6, 2)
    variables = {"m": (("time", "tag"), values), "a": ("time", values[:, 0])}
    data = xr.Dataset({**variables, "b": ("time", values[:, 1])}, {"tag": ["flow", "heat"]})
    stored = save(data, form)
    assert check_sources(stored, values, variable=("m",))[0].schema.names == ("flow", "heat")
    schema = check_sources(stored, values, variable=("a", "b"))[0].schema
    assert schema.names == ("a", "b") == tuple(schema.coords["variable"].values)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({}, "2 data variables: sst, w.\nChoose with `variable`"),
        ({"variable": ("sea",)}, "no variable 'sea'"),
        ({"variable": ("sst", "sst")}, "twice"),
        ({"variable": ("sst", "basin")}, r"along \(time: 12\)"),
        ({"variable": ("coast",)}, "holds text"),
        ({"variable": ("sst",), "sample_dims": ("z",)}, "no axis 'z'"),
        ({"variable": ("sst",), "sample_weights": "y"}, "`sample_weights`"),
        ({"variable": ("sst",), "feature_weights": "w"}, "`feature_weights`"),
        ({"variable": ("sst",), "index": "x"}, "`index`"),
        ({"variable": ("w",), "feature_weights": "coslat"}, "degrees_north"),
    ],
)
def test_bad_selections(selection, message):
    with pytest.raises(InputError, match=message):
        open_sources(cube().assign(w=("time", np.ones(12))), Selection(**selection))


@pytest.mark.parametrize("form", ["netcdf4", "zarr3"])
def test_a_subgroup_inherits_coordinates(form, tmp_path):
    data = cube().drop_vars("coast")
    tree = xr.DataTree.from_dict({"/": xr.Dataset(coords={"y": data.y}), "ocean": data})
    if form == "netcdf4":
        tree.to_netcdf(path := tmp_path / "a.nc", engine="h5netcdf")
    else:
        tree.to_zarr(path := tmp_path / "a.zarr", consolidated=False)
    (source,) = check_sources(path, flat(data.sst), variable=("ocean/sst",))
    assert set(source.schema.coords) == set(data.coords)


@pytest.mark.parametrize("form", ["zarr2", "zarr3"])
def test_an_array_inside_a_group(form, save):
    data = cube()
    (source,) = check_sources(save(data, form) / "sst", flat(data.sst))
    assert set(source.schema.coords) == set(data.coords)


def test_zarr_keeps_its_stamps_and_absent_rows(tmp_path):
    data, path = cube()[["sst"]].drop_vars("coast"), tmp_path / "a.zarr"
    data.sst.encoding = {"chunks": (4, 5, 3), "_FillValue": -999.0}
    data.isel(time=slice(8)).to_zarr(path, consolidated=False)
    stamp = open_sources(path, Selection())[0].stamp(8)
    data.isel(time=slice(8, None)).to_zarr(path, append_dim="time", consolidated=False)
    assert open_sources(path, Selection())[0].unchanged(stamp, 8)
    (path / "sst/c/2/0/0").unlink()
    assert open_sources(path, Selection())[0].absence().rows == [(8, 12)]


def test_dimension_names_alone_need_no_xarray(save, tmp_path):
    array = zarr.create_array(tmp_path / "b.zarr", shape=(4, 2), dtype="i2", dimension_names="ab")
    array[:] = np.eye(4, 2)
    check_sources(tmp_path / "b.zarr", np.eye(4, 2))  # its fill value, 0, is no mask
    script = (
        "import sys; sys.modules['xarray'] = None\n"
        "from bigpca.readers.registry import Selection, open_sources\n"
        "for path in sys.argv[1:]: list(open_sources(path, Selection())[0].blocks(0, None))"
    )
    paths = [save(cube(), "zarr3"), tmp_path / "b.zarr"]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_a_lazy_expression_is_cut_with_its_coordinates():
    sst = cube().sst.chunk(time=5, y=2).convert_calendar("noleap")
    anomalies = (sst - sst.mean("time")).stack(cell=("y", "x"))
    sources = check_sources(anomalies, anomalies.values)
    assert [source.n_rows for source in sources] == [5, 5, 2]
    assert len(pickle.dumps(sources[0])) < 5000
    np.testing.assert_array_equal(times(joined(sources, "time")), sst.time)


def test_a_file_backed_object_is_not_loaded(save):
    data = save(cube(), "lazy")
    read(open_sources(data, Selection())[0])
    assert not data.sst.variable._in_memory


def test_times_in_different_units_are_joined():
    def part(units, calendar="standard"):
        return Coordinate(("time",), np.array([0, 1]), {"units": units, "calendar": calendar})

    both = join_coordinates([part("days since 2000-01-01"), part("hours since 2000-01-03")], 0)
    expected = np.datetime64("2000-01-01T00") + np.array([0, 24, 48, 49])
    np.testing.assert_array_equal(times(both), expected)
    for others in (part("m"), part("days since 2000-01-01", "360_day"), part("days since then")):
        with pytest.raises(InputError, match="same units"):
            join_coordinates([part("days since 2000-01-01"), others], 0)


@pytest.mark.parametrize("options", [{}, {"chunks": (7, 2), "compression": "gzip"}])
def test_plain_hdf5(options, tmp_path):
    values = np.arange(60.0).reshape(20, 3)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/x", data=values, dtype=">f4", **options)
        file["w"], file["fw"], file["note"] = np.arange(20) > 3, np.ones(3), "text"
    (source,) = check_sources(path, values, sample_weights="w", feature_weights="fw")
    assert read(source).dtype == np.dtype("=f4")
    assert (source.schema.sample_dims, source.schema.feature_axes) == (("sample",), {"feature": 3})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [">f4", "u2", "?"])
@pytest.mark.parametrize("axes", [(0,), (0, 1), (2,), (2, 0)])
def test_npy(order, dtype, axes, tmp_path):
    values = np.random.default_rng(0).integers(0, 9, (40, 30, 9)).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", values)
    rows = np.moveaxis(values, axes, range(len(axes)))
    expected = rows.reshape(np.prod(rows.shape[: len(axes)]), -1)
    (source,) = check_sources(tmp_path / "a.npy", expected, sample_dims=axes)
    assert next(source.blocks(0, None)).values.dtype.isnative


def test_a_large_fortran_cube_is_copied_within_its_bound(tmp_path):
    values = np.arange(600 * 200 * 80, dtype="i4").reshape(600, 200, 80, order="F")
    np.save(tmp_path / "a.npy", values)
    (source,) = open_sources(tmp_path / "a.npy", Selection(sample_dims=(0, 1)))
    steps, copy = source.relayout(locate(tmp_path / "scratch"))
    tracemalloc.start()
    for step in steps:
        step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < source.relayout_bytes
    np.testing.assert_array_equal(read(copy), values.reshape(-1, 80))


@pytest.mark.parametrize("form", ["netcdf3", "records", "netcdf4", "npy"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_truncated_files(form, share, save, tmp_path):
    data = xr.Dataset({"v": (("time", "x"), np.ones((100, 9)))})
    np.save(tmp_path / "a.npy", data.v.values)
    path = tmp_path / "a.npy" if form == "npy" else save(data, form)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read(open_sources(path, Selection())[0])


@needs_data
@pytest.mark.parametrize(
    ("name", "variables"),
    [("coads_climatology.cdf", ("SST", "SLP")), ("ocean_atlas_subset.nc", ("TEMP",))],
)
def test_real_climate_files(name, variables):
    path = DATA / "climate" / name
    with xr.open_dataset(path, decode_times=False, engine="scipy") as data:
        expected = np.hstack([flat(data[variable]) for variable in variables])
    (source,) = check_sources(path, expected, variable=variables, feature_weights="coslat")
    assert source.schema.coords["TIME"].attrs["units"] == "hour since 0000-01-01 00:00:00"


def test_records_that_overlap_another_variable(tmp_path):
    cube().to_netcdf(tmp_path / "a.nc", engine="scipy", unlimited_dims=["time"])
    try:
        check_sources(tmp_path / "a.nc", flat(cube().sst))  # should scipy's writer be mended
    except InputError as error:
        assert "among the records" in str(error)


@needs_data
def test_indian_pines():
    path = DATA / "hyperspectral" / "Indian_pines_corrected.npy"
    check_sources(path, np.load(path).reshape(-1, 200), sample_dims=(0, 1))
