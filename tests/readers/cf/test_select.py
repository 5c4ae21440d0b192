"""--select on the coordinates of axes, against xarray's own selections."""

import collections

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from cubes import assert_spectrum, rows_of, saved
from reference import signal
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError
from bigpca.readers.arrays import cut
from bigpca.readers.arrays.array_source import ArraySource
from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection
from bigpca.readers.zarr.chunk_files import ChunkFiles

REGION = ("lat=-25:35", "lon=-60:60")
CHUNKS = (5, 3, 4)


def globe(start="1990-01-01", n=36, seed=0, calendar="standard", freq="MS"):
    coords = {
        "time": xr.date_range(start, periods=n, freq=freq, calendar=calendar),
        "lat": ("lat", np.arange(55.0, -60, -10), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(0.0, 360, 30), {"units": "degrees_east"}),
    }
    return xr.DataArray(signal(n, 144, seed=seed).reshape(n, 12, 12), coords, list(coords), "sst")


def region(data):
    return data.sel(lat=slice(35, -25), lon=[300, 330, 0, 30, 60])


def as_zarr(data, path, chunks=CHUNKS):
    data.to_dataset().to_zarr(path, encoding={"sst": {"chunks": chunks}}, consolidated=False)
    return path


def selected(data, name, *select, **selection):
    [source] = open_sources(data, Selection(select=select, **selection))
    return source.schema.coords[name].values.tolist()


@pytest.fixture
def reads(monkeypatch):
    """How often each chunk of a zarr store's `sst` is asked for."""
    counts, requests = collections.Counter(), ChunkFiles.requests

    def counting(self, indices):
        counts.update(index for index in indices if len(index) == 3)
        return requests(self, indices)

    monkeypatch.setattr(ChunkFiles, "requests", counting)
    return counts


@pytest.mark.parametrize(
    "kind", ["netcdf3", "netcdf4", "zarr", "memory", "lazy", "dask", "computed", "transposed"]
)
def test_every_container_gives_xarrays_selection(tmp_path, kind):
    data = source = globe()
    if kind == "netcdf3":
        data.to_netcdf(source := tmp_path / "a.nc", format="NETCDF3_64BIT", unlimited_dims=["time"])
    elif kind == "netcdf4":
        encoding = {"sst": {"chunksizes": CHUNKS, "zlib": True}}
        data.to_netcdf(source := tmp_path / "a.nc", encoding=encoding)
    elif kind == "computed":
        source = data.chunk(time=7, lon=5) * 1
    elif kind != "memory":
        source = as_zarr(data, tmp_path / "a.zarr")
        if kind != "zarr":
            source = xr.open_zarr(source, chunks={} if kind == "dask" else None, consolidated=False)
    expected = region(data.isel(time=[*range(2, 18), *range(24, 36)]))
    if kind == "transposed":
        source, expected = source.transpose("lon", "time", "lat"), expected
        expected = expected.transpose("time", "lon", "lat")
    select = (*REGION, "time=1990-03:1991-06", "time=1992:")
    sources = check_sources(source, rows_of(expected), select=select)
    assert sources[0].schema.coords["lon"].values.tolist() == [-60, -30, 0, 30, 60]


def test_any_indices_are_gathered_from_bounded_pieces(monkeypatch):
    rng, values = np.random.default_rng(0), np.arange(11 * 13 * 7.0).reshape(11, 13, 7)
    monkeypatch.setattr(cut, "BLOCK_BYTES", 600)
    for _ in range(100):
        indices = [rng.permutation(n)[: rng.integers(1, n + 1)] for n in values.shape]
        indices = [np.sort(each) if rng.random() < 0.5 else each for each in indices]
        stored = SlicedGrid(values, tuple(rng.integers(1, 5, 3).tolist()))
        asked, read = [], stored.regions
        stored.regions = lambda regions, asked=asked, read=read: read(
            asked.extend(regions) or asked
        )
        found = cut.CutGrid(stored, dict(enumerate(indices))).read_all()
        np.testing.assert_array_equal(found, values[np.ix_(*indices)])
        assert max(values[each].nbytes for each in asked) <= 600


def test_each_needed_chunk_is_read_once_and_no_other(tmp_path, reads, monkeypatch):
    monkeypatch.setattr("bigpca.readers.arrays.array_source.BLOCK_BYTES", 1)
    path = as_zarr(globe(), tmp_path / "a.zarr")
    [source] = open_sources(path, Selection(select=(*REGION, "time=1990-08:1991-06")))
    assert list(source.cuts()) == [0, 3, 8]
    assert sum(len(block.values) for block in source.blocks(0, None)) == 11
    needed = {(t, y, x): 1 for t in (1, 2, 3) for y in (0, 1, 2) for x in (0, 2)}
    assert reads == needed

    reads.clear()
    steps, copy = source.relayout(bigpca.filesystem.locate(tmp_path / "scratch"))
    for step in steps:
        step()
    assert reads == needed
    [expected], found = (
        [rows_of(region(globe()[7:18]))],
        [b.values.copy() for b in copy.blocks(0, None)],
    )
    np.testing.assert_array_equal(np.concatenate(found), expected)


@pytest.mark.parametrize(
    ("stored", "text", "expected"),
    [
        (range(0, 360, 60), "-70:70", [-60, 0, 60]),
        (range(0, 360, 60), "290:70", [-60, 0, 60]),
        (range(0, 360, 60), "-180:180", [-180, -120, -60, 0, 60, 120]),
        (range(0, 360, 60), "-130:-50", [240, 300]),
        (range(0, 360, 60), "-60", [300]),
        (range(0, 361, 60), "-60:60", [-60, 0, 60]),
        (range(-180, 180, 20), "160:-140", [160, 180, 200, 220]),
        (range(-180, 180, 20), "160:220", [160, 180, 200, 220]),
        (range(-180, 181, 90), "-180:180", [-180, -90, 0, 90, 180]),
        (range(-180, 180, 60), "60:", [60, 120]),
        (range(0, 60, 10), "40:20", [20, 30, 40]),
        (range(21, 380, 60), "-50:90", [-39, 21, 81]),
    ],
)
def test_longitudes_come_out_in_one_run(stored, text, expected):
    lon = np.array(stored, float)
    data = xr.DataArray(np.tile(lon % 360, (3, 1)), {"lon": lon}, ("time", "lon"))
    assert selected(data, "lon", f"longitude={text}") == expected
    check_sources(data, np.tile(np.mod(expected, 360), (3, 1)), select=(f"lon={text}",))


@pytest.mark.parametrize(
    "depths",
    [
        np.arange(10) * 0.1,
        np.float32(np.arange(10) / 10),
        np.float32(np.arange(10) / 10).astype(float),
    ],
)
def test_rounding_loses_no_end(depths):
    data = xr.DataArray(np.zeros((3, 10)), {"depth": depths}, ("time", "depth"))
    assert selected(data, "depth", "depth=0.7:0.1") == depths[1:8].tolist()
    assert selected(data, "depth", "depth=0.3") == [depths[3]]


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_dates_as_xarray_takes_them(calendar):
    data = globe("1990-02-25", n=60, calendar=calendar, freq="6h")
    ranges = {
        "1990-03": ("1990-03", "1990-03"),
        ":1990-02": (None, "1990-02"),
        "1990-03-02:1990-02-27": ("1990-02-27", "1990-03-02"),
        "1990-02-26T06:00": ("1990-02-26T06:00", "1990-02-26T06:00"),
        "1990-02-26T06:00:": ("1990-02-26T06:00", None),
        "1990-02-26 06:00:01:1990-03-01T12": ("1990-02-26T06:00:01", "1990-03-01T12"),
        "1990-03-01T06:1990": ("1990-03-01T06", "1990"),
        "1990-02-01:1990-02-31": ("1990-02", "1990-02"),
    }
    for text, ends in ranges.items():
        check_sources(data, rows_of(data.sel(time=slice(*ends))), select=(f"time={text}",))


def test_a_missing_time_lies_in_no_range():
    data = globe(n=6)
    data["time"] = data.time.where(data.time.dt.month != 3)
    check_sources(data, rows_of(data[[0, 1, 3]]), select=("time=:1990-04",))


def test_levels_members_text_and_stations():
    data = globe(n=6).expand_dims(member=[1, 2], level=[850, 500]) * xr.DataArray(
        [[1, 2], [3, 4]], dims=("member", "level")
    )
    check_sources(data, 4 * rows_of(globe(n=6)), select=("member=2", "level=500"))

    coords = {"station": ["a:1", "b", "c", "d"], "lat": ("station", [10, 50, 20, 60])}
    stations = xr.DataArray(np.zeros((9, 4)), coords, ("time", "station"))
    assert selected(stations, "station", "station=a:1", "station=d") == ["a:1", "d"]
    assert selected(stations, "station", "station=d:b") == ["b", "c", "d"]
    assert selected(stations, "station", "station=b:", "lat=0:55") == ["b", "c"]


def test_files_outside_are_passed_over(tmp_path, out):
    years = [globe(f"{1990 + i}-01-01", n=12, seed=i) for i in range(4)]
    summary = bigpca.run(saved(tmp_path / "years", *years), out, k=3, select="time=1991-07:1992")
    assert_spectrum(summary, rows_of(years[1][6:], years[2]))
    np.testing.assert_array_equal(xr.open_zarr(out).time, xr.concat(years, "time").time[18:36])

    maps = saved(tmp_path / "maps", *years[0][:6])
    check_sources(maps, rows_of(region(years[0][1:4])), select=(*REGION, "time=1990-02:1990-04"))
    for batches in (years, iter(years)):
        assert_spectrum(bigpca.PCA(3, select="time=1992").fit(batches), rows_of(years[2]))


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("lat=60:90", "lat runs from -55 to 55, in 12 values"),
        ("time=2000:", "time runs from 1990-01-01 to 1991-12-01"),
        ("height=2", "no label or coordinate 'height'.*It has: time.*features have: lat, lon"),
        ("lat=south", "no number"),
        ("time=1990-13", "no date"),
        ("month=13", "month runs from 1 to 12"),
        (["month=1", "dayofyear=32"], "leave nothing together"),
    ],
)
def test_errors_show_what_there_is(tmp_path, out, select, message):
    files = saved(tmp_path / "years", globe(n=12), globe("1991-01-01", n=12, seed=1))
    with pytest.raises(InputError, match=message):
        bigpca.run(files, out, k=2, select=select)


def test_a_curved_latitude_is_refused_for_features_and_labels_pixels():
    lat = np.arange(20.0).reshape(5, 4)
    data = xr.DataArray(
        signal(20, 6).T.reshape(6, 5, 4), {"lat": (("y", "x"), lat)}, ("time", "y", "x")
    )
    with pytest.raises(InputError, match=r"lat varies along \(y: 5, x: 4\)"):
        bigpca.PCA(2, select="lat=3:14").fit(data)
    pca = bigpca.PCA(2, select="lat=3:14", sample_dims=["y", "x"]).fit(data)
    assert_spectrum(pca, signal(20, 6)[3:15])


def test_weights_are_cut_with_the_data():
    data, rng = globe(), np.random.default_rng(0)
    areas = data[0].drop_vars("time").copy(data=rng.uniform(1, 2, (12, 12)))
    counts = data[:, 0, 0].drop_vars(["lat", "lon"]).copy(data=rng.integers(1, 4, 36))
    rows = np.repeat(rows_of(region(data[12:])), counts[12:], axis=0)
    select = [*REGION, "time=1991:"]
    for source, of_features, of_rows in [
        (data, areas, counts),
        (data.chunk(time=5) * 1, areas.values, counts.values),
        (data, region(areas).values, counts.values[12:]),
        (data.to_dataset().assign(area=areas, count=counts), "area", "count"),
    ]:
        pca = bigpca.PCA(3, select=select, feature_weights=of_features, sample_weights=of_rows)
        assert_spectrum(pca.fit(source), rows * np.sqrt(region(areas).values.ravel()))


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_the_climate_job_equals_that_on_a_cut_input(tmp_path, out, model, solver, small_tasks):
    years = [globe(f"{1990 + 2 * i}-01-01", n=24, seed=i) for i in range(3)]
    settings = {"k": 3, "remove": ["month", "trend"], "feature_weights": "coslat"}
    select = ["latitude=-25:35", "lon=-60:60", "time=1990-07:"]
    bigpca.run(saved(tmp_path / "era5", *years), out, select=select, solver=solver, **settings)
    bigpca.run(region(xr.concat(years, "time"))[6:], model, **settings)
    found, expected = xr.open_zarr(out), xr.open_zarr(model)
    for name in ("scores", "components"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


def test_the_column_route_sees_the_cut(tmp_path, out, monkeypatch):
    monkeypatch.setattr(ArraySource, "blocks", None)  # no rows are to be read
    values = signal(80, 3000)
    data = xr.DataArray(values, {"time": np.arange(80), "x": np.arange(3000)}, name="sst")
    path = as_zarr(data, tmp_path / "wide.zarr", chunks=(80, 100))
    select = ["x=150:2849", "time=5:"]
    [source] = open_sources(path, Selection(select=tuple(select)))
    np.testing.assert_array_equal(next(source.read_columns(100, 300)), values[5:, 250:450])
    assert_spectrum(bigpca.fit(path, out, k=3, select=select, solver="gram"), values[5:, 150:2850])


def test_a_model_replays_its_region_only(tmp_path, out, model, reads):
    pca = bigpca.PCA(3, select=[*REGION, "time=:1991", "month=12:2"]).fit(globe())
    pca.save(model)
    later = globe("2000-01-01", seed=1)
    expected = (rows_of(region(later)) - pca.mean_) @ pca.components_.T
    other_product = later.roll(lon=6, roll_coords=True).rename(lat="latitude")[:, ::-1]
    other_product["lon"] = (other_product.lon + 180) % 360 - 180
    for data in (later, other_product, region(later), rows_of(region(later))):
        np.testing.assert_allclose(pca.transform(data), expected, atol=1e-9)
    assert pca.fit_transform(globe()).shape == (36, 3)

    path = as_zarr(later, tmp_path / "later.zarr")
    bigpca.transform(path, out, model=model)
    np.testing.assert_allclose(xr.open_zarr(out).scores, expected, atol=1e-9)
    assert {index[1:] for index in reads} == {(y, x) for y in (0, 1, 2) for x in (0, 2)}

    bigpca.transform(path, out, model=model, select=["time=2001", "month=3:4"], overwrite=True)
    scores = xr.open_zarr(out).scores.values
    np.testing.assert_allclose(scores[2:4], expected[14:16], atol=1e-9)
    assert len(scores) == 12
    assert np.isnan(np.delete(scores, [2, 3], axis=0)).all()


def test_a_model_finds_its_level_in_other_units():
    def levels(values, units):
        both = xr.concat([globe(), globe(seed=1)], pd.Index(values, name="level"))
        return both.assign_coords(level=both.level.assign_attrs(units=units))

    pca = bigpca.PCA(2, select="level=500").fit(levels([850, 500], "hPa"))
    expected = pca.transform(rows_of(globe(seed=1)))
    np.testing.assert_allclose(pca.transform(levels([85000, 50000], "Pa")), expected, atol=1e-9)


def test_update_follows_a_growing_store(tmp_path, model, reads):
    data = globe(n=48)
    path = as_zarr(data[:23], tmp_path / "a.zarr")
    select = [*REGION, "time=1990-04:1993-06"]
    bigpca.update(path, model, k=3, select=select)
    data[23:].to_dataset().to_zarr(path, append_dim="time", consolidated=False)
    array = zarr.open_array(path / "sst")
    array[:, 9:] = 0  # outside the region
    reads.clear()
    summary = bigpca.update(path, model)
    assert (summary["rows_added"], summary["rows_read"]) == (19, 19)
    assert_spectrum(summary, rows_of(region(data[3:42])))
    assert {index[1:] for index in reads} == {(y, x) for y in (0, 1, 2) for x in (0, 2)}

    data[5, 3, 0] = array[5, 3, 0] = 3
    assert_spectrum(bigpca.update(path, model), rows_of(region(data[3:42])))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_only_absent_chunks_of_the_cut_count(tmp_path, out, is_lazy):
    path = as_zarr(globe(), tmp_path / "a.zarr", chunks=(6, 6, 12))
    (path / "sst/c/0/0/0").unlink()
    (path / "sst/c/3/1/0").unlink()
    data = xr.open_zarr(path, consolidated=False) if is_lazy else path
    summary = bigpca.run(data, out, k=2, select=["lat=0:", "time=1991:"])
    assert_spectrum(summary, rows_of(globe()[12:, :6]))
    assert not any("absent" in remark for remark in summary["remarks"])
    with pytest.raises(InputError, match="no stored chunk for rows 6 to 11"):
        bigpca.run(data, out, k=2, select=["lat=:0", "time=1991:"], overwrite=True)
