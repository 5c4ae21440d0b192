"""`-k auto` finds a planted rank, by the same rule on every route."""

import numpy as np
import pytest
import scipy.sparse
from command_line import invoke
from reference import assert_result, signal, svd, with_spectrum

import bigpca
from bigpca.errors import InputError
from bigpca.linalg.noise import count_above_noise


def planted(n, d, rank, weakest, seed=0):
    """Unit noise, and a signal whose weakest variance is so many times the noise's edge."""
    random = np.random.default_rng(seed)
    variances = (1 + np.sqrt(d / n)) ** 2 * weakest * np.linspace(4, 1, rank)
    return with_spectrum(n, d, variances, seed) + random.standard_normal((n, d)) + 50


@pytest.mark.parametrize("solver", ["auto", "scatter", "gram", "krylov"])
@pytest.mark.parametrize(
    ("n", "d", "rank"), [(700, 12, 3), (600, 420, 7), (40, 700, 4), (300, 300, 41)]
)
def test_the_planted_rank_is_found(n, d, rank, solver, store, out):
    rows = planted(n, d, rank, weakest=1.5).astype(np.float32)
    assert bigpca.run(store(rows), out, k="auto", solver=solver)["n_components"] == rank
    assert_result(out, rows, rank)
    assert bigpca.info(out)["auto_components"] == rank
    assert bigpca.info(out)["settings"]["n_components"] == "auto"


@pytest.mark.parametrize("seed", range(6))
def test_an_iteration_does_not_stop_short_of_a_weak_component(seed, store, out):
    rows = planted(2400, 320, 1, weakest=0.5, seed=seed) + 30 * signal(2400, 320, noise=0)
    expected = count_above_noise(values := svd(rows).values, values.sum(), (2399, 320))
    summary = bigpca.fit(store(rows, (30, 320)), out, k="auto", solver="krylov")
    assert summary["n_components"] == expected == 6


@pytest.mark.parametrize("shape", [(30, 10), (200, 200), (20, 500), (2000, 5)])
def test_noise_alone_is_seldom_kept(shape):
    kept = 0
    for seed in range(60):
        values = svd(np.random.default_rng(seed).standard_normal(shape)).values
        kept += count_above_noise(values, values.sum(), (shape[0] - 1, shape[1]))
    assert kept <= 2


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_rounding_is_no_signal_and_one_component_is_always_kept(solver):
    low_rank = with_spectrum(200, 90, [900, 4, 1], offset=3, dtype=np.float32)
    assert bigpca.PCA("auto", solver=solver).fit(low_rank).n_components_ == 3
    noise = np.random.default_rng(0).standard_normal((200, 40))
    assert bigpca.PCA("auto", solver=solver).fit(noise).n_components_ == 1


def test_sparse_rows():
    random = np.random.default_rng(0)
    rates = 0.1 + 0.4 * (np.arange(200) % 4 == random.integers(4, size=(3000, 1)))
    assert bigpca.PCA("auto").fit(scipy.sparse.csr_array(random.poisson(rates))).n_components_ == 3


def test_every_command_takes_it(store, out, model, tmp_path):
    rows = planted(900, 30, 4, weakest=3)
    days = [store(rows[:450]), store(rows[450:])]
    assert bigpca.plan(days, k="auto")["n_components"] == "auto"
    assert bigpca.update(days[:1], model, k="auto")["n_components"] == 4
    assert bigpca.update(days, model)["n_components"] == 4
    assert bigpca.load(model).get_params()["n_components"] == "auto"
    assert bigpca.PCA("auto").partial_fit(rows[:9]).partial_fit(rows[9:]).n_components_ == 4
    parts = [tmp_path / "a", tmp_path / "b"]
    bigpca.fit(days[0], parts[0], k=9)
    bigpca.fit(days[1], parts[1], k=2)
    assert bigpca.merge(*parts, tmp_path / "both", k="auto")["n_components"] == 4
    assert bigpca.transform(days, out, model=parts[0], k="auto")["n_components"] == 4
    with pytest.raises(InputError, match=r"auto.* needs more components than the 2"):
        bigpca.transform(days, tmp_path / "c", model=parts[1], k="auto")
    [marked] = [line for line in invoke("info", parts[0]).stdout.splitlines() if "-k auto" in line]
    assert marked.split()[0] == "4"
