"""Sentinels so large that no model can be made with them."""

import json

import numpy as np
import pandas as pd
import pytest
import zarr
from plant import Nights, Simulated, time_of
from reference import append, assert_model, signal

import bigpca
from bigpca import GateError, InputError

PLANT = Simulated()
LARGEST = np.finfo(float).max


@pytest.mark.parametrize(
    ("value", "dtype", "settings"),
    [
        (1e140, float, {"standardize": False}),
        (1e300, float, {"solver": "gram"}),
        (LARGEST, float, {}),
        (-LARGEST, float, {"standardize": False, "missing": "mean", "window": 3}),
        (np.finfo("f4").max, "f4", {"precision": "float64"}),
    ],
    ids=str,
)
def test_it_alerts_is_explained_and_is_skipped(value, dtype, settings, out, tmp_path):
    nights = Nights(tmp_path, **settings)
    first, rows = (PLANT.good(night).astype(dtype) / 100 for night in range(2))
    nights.update(first)
    rows[100:102, 7] = value
    summary = nights.update(rows, scores=out)
    json.dumps(summary, allow_nan=False)
    assert "would distort the model" in summary["gate"]
    assert summary["trouble"]["features"] == [summary["moved_most"][0]["feature"]] == ["s7"]
    assert pd.Timestamp(summary["trouble"]["began"]["label"]) == time_of(1, 100)
    flagged = zarr.open_array(out, path="outlier")[:]
    assert flagged[100:102].all()
    for how in ({"flagged": True}, {"at": str(time_of(1, 100))}):
        told = bigpca.explain(nights.days, model=out, **how)
        json.dumps(told, allow_nan=False)
        assert told["error_contributions"][0]["feature"] == "s7"
    if dtype == "f4" or not settings:
        assert bigpca.report(out, tmp_path / "alert.html", data=nights.days)["bytes_written"]
    assert nights.update(skip=True, only="flagged")["rows_skipped"] == flagged.sum()
    assert bigpca.load(nights.model).n_samples_ == 960 - flagged.sum()
    assert bigpca.load(nights.model).mean_ == pytest.approx(
        np.vstack([first, rows[~flagged]]).mean(axis=0, dtype=float)
    )


def test_it_cannot_be_accepted_but_its_day_can_be_skipped(store, model, small_tasks):
    data, rows = store(signal(500, 12)), signal(2000, 12, seed=1)
    bigpca.update(data, model, k=5, max_outliers=0.2)
    rows[::2], rows[1::2] = LARGEST, -LARGEST
    append(data, rows)
    with pytest.raises(GateError):
        bigpca.update(data, model)
    with pytest.raises(InputError, match="too large"):
        bigpca.update(data, model, accept=True)
    assert bigpca.update(data, model, skip=True)["rows_skipped"] == 2000
    assert_model(model, signal(500, 12))


def test_it_alerts_in_place_of_an_old_value(store, model):
    data = store(signal(500, 12))
    bigpca.update(data, model, k=5, max_outliers=0.2)
    zarr.open_array(data)[17, 4] = 1e300
    with pytest.raises(GateError, match=r"rows that changed .* variance of '4'"):
        bigpca.update(data, model)


@pytest.mark.parametrize("value", [-9999, 1e300])
def test_skipping_a_night_does_not_let_it_in_among_the_old_rows(value, store, model):
    rows = signal(500, 12)
    bigpca.update(data := store(rows), model, k=5, max_outliers=0.2)
    append(data, signal(100, 12, seed=1))
    zarr.open_array(data)[17, 4] = value
    with pytest.raises(GateError):
        bigpca.update(data, model)
    with pytest.raises(InputError, match="old rows have changed too"):
        bigpca.update(data, model, skip=True)
    zarr.open_array(data)[17, 4] = rows[17, 4]
    bigpca.update(data, model, skip=True)
    assert_model(model, rows)


def test_it_alerts_where_the_stored_moments_would_lose_their_digits(tmp_path):
    nights = Nights(tmp_path, standardize=False, keep_vanished=True).warm(PLANT)
    min(nights.days.iterdir()).unlink()
    rows = PLANT.good(3)
    rows[100, 7] = 999_999_999
    assert nights.update(rows)["trouble"]["features"] == ["s7"]
