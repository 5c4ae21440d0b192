"""The learning steps on awkward values, against numpy."""

import numpy as np
import pytest
import xarray as xr
from forked import cut_small

import bigpca
from bigpca.steps import median_total

random = np.random.default_rng(0)
ROWS = random.normal(size=(300, 2)) @ random.normal(size=(2, 8)) + random.normal(size=(300, 8)) / 10
BATCH = random.choice(list("xyz"), 300)
NUMBER = random.normal(size=300)


def labelled(rows, label):
    return xr.DataArray(rows, dims=("sample", "feature"), coords={"label": ("sample", label)})


def variances(rows):
    return np.linalg.eigvalsh(np.cov(rows.T))[::-1][:2]


def test_a_number_that_never_varies_removes_nothing():
    pca = bigpca.PCA(2, remove="label").fit(labelled(ROWS, np.full(300, 3.0)))
    np.testing.assert_allclose(pca.explained_variance_, variances(ROWS), rtol=1e-9)


@pytest.mark.parametrize("mark", [1e9, 1e20])
def test_far_labels_of_unfitted_rows_do_not_hide_the_slope(mark):
    rows, is_fitted = ROWS + 5 * NUMBER[:, None], np.arange(300) >= 10
    data = labelled(rows, np.where(is_fitted, NUMBER, mark))
    pca = bigpca.PCA(2, remove="label", standardize=True).fit(data, sample_weight=is_fitted)
    design = np.column_stack([np.ones(290), NUMBER[10:]])
    left = rows[10:] - design @ np.linalg.lstsq(design, rows[10:])[0]
    expected = variances(left / left.std(axis=0, ddof=1))
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-9)


@pytest.mark.parametrize(("effect", "passes"), [(1, 3), (1e5, 4), (1e7, 4)])
def test_clipping_what_a_large_effect_leaves(out, effect, passes):
    rows = np.round(ROWS * 1024) / 1024  # so that adding the effect rounds nothing
    data = labelled(rows + effect * (BATCH == "x")[:, None], BATCH)
    options = {"remove": "label", "standardize": True, "clip": 2, "missing": "mean"}
    assert bigpca.run(data, out, k=2, **options)["passes"] == passes
    for batch in "xyz":
        rows[batch == BATCH] -= rows[batch == BATCH].mean(axis=0)
    pca = bigpca.load(out)
    expected = variances((rows / rows.std(axis=0, ddof=1)).clip(-2, 2))
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-9 + effect * 1e-15)

    gap, filled = data[:1].copy(), data[:1].copy()
    gap[0, 0], filled[0, 0] = np.nan, data[:, 0].mean()
    np.testing.assert_allclose(pca.transform(gap), pca.transform(filled), rtol=1e-6)


def test_clipping_refuses_values_whose_squares_overflow():
    with pytest.raises(bigpca.InputError, match="overflow"):
        bigpca.PCA(2, standardize=True, clip=2).fit(ROWS * 1e200)


def test_a_model_with_every_component_fills_gaps_from_the_other_cells():
    rows = ROWS.copy()
    rows[np.arange(300), np.arange(300) % 8] = np.nan
    pca = bigpca.PCA(None, missing="iterative").fit(rows)
    np.testing.assert_allclose(pca.explained_variance_[:2], variances(ROWS), rtol=0.02)


@pytest.mark.parametrize("far_apart", [False, True])
def test_the_median_of_too_many_distinct_totals_is_exact(store, monkeypatch, far_apart):
    cut_small(monkeypatch.setattr)
    monkeypatch.setattr(median_total, "MOST_TOTALS", 32)
    rows = np.exp(ROWS / 4)
    if far_apart:  # the two middle totals then lie in different bins
        rows[::2] *= 1000
    totals = rows.sum(axis=1, keepdims=True)
    pca = bigpca.PCA(2, normalize_total="median").fit(store(rows))
    expected = (rows / totals).mean(axis=0) * np.median(totals)
    np.testing.assert_allclose(pca.mean_, expected, rtol=1e-13)


def test_many_categories_count_against_the_budget():
    data = labelled(np.tile(ROWS, (10, 1)), np.arange(3000).astype(str))
    with pytest.raises(bigpca.BigpcaError, match="steps such as"):
        bigpca.plan(data, k=2, remove="label", memory="300MB")


def test_a_retry_around_gaps_leaves_the_callers_own_error_alone():
    rows = ROWS.copy()
    rows[5, 5] = np.nan
    try:
        raise KeyError
    except KeyError as error:
        bigpca.PCA(2, missing="mean").fit(rows)
        traceback = error.__traceback__
    assert traceback is not None
