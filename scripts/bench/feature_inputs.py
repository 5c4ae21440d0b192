"""The inputs of feature_growth.py, in the working folder. No constant was tuned to their shapes."""

import shutil
from pathlib import Path

import anndata
import deltalake
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import rasterio
import safetensors.numpy
import scipy.io
import scipy.sparse
import xarray as xr

import bigpca

INTERFACES = ("function", "command")


def write_inputs(times: int) -> None:
    for write in (_years, _gaps, _counts, _scene, _vectors, _nights):
        write(times)


def _rows(n: int, d: int, seed: int = 0) -> np.ndarray:
    """Six directions, the same for any seed, and noise."""
    directions = np.random.default_rng(0).standard_normal((6, d), "f4")
    random = np.random.default_rng([1, seed])
    return random.standard_normal((n, 6), "f4") @ directions + 0.3 * random.standard_normal(
        (n, d), "f4"
    )


def _years(times: int) -> None:
    Path("years").mkdir()
    place = {"lat": np.linspace(-90, 90, 61), "lon": np.arange(0, 360, 3.0)}
    for year in range(1980, 1980 + 4 * times):
        days = pd.date_range(str(year), periods=365)
        values = _rows(365, 61 * 120, year).reshape(365, 61, 120)
        xr.DataArray(values, {"time": days, **place}, name="t").to_netcdf(f"years/{year}.nc")


def _gaps(times: int) -> None:
    rows = _rows(30_000 * times, 70)
    rows[np.random.default_rng(0).random(rows.shape, "f4") < 0.03] = np.nan
    np.save("gaps.npy", rows)


def _counts(times: int) -> None:
    """Samples as .h5ad files, and all their cells as Cell Ranger writes them."""
    Path("samples").mkdir()
    genes, parts = [f"gene{i}" for i in range(3000)], []
    for number in range(2 * times):
        rates = np.exp(0.3 * _rows(2000, len(genes), number) - 3)
        parts.append(
            scipy.sparse.csr_matrix(np.random.default_rng(number).poisson(rates), dtype="i4")
        )
        cells = pd.DataFrame({"batch": f"b{number}"}, [f"cell{i}" for i in range(2000)])
        sample = anndata.AnnData(parts[-1], cells, pd.DataFrame(index=genes))
        sample[:, number:].copy().write_h5ad(f"samples/{number}.h5ad")

    counts = scipy.sparse.vstack(parts, "csr")
    barcodes, kinds = [f"cell{i}" for i in range(counts.shape[0])], ["Gene Expression"] * len(genes)
    with h5py.File("counts.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file.create_dataset(
                f"matrix/{name}", data=getattr(counts, name), compression="gzip", compression_opts=1
            )
        file["matrix/shape"], file["matrix/barcodes"] = counts.shape[::-1], np.array(barcodes, "S")
        for name, texts in {"id": genes, "name": genes, "feature_type": kinds}.items():
            file[f"matrix/features/{name}"] = np.array(texts, "S")
    Path("counts").mkdir()
    scipy.io.mmwrite("counts/matrix.mtx", counts.T)
    Path("counts/barcodes.tsv").write_text("\n".join(barcodes) + "\n")
    Path("counts/features.tsv").write_text("".join(f"{g}\t{g}\t{kinds[0]}\n" for g in genes))


def _scene(times: int) -> None:
    height, width, bands = 300 * times, 1300, 11
    values = (
        (100 * _rows(height * width, bands) + 5000).astype("u2").T.reshape(bands, height, width)
    )
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(30, -30)}
    layout = {"height": height, "width": width, "count": bands, "tiled": True, "compress": "zstd"}
    with rasterio.open("scene.tif", "w", dtype="uint16", **layout, **place) as file:
        file.write(values)


def _vectors(times: int) -> None:
    rows = _rows(15_000 * times, 300)
    safetensors.numpy.save_file({"x": rows}, "vectors.safetensors")
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    table = pa.table(
        {"text": [f"sentence number {i}" for i in range(len(rows))], "embedding": vectors}
    )
    pyarrow.feather.write_feather(table, "vectors.arrow")
    deltalake.write_deltalake("delta", table)


def _nights(times: int) -> None:
    """Models that have taken some nights one by one, and one more day for them to find."""
    Path("days").mkdir()
    options = {"n_components": 6, "standardize": True, "index": "time"}
    nights = 6 * times
    for day in range(nights + 1):
        minutes = pd.date_range(
            pd.Timestamp("2026") + pd.Timedelta(days=day), periods=1440, freq="min"
        )
        table = pd.DataFrame(_rows(1440, 40, day), minutes.rename("time")).add_prefix("sensor")
        table.to_csv(f"days/{day}.csv", float_format="%.4f")
        if day == 0:
            bigpca.fit("days", "baseline.zarr", **options)
        if day < nights:
            bigpca.update(
                "days", "plant.zarr", max_outliers=0.2, baseline="baseline.zarr", **options
            )
    for interface in INTERFACES:
        shutil.copytree("plant.zarr", f"plant-{interface}.zarr")
