"""Sampled starts, kept products and reading by columns save passes, and cost no accuracy."""

import numpy as np
import pytest
import scipy.sparse
import zarr
from reference import arrays, assert_exact, assert_result, signal, svd, tolerance

import bigpca
from bigpca.engine.planning import routes
from bigpca.errors import InputError
from bigpca.pca import plan
from bigpca.pca.solvers import gram, transposition

N, D = 2400, 260  # just enough for a sampled start


def harmonic(n, d, random, power=1.0):
    rotation = np.linalg.qr(random.standard_normal((min(n, d),) * 2))[0]
    deviations = np.arange(1, min(n, d) + 1) ** (-power / 2)
    rows = random.standard_normal((max(n, d), min(n, d))) * deviations @ rotation
    return rows if n >= d else rows.T.copy()


def classes_in_order(n, d, random):
    return np.repeat(3 * random.standard_normal((12, d)), n // 12 + 1, axis=0)[:n] * (
        random.uniform(0.1, 0.3) + np.arange(d) % 2
    ) + random.standard_normal((n, d))


def with_rare_spikes(n, d, random):
    """Eigenvectors that live in one row each, and in columns that are otherwise constant."""
    rows = signal(n, d, rank=8, noise=0.3)
    rows[:, :2] = 7
    rows[3, 0] += 2.7 * np.sqrt(n)
    rows[n - 2, 1] += 6 * np.sqrt(n)
    return rows


def heavy_tailed(n, d, random):
    return signal(n, d, noise=0.4) * random.standard_t(3, (n, 1))


SPECTRA = {
    "gap": lambda n, d, random: signal(n, d, rank=12, noise=0.3),
    "little noise": lambda n, d, random: signal(n, d, rank=4, noise=1e-3),
    "1/i": harmonic,
    "1/i³": lambda n, d, random: harmonic(n, d, random, power=3),
    "sorted": classes_in_order,
    "spikes": with_rare_spikes,
    "heavy tails": heavy_tailed,
    "low rank": lambda n, d, random: (
        random.integers(-3, 4, (n, 3)) @ random.integers(-3, 4, (3, d))
    ),
}


@pytest.fixture
def iterating_gram(monkeypatch):
    """Makes the Gram matrix seem dear, as it is with thousands of rows."""
    monkeypatch.setattr(type(gram.SCATTER), "seconds", lambda *_: 1e3)
    monkeypatch.setattr(transposition, "PANEL_BYTES", 0)
    monkeypatch.setattr(transposition, "NARROWEST_PANEL", 40)


def assert_promise(out, rows, k, **settings):
    found, reference, limit = arrays(out), svd(rows, **settings), tolerance(rows.dtype)
    assert_exact(found["explained_variance"], found["components"], reference, limit)
    errors, sizes = reference.errors(k), (reference.centred**2).sum(axis=1)
    promised = errors >= 1e-8 * sizes
    row_limit = 1e-4 if limit > 1e-9 else 1e-9
    np.testing.assert_allclose(
        found["reconstruction_error"][promised], errors[promised], rtol=row_limit
    )
    scores = reference.centred @ found["components"].T
    assert (np.abs(found["scores"] - scores) <= 5 * limit * np.sqrt(sizes)[:, None]).all()


def random_case(seed, store, out):
    random = np.random.default_rng(seed)
    spectrum = list(SPECTRA)[seed % len(SPECTRA)]
    is_wide, dtype = seed // len(SPECTRA) % 2, random.choice([np.float32, np.float32, np.float64])
    n, d = (D, N) if is_wide else (N, D)
    rows = SPECTRA[spectrum](n, d, random) * 10.0 ** random.integers(-3, 4)
    settings = {"standardize": random.random() < 0.3, "center": random.random() < 0.85}
    if settings["center"]:
        rows = rows + random.choice([0, 1, 300]) * rows.std() * random.random(d)
    rows, k = rows.astype(dtype), int(random.integers(1, 8))
    chunks = (n, 40) if is_wide and random.random() < 0.5 else (int(random.integers(10, 90)), d)
    summary = bigpca.run(
        store(rows, chunks),
        out,
        k=k,
        solver="gram" if is_wide else "krylov",
        standardize=settings["standardize"],
        no_center=not settings["center"],
    )
    assert_promise(out, rows, k, **settings)
    return spectrum, summary


@pytest.mark.usefixtures("iterating_gram")
@pytest.mark.parametrize("seed", range(32))
def test_random_inputs_keep_the_promise(seed, store, out):
    random_case(seed, store, out)


@pytest.mark.parametrize("spectrum", ["gap", "1/i", "sorted"])
def test_a_sample_and_kept_products_save_passes(spectrum, store, out, model, monkeypatch):
    rows = SPECTRA[spectrum](N, D, np.random.default_rng(0)).astype(np.float32)
    data, options = store(rows, (30, D)), {"k": 3, "solver": "krylov"}
    summary = bigpca.run(data, out, **options)
    assert bigpca.plan(data, **options)["passes"] <= summary["passes"]
    assert_promise(out, rows, 3)
    monkeypatch.setattr(routes, "START_SHARE", 0)
    monkeypatch.setattr(routes, "KEPT_BYTES", 0)
    assert summary["passes"] <= bigpca.run(data, model, **options)["passes"] - 2


@pytest.mark.usefixtures("iterating_gram")
@pytest.mark.parametrize("fraction", [0.3, 0.8])
@pytest.mark.parametrize(("shape", "solver"), [((N, D), "krylov"), ((D, N), "gram")])
def test_a_fraction_of_the_variance(fraction, shape, solver, store, out):
    rows = harmonic(*shape, np.random.default_rng(0)).astype(np.float32)
    values = svd(rows).values
    k = np.searchsorted(np.cumsum(values) / values.sum(), fraction) + 1
    summary = bigpca.run(store(rows, (30, shape[1])), out, k=fraction, solver=solver)
    assert summary["n_components"] == k
    assert_promise(out, rows, k)


@pytest.mark.parametrize("share", [1.001, 1.02, 1.5, 100])
def test_an_eigenvector_that_the_sample_lacks_is_found(share, store, out):
    rows = signal(N, D, rank=8, noise=0.05)
    rows[:, 0] = 0
    rows[0] = rows[1:].mean(axis=0)  # so that the spike is uncorrelated with all else
    rows[0, 0] = np.sqrt(share * svd(rows).values[3] * N)
    rows = rows.astype(np.float32)
    bigpca.fit(store(rows, (30, D)), out, k=4, solver="krylov")
    np.testing.assert_allclose(arrays(out)["explained_variance"], svd(rows).values[:4], rtol=1e-6)


def test_kept_products_give_the_outputs_of_transform(tmp_path, out):
    pandas = pytest.importorskip("pandas")
    random = np.random.default_rng(0)
    rows = signal(N, D, rank=9, noise=1, dtype=np.float32)
    rows[7], rows[900, 5], rows[:, 11] = np.nan, np.nan, np.nan
    table = pandas.DataFrame(rows).add_prefix("x")
    table["name"], table["w"] = [f"row {i}" for i in range(N)], random.integers(0, 3, N)
    table.to_parquet(data := tmp_path / "data.parquet", row_group_size=50)
    options = {"index": "name", "sample_weights": "w"}
    ran = bigpca.run(data, out, k=5, solver="krylov", whiten=True, missing="drop-rows", **options)
    fitted = bigpca.fit(
        data, tmp_path / "m", k=5, solver="krylov", whiten=True, missing="drop-rows", **options
    )
    assert ran["passes"] == fitted["passes"]
    again = bigpca.transform(data, tmp_path / "again", model=out)
    assert [ran["n_outliers"], ran["skipped_rows"]] == [again["n_outliers"], 2]
    found, expected = arrays(out), arrays(tmp_path / "again")
    total = np.nansum(table["w"] * expected["reconstruction_error"])
    assert ran["total_reconstruction_error"] == pytest.approx(total, rel=1e-5)
    assert found.keys() == expected.keys()
    np.testing.assert_array_equal(found["name"], table["name"])
    np.testing.assert_array_equal(found["outlier"], expected["outlier"])
    for name in ("scores", "reconstruction_error", "t2"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4)


def test_rows_whose_errors_would_cancel_are_read_again(store, out):
    rows = signal(N, D, rank=4, noise=0.5, dtype=np.float32)
    reference = svd(rows)
    rows[[5, 1700]] = reference.mean + 20 * reference.vectors[:2] + 1e-2 * rows[[6, 7]]
    summary = bigpca.run(store(rows, (30, D)), out, k=4, solver="krylov")
    assert summary["rows_read"] < (summary["passes"] + 0.2) * N
    assert_promise(out, rows, 4)


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows_start_from_a_sample_too(standardize, out):
    random = np.random.default_rng(1)
    rates = random.gamma(0.3, 0.5, (6, D))[random.integers(6, size=N)]
    rows = random.poisson(rates).astype(np.float32)
    summary = bigpca.run(
        scipy.sparse.csr_array(rows), out, k=5, solver="krylov", standardize=standardize
    )
    assert summary["rows_read"] % N
    assert_promise(out, rows, 5, standardize=standardize)


def test_a_bad_cell_in_the_sample_does_not_hide_an_earlier_one(store, out):
    rows = signal(N, D)
    rows[2:, 9] = np.nan
    with pytest.raises(InputError, match="row 2, column 9"):
        bigpca.run(store(rows, (30, D)), out, k=3, solver="krylov")


def test_run_takes_the_cheapest_route_and_fit_keeps_its_moments(tmp_path):
    def planned(n, d, k):
        shape = {"shape": (n, d), "chunks": (2048, d), "dtype": "f4", "overwrite": True}
        zarr.create_array(tmp_path / "x.zarr", **shape)
        return bigpca.plan(tmp_path / "x.zarr", k=k, memory="8GB")["solver"]

    assert planned(100_000, 4096, 32) == "krylov"
    assert planned(100_000, 4096, 1000) == "scatter"
    assert planned(5000, 4096, 32) == "scatter"
    assert planned(1_000_000, 512, 32) == "scatter"


@pytest.fixture
def tempting_krylov(monkeypatch):
    monkeypatch.setattr(plan, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(plan, "WORTHWHILE_SHARE", -100)
    monkeypatch.setattr(plan, "_job_seconds", lambda solver, _: SECONDS[solver.name])


SECONDS = {"krylov": 0.01, "scatter": 0.1, "gram": 1e3}


@pytest.mark.usefixtures("tempting_krylov")
def test_only_run_gives_up_its_moments(store, out, model):
    rows = signal(N, D, dtype=np.float32)
    data = store(rows, (30, D))
    assert bigpca.run(data, out, k=3)["solver"] == "krylov"
    assert bigpca.fit(data, model, k=3)["solver"] == "scatter"
    assert bigpca.PCA(3).fit(data).partial_fit(rows).n_samples_ == 2 * N


@pytest.mark.usefixtures("tempting_krylov")
def test_a_flat_spectrum_goes_back_to_the_scatter_matrix(store, out):
    rows = np.random.default_rng(0).standard_normal((N, D), np.float32)
    summary = bigpca.run(store(rows, (30, D)), out, k=3)
    assert summary["solver"] == "scatter"
    assert "too flat" in summary["solver_reason"]
    assert summary["passes"] <= 4
    assert_promise(out, rows, 3)


def test_the_gram_route_scores_its_rows_without_reading_them_again(store, out):
    rows = signal(60, 900, noise=0.5)
    assert bigpca.run(store(rows), out, k=4, solver="gram")["rows_read"] == 60
    assert_result(out, rows, 4)


@pytest.mark.parametrize("layout", ["columns", "tiles", "cube", "npy", "two stores"])
def test_a_layout_that_gives_columns_needs_no_scratch(layout, store, out, tmp_path):
    rows = signal(130, 20000 if layout == "npy" else 1200, noise=0.5, dtype=np.float32)
    holed = rows.copy()
    holed[:, 100:450] = np.nan
    np.save(tmp_path / "x.npy", holed)
    data = {
        "columns": lambda: store(holed, (130, 70)),
        "tiles": lambda: store(holed, (50, 100)),
        "cube": lambda: store(holed.reshape(130, 40, 30), (130, 3, 7)),
        "npy": lambda: tmp_path / "x.npy",
        "two stores": lambda: [store(holed[:64], (64, 50)), store(holed[64:], (66, 50))],
    }[layout]()
    (no_folder := tmp_path / "a file").touch()
    excluded = [] if layout == "cube" else [3, 900]
    options = {"k": 4, "solver": "gram", "exclude": excluded or None, "standardize": True}
    assert bigpca.plan(data, **options)["scratch_bytes"] == 0
    summary = bigpca.run(data, out, scratch=no_folder, **options)
    assert summary["masked_columns"] == 350
    found, kept = arrays(out), np.delete(np.arange(rows.shape[1]), [*excluded, *range(100, 450)])
    reference = svd(rows[:, kept], standardize=True)
    components = found["components"].reshape(4, -1)
    components = components[:, ~np.isnan(components[0])]
    assert_exact(found["explained_variance"], components, reference, 1e-6)
    np.testing.assert_allclose(found["reconstruction_error"], reference.errors(4), rtol=1e-4)


def test_columns_and_rows_give_the_same_limits_and_ledger(store, out, model):
    rows = signal(130, 1200, noise=0.5)
    by_columns = bigpca.fit(store(rows, (130, 70)), out, k=4, solver="gram")
    by_rows = bigpca.fit(store(rows, (10, 1200)), model, k=4, solver="gram")
    for limit in ("q_limit", "t2_limit"):
        assert by_columns[limit] == pytest.approx(by_rows[limit], rel=1e-6)


def test_missing_values_send_a_column_layout_back_to_rows(store, out):
    rows = signal(130, 1200, noise=0.5)
    holed = rows.copy()
    holed[5, 800] = np.nan
    data = store(holed, (130, 70))
    with pytest.raises(InputError, match="row 5, column 800"):
        bigpca.run(data, out, k=4, solver="gram")
    assert bigpca.run(data, out, k=4, solver="gram", missing="drop-rows")["skipped_rows"] == 1
    expected = svd(np.delete(rows, 5, axis=0)).values[:4]
    np.testing.assert_allclose(arrays(out)["explained_variance"], expected, rtol=1e-9)
