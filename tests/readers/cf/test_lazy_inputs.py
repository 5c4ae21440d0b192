"""Lazy xarray and dask inputs stay within the budget, and each chunk is decoded once a pass."""

import collections
import subprocess
import sys

import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr
import zarr
from reference import assert_result, signal

import bigpca
from bigpca.engine import rechunking
from bigpca.readers.arrays import deferred
from bigpca.readers.cf.transposed import Transposed
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection

ROWS = signal(600, 12)
MEASURED = """
import re, sys, dask.array as da, numpy as np, xarray as xr, bigpca

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

rows = da.random.default_rng(0).random((1_500_000, 48), np.float32, chunks=(-1, 2))
data = xr.DataArray(rows.T, dims=("band", "time"))
before = status("VmRSS")
bigpca.fit(data, sys.argv[1], n_components=2, memory="250MB", threads=2)
print(status("VmHWM") - before)
"""


def test_column_chunks_of_288_MB_stay_within_250(out):
    assert int(subprocess.check_output([sys.executable, "-c", MEASURED, out])) < 250e6


@pytest.fixture
def thin_bands(monkeypatch):
    """Makes a small array count as one whose row of chunks does not fit."""
    monkeypatch.setattr(deferred, "LARGEST_BLOCK_BYTES", 8000)
    monkeypatch.setattr(rechunking, "wants_rechunking", lambda size, _: size.rechunked_read_bytes)


def as_dataset(rows):
    """With times last in one variable, and other chunks in the other."""
    first, second = rows[:, :5].T, rows[:, 5:].rechunk({0: 400})
    return xr.Dataset({"a": (("x", "time"), first), "b": (("time", "z"), second)})


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (lambda rows: rows, {}),
        (lambda rows: rows.astype(">f8"), {}),
        (lambda rows: da.ma.masked_array(rows, mask=False), {}),
        (lambda rows: rows.T, {"sample_dims": 1}),
        (lambda rows: [rows[:250], rows[250:]], {}),
        (as_dataset, {"variable": ["a", "b"], "sample_dims": "time"}),
    ],
    ids=["plain", "big-endian", "masked", "turned", "list", "variables"],
)
def test_tall_dask_chunks_are_computed_once(thin_bands, out, wrap, options):
    computed = collections.Counter()

    def counted(block, block_id):
        computed[block_id] += 1
        return block

    uneven = da.from_array(ROWS, chunks=((550, 50), (5, 1, 6)))
    data = wrap(uneven.map_blocks(counted, meta=np.empty((0, 0))))
    summary = bigpca.run(data, out, n_components=3, **options)
    assert_result(out, ROWS, 3)
    assert "The input was rechunked once, to scratch space." in summary["remarks"]
    assert max(computed.values()) == (2 if isinstance(data, list) else 1)


def test_a_cluster_rechunks_by_itself(thin_bands, out):
    data = 1 * da.from_array(ROWS, chunks=(-1, 1))
    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**settings):
        assert bigpca.plan(data, n_components=3)["scratch_bytes"] == 0
        assert bigpca.run(data, out, n_components=3)["passes"] == 2
    assert_result(out, ROWS, 3)


def test_chunks_that_are_in_memory_need_no_copy(thin_bands):
    assert bigpca.plan(da.from_array(ROWS, chunks=(-1, 1)), n_components=3)["scratch_bytes"] == 0


class CountingStore(zarr.storage.WrapperStore):
    def __init__(self, store):
        super().__init__(store)
        self.reads = collections.Counter()

    async def get(self, key, prototype, byte_range=None):
        self.reads[key] += 1
        return await super().get(key, prototype, byte_range)


@pytest.mark.filterwarnings("ignore:The specified chunks separate")  # xarray's, of these very ones
@pytest.mark.parametrize("chunks", [None, {}, {"time": 7}, {"x": 1}], ids=str)
@pytest.mark.parametrize("row_dim", ["time", "day"])
def test_a_lazy_variable_is_read_along_its_stored_chunks(tmp_path, out, chunks, row_dim):
    dataset = xr.Dataset({"v": (("time", "x"), ROWS)})
    dataset.to_zarr(tmp_path / "a.zarr", encoding={"v": {"chunks": (200, 4)}}, consolidated=False)
    store = CountingStore(zarr.storage.LocalStore(tmp_path / "a.zarr", read_only=True))
    lazy = xr.open_zarr(store, chunks=chunks, consolidated=False).rename(time=row_dim)["v"]
    assert Dataset.open(lazy, Selection()).sources[0].step == 200
    store.reads.clear()
    bigpca.run(lazy, out, n_components=3)
    assert_result(out, ROWS, 3)
    assert store.reads["v/c/2/2"] in (2, 3)  # two passes, and a look at the first rows


def test_a_contiguous_variable_in_one_dask_chunk_is_read_in_blocks(tmp_path, out, monkeypatch):
    monkeypatch.setattr(deferred, "LARGEST_BLOCK_BYTES", 8000)
    xr.Dataset({"v": (("time", "x"), ROWS)}).to_netcdf(tmp_path / "a.nc", engine="netcdf4")
    with xr.open_dataset(tmp_path / "a.nc", chunks={}, engine="netcdf4") as lazy:
        assert not Dataset.open(lazy, Selection()).is_deferred
        bigpca.run(lazy, out, n_components=3)
    assert_result(out, ROWS, 3)


@pytest.mark.parametrize(
    "pick",
    [{}, {"time": slice(None, None, -2)}, {"x": [3, 0, 1]}, {"y": 1}, {"y": [1]}],
    ids=["all", "reversed", "picked", "one index", "length 1"],
)
def test_a_transposed_variable_is_read_without_an_index_for_each_value(tmp_path, out, pick):
    cube = xr.DataArray(ROWS.reshape(-1, 3, 4), dims=("time", "y", "x"), name="v")
    cube.transpose("x", "time", "y").to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with xr.open_dataarray(tmp_path / "a.nc", engine="h5netcdf") as stored:
        lazy, expected = stored.isel(pick).transpose("time", ...), cube.isel(pick)
        expected = expected.transpose(*lazy.dims).values
        assert Transposed.of(lazy.variable) is not None
        bigpca.run(lazy, out, n_components=2)
    assert_result(out, expected.reshape(len(expected), -1), 2)
