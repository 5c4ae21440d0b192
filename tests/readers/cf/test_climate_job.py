"""The whole climate job, from files to rotated EOFs and later fields, against xeofs."""

import pickle
import warnings

import distributed
import numpy as np
import pytest
import xarray as xr
from command_line import invoke
from cubes import saved
from reference import signal

import bigpca

xeofs = pytest.importorskip("xeofs")

STEPS = "-k 10 --select latitude=-60:60 --remove month --remove trend --feature-weights coslat"
N_FITTED = 72  # months; twelve more come later


@pytest.fixture(scope="module")
def field():
    """The globe, with a seasonal cycle, a trend and some land."""
    times = xr.date_range("2000", periods=84, freq="MS", calendar="noleap", use_cftime=True)
    coords = {
        "time": times,
        "latitude": np.arange(90.0, -91, -15),
        "longitude": np.arange(0.0, 360, 60),
    }
    values = signal(84, 13 * 6, rank=12).reshape(84, 13, 6)
    climate = 8 * np.sin(times.month) + np.arange(84) / 10
    values += 280 + climate[:, None, None] * np.random.default_rng(1).normal(size=(13, 6))
    values[:, 4:6, 1] = np.nan
    return xr.DataArray(values, coords, list(coords), "t2m", {"units": "K"})


@pytest.fixture(scope="module")
def files(field, tmp_path_factory):
    """A glob of the fitted years, and the later one with its grid in other conventions."""
    folder = tmp_path_factory.mktemp("climate")
    saved(folder / "era5", field[:30], field[30:N_FITTED])
    later = field[N_FITTED:].assign_coords(longitude=(field.longitude + 180) % 360 - 180)
    later.sortby(["latitude", "longitude"]).to_netcdf(folder / "later.nc")
    return folder / "era5" / "*.nc", folder / "later.nc"


@pytest.fixture(scope="module")
def anomalies(field):
    """Of all the years, from the cycle and trend of the fitted ones."""
    region, times = field.sel(latitude=slice(60, -60)), field.indexes["time"]
    design = np.column_stack([times.month[:, None] == np.arange(1, 13), (times - times[0]).days])
    weights = design @ np.linalg.pinv(design[:N_FITTED])
    return region - np.tensordot(weights, region.values[:N_FITTED], 1)


@pytest.fixture(scope="module")
def expected(anomalies):
    with warnings.catch_warnings(action="ignore"):
        eof = xeofs.single.EOF(n_modes=10, solver="full", use_coslat=True)
        rotated = xeofs.single.EOFRotator(n_modes=10).fit(eof.fit(anomalies[:N_FITTED], "time"))
        return {
            "components": rotated.components().reindex_like(anomalies).transpose("mode", ...),
            "scores": rotated.scores().transpose("time", "mode"),
            "explained_variance": rotated.explained_variance(),
            "explained_variance_ratio": rotated.explained_variance_ratio(),
            "later": rotated.transform(anomalies[N_FITTED:]).transpose("time", "mode"),
        }


def assert_as_xeofs(fitted, later, expected):
    for name, values in expected.items():
        found = later.scores if name == "later" else fitted[name]
        tolerance = 1e-6 * float(abs(values).max())  # what an iterative solver is held to
        np.testing.assert_allclose(found, values, rtol=0, atol=tolerance, err_msg=name)


def by_commands(files, folder, solver, *words):
    """The rotated exports of the fit and of the later year."""
    model, later = folder / "eofs.zarr", folder / "later.zarr"
    invoke("run", files[0], model, *STEPS.split(), "--solver", solver, *words)
    invoke("transform", files[1], later, "--model", model, *words)
    for result in (model, later):
        invoke("export", result, result.with_suffix(".nc"), "--rotate", "varimax")
    return [xr.load_dataset(result.with_suffix(".nc")) for result in (model, later)]


@pytest.mark.filterwarnings("ignore:Degrees of freedom")  # the oracle's, on land
@pytest.mark.parametrize("solver", ["scatter", "krylov", "gram"])
def test_by_the_commands(solver, files, anomalies, expected, tmp_path):
    fitted, later = by_commands(files, tmp_path, solver)
    assert_as_xeofs(fitted, later, expected)
    correlation = xr.corr(fitted.scores, anomalies[:N_FITTED], "time")
    np.testing.assert_allclose(fitted.correlation, correlation, atol=1e-6)
    assert fitted.time.equals(anomalies.time[:N_FITTED]) and fitted.patterns.units == "K"


def test_on_a_cluster(files, expected, tmp_path):
    local = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with (
        warnings.catch_warnings(action="ignore"),
        distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **local) as cluster,
    ):
        found = by_commands(files, tmp_path, "auto", "--scheduler", cluster.scheduler_address)
    assert_as_xeofs(*found, expected)


def test_by_the_estimator(files, expected):
    pca = bigpca.PCA(
        10, select="latitude=-60:60", remove=["month", "trend"], feature_weights="coslat"
    )
    pca = pickle.loads(pickle.dumps(pca.fit(files[0])))
    assert_as_xeofs(*(pca.to_xarray(data, "varimax") for data in files), expected)
    with pytest.raises(bigpca.InputError, match="what was removed, the scores need"):
        pca.inverse_transform(pca.transform(files[1]))


def test_a_model_of_one_season_says_how_to_score_a_whole_year(files, model, out):
    bigpca.run(files[0], model, n_components=2, select="month=12:2", remove="month")
    assert "--select" in invoke("transform", files[1], out, "--model", model, code=2).output
    invoke("transform", files[1], out, "--model", model, "--select", "month=12:2")
    scores = bigpca.open_result(out).scores.dropna("time")
    assert scores.time.dt.month.values.tolist() == [1, 2, 12]
