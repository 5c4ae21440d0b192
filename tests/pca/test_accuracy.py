"""Every route, held to a float64 SVD."""

import numpy as np
import pytest
import scipy.sparse
import zarr
from reference import arrays, assert_exact, assert_result, signal, svd, tolerance, with_spectrum

import bigpca
from bigpca.engine.planning import sizes
from bigpca.errors import AccuracyError
from bigpca.linalg import krylov
from bigpca.pca import eigenproblem


def counts(n, d, dtype):
    random = np.random.default_rng(1)
    rates = random.gamma(0.3, 0.5, (4, d))[random.integers(4, size=n)]
    return scipy.sparse.csr_array(random.poisson(rates).astype(dtype))


GRID = {
    "tall": lambda t: (signal(600, 60, dtype=t), 6),
    "wide": lambda t: (signal(50, 700, dtype=t), 8),
    "all of wide": lambda t: (signal(20, 90, dtype=t), 20),
    "rank-deficient": lambda t: (with_spectrum(200, 120, [9, 4, 1], dtype=t), 7),
    "repeated": lambda t: (with_spectrum(300, 150, [5] * 6 + [2] * 5 + [0.1] * 60, dtype=t), 11),
    "flat": lambda t: (np.random.default_rng(0).random((300, 260)).astype(t), 5),
    "large offset": lambda t: (
        with_spectrum(300, 100, 0.8 ** np.arange(90), offset=1e4, dtype=t),
        9,
    ),
    "steep": lambda t: (with_spectrum(300, 140, np.logspace(0, -16, 33), dtype=t), 25),
    "huge": lambda t: (signal(300, 80, dtype=t) * t(1e25), 4),
    "tiny": lambda t: (signal(300, 80, dtype=t) * t(1e-25), 4),
    "cut in the signal": lambda t: (signal(480, 150, dtype=t), 4),
    "one discarded": lambda t: (with_spectrum(900, 3, [3, 2, 1], dtype=t), 2),
    "sparse": lambda t: (counts(400, 200, t), 5),
}


@pytest.fixture
def eager_float32(monkeypatch):
    monkeypatch.setattr(eigenproblem, "FLOAT32_FROM_FLOPS", 0)


@pytest.mark.usefixtures("eager_float32")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
@pytest.mark.parametrize("case", GRID)
def test_every_route_matches_the_svd(case, solver, dtype, store, out):
    rows, k = GRID[case](dtype)
    summary = bigpca.run(rows if case == "sparse" else store(rows), out, k=k, solver=solver)
    found, reference = arrays(out), svd(rows)
    assert summary["solver"] == solver
    assert_exact(found["explained_variance"], found["components"], reference, tolerance(dtype))
    assert summary["total_variance"] == pytest.approx(reference.values.sum(), rel=tolerance(dtype))
    errors, sizes = reference.errors(k), (reference.centred**2).sum(axis=1)
    promised = errors >= 1e-8 * sizes
    limit = 1e-4 if dtype == np.float32 else 1e-9
    np.testing.assert_allclose(
        found["reconstruction_error"][promised], errors[promised], rtol=limit
    )
    assert (found["reconstruction_error"] >= 0).all()
    assert (found["reconstruction_error"][~promised] <= 2e-8 * sizes[~promised]).all()


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_masks_weights_scaling_and_fractions_work_on_every_route(solver, store, out):
    random = np.random.default_rng(0)
    rows = signal(160, 90, rank=30) * random.uniform(1, 50, 90)
    repeats, weights = random.integers(0, 4, 160), random.uniform(0.5, 2, 90)
    holed = rows.copy()
    holed[:, [3, 40]], holed[17], repeats[17] = np.nan, np.nan, 0
    options = {"standardize": True, "sample_weights": repeats, "feature_weights": weights}
    summary = bigpca.run(store(holed), out, k=0.9, solver=solver, **options)
    kept = np.delete(np.arange(90), [3, 40])
    standard = svd(np.repeat(rows, repeats, axis=0)[:, kept], standardize=True).centred
    reference, found = svd(standard * np.sqrt(weights[kept])), arrays(out)
    k = np.searchsorted(np.cumsum(reference.values) / reference.values.sum(), 0.9) + 1
    assert summary["n_components"] == k
    assert_exact(found["explained_variance"], found["components"][:, kept], reference, 1e-9)
    errors = np.repeat(found["reconstruction_error"], repeats)
    np.testing.assert_allclose(errors, reference.errors(k), rtol=1e-9)
    assert summary["total_reconstruction_error"] == pytest.approx(errors.sum())
    assert np.flatnonzero(np.isnan(found["reconstruction_error"])).tolist() == [17]


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
@pytest.mark.parametrize("ddof", [0, 1])
def test_no_center(solver, ddof, store, out):
    rows = signal(120, 40) + 1e3
    bigpca.run(store(rows), out, k=4, no_center=True, ddof=ddof, solver=solver)
    assert_result(out, rows, 4, center=False, ddof=ddof)
    assert not arrays(out)["mean"].any()


@pytest.mark.parametrize("solver", ["scatter", "krylov"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_sparse_kernels(solver, dtype, monkeypatch, out):
    monkeypatch.setattr(sizes, "NUMBA_FROM_FLOPS", 0)
    rows = counts(5000, 150, dtype).toarray()
    rows[:, 7] += 1e4  # a full column far from 0
    repeats = np.random.default_rng(0).integers(1, 3, len(rows))
    bigpca.run(
        scipy.sparse.csr_array(rows),
        out,
        k=3,
        solver=solver,
        standardize=True,
        sample_weights=repeats,
    )
    reference, found = svd(np.repeat(rows, repeats, axis=0), standardize=True), arrays(out)
    assert_exact(found["explained_variance"], found["components"], reference, tolerance(dtype))
    errors = np.repeat(found["reconstruction_error"], repeats)
    np.testing.assert_allclose(
        errors, reference.errors(3), rtol=1e-4 if dtype == np.float32 else 1e-9
    )


def large(kind, n=60_000, d=96):
    random = np.random.default_rng(0)
    rows = signal(n, d, rank=12, dtype=np.float32)
    if kind == "few values":  # these round the same way every time
        return np.where(rows > rows.mean(axis=0) + 1, np.float32(0.7), np.float32(0.1))
    if kind == "trend":
        return rows + np.linspace(0, 3e4, n, dtype=np.float32)[:, None]
    if kind == "late spike":
        rows[-77] = 1e7 * random.standard_normal(d)
    if kind == "late overflow":
        rows[n // 2 :] *= np.float32(1e22)
    if kind == "misleading start":  # the probe sees only noise
        rows[3000:] = with_spectrum(n - 3000, d, np.logspace(8, -2, 12), dtype=np.float32)
    if kind == "low noise":
        return signal(n, d, rank=10, dtype=np.float32, noise=1e-3)
    return rows


@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "few values",
        "trend",
        "late spike",
        "late overflow",
        "misleading start",
        "low noise",
    ],
)
def test_float32_arithmetic_never_costs_accuracy(kind, store, out):
    rows = large(kind)
    summary = bigpca.run(store(rows), out, k=10)
    found, reference = arrays(out), svd(rows)
    assert_exact(found["explained_variance"], found["components"], reference, 1e-6)
    errors = reference.errors(10)
    promised = errors > 1e-8 * (reference.centred**2).sum(axis=1)
    np.testing.assert_allclose(found["reconstruction_error"][promised], errors[promised], rtol=1e-4)
    assert summary["passes"] <= (2 if kind == "plain" else 3)


def test_standardized_float32_data_that_needs_a_second_pass(store, out):
    rows = large("misleading start")
    rows[:, 5] = 0.1
    bigpca.fit(store(rows), out, k=10, standardize=True)
    found = arrays(out)
    assert_exact(
        found["explained_variance"], found["components"], svd(rows, standardize=True), 1e-6
    )
    assert found["scale"][5] == 1


def test_ordinary_data_is_fitted_in_one_float32_pass(store, out):
    rows = large("plain")
    summary = bigpca.fit(store(rows), out, k=4)
    assert (summary["passes"], summary["rows_read"]) == (1, len(rows))
    assert bigpca.load(out)._fitted.ledger.segments[0].moments.is_float32
    bigpca.fit(store(rows), out, k=4, precision="float64", overwrite=True)
    assert not bigpca.load(out)._fitted.ledger.segments[0].moments.is_float32


def test_many_features_go_by_panels_and_an_iterative_eigensolve():
    rows = signal(1500, 1100, rank=12, dtype=np.float32)
    pca = bigpca.PCA(8, solver="scatter").fit(rows)
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-6)


def test_the_iterative_eigensolve_keeps_repeated_eigenvalues():
    rows = with_spectrum(700, 600, [3] * 12 + [1] * 3 + [0.01] * 300)
    np.testing.assert_allclose(
        bigpca.PCA(15, solver="scatter").fit(rows).explained_variance_, [3] * 12 + [1] * 3
    )


def test_integers_beyond_float64_keep_their_digits():
    small = np.random.default_rng(0).integers(-50, 50, (200, 4))
    pca = bigpca.PCA(2).fit(small + 1_700_000_000_000_000_001)
    assert_exact(pca.explained_variance_, pca.components_, svd(small), 1e-9)
    errors = pca.reconstruction_error(small + 1_700_000_000_000_000_001)
    np.testing.assert_allclose(errors, svd(small).errors(2), rtol=1e-9)


def test_a_krylov_solver_that_stalls_says_so(monkeypatch):
    monkeypatch.setattr(krylov, "PATIENCE", 1)
    monkeypatch.setattr(krylov, "DEEPEST_BASIS", 2)
    with pytest.raises(AccuracyError, match="stalled"):
        bigpca.PCA(5, solver="krylov").fit(np.random.default_rng(0).random((900, 800)))


def test_the_three_identities():
    rows = signal(300, 12)
    pca = bigpca.PCA(3, ddof=0).fit(rows)
    scores, errors = pca.transform(rows), pca.reconstruction_error(rows)
    rebuilt = pca.inverse_transform(scores)
    assert errors.mean() == pytest.approx(svd(rows, ddof=0).values[3:].sum(), rel=1e-9)
    np.testing.assert_allclose(
        np.linalg.norm(rebuilt - pca.mean_, axis=1), np.linalg.norm(scores, axis=1)
    )
    np.testing.assert_allclose((rows - rebuilt) @ pca.components_.T, 0, atol=1e-12)


@pytest.mark.usefixtures("eager_float32", "small_tasks")
def test_tasks_that_choose_their_own_precision(monkeypatch, store, out, model):
    monkeypatch.setattr(eigenproblem, "HUGE_CHUNK_BYTES", 0)
    rows = signal(9000, 40, dtype=np.float32, noise=1)
    rows[:300] = rows[0]  # tells the first task nothing, so that it alone takes float64
    bigpca.run(store(rows, (1000, 40)), out, k=2)
    assert_result(out, rows, 2)
    assert zarr.open_array(f"{out}/moments/vectors_0")[2].any()  # the bias of float32
    rows[3001, 5] = np.nan
    with pytest.raises(bigpca.InputError, match="row 3001, column 5"):
        bigpca.fit(store(rows, (1000, 40)), model, k=2, threads=1)
