"""Each function that uses what a library does not document. A new release may break these."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import anndata
import dask.array
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from scipy.sparse import csc_matrix, csr_matrix
from source_contract import check_sources

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.anndata.objects import backing_group
from bigpca.readers.arrays.deferred import has_sparse_blocks
from bigpca.readers.cf.lazy_arrays import stored_array
from bigpca.readers.cf.xarray_objects import is_loaded
from bigpca.readers.decisions.values import ValueEncoding
from bigpca.readers.hdf5.chunks import read_stored_chunk
from bigpca.readers.zarr.chunk_files import ChunkFiles
from bigpca.readers.zarr.open_stores import location_of


@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f4", {"_FillValue": np.float32(-1)}),
        ("i2", {"_FillValue": np.int16(-1), "scale_factor": np.float32(0.1)}),
        ("i4", {"scale_factor": 0.1, "add_offset": 3.0}),
        ("i1", {"_FillValue": np.int8(-1), "_Unsigned": "true"}),
    ],
)
def test_values_are_decoded_as_by_xarrays_public_function(dtype, attrs):
    stored = np.arange(-3, 4, dtype=dtype)
    expected = xr.decode_cf(xr.Dataset({"v": ("x", stored, attrs)})).v.values
    found = ValueEncoding.of(stored.dtype, attrs).decode(stored)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_whether_an_xarray_variable_is_loaded(tmp_path):
    xr.Dataset({"v": ("x", np.ones(3))}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with xr.open_dataset(tmp_path / "a.nc", engine="h5netcdf") as data:
        variable = data.variables["v"]
        assert not is_loaded(variable)
        assert is_loaded(variable.load())


def test_whether_dask_blocks_are_sparse():
    dense = dask.array.eye(4, chunks=2)
    assert not has_sparse_blocks(dense)
    assert has_sparse_blocks(dense.map_blocks(csr_matrix))


def test_a_stored_hdf5_chunk_is_read_while_other_threads_use_hdf5(tmp_path):
    values = np.arange(100.0)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(50,), compression="gzip")

    def second_chunk(_):
        with h5py.File(path) as file:
            skipped_filters, stored = read_stored_chunk(file["x"], (50,))
        return skipped_filters, zlib.decompress(stored)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(second_chunk, range(200))) == {(0, values[50:].tobytes())}


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"zarr_format": 2}, "1.0"),
        ({"zarr_format": 3}, "c/1/0"),
        ({"chunk_key_encoding": {"name": "v2", "separator": "/"}}, "1/0"),
    ],
)
def test_the_key_of_a_zarr_chunk(options, key, store):
    path = locate(store(np.ones((4, 2)), chunks=(2, 2), **options))
    assert ChunkFiles(path, zarr.open_array(str(path))).key((1, 0)) == key
    assert (path / key).stat()


@pytest.mark.parametrize("layout", [csr_matrix, csc_matrix])
def test_the_group_behind_a_backed_sparse_matrix(layout, tmp_path):
    anndata.AnnData(layout(np.eye(3))).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert set(backing_group(backed.X)) == {"data", "indices", "indptr"}
    backed.file.close()


def test_a_backed_file_without_x(tmp_path):
    anndata.AnnData(obsm={"latent": np.eye(3)}).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    check_sources(backed, np.eye(3), variable=("obsm/latent",))
    with pytest.raises(InputError, match="no matrix 'X'"):
        check_sources(backed, np.eye(3))
    backed.file.close()


def test_the_stored_array_behind_a_lazy_one(tmp_path):
    xr.Dataset({"v": ("x", np.ones(3))}).to_zarr(path := tmp_path / "a.zarr", consolidated=False)
    for chunks in (None, {}):
        variable = xr.open_zarr(path, chunks=chunks, consolidated=False).variables["v"]
        assert isinstance(stored_array(variable), zarr.Array)
        assert not isinstance(stored_array(variable[::-1]), zarr.Array)
    assert isinstance(stored_array(dask.array.from_zarr(path / "v")), zarr.Array)


def test_a_store_is_read_on_zarrs_event_loop():
    array = zarr.create_array({}, data=np.arange(3, dtype="u1"), compressors=None)
    assert (location_of(array) / "c/0").read() == bytes([0, 1, 2])
