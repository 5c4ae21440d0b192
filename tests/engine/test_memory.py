"""The budget is a promise, and `plan` predicts the peak from above."""

import re
import sys

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from peak_memory import peak
from reference import command, signal, summary_of

import bigpca
from bigpca.engine.tasks import PartitionTask
from bigpca.errors import BudgetError

measured = pytest.mark.skipif(sys.platform == "win32", reason="needs wait4")


def repeated(path, rows, times, chunks):
    shape = (len(rows) * times, rows.shape[1])
    array = zarr.create_array(path, shape=shape, chunks=chunks, dtype=rows.dtype, compressors=None)
    for top in range(0, shape[0], len(rows)):
        array[top : top + len(rows)] = rows
    return path


def empty(path, shape, chunks):
    zarr.create_array(path, shape=shape, chunks=chunks, dtype="float32")
    return path


@measured
def test_ten_times_the_rows_take_the_same_memory_as_planned(tmp_path):
    rows, peaks = signal(32_768, 128, dtype=np.float32), []
    for times in (4, 40):
        data = repeated(tmp_path / f"{times}.zarr", rows, times, (16_384, 128))
        options = ("-k", 4, "--threads", 2)
        peaks.append(peak("run", data, tmp_path / f"out{times}.zarr", *options))
        assert peaks[-1] < summary_of("plan", data, *options)["peak_memory"] < 1.3 * peaks[-1]
    assert peaks[1] < 1.1 * peaks[0]


@measured
@pytest.mark.parametrize(
    ("shape", "chunks", "solver"),
    [
        ((80_000, 256), (40_000, 256), "scatter"),
        ((200_000, 128), (200_000, 8), "scatter"),
        ((3000, 1500), (500, 1500), "scatter"),
        ((300, 60_000), (10, 60_000), "gram"),
        ((300, 60_000), (300, 2000), "gram"),
        ((2500, 6000), (100, 6000), "krylov"),
    ],
)
def test_a_refusal_names_a_budget_that_works(shape, chunks, solver, store, out):
    data = store(signal(*shape, dtype=np.float32), chunks, compressors=None)
    words = ("run", data, out, "-k", 4, "--solver", solver, "--threads", 4, "--memory")
    budget = re.search(r"--memory (\d+MB)", command(*words, "10MB", code=2).stderr)[1]
    assert peak(*words, budget) < int(budget[:-2]) * 1e6


@measured
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((20_000, 3000), (250, 3000)), ((1500, 40_000), (30, 40_000)), ((1500, 40_000), (1500, 500))],
)
def test_routes_that_hold_a_sample_and_products_stay_as_planned(shape, chunks, store, out):
    data = store(signal(*shape, dtype=np.float32), chunks, compressors=None)
    solver = "krylov" if shape[0] > shape[1] else "gram"
    options = ("-k", 4, "--solver", solver, "--threads", 2, "--memory", "600MB")
    assert peak("run", data, out, *options) < summary_of("plan", data, *options)["peak_memory"]


def test_what_cannot_work_is_refused_from_metadata(tmp_path, out):
    with pytest.raises(BudgetError, match=r'memory="\d+MB"\.\nReading one block'):
        bigpca.run(empty(tmp_path / "a.zarr", (10**6, 100), (10**6, 100)), out, memory="300MB")
    with pytest.raises(BudgetError, match=r'memory="[\d.]+GB"'):
        bigpca.run(
            empty(tmp_path / "b.zarr", (10**6, 10**6), (8, 10**6)), out, k=50_000, memory="2GB"
        )


@pytest.mark.parametrize(
    ("shape", "memory", "solver"),
    [
        ((5 * 10**9, 512), "2GB", "scatter"),
        ((100_000, 1024), "2GB", "scatter"),
        ((100_000, 4096), "2GB", "krylov"),
        ((100_000, 4096), "250MB", "krylov"),
        ((2000, 200_000), "1GB", "gram"),
        ((40_000, 30_000), "2GB", "krylov"),
    ],
)
def test_the_planner_takes_the_cheapest_route_that_fits(shape, memory, solver, tmp_path):
    data = empty(tmp_path / "a.zarr", shape, (2**23 // shape[1], shape[1]))
    plan = bigpca.plan(data, k=20, memory=memory, threads=2)
    assert (plan["solver"], plan["rows_read"]) == (solver, 0)
    assert plan["peak_memory"] <= plan["memory_budget"]
    assert solver in plan["solver_reason"].lower() or "thin products" in plan["solver_reason"]


@pytest.mark.usefixtures("small_tasks")
def test_few_results_wait_to_be_merged_from_a_dask_array(monkeypatch):
    finished, waiting, call, merge = [], [], PartitionTask.run, PartitionTask.merge

    def counted(*arguments):
        finished.append(call(*arguments))
        return finished[-1]

    def merged(*values):
        waiting.append(len(finished) - len(waiting) - 1)
        return merge(*values)

    monkeypatch.setattr(PartitionTask, "run", counted)
    monkeypatch.setattr(PartitionTask, "merge", merged)
    rows = da.random.default_rng(0).normal(size=(60_000, 6), chunks=(200, 3)) + 1
    bigpca.PCA(2, threads=2).fit(rows)
    assert len(waiting) == 300 - 1
    assert max(waiting) < 50


@measured
def test_labels_of_8_kB_stay_within_the_budget(tmp_path, out):
    names = [f"{row:08}{'x' * 8000}" for row in range(30_000)]
    frame = pd.DataFrame(signal(30_000, 8)).add_prefix("c").assign(name=names)
    frame.to_parquet(tmp_path / "text.parquet", compression="zstd")
    budget = ("--memory", "300MB")
    assert peak("run", tmp_path / "text.parquet", out, "-k", 3, "--index", "name", *budget) < 300e6
    assert peak("export", out, tmp_path / "scores.csv", *budget) < 300e6
    assert peak("report", out, tmp_path / "report.html", *budget) < 300e6


def within_the_least_budget(*words):
    budget = re.search(r"--memory (\d+MB)", command(*words, "--memory", "10MB", code=2).stderr)[1]
    return peak(*words, "--memory", budget) < int(budget[:-2]) * 1e6


@measured
def test_removing_a_batch_makes_only_tiles_of_sparse_rows_dense(tmp_path, out):
    counts = scipy.sparse.random_array((12_000, 4000), density=0.02, format="csr", rng=0)
    obs = pd.DataFrame({"batch": pd.Categorical(["a", "b", "c"] * 4000)}, map(str, range(12_000)))
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(counts, obs).write_h5ad(tmp_path / "cells.h5ad")
    steps = "--log1p --top-variable 500 --remove batch --standardize --clip 9".split()  # noqa: SIM905
    assert within_the_least_budget("run", tmp_path / "cells.h5ad", out, "-k", 4, *steps)


@measured
@pytest.mark.parametrize("missing", ["error", "iterative"])
def test_the_coefficients_of_a_large_grid_are_counted(tmp_path, out, missing):
    times = pd.date_range("2000", periods=60, freq="MS")
    values = signal(60, 100_000, dtype=np.float32).reshape(60, 200, 500)
    if missing != "error":
        values[7, :20] = np.nan
    xr.DataArray(values, {"time": times}, ("time", "y", "x"), "t").to_netcdf(tmp_path / "t.nc")
    options = ("-k", 3, "--remove", "month", "--remove", "trend", "--missing", missing)
    assert within_the_least_budget("run", tmp_path / "t.nc", out, *options)


@measured
@pytest.mark.parametrize(
    "options",
    [
        ("--missing", "mean", "--memory", "190MB"),
        ("--missing", "iterative", "--standardize", "--clip", 3, "--memory", "230MB"),
    ],
)
def test_filling_gaps_stays_within_the_budget(options, store, out):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(20_000, 2)) @ random.normal(size=(2, 400))).astype(np.float32)
    rows[::2, 7] = np.nan
    data = store(rows, (2000, 400), compressors=None)
    assert peak("run", data, out, "-k", 2, "--threads", 2, *options) < int(options[-1][:-2]) * 1e6
