"""`partial_fit` sums its batches, and solves when the model is wanted."""

import cProfile
import pickle
import pstats
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from reference import assert_exact, signal, svd
from sklearn.base import clone

import bigpca
from bigpca import PCA, InputError


def grown(batches, k=3, **options):
    pca = PCA(k, **options)
    for batch in batches:
        pca.partial_fit(batch)
    return pca


def calls(function, name):
    profile = cProfile.Profile()
    profile.runcall(function)
    return sum(found[0] for key, found in pstats.Stats(profile).stats.items() if key[2] == name)


def test_many_small_batches_take_one_pass_and_one_solve():
    batches = np.split(signal(1500, 12), 30)
    assert calls(lambda: grown(batches), "add_rows") == 0
    for name, count in (("add_rows", 1), ("measure_rows", 1), ("set_limits", 0)):
        assert calls(lambda: grown(batches).transform(batches[0]), name) == count


def test_batches_of_every_kind_give_the_model_and_limits_of_one_fit():
    rows = signal(1200, 8)
    batches = np.split(rows, 12)
    batches[4], batches[7] = scipy.sparse.csr_array(batches[4]), batches[7].tolist()
    pca, whole = grown(batches), PCA(3).fit(rows)
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)
    np.testing.assert_allclose(pca.components_, whole.components_, atol=1e-9)
    assert (pca.q_limit_, pca.t2_limit_) == pytest.approx((whole.q_limit_, whole.t2_limit_))


def test_a_buffer_may_be_reused_and_the_model_read_between_batches():
    rows, buffer, pca = signal(600, 8), np.empty((50, 8)), PCA(3)
    for number, batch in enumerate(np.split(rows, 12), 1):
        buffer[:] = batch
        pca.partial_fit(buffer)
        if number % 5 == 0:
            assert pca.n_samples_seen_ == 50 * number
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN at row 7"), (np.inf, "infinity at row 7"), (1e200, "large")],
)
def test_a_bad_batch_is_refused_by_its_own_call_and_changes_nothing(value, message):
    batches = np.split(signal(200, 6), 4)
    pca, bad = grown(batches[:3]), batches[3].copy()
    bad[7, 2] = value
    with pytest.raises(InputError, match=message):
        pca.partial_fit(bad)
    with pytest.raises(InputError, match="5 features"):
        pca.partial_fit(bad[:, :5])
    assert pca.partial_fit(batches[3]).n_samples_seen_ == 200


def test_parameters_are_checked_by_the_call_that_first_has_them():
    batches = np.split(signal(200, 6), 4)
    with pytest.raises(InputError, match="out of range"):
        PCA(7).partial_fit(batches[0])
    pca = grown(batches[:2])
    assert pca.set_params(n_components=5).partial_fit(batches[2]).n_components_ == 5
    with pytest.raises(InputError, match="conflicts"):
        pca.set_params(standardize=True).partial_fit(batches[3])


def test_an_unsolved_model_is_pickled_saved_and_cloned_without_its_rows(out):
    rows = signal(600, 8)
    pickled = pickle.dumps(grown(np.split(rows[:400], 8)))
    assert not any(row.tobytes() in pickled for row in rows)
    grown(np.split(rows[:400], 8)).save(out)
    for pca in (pickle.loads(pickled), bigpca.load(out)):
        pca.partial_fit(rows[400:500]).partial_fit(rows[500:])
        assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)
    assert not hasattr(clone(grown([rows])), "components_")


def test_memory_does_not_grow_with_the_number_of_batches():
    random, pca = np.random.default_rng(0), PCA(2)
    pca.partial_fit(random.normal(size=(40, 4)))
    tracemalloc.start()
    try:
        for _ in range(6000):
            pca.partial_fit(random.normal(size=(40, 4)))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 6000 * 40 * 4 * 8 / 2
    assert pca.n_samples_seen_ == 6001 * 40
