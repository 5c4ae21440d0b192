"""The nightly update."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from reference import (
    append,
    arrays,
    assert_model,
    signal,
    svd,
    with_spectrum,
)

import bigpca
from bigpca import GateError, InputError
from bigpca.pca import eigenproblem


def snapshot(path):
    return {
        file: (file.stat().st_mtime_ns, file.read_bytes())
        for file in Path(path).rglob("*")
        if file.is_file()
    }


def faulty(n, seed):
    rows = signal(n, 12, seed=seed)
    rows[:, 7] += 3
    return rows


def test_thirty_nights_equal_one_fit(store, model, tmp_path):
    nights = [signal(137 + night, 12, seed=night) + 1e5 for night in range(30)]
    data, sizes, previous = store(nights[0], (50, 5)), [], None
    for night, rows in enumerate(nights):
        if night:
            append(data, rows)
        summary = bigpca.update(data, model, **({} if night else {"k": 5, "standardize": True}))
        assert summary["rows_read"] == summary["rows_added"] == len(rows)
        components = arrays(model)["components"]
        assert previous is None or ((components * previous).sum(axis=1) > 0).all()
        previous = components
        sizes.append(sum(len(content) for _, content in snapshot(model).values()))
    assert_model(model, np.vstack(nights), standardize=True)
    assert sizes[-1] < 1.02 * sizes[8]  # by then it keeps all that a rollback can undo
    history = bigpca.info(model)["history"]
    assert [entry["rows_added"] for entry in history] == [len(rows) for rows in nights]
    assert history[-1]["max_principal_angle"] == summary["drift"]["max_principal_angle"] < 1
    assert sorted(os.listdir(tmp_path)) == ["data0.zarr", "model.zarr"]


def test_run_twice_it_touches_nothing(store, model, out):
    data = store(signal(300, 12))
    bigpca.update(data, model, k=0.99, scores=out)
    before = snapshot(model), snapshot(out)
    summary = bigpca.update(data, model, k=0.99, scores=out)
    assert (summary["rows_read"], summary["updated"]) == (0, False)
    assert (snapshot(model), snapshot(out)) == before


def test_new_stores_under_a_glob_in_any_order(store, model, tmp_path):
    parts = {name: signal(90, 8, seed=ord(name)) for name in "cab"}
    for name, rows in parts.items():
        store(rows, name=f"days/{name}.zarr")
        assert bigpca.update(tmp_path / "days/*.zarr", model, k=3)["rows_read"] == 90
    assert_model(model, np.vstack(list(parts.values())))
    with pytest.raises(InputError, match="overlaps"):
        bigpca.update(tmp_path / "days/*.zarr", tmp_path / "days/model.zarr")


def test_a_growing_csv(model, out, tmp_path):
    rows, path = signal(600, 4, rank=2), tmp_path / "log.csv"
    frame = pd.DataFrame(
        rows, columns=list("abcd"), index=pd.date_range("2026", periods=600, freq="h", name="at")
    )
    frame[:400].to_csv(path)
    bigpca.update(path, model, k=2, index="at")
    frame[400:500].to_csv(path, mode="a", header=False)
    assert bigpca.update(path, model)["rows_read"] == 100
    frame[500:].to_csv(path, mode="a", header=False)
    assert bigpca.update(path, model, scores=out)["rows_added"] == 100
    assert arrays(out)["row"].tolist() == list(range(500, 600))
    assert bigpca.update(path, model)["rows_read"] == 0
    assert_model(model, rows)
    frame[:300].to_csv(path)
    with pytest.raises(InputError, match=r"300 rows .* vanished"):
        bigpca.update(path, model)


@pytest.mark.parametrize("row", [3, 205])
def test_old_rows_that_changed_are_read_again(row, store, model):
    rows = signal(310, 8)
    data = store(rows[:210], (50, 8))
    bigpca.update(data, model, k=3)
    rows[row] += 9
    zarr.open_array(data)[row] = rows[row]
    append(data, rows[210:])
    assert bigpca.update(data, model)["rows_read"] == 310
    assert_model(model, rows)


@pytest.mark.parametrize("how", ["store", "chunks"])
@pytest.mark.parametrize("choice", ["keep_vanished", "refit"])
def test_rows_that_vanished(how, choice, store, model, tmp_path):
    rows, data = signal(400, 8), tmp_path / "days/*.zarr"
    first = store(rows[:100], (50, 8), "days/1.zarr")
    store(rows[100:200], name="days/2.zarr")
    bigpca.update(data, model, k=3)
    shutil.rmtree(first if how == "store" else f"{first}/c/0")
    store(rows[200:300], name="days/3.zarr")
    with pytest.raises(InputError, match=r"(?s)vanished.*keep_vanished=True.*refit=True"):
        bigpca.update(data, model)
    bigpca.update(data, model, **{choice: True})
    store(rows[300:], name="days/4.zarr")
    assert bigpca.update(data, model)["rows_read"] == 100
    assert_model(model, rows[0 if choice == "keep_vanished" else 100 if how == "store" else 50 :])


def test_data_that_was_moved_is_not_counted_again(store, model, tmp_path):
    rows = signal(300, 8)
    bigpca.update(store(rows[:200], (64, 8)), model, k=3)
    moved = (tmp_path / "data0.zarr").rename(tmp_path / "moved.zarr")
    append(moved, rows[200:])
    assert bigpca.update(moved, model)["rows_read"] == 100
    assert_model(model, rows)


def test_a_window_goes_with_retention(store, model, tmp_path):
    nights = [signal(80, 8, seed=night) for night in range(6)]
    for night, rows in enumerate(nights):
        store(rows, name=f"days/{night}.zarr")
        shutil.rmtree(tmp_path / f"days/{night - 3}.zarr", ignore_errors=True)
        assert bigpca.update(tmp_path / "days/*.zarr", model, k=3, window=3)["rows_read"] == 80
        assert_model(model, np.vstack(nights[max(0, night - 2) : night + 1]))


def test_options_come_from_the_model_except_k(store, model):
    rows = signal(400, 12)
    data = store(rows[:300])
    assert bigpca.update(data, model, k=0.9, standardize=True)["n_components"] == 4
    append(data, rows[300:] * 5)
    with pytest.raises(InputError, match=r"`ddof` conflicts with the model: it is 0\.0"):
        bigpca.update(data, model, ddof=0)
    assert bigpca.update(data, model, k=0.9)["n_components"] == 4
    summary = bigpca.update(data, model, k=7)
    assert (summary["n_components"], summary["rows_read"]) == (7, 0)
    assert_model(model, np.vstack([rows[:300], rows[300:] * 5]), standardize=True)


def test_float32_moments_that_fall_short_are_read_again(store, model, monkeypatch):
    monkeypatch.setattr(eigenproblem, "FLOAT32_FROM_FLOPS", 0)
    rows = with_spectrum(40_000, 24, [9, 8, 1, 1, 1, 1, 1e-5, 1e-6], dtype=np.float32)
    data = store(rows)
    bigpca.fit(data, model, k=2)
    assert bigpca.update(data, model, k=8)["rows_read"] == len(rows)
    assert_model(model, rows, 1e-6)
    assert bigpca.update(data, model, k=7)["rows_read"] == 0


def test_a_wide_model_is_refitted(store, model, out, tmp_path):
    rows = signal(60, 9000)
    data = store(rows[:40])
    assert bigpca.update(data, model, k=4)["solver"] == "gram"
    append(data, rows[40:])
    bigpca.update(data, model, scores=out)
    assert_model(model, rows)
    with pytest.raises(InputError, match="gram solver"):
        bigpca.merge(model, model, tmp_path / "both.zarr")


def test_updating_a_run_keeps_its_scores_true(store, model):
    rows = signal(300, 8)
    data = store(rows[:200])
    bigpca.run(data, model, k=3)
    append(data, rows[200:])
    bigpca.update(data, model)
    np.testing.assert_allclose(arrays(model)["reconstruction_error"], svd(rows).errors(3))


def test_scores_are_by_the_model_before_the_new_rows(store, model, out, tmp_path):
    rows = signal(500, 12)
    data = store(rows[:333], (50, 12))
    bigpca.update(data, model, k=5, scores=out)
    np.testing.assert_allclose(arrays(out)["scores"], svd(rows[:333]).scores(5), atol=1e-9)
    before = bigpca.load(model)
    append(data, rows[333:])
    bigpca.update(data, model, scores=out)
    np.testing.assert_allclose(arrays(out)["scores"], before.transform(rows[333:]), atol=1e-9)
    assert arrays(out)["row"].tolist() == arrays(out)["sample"].tolist() == list(range(333, 500))
    with pytest.raises(FileExistsError, match="not this model's scores"):
        bigpca.update(data, tmp_path / "other.zarr", scores=out)


@pytest.mark.parametrize("gate", [{"max_outliers": 0.2}, {"max_drift": 3}])
@pytest.mark.parametrize("choice", ["accept", "skip"])
def test_a_gate_holds_until_the_user_decides(gate, choice, store, model, out, tmp_path):
    good, bad, later, last = (
        signal(2000, 12),
        faulty(300, 1),
        signal(9000, 12, seed=2),
        signal(300, 12, seed=3),
    )
    data = store(good, (256, 12))
    bigpca.update(data, model, k=5, **gate)
    before = snapshot(model)
    append(data, bad)
    for rows in (None, None, later):  # good rows do not dilute the alert
        if rows is not None:
            append(data, rows)
        with pytest.raises(GateError, match="accept=True") as caught:
            bigpca.update(data, model, scores=out)
        assert arrays(out)["outlier"][:300].all()
        assert caught.value.summary["held_rows"] == len(arrays(out)["row"])
        assert snapshot(model) == before
    append(data, last)
    bigpca.update(data, model, scores=out, **{choice: True})
    expected = np.vstack([good, bad, later, last] if choice == "accept" else [good, last])
    assert_model(model, expected)
    assert bigpca.update(data, model, refit=True)["rows_read"] == len(expected)
    assert_model(model, expected)
    assert sorted(os.listdir(tmp_path)) == ["data0.zarr", "model.zarr", "out.zarr"]


def test_a_gate_that_is_loosened_lets_the_rows_in(store, model):
    data = store(signal(1000, 12))
    bigpca.update(data, model, k=5)
    append(data, faulty(100, 1))
    with pytest.raises(GateError):
        bigpca.update(data, model, max_outliers=0.1)
    with pytest.raises(GateError):
        bigpca.update(data, model)
    assert bigpca.update(data, model, max_outliers=1)["n_samples"] == 1100


def test_a_blank_night_counts_once_it_is_filled_in(store, model, tmp_path):
    rows, data = signal(200, 8), tmp_path / "days/*.zarr"
    store(rows[:100], name="days/1.zarr")
    bigpca.update(data, model, k=3, window=1)
    store(np.full((100, 8), np.nan), name="days/2.zarr")
    bigpca.update(data, model)
    assert_model(model, rows[:100])
    store(rows[100:], name="days/2.zarr")
    bigpca.update(data, model)
    assert_model(model, rows)


def test_a_fault_that_replaces_old_rows_meets_the_gate(store, model):
    data = store(signal(500, 12))
    bigpca.update(data, model, k=5, max_outliers=0.2)
    zarr.open_array(data)[:] = faulty(500, 1)
    with pytest.raises(GateError):
        bigpca.update(data, model)
    with pytest.raises(InputError, match="cannot be skipped"):
        bigpca.update(data, model, skip=True)
    bigpca.update(data, model, accept=True)
    assert_model(model, faulty(500, 1))


def test_a_decision_does_not_reach_rows_that_were_never_held(store, model):
    data = store(signal(500, 12))
    bigpca.update(data, model, k=5, max_outliers=0.2)
    append(data, signal(100, 12, seed=1))
    assert bigpca.update(data, model, skip=True)["n_samples"] == 600
    append(data, faulty(100, 2))
    with pytest.raises(GateError):
        bigpca.update(data, model, accept=True)
    append(data, signal(5000, 12, seed=3))
    with pytest.raises(GateError):
        bigpca.update(data, model, max_drift=80)


def test_changed_weights_of_old_rows_are_noticed(store, model):
    rows, weights = signal(200, 8), np.ones(200)
    data = store(rows)
    bigpca.update(data, model, k=3, sample_weights=weights)
    assert not bigpca.update(data, model, sample_weights=weights)["updated"]
    weights[:50] = 0
    bigpca.update(data, model, sample_weights=weights)
    assert_model(model, rows[50:])


def test_rows_that_can_no_longer_be_told_apart_are_refused(store, model):
    cube = signal(60, 8).reshape(6, 10, 8)
    data = store(cube, (2, 5, 8))
    bigpca.update(data, model, k=2, sample_dims=[0, 1])
    zarr.open_array(data).resize((4, 10, 8))
    with pytest.raises(InputError, match="shorter"):
        bigpca.update(data, model, keep_vanished=True)
    zarr.open_array(data).append(cube[:4, :5], axis=1)
    with pytest.raises(InputError, match="other than the first"):
        bigpca.update(data, model)
