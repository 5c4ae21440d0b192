"""Metadata that claims far more than is stored is refused before memory is spent on it."""

import tracemalloc

import anndata
import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from scipy.sparse import csc_matrix, csr_matrix

import bigpca
from bigpca.errors import InputError

MOST_BYTES = 50 << 20
CLAIMS = [
    ((10**11, 16), (1000, 16), "no stored chunk for rows 1000 to"),
    ((10**11, 16), (10, 16), "chunks, and bigpca reads at most"),
    ((10**13, 16), (1000, 16), "rows, and bigpca reads at most"),
    ((1000, 10**9), (1000, 100), "features, and bigpca reads at most"),
]


def assert_refused(data, out, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            bigpca.run(data, out, n_components=3, memory="2GB")
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", ["zarr", "zarr object", "hdf5"])
@pytest.mark.parametrize(("shape", "chunks", "message"), CLAIMS)
def test_chunked_arrays(shape, chunks, message, form, tmp_path, out):
    first_chunk = tuple(map(slice, chunks))
    if form == "hdf5":
        with h5py.File(data := tmp_path / "a.h5", "w") as file:
            file.create_dataset("x", shape, "f4", chunks=chunks)[first_chunk] = 1
    else:
        store = tmp_path / "a.zarr" if form == "zarr" else zarr.storage.MemoryStore()
        data = zarr.create_array(store, shape=shape, chunks=chunks, dtype="f4")
        data[: chunks[0], : chunks[1]] = np.ones(chunks)
    assert_refused(data, out, message)


def test_a_coordinate(tmp_path, out):
    group = zarr.create_group(path := tmp_path / "a.zarr")
    for name, shape, dims in [("time", (10**11,), ["time"]), ("v", (10**11, 4), ["time", "x"])]:
        chunks = (10**5, *shape[1:])
        group.create_array(name, shape=shape, chunks=chunks, dtype="f8", dimension_names=dims)
    assert_refused(path, out, "the coordinate 'time' claims 100,000,000,000 values")


@pytest.mark.parametrize("shape", [(10**11, 16), (4, 10**9), (101, 16)])
def test_npy(shape, tmp_path, out):
    with open(path := tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(6400))
    assert_refused(path, out, "its header claims more than")


@pytest.mark.parametrize("n_records", [11, 2**31 - 1])
def test_netcdf_3(n_records, tmp_path, out):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None)
        file.createDimension("x", 4)
        file.createVariable("time", "f8", "time")[:] = np.arange(10)
        file.createVariable("v", "f4", ("time", "x"))[:] = np.ones((10, 4))
    data = path.read_bytes()
    path.write_bytes(data[:4] + n_records.to_bytes(4, "big") + data[8:])
    assert_refused(path, out, "its header claims more than")


@pytest.mark.parametrize("layout", [csr_matrix, csc_matrix])
@pytest.mark.parametrize("shape", [(10**11, 4), (4, 10**9), (4, 5 * 10**7)])
def test_sparse_matrices(layout, shape, tmp_path, out):
    anndata.AnnData(layout(np.eye(4))).write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"].attrs["shape"] = shape
    assert_refused(path, out, r"a\.h5ad")
