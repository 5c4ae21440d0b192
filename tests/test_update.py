"""The nightly update, and merge."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from reference import arrays, assert_exact, attributes, signal, svd, with_spectrum

import bigpca
from bigpca import GateError, InputError
from bigpca.jobs import routes


@pytest.fixture
def model(tmp_path):
    return str(tmp_path / "model.zarr")


def assert_model(path, rows, limit=1e-9, **settings):
    found = arrays(path)
    assert attributes(path)["n_samples"] == len(rows)
    assert_exact(found["explained_variance"], found["components"], svd(rows, **settings), limit)


def append(path, rows):
    zarr.open_array(path).append(rows)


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
    assert sizes[-1] < 1.02 * sizes[1]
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
    with pytest.raises(InputError, match=r"(?s)vanished.*--keep-vanished.*--refit"):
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
    with pytest.raises(InputError, match=r"--ddof 0\.0 conflicts"):
        bigpca.update(data, model, ddof=0)
    assert bigpca.update(data, model, k=0.9)["n_components"] == 4
    summary = bigpca.update(data, model, k=7)
    assert (summary["n_components"], summary["rows_read"]) == (7, 0)
    assert_model(model, np.vstack([rows[:300], rows[300:] * 5]), standardize=True)


def test_float32_moments_that_fall_short_are_read_again(store, model, monkeypatch):
    monkeypatch.setattr(routes, "SINGLE_FROM", 0)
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
        with pytest.raises(GateError, match="--accept") as caught:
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
        scaled: "--standardize",
        scores: "no moments",
    }
    for other, cause in refusals.items():
        with pytest.raises(InputError, match=cause):
            bigpca.merge(a, other, model)
    assert not os.path.exists(model)


def test_merge_names_the_k_that_its_moments_can_give(store, model, tmp_path):
    rows = with_spectrum(400, 8, [1, 1e-3, 2e-9, 1e-12])
    models = fit_parts(store, tmp_path, np.split(rows, 2), k=4)
    with pytest.raises(InputError, match="-k 3"):
        bigpca.merge(models, model)
    bigpca.merge(models, model, k=3)
    assert_model(model, rows, 1e-6)
