"""Public data with known answers."""

import gzip
import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from reference import arrays, assert_result, command, summary_of, svd

import bigpca
from bigpca import GateError, InputError

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist(store, out):
    images = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    summary = summary_of("run", store(images.reshape(-1, 784)), out, "-k", 50)
    ratios = [0.29039228, 0.1775531, 0.06019222, 0.04957428, 0.03847655]
    assert summary["explained_variance_ratio"][:5] == pytest.approx(ratios, rel=1e-6)
    assert summary["mean_reconstruction_error"] == pytest.approx(784 * 776.87116, rel=1e-6)
    data = store(images.reshape(-1, 28, 28))
    for share, count in ((0.9, 84), (0.95, 187), (0.99, 459)):
        assert bigpca.fit(data, out, k=share, overwrite=True)["n_components"] == count
    assert arrays(out)["components"].shape == (459, 28, 28)


@pytest.mark.parametrize(
    "name", ["Lew", "Lottery", "Mavro", "Michelso", *(f"NumAcc{i}" for i in range(1, 5))]
)
def test_nist(name, shared, store, out):
    text = (shared / f"nist/{name}.dat").read_text()
    mean, deviation = (
        float(re.search(rf"Sample {key}.*:\s+(\S+)", text)[1]) for key in ("Mean", "Standard")
    )
    values = np.array(text.rpartition("-----")[2].split(), float)
    bigpca.fit(store(values[:, None]), out, k=1)
    assert arrays(out)["mean"][0] == pytest.approx(mean, rel=1e-14)
    assert arrays(out)["explained_variance"][0] ** 0.5 == pytest.approx(deviation, rel=1e-8)


@pytest.mark.filterwarnings("ignore:Both zarr.json")
def test_stores_from_other_implementations(shared, out):
    stores = sorted(shared.glob("zarr/zarrs/v[23]/*.zarr"))
    assert len(stores) == 13
    for path in stores:
        bigpca.run(path, out, k=1, overwrite=True)
        assert arrays(out)["explained_variance"] == pytest.approx(
            svd(np.arange(100).reshape(10, 10)).values[0]
        )
    for name in ("sharded_array_write_read", "array_write_read"):
        path = shared / f"zarr/zarrs/{name}.zarr/group/array"
        rows = zarr.open_array(path, mode="r")[...]
        bigpca.fit(path, out, k=1, overwrite=True, absent_chunks="fill", missing="mean")
        np.testing.assert_allclose(arrays(out)["mean"], np.nanmean(rows, axis=0, dtype=float))
    with pytest.raises(InputError, match=r"z5py\.zr"):
        bigpca.fit(shared / "zarr/zarr_implementations/z5py.zr/gzip", out, overwrite=True)


@pytest.mark.parametrize(
    ("words", "deviations"),
    [
        (
            ["USArrests.csv", "--standardize", "--index", "State"],
            [1.5748783, 0.9948694, 0.5971291, 0.4164494],
        ),
        (["iris.csv"], [2.0562689, 0.4926162, 0.2796596, 0.1543862]),
    ],
)
def test_tables(words, deviations, shared, out):
    summary = summary_of("run", shared / "tables" / words[0], out, "-k", 4, *words[1:])
    assert np.sqrt(summary["explained_variance"]) == pytest.approx(deviations, rel=1e-6)
    result = xr.open_zarr(out)
    assert summary["label_columns"] == ["Species"] or result.State[0] == "Alabama"


def test_indian_pines(shared, out):
    path = shared / "hyperspectral/Indian_pines_corrected.npy"
    summary = summary_of("run", path, out, "-k", 3, "--sample-dims", 0, "--sample-dims", 1)
    assert summary["explained_variance_ratio"] == pytest.approx(
        [0.68493799, 0.23531371, 0.01496355], rel=1e-6
    )
    assert arrays(out)["scores"].shape == (145, 145, 3)
    assert_result(out, np.load(path).reshape(-1, 200), 3)


@pytest.mark.filterwarnings("ignore")  # anndata's, about the age of the file
def test_single_cells(shared, out):
    path = shared / "single_cell/10x_pbmc68k_reduced.h5ad"
    summary = summary_of("run", path, out, "-k", 3)
    assert summary["explained_variance"] == pytest.approx(
        [40.35119863, 26.19698204, 18.6041109], rel=1e-6
    )
    cells = anndata.read_h5ad(path)
    assert list(arrays(out)["sample"]) == list(cells.obs_names)
    assert list(arrays(out)["feature"]) == list(cells.var_names)
    zipped = shared / "single_cell/10x_pbmc68k_reduced.zarr.zip"
    counts = bigpca.run(
        zipped, out, k=3, variable="layers/counts", normalize_total=1e4, log1p=True, overwrite=True
    )
    assert counts["n_samples"] == 700


def test_climate_files(shared, out, tmp_path):
    path = shared / "climate/ocean_atlas_subset.nc"
    command("run", path, out, "-k", 3, "--variable", "TEMP", "--feature-weights", "coslat")
    cube = xr.open_dataset(path, decode_times=False, engine="scipy").TEMP.load()
    latitude = next(cube[d] for d in cube.dims if cube[d].attrs.get("units") == "degrees_north")
    rows = (
        cube.astype(float) * np.sqrt(np.cos(np.deg2rad(latitude.astype(float))))
    ).values.reshape(len(cube), -1)
    result = xr.open_zarr(out, decode_times=False)
    np.testing.assert_allclose(
        result.explained_variance, svd(rows[:, ~np.isnan(rows[0])]).values[:3], rtol=1e-6
    )
    assert result.components.dims == ("component", *cube.dims[1:])
    xr.testing.assert_equal(result["mean"].isnull(), cube[0].drop_vars(cube.dims[0]).isnull())
    path = shared / "climate/coads_climatology.cdf"
    assert (
        "--missing"
        in command("run", path, tmp_path / "sst.zarr", "--variable", "SST", code=2).stderr
    )
    for missing, masked in (("drop-columns", 5641 + 3149), ("mean", 5641)):
        summary = bigpca.run(path, out, k=2, variable="SST", missing=missing, overwrite=True)
        assert summary["masked_columns"] == masked


def plant(shared, name):
    return np.loadtxt(shared / f"tennessee_eastman/{name}.dat")


def test_tennessee_eastman_missed_detections(shared, store, out, tmp_path):
    model = tmp_path / "model.zarr"
    bigpca.fit(store(plant(shared, "d00").T), model, k=11, standardize=True)
    bigpca.calibrate(store(plant(shared, "d00_te")), model)
    published = pd.read_csv(shared / "tennessee_eastman/published_missed_detection.csv")
    assert len(published) == 21
    for fault, t2, q in published.itertuples(index=False):
        limits = bigpca.transform(
            store(plant(shared, f"d{fault:02}_te")[160:]), out, model=model, overwrite=True
        )
        found = arrays(out)
        assert np.mean(found["t2"] <= limits["t2_limit"]) == pytest.approx(t2, abs=0.03)
        assert np.mean(found["reconstruction_error"] <= limits["q_limit"]) == pytest.approx(
            q, abs=0.03
        )


def test_a_gated_update_alerts_on_five_faulty_nights_of_five(shared, store, out):
    data = store(plant(shared, "d00").T)
    bigpca.update(data, out, k=11, standardize=True, max_outliers=0.5)
    fault = plant(shared, "d04_te")
    zarr.open_array(data).append(fault[:160])
    assert bigpca.update(data, out)["updated"]
    for night in np.split(fault[160:], 5):
        zarr.open_array(data).append(night)
        with pytest.raises(GateError) as caught:
            bigpca.update(data, out)
        assert caught.value.summary["outlier_fraction"] > 0.9
    assert bigpca.info(out)["n_samples"] == 660
