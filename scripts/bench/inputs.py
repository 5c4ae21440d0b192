"""The cache of generated inputs, each written by its format's own library."""

import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import zarr

from . import values
from .workloads import Workload

WRITER_NEEDS = {
    "sparse": ("anndata",),
    "h5ad": ("anndata",),
    "cube": ("xarray",),
    "netcdf": ("xarray", "h5netcdf"),
    "parquet": ("pyarrow",),
    "csv": ("pyarrow",),
}


def prepare(workload: Workload, data: Path) -> tuple[Path, np.ndarray]:
    """The input's path and reference eigenvalues, generated unless they are cached."""
    path = workload.path(data)
    reference = path.with_name("eigenvalues.npy")  # written last: it marks a whole entry
    if not reference.exists():
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(parents=True)
        x, guess = (values.sparse if workload.is_sparse else values.dense)(workload)
        with warnings.catch_warnings(action="ignore"):
            WRITERS[workload.kind](x, workload, path)
        np.save(reference, values.eigenvalues(x, workload, guess))
    return path, np.load(reference)


def files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())


def set_page_cache(path: Path, cold: bool) -> None:
    """Read the input into the page cache, or drop it from there."""
    buffer = bytearray(2**20)
    for name in files(path):
        with name.open("rb", buffering=0) as file:
            if cold:
                os.fsync(file.fileno())  # dirty pages would stay
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not cold and file.readinto(buffer):
                pass


def _write_zarr(x: np.ndarray, workload: Workload, path: Path) -> None:
    codecs = {
        "zstd": zarr.codecs.ZstdCodec(),
        "blosc": zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle"),
        "none": None,
    }
    zarr.create_array(
        path,
        shape=x.shape,
        dtype=x.dtype,
        chunks=workload.chunk_shape,
        shards=workload.shards,
        compressors=codecs[workload.codec],
    )[:] = x


def _write_anndata(x: values.Matrix, workload: Workload, path: Path) -> None:
    import anndata

    if workload.kind == "h5ad":
        anndata.AnnData(x).write_h5ad(path, compression="gzip")
    else:
        anndata.AnnData(x).write_zarr(path)


def _write_cube(x: np.ndarray, workload: Workload, path: Path) -> None:
    """The columns become the sea of a grid of which about a third is land."""
    import xarray

    height, width = 32, -(-workload.d * 3 // 64)
    land = height * width - workload.d
    coast = np.cos(np.arange(height) / 4)[:, None] + np.sin(np.arange(width) / 5)
    sea = np.sort(coast.ravel().argsort()[land:])
    cube = np.full((workload.n, height * width), np.nan, x.dtype)
    cube[:, sea] = x
    coordinates = {
        "time": ("time", np.arange(workload.n), {"units": "hours since 2000-01-01"}),
        "lat": ("lat", np.linspace(-80, 80, height), {"units": "degrees_north"}),
        "lon": ("lon", np.linspace(0, 360, width, endpoint=False), {"units": "degrees_east"}),
    }
    sst = (tuple(coordinates), cube.reshape(-1, height, width))
    data, chunks = (
        xarray.Dataset({"sst": sst}, coordinates),
        (workload.chunk_shape[0], height, width),
    )
    if workload.kind == "netcdf":
        deflated = {"chunksizes": chunks, "zlib": True, "shuffle": True}
        data.to_netcdf(path, engine="h5netcdf", encoding={"sst": deflated})
    else:
        data.to_zarr(path, encoding={"sst": {"chunks": chunks}})


def _write_table(x: np.ndarray, workload: Workload, path: Path) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    table = pyarrow.table({f"x{i}": column for i, column in enumerate(x.T)})
    if workload.kind == "csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pyarrow.parquet.write_table(table, path, row_group_size=workload.chunk_shape[0])


WRITERS = {
    "zarr": _write_zarr,
    "sparse": _write_anndata,
    "h5ad": _write_anndata,
    "cube": _write_cube,
    "netcdf": _write_cube,
    "parquet": _write_table,
    "csv": _write_table,
    "array": lambda x, workload, path: np.save(path, x),
}
