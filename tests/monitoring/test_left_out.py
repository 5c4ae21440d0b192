"""Leaving a row out by a downdate gives what a refit without it gives."""

import numpy as np
import pytest

from bigpca import PCA
from bigpca.monitoring.left_out import LeftOut


def statistics(fitted_rows, row, k):
    mean = fitted_rows.mean(axis=0)
    _, singular, vectors = np.linalg.svd(fitted_rows - mean, full_matrices=False)
    scores = vectors[:k] @ (row - mean)
    t2 = (scores**2 / singular[:k] ** 2).sum() * (len(fitted_rows) - 1)
    return np.square(row - mean).sum() - scores @ scores, t2


@pytest.mark.parametrize("seed", range(3))
def test_against_refits(seed):
    # One discarded component leaves nothing to assume about how a row's error is shared.
    rows = np.random.default_rng(seed).normal(size=(40, 5)) * [30, 10, 5, 3, 1]
    pca = PCA(4).fit(rows)
    left_out = LeftOut(pca._fitted.model, (2, 4), unknown_squares=0, is_centred=True, alpha=0.01)
    found = left_out.statistics(
        pca.transform(rows) ** 2, pca.reconstruction_error(rows), np.ones(40)
    )
    found[0] *= rows.var(axis=0, ddof=1).sum()
    for i, k in enumerate((2, 4)):
        refitted = [statistics(np.delete(rows, j, 0), row, k) for j, row in enumerate(rows)]
        own = [statistics(rows, row, k) for row in rows]
        np.testing.assert_allclose(found[:, i], np.maximum(refitted, own).T, rtol=1e-3)


@pytest.mark.parametrize("k", [3, 12])
def test_rows_that_hardly_turn_the_model_are_passed_over(k, monkeypatch):
    """With k = 12 the cut lies in the noise, where the gaps are narrowest."""
    scales = [30, 10, 5, *[1] * 17]
    rows = np.random.default_rng(k).standard_t(4, size=(200_000, 20)) * scales
    pca, some = PCA(k).fit(rows), rows[:3000]
    left_out = LeftOut(pca._fitted.model, (2, k), unknown_squares=0, is_centred=True, alpha=0.01)
    measures = pca.transform(some) ** 2, pca.reconstruction_error(some), np.ones(len(some))
    found = left_out.statistics(*measures)
    monkeypatch.setattr("bigpca.monitoring.left_out.NEGLIGIBLE_PULL", 0)
    np.testing.assert_allclose(found, left_out.statistics(*measures), rtol=1e-3)
