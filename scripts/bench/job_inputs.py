"""The files of the whole jobs, and the eigenvalues that those should find, without bigpca."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.linalg

from . import values
from .workloads import Workload

LATITUDES = (-60, 60)
SAMPLES = 8  # files of cells
CLIP, TOTAL = 10, 1e4


def write_climate(workload: Workload, folder: Path) -> np.ndarray:
    """A daily field with seasons and a trend, in a NetCDF file for each year."""
    import xarray

    height = round(math.sqrt(workload.d / 2)) | 1
    workload = replace(workload, d=height * (workload.d // height))
    x, directions = values.dense(workload)
    times = xarray.date_range("1991-01-01", periods=workload.n)
    latitude = np.linspace(90, -90, height)  # descending, as ERA5 has it
    cell_latitudes = np.repeat(latitude, workload.d // height)
    years = np.arange(workload.n) / 365.25
    seasons = np.cos(2 * np.pi * (times.month.to_numpy() - 1) / 12)
    for day in range(workload.n):
        x[day] += 280 + seasons[day] * cell_latitudes / 9 + 0.02 * years[day]
    longitude = np.linspace(0, 360, workload.d // height, endpoint=False)
    coordinates = {
        "time": times,
        "latitude": ("latitude", latitude, {"units": "degrees_north"}),
        "longitude": ("longitude", longitude, {"units": "degrees_east"}),
    }
    cube = (tuple(coordinates), x.reshape(workload.n, height, -1), {"units": "K"})
    folder.mkdir()
    for year, part in xarray.Dataset({"t2m": cube}, coordinates).groupby("time.year"):
        part.to_netcdf(folder / f"{year}.nc")

    inside = np.abs(cell_latitudes) <= LATITUDES[1]
    design = np.column_stack([times.month.to_numpy()[:, None] == np.arange(1, 13), years])
    basis = scipy.linalg.orth(design)
    anomalies = x[:, inside].astype(float)
    del x, cube
    anomalies -= anomalies.mean(axis=0)
    for start in range(0, anomalies.shape[1], 4096):
        tile = anomalies[:, start : start + 4096]
        tile -= basis @ (basis.T @ tile)
    anomalies *= np.sqrt(np.cos(np.radians(cell_latitudes[inside])))
    return values.eigenvalues(anomalies, replace(workload, d=int(inside.sum())), directions[inside])


def fewest_genes(workload: Workload) -> int:
    return min(200, int(workload.density * workload.d / 3))


def variable_genes(workload: Workload) -> int:
    return min(2000, workload.d // 2)


def write_samples(workload: Workload, folder: Path) -> np.ndarray:
    """Counts in several .h5ad files, which each lack a few genes and have some empty droplets."""
    import anndata
    import pandas
    import scanpy

    x, _ = values.sparse(workload)
    x.data = np.rint(np.expm1(x.data))
    for row in range(0, workload.n, 50):
        x.data[x.indptr[row] + fewest_genes(workload) // 2 : x.indptr[row + 1]] = 0
    x.eliminate_zeros()
    genes = pandas.DataFrame(index=[f"gene{i}" for i in range(workload.d)])
    folder.mkdir()
    parts = []
    for number, rows in enumerate(np.array_split(np.arange(workload.n), SAMPLES)):
        cells = pandas.DataFrame(index=[f"cell{i}" for i in rows])
        is_held = np.arange(workload.d) % 400 != number
        part = anndata.AnnData(x[rows[0] : rows[-1] + 1], cells, genes)[:, is_held].copy()
        part.write_h5ad(folder / f"sample{number}.h5ad")
        parts.append(part)
    del x

    data = anndata.concat(parts, join="inner")
    del parts
    scanpy.pp.filter_cells(data, min_genes=fewest_genes(workload))
    data.X = data.X.astype(float)
    scanpy.pp.normalize_total(data, target_sum=TOTAL)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=variable_genes(workload), subset=True)
    scanpy.pp.scale(data, max_value=CLIP)
    chosen = replace(workload, kind="zarr", n=data.n_obs, d=data.n_vars)
    return values.eigenvalues(np.asarray(data.X), chosen, np.eye(data.n_vars, 64))


JOB_WRITERS = {"climate": write_climate, "samples": write_samples}
