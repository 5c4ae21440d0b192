import os

import numpy as np
import pandas as pd
import pytest
from reference import append, arrays, assert_model, signal, svd, with_spectrum

import bigpca
from bigpca import InputError


def fit_parts(store, tmp_path, parts, **options):
    models = [tmp_path / f"part{number}.zarr" for number in range(len(parts))]
    for rows, path in zip(parts, models, strict=True):
        bigpca.fit(
            store(rows) if isinstance(rows, np.ndarray) else rows, path, overwrite=True, **options
        )
    return models


def test_merge_is_exact_and_can_be_updated(store, model, tmp_path):
    rows = np.random.default_rng(0).normal([1e5, 2e5, 0], [9e-6, 2e-6, 1e-6], (1000, 3))
    models = fit_parts(store, tmp_path, np.split(rows[:900], [100, 500]), k=2)
    bigpca.merge(models, model)
    assert_model(model, rows[:900])
    np.testing.assert_allclose(arrays(model)["components"], svd(rows[:900]).vectors[:2], atol=1e-8)
    store(rows[900:])
    assert bigpca.update(tmp_path / "data*.zarr", model)["rows_read"] == 100
    assert_model(model, rows)


def test_merge_matches_features_by_name(store, model, tmp_path):
    frame = pd.DataFrame(signal(200, 5), columns=list("abcde"))
    bigpca.merge(*fit_parts(store, tmp_path, [frame[:80], frame[80:][list("edcba")]], k=2), model)
    assert_model(model, frame.to_numpy())


def test_merge_refuses_what_does_not_belong_together(store, model, tmp_path):
    rows = signal(300, 6)
    a, b, copy = fit_parts(store, tmp_path, [rows[:100], rows[100:], rows[:100]], k=2)
    bigpca.merge(a, b, both := tmp_path / "both.zarr")
    bigpca.fit(store(rows[:, :5]), narrow := tmp_path / "narrow.zarr", k=2)
    bigpca.fit(store(rows + 1), scaled := tmp_path / "scaled.zarr", k=2, standardize=True)
    bigpca.transform(store(rows), scores := tmp_path / "scores.zarr", model=b)
    refusals = {
        a: "same rows",
        copy: "same rows",
        both: "same rows",
        narrow: "features",
        scaled: "`standardize` is True and False",
        scores: "no moments",
    }
    for other, cause in refusals.items():
        with pytest.raises(InputError, match=cause):
            bigpca.merge(a, other, model)
    assert not os.path.exists(model)


def test_merge_names_the_k_that_its_moments_can_give(store, model, tmp_path):
    rows = with_spectrum(400, 8, [1, 1e-3, 2e-9, 1e-12])
    models = fit_parts(store, tmp_path, np.split(rows, 2), k=4)
    with pytest.raises(InputError, match="n_components=3"):
        bigpca.merge(models, model)
    bigpca.merge(models, model, k=3)
    assert_model(model, rows, 1e-6)


def test_a_merged_model_goes_on_from_the_furthest_row(store, model, tmp_path):
    rows = signal(300, 8)
    data = store(rows[:100], (50, 8))
    bigpca.fit(data, archive := tmp_path / "archive.zarr", k=3)
    bigpca.update(data, current := tmp_path / "current.zarr", k=3, window=1)
    append(data, rows[100:200])
    bigpca.update(data, current)
    bigpca.merge(current, archive, model)
    append(data, rows[200:])
    bigpca.update(data, model)
    assert_model(model, rows)
