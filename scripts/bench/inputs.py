"""The cache of generated inputs, each written by its format's own library."""

import math
import shutil
import warnings
from pathlib import Path

import numpy as np
import zarr

from . import values
from .job_inputs import JOB_WRITERS
from .workloads import Workload

RASTER_WIDTH = 3072  # pixels
WRITER_NEEDS = {
    "climate": ("xarray", "netCDF4"),
    "samples": ("scanpy",),
    "sparse": ("anndata",),
    "h5ad": ("anndata",),
    "cube": ("xarray",),
    "netcdf": ("xarray", "h5netcdf"),
    "parquet": ("pyarrow",),
    "csv": ("pyarrow",),
    "raster": ("rioxarray",),
    "hdf5": ("h5py",),
    "arrow": ("pyarrow",),
    "delta": ("pyarrow", "deltalake"),
    "safetensors": ("safetensors",),
}


def prepare(workload: Workload, data: Path) -> tuple[Path, np.ndarray]:
    """The input's path and reference eigenvalues, generated unless they are cached."""
    path = workload.path(data)
    reference = path.with_name("eigenvalues.npy")  # written last: it marks a whole entry
    if not reference.exists():
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(parents=True)
        with warnings.catch_warnings(action="ignore"):
            np.save(reference, JOB_WRITERS.get(workload.kind, _write_matrix)(workload, path))
    return path, np.load(reference)


def _write_matrix(workload: Workload, path: Path) -> np.ndarray:
    """Returns the reference eigenvalues."""
    x, guess = values.generate(workload)
    WRITERS[workload.kind](x, workload, path)
    return values.eigenvalues(x, workload, guess)


def files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())


def size_on_disk(path: Path) -> int:
    return sum(file.stat().st_size for file in files(path))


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
    import pyarrow.feather
    import pyarrow.parquet

    table = pyarrow.table({f"x{i}": column for i, column in enumerate(x.T)})
    if workload.kind == "csv":
        pyarrow.csv.write_csv(table, path)
    elif workload.kind == "arrow":
        pyarrow.feather.write_feather(table, path)
    elif workload.kind == "delta":
        import deltalake

        deltalake.write_deltalake(path, table)
    else:
        pyarrow.parquet.write_table(table, path, row_group_size=workload.chunk_shape[0])


def _write_hdf5(x: np.ndarray, workload: Workload, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file["x"] = x


def _write_safetensors(x: np.ndarray, workload: Workload, path: Path) -> None:
    import safetensors.numpy

    safetensors.numpy.save_file({"x": x}, path)


def _write_raster(x: np.ndarray, workload: Workload, path: Path) -> None:
    """A tiled GeoTIFF whose pixels are the rows, and whose bands are the columns."""
    import rasterio

    width = math.gcd(workload.n, RASTER_WIDTH)
    layout = {"width": width, "height": workload.n // width, "count": workload.d, "tiled": True}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(30, -30)}
    with rasterio.open(path, "w", dtype=x.dtype, **layout, **place) as file:
        file.write(x.T.reshape(workload.d, -1, width))


WRITERS = {
    "zarr": _write_zarr,
    "sparse": _write_anndata,
    "h5ad": _write_anndata,
    "cube": _write_cube,
    "netcdf": _write_cube,
    "parquet": _write_table,
    "csv": _write_table,
    "arrow": _write_table,
    "delta": _write_table,
    "hdf5": _write_hdf5,
    "safetensors": _write_safetensors,
    "raster": _write_raster,
    "array": lambda x, workload, path: np.save(path, x),
}
