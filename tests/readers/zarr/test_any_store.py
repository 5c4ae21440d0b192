"""zarr arrays as objects on any store, and chunks of unusual forms."""

import gzip
import json
import shutil

import anndata
import dask.array
import numpy as np
import obstore.store
import pytest
import xarray as xr
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError

ROWS = 10 + np.random.default_rng(0).normal(size=(40, 6))


@pytest.fixture(params=["memory", "fsspec", "obstore"])
def other_store(request, tmp_path):
    if request.param == "fsspec":
        files = AsyncFileSystemWrapper(LocalFileSystem(auto_mkdir=True), asynchronous=True)
        return zarr.storage.FsspecStore(files, path=str(tmp_path))
    if request.param == "obstore":
        return zarr.storage.ObjectStore(obstore.store.LocalStore(tmp_path))
    return zarr.storage.MemoryStore()


@pytest.mark.parametrize("name", [None, "a/b"])
@pytest.mark.parametrize("form", [{}, {"zarr_format": 2}, {"shards": (40, 6)}])
def test_a_half_written_array(other_store, form, name):
    settings = {"shape": ROWS.shape, "chunks": (10, 3), "dtype": "f8", **form}
    array = zarr.create_array(other_store, name=name, **settings)
    array[:20] = ROWS[:20]
    with pytest.raises(InputError, match="no stored chunk for rows 20 to 39"):
        bigpca.PCA(2).fit(array)
    array[20:] = ROWS[20:]
    check_sources(array, ROWS)
    variances = np.linalg.eigvalsh(np.cov(ROWS.T))[::-1][:2]
    np.testing.assert_allclose(bigpca.PCA(2).fit(array).explained_variance_, variances, rtol=1e-9)


def test_a_packed_array_with_its_coordinates(other_store):
    values = ROWS.copy()
    values[7] = np.nan
    data = xr.Dataset({"t": (("time", "x"), values)}, {"x": np.arange(6.0)})
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768}
    data.to_zarr(other_store, encoding={"t": packing}, consolidated=False)
    expected = xr.open_zarr(other_store, consolidated=False).t.values
    group = zarr.open_group(other_store)
    for node in (group, group["t"]):
        [source] = check_sources(node, expected)
        assert "x" in source.schema.coords


def test_an_array_in_an_open_zip_store(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        zarr.create_array(store, shape=ROWS.shape, chunks=(10, 6), dtype="f8")[:20] = ROWS[:20]
    with zarr.storage.ZipStore(tmp_path / "a.zip") as store:
        array = zarr.open_array(store, mode="r")
        with pytest.raises(InputError, match="no stored chunk for rows 20 to 39"):
            bigpca.PCA(2).fit(array)
        bigpca.PCA(2, absent_chunks="fill").fit(array)


def test_a_gzip_chunk_of_two_members(tmp_path):
    path, data = tmp_path / "a.zarr", ROWS.tobytes()
    zarr.create_array(path, data=ROWS, chunks=ROWS.shape, compressors=zarr.codecs.GzipCodec())
    (path / "c/0/0").write_bytes(gzip.compress(data[:1000]) + gzip.compress(data[1000:]))
    check_sources(path, zarr.open_array(path)[:])
    (path / "c/0/0").write_bytes(gzip.compress(data[:1000]))
    with pytest.raises(InputError, match="corrupt"):
        check_sources(path, ROWS)


def write_rectilinear(path, **details):
    """By the specification: chunks of 5, 5, 22 and 10 rows, the last of which overhangs."""
    zarr.create_array(path, shape=ROWS.shape, dtype="f8", compressors=None, **details)
    metadata = json.loads((path / "zarr.json").read_text())
    configuration = {"kind": "inline", "chunk_shapes": [[[5, 2], 22, 10], 4]}
    metadata["chunk_grid"] = {"name": "rectilinear", "configuration": configuration}
    (path / "zarr.json").write_text(json.dumps(metadata))
    for i, band in enumerate(np.split(np.pad(ROWS, (0, 2)), [5, 10, 32])):
        (path / "c" / str(i)).mkdir(parents=True)
        for j, chunk in enumerate(np.hsplit(band, 2)):
            (path / "c" / str(i) / str(j)).write_bytes(chunk.tobytes())
    return path


def test_rectilinear_chunks(tmp_path, out):
    check_sources(write_rectilinear(tmp_path / "a.zarr"), ROWS)
    named = write_rectilinear(tmp_path / "b.zarr", dimension_names=["station", "time"])
    assert bigpca.run(named, out, k=2)["n_samples"] == 6
    shutil.rmtree(tmp_path / "a.zarr" / "c" / "2")
    with pytest.raises(InputError, match="no stored chunk for rows 10 to 31"):
        bigpca.PCA(2).fit(tmp_path / "a.zarr")


def test_rectilinear_chunks_in_a_group_are_refused_by_name(tmp_path):
    zarr.create_group(tmp_path)
    write_rectilinear(tmp_path / "a")
    with pytest.raises(InputError, match="has rectilinear chunks"):
        bigpca.PCA(2, variable="a").fit(tmp_path)


@pytest.mark.parametrize(
    "opened",
    [
        lambda store: xr.open_zarr(store, consolidated=False),
        lambda store: xr.open_zarr(store, consolidated=False, chunks=None).v,
        lambda store: dask.array.from_zarr(store, "v"),
        lambda store: anndata.AnnData(zarr.open_array(store, path="v")),
    ],
)
def test_a_half_written_array_behind_another_object(opened):
    store = zarr.storage.MemoryStore()
    settings = {"chunks": (20, 6), "dtype": "f8", "dimension_names": ("time", "x")}
    array = zarr.create_group(store).create_array("v", shape=ROWS.shape, **settings)
    array[:20] = ROWS[:20]
    with pytest.raises(InputError, match="no stored chunk for rows 20 to 39"):
        bigpca.PCA(2).fit(opened(store))
    assert bigpca.PCA(2).fit(xr.open_zarr(store, consolidated=False).v[:20]).n_samples_ == 20
    array[20:] = ROWS[20:]
    assert bigpca.PCA(2).fit(opened(store)).n_samples_ == 40
