"""A command imports a slow library only if its input needs it."""

import subprocess
import sys
import warnings
from functools import partial

import anndata
import deltalake
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import scipy
import xarray as xr
import zarr
from packaging.version import Version
from reference import signal
from scipy import sparse

SLOW = """anndata dask.array dask.dataframe deltalake distributed duckdb h5py hdf5plugin matplotlib
netCDF4 numba pandas polars pyarrow pyarrow.compute pyarrow.dataset rasterio scipy scipy.io
scipy.linalg scipy.sparse scipy.special scipy.stats sklearn xarray zarr""".split()  # noqa: SIM905
SCRIPT = """
import sys
from bigpca.cli import main

data, *more = sys.argv[1:]
for line in [
    ["run", data, "run.zarr", "-k", "2", *more],
    ["fit", data, "fit.zarr", "-k", "2", *more],
    ["transform", data, "scores.zarr", "--model", "fit.zarr"],
    ["update", data, "nightly.zarr", "-k", "2", *more],
    ["update", data, "nightly.zarr"],
]:
    try:
        main(line)
    except SystemExit as stop:
        assert not stop.code, line
print(*sys.modules)
"""

ROWS = signal(60, 6)
TIMES = pd.date_range("2024-01-01", periods=len(ROWS))
CUBE = xr.Dataset({"t": (("time", "y", "x"), ROWS.reshape(-1, 2, 3))}, {"time": TIMES})
PLAIN = pd.DataFrame(ROWS, columns=list("abcdef"))
TABLE = PLAIN.assign(time=TIMES, site=["x", "y"] * 30, g=pd.array([None, *[1, 5, 2] * 19, 3, 4]))
GAPS = ["--missing", "mean"]


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=ROWS, compression="gzip")


def write_cells(layout, path):
    cells = anndata.AnnData(layout(ROWS))
    cells.obs["kind"] = pd.Categorical(["b", "t"] * 30)
    cells.var["highly_variable"] = np.arange(6) > 1
    (cells.write_h5ad if path.suffix == ".h5ad" else cells.write_zarr)(path)


def write_spreadsheet(path):
    """Its empty row is read cell by cell."""
    path.write_text(TABLE.to_csv(index=False) + ",,,,,,,,\n")


def write_lists(path):
    pq.write_table(pa.table({"id": range(len(ROWS)), "embedding": list(ROWS)}), path)


def write_delta(path):
    deltalake.write_deltalake(path, TABLE, partition_by=["site"])


ARROW, KERNELS, SPARSE = {"pyarrow"}, {"pyarrow", "pyarrow.compute"}, {"scipy", "scipy.sparse"}
if Version(scipy.__version__) < Version("1.16"):  # whose scipy.sparse imports it
    SPARSE.add("scipy.linalg")
FORMATS = {
    "a.npy": (lambda path: np.save(path, ROWS), set(), []),
    "a.safetensors": (partial(safetensors.numpy.save_file, {"x": ROWS}), set(), []),
    "a.zarr": (partial(zarr.create_array, data=ROWS), {"zarr"}, []),
    "cube.zarr": (CUBE.to_zarr, {"zarr"}, []),
    "netcdf3.nc": (partial(CUBE.to_netcdf, format="NETCDF3_64BIT"), {"netCDF4"}, []),
    "netcdf4.nc": (CUBE.to_netcdf, {"h5py"}, []),
    "a.h5": (write_hdf5, {"h5py"}, []),
    "dense.h5ad": (partial(write_cells, np.asarray), {"h5py"}, ["--index", "kind"]),
    "csr.h5ad": (partial(write_cells, sparse.csr_matrix), {"h5py", *SPARSE}, []),
    "dense_cells.zarr": (partial(write_cells, np.asarray), {"zarr"}, []),
    "csc_cells.zarr": (partial(write_cells, sparse.csc_matrix), {"zarr", *SPARSE}, []),
    "plain.csv.gz": (partial(PLAIN.to_csv, index=False), ARROW, []),
    "spreadsheet.csv": (write_spreadsheet, KERNELS, [*GAPS, "--index", "time"]),
    "a.parquet": (TABLE.set_index("time").to_parquet, ARROW, GAPS),
    "hive": (partial(TABLE[3:].to_parquet, partition_cols=["site"]), ARROW, ["--index", "site"]),
    "lists.parquet": (write_lists, KERNELS, []),
    "a.arrow": (TABLE.to_feather, ARROW, [*GAPS, "--index", "site"]),
    "delta": (write_delta, {"deltalake", *KERNELS}, GAPS),
}


@pytest.mark.parametrize("name", FORMATS)
def test_slow_imports(name, tmp_path):
    write, allowed, options = FORMATS[name]
    with warnings.catch_warnings(action="ignore"):
        write(tmp_path / name)
    line = [sys.executable, "-c", SCRIPT, name, *options]
    modules = subprocess.check_output(line, cwd=tmp_path, text=True).splitlines()[-1].split()
    assert set(modules) & set(SLOW) <= allowed
