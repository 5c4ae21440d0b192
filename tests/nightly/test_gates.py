"""With a gate set, an update never learns what would blind it."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from plant import FAULTS, HEIGHT, Nights, Simulated, time_of, write_day
from reference import append, signal

import bigpca
from bigpca import GateError, InputError

SIMULATED = Simulated()


def test_influence_is_the_variance_with_the_flagged_rows_over_that_without(tmp_path):
    nights, rows = Nights(tmp_path).warm(SIMULATED), SIMULATED.good(3)
    rows[300:340, 7] += 7 * SIMULATED.deviation[7]
    flagged = bigpca.load(nights.model).outlier(pd.DataFrame(rows).add_prefix("s"))
    old = np.vstack([SIMULATED.good(night) for night in range(3)])
    summary = nights.update(rows)
    ratio = np.vstack([old, rows])[:, 7].var() / np.vstack([old, rows[~flagged]])[:, 7].var()
    assert "variance of 's7'" in summary["gate"]
    assert summary["influence"] == pytest.approx(ratio, rel=0.02)
    assert summary["trouble"]["features"] == ["s7"]
    assert pd.Timestamp(summary["trouble"]["began"]["label"]) == time_of(3, 300)


def trouble(plant, random):
    rows = plant.good(int(random.integers(3, 10)))
    row, column, kind = random.integers(HEIGHT - 90), random.integers(52), random.integers(4)
    if kind == 0:
        rows[row, column] = random.choice([-9999, -999, 0, 32767, 1e30])
    elif kind == 1:
        rows[row : row + 3, column] += 10 ** random.uniform(0.5, 2.5) * plant.deviation[column]
    elif kind == 2:
        rows[row : row + random.integers(1, 90), random.random(52) < random.random()] = np.nan
    else:
        length = random.integers(1, 90)
        rows[row : row + length] = plant.fault(random.choice(FAULTS))[row : row + length]
    return rows


@pytest.mark.parametrize(("k", "missing"), [(11, "drop-rows"), (0.95, "mean")])
def test_no_night_that_is_learned_blinds_the_model(plant, k, missing, tmp_path):
    nights = Nights(tmp_path, k=k, missing=missing).warm(plant)
    random, learned = np.random.default_rng(len(missing)), 0
    faults = pd.DataFrame(np.vstack([*map(plant.fault, FAULTS)])).add_prefix("s")
    for _ in range(8):
        path = nights.write(trouble(plant, random))
        if "gate" in nights.update():
            path.unlink()
            continue
        learned += 1
        shares = bigpca.load(nights.model).outlier(faults).reshape(5, -1).mean(axis=1)
        assert (shares > 0.5).all()
    assert 0 < learned < 8


def test_short_faults_that_each_pass_do_not_add_up_to_blindness(plant, tmp_path):
    nights, fault = Nights(tmp_path).warm(plant, 5), plant.fault(4)
    for night in range(5, 10):
        rows = plant.good(night)
        rows[100:114] = fault[100:114]
        if "gate" in (summary := nights.update(rows)):
            break
    assert night > 5 and summary["influence"] < 1.5
    assert "with those of earlier nights" in summary["gate"]
    assert bigpca.load(nights.model).outlier(pd.DataFrame(fault).add_prefix("s")).mean() > 0.5
    nights.update(skip=True, only="flagged")
    assert nights.update(plant.good(night + 1))["updated"]


def test_a_fault_too_small_for_any_feature_trips_by_the_error(store, model):
    data, rows = store(signal(2000, 12, noise=0.001)), signal(300, 12, seed=1, noise=0.001)
    bigpca.update(data, model, k=5, max_outliers=0.2)
    rows[7, 3] += 1
    append(data, rows)
    with pytest.raises(GateError, match=r"(?s)mean reconstruction error.*began at row 2007 of"):
        bigpca.update(data, model)


def dead(kind):
    rows = SIMULATED.good(3)
    if kind == "blank":
        rows[:] = np.nan
    elif kind == "nodata":
        rows[:, 20:] = -1
    elif kind == "nearly-blank":
        rows[:, 1:] = np.nan
    elif kind == "flickering":
        rows[np.random.default_rng(0).random(rows.shape) < 0.7] = np.nan
    elif kind == "one-sensor":
        rows[:, 4] = np.nan
    else:
        rows[:, : int(kind)] = rows.mean(axis=0)[: int(kind)]
    return rows


@pytest.mark.parametrize(
    ("kind", "settings", "reason"),
    [
        ("blank", {}, "52 of the 52"),
        ("blank", {"max_outliers": None, "max_drift": 80}, "52 of the 52"),
        ("nearly-blank", {"missing": "mean"}, "51 of the 52"),
        ("flickering", {"missing": "mean"}, "52 of the 52"),
        ("nodata", {"missing": "mean", "nodata": -1}, "32 of the 52"),
        ("one-sensor", {"missing": "drop-rows"}, "lack values, mostly of 's4'"),
        ("52", {"solver": "gram"}, "52 of the 52"),
        ("27", {"max_outliers": 1}, "27 of the 52"),
    ],
    ids=str,
)
def test_a_dead_feed_trips(kind, settings, reason, tmp_path):
    summary = Nights(tmp_path, **settings).warm(SIMULATED, 2).update(dead(kind))
    assert reason in summary["gate"]
    assert summary["trouble"]["began"]["row_in_file"] == 0


def test_one_frozen_night_among_several_trips(tmp_path, small_tasks):
    nights = Nights(tmp_path).warm(SIMULATED, 1)
    summary = nights.update(SIMULATED.good(1), dead("52"), SIMULATED.good(2))
    assert pd.Timestamp(summary["trouble"]["began"]["label"]) == time_of(2)


@pytest.mark.parametrize(
    ("rest", "on", "first_events", "width"),
    [(0, 1, 0, 1), (0, 5, 1, 60), (1, 0, 1, 60), (500, 20, 2, 1)],
)
def test_rare_events_trip_nothing_but_a_sentinel_among_them_does(
    rest, on, first_events, width, tmp_path
):
    def with_events(night, count):
        events = np.full((HEIGHT, width), float(rest))
        events[100 : 100 + count, : 1 if night else width] = on
        return np.hstack([SIMULATED.good(night), events])

    nights = Nights(tmp_path)
    for night, count in enumerate([first_events, 12, 0]):
        assert "gate" not in nights.update(with_events(night, count))
    rows = with_events(3, 3)
    rows[101, 52] = -9999
    assert "variance of 's52'" in nights.update(rows)["gate"]


def test_sparse_counts_are_no_dead_feed_until_they_stop(model, tmp_path):
    def night(number, rate=0.02):
        counts = np.random.default_rng(number).poisson(rate, (400, 300)).astype(np.float32)
        cells = anndata.AnnData(scipy.sparse.csr_matrix(counts))
        with anndata.settings.override(allow_write_nullable_strings=True):
            cells.write_h5ad(tmp_path / f"{number}.h5ad")
        return bigpca.update(tmp_path / "*.h5ad", model, k=3, max_outliers=0.3)

    assert night(0)["updated"] and night(1)["updated"]
    with pytest.raises(GateError, match="the feed is dead"):
        night(2, rate=0)


def test_a_sentinel_in_place_of_an_old_value_trips(store, model):
    data = store(signal(500, 12))
    bigpca.update(data, model, k=5, max_outliers=0.2)
    zarr.open_array(data)[17, 4] = -9999
    with pytest.raises(GateError, match=r"rows that changed .* variance of '4'"):
        bigpca.update(data, model)


@pytest.mark.parametrize("solver", ["auto", "gram"])
@pytest.mark.parametrize("kind", ["frozen", "fault"])
def test_a_day_that_is_written_again_meets_the_gates_by_itself(kind, solver, tmp_path):
    nights = Nights(tmp_path, solver=solver).warm(SIMULATED, 6 if solver == "auto" else 2)
    write_day(nights.days, 1, dead("52") if kind == "frozen" else SIMULATED.fault(4))
    summary = nights.update()
    assert "in the files that changed" in summary["gate"]
    assert ("the feed is dead" in summary["gate"]) == (kind == "frozen")
    assert nights.update(accept=True)["updated"]


def test_a_day_that_is_written_again_meets_the_baseline(tmp_path):
    nights, rows = Nights(tmp_path).warm(SIMULATED), SIMULATED.fault(4)
    shutil.copytree(nights.model, baseline := tmp_path / "baseline.zarr")
    nights.update(rows)
    nights.update(accept=True)
    write_day(nights.days, 0, rows + 0.001)
    assert "by the baseline" in nights.update(baseline=baseline)["gate"]


def emptied(night, count):
    return SIMULATED.good(night) * (np.arange(HEIGHT) >= count)[:, None]


def test_rows_that_are_left_out_on_purpose_hide_no_frozen_feed(tmp_path, small_tasks):
    nights, rows = Nights(tmp_path, min_nonzero=10), emptied(1, 300)
    nights.update(emptied(0, 300))
    rows[330:] = rows[330]
    summary = nights.update(rows)
    assert "52 of the 52" in summary["gate"]
    assert summary["trouble"]["began"]["row_in_file"] == 330


@pytest.mark.parametrize(("n_usually_empty", "n_empty"), [(0, 300), (400, HEIGHT)])
def test_min_nonzero_is_a_dead_feed_only_beyond_the_usual(n_usually_empty, n_empty, tmp_path):
    nights = Nights(tmp_path, min_nonzero=10)
    nights.update(*(emptied(night, n_usually_empty) for night in range(5)))
    assert nights.update(emptied(5, n_usually_empty))["updated"]
    assert "--min-nonzero leaves out" in nights.update(emptied(6, n_empty))["gate"]


@pytest.mark.parametrize("window", [None, 5])
def test_a_baseline_sees_the_drift_that_the_model_absorbs(plant, window, tmp_path):
    nights = Nights(tmp_path, window=window).warm(plant, 5)
    shuffled = pd.read_parquet(nights.days).iloc[:, ::-1]
    bigpca.fit(shuffled, tmp_path / "baseline.zarr", k=9, standardize=True, index="time")
    for night in range(1, 16):
        rows = plant.good(4 + night)
        rows[:, 10] += 0.3 * night * plant.deviation[10]
        # It is given once, and then comes from the model.
        summary = nights.update(rows, baseline=tmp_path / "baseline.zarr" if night == 1 else None)
        if "gate" in summary:
            break
    assert "by the baseline" in summary["gate"]
    assert summary["outlier_fraction"] < 0.2 < summary["baseline_outlier_fraction"]
    [most, *_] = summary["moved_most"]
    before = shuffled["s10"]
    assert most["feature"] == summary["trouble"]["features"][0] == "s10"
    assert most["shift"] == pytest.approx((rows[:, 10].mean() - before.mean()) / before.std(ddof=0))


def test_a_baseline_that_cannot_judge_is_an_error(store, model, out, tmp_path):
    data = store(signal(500, 8))
    bigpca.update(data, model, k=3)
    append(data, signal(100, 8, seed=1))
    with pytest.raises(InputError, match=r"baseline cannot be used: .* does not exist"):
        bigpca.update(data, model, max_outliers=0.2, baseline=out)
    shutil.copytree(model, out)
    with pytest.raises(InputError, match="none is set"):
        bigpca.update(data, model, baseline=out)
    with pytest.raises(InputError, match="overlaps"):
        bigpca.update(data, model, max_outliers=0.2, baseline=model)
    for settings, message in (({"exclude": 2}, "only one of"), ({"normalize_l2": True}, "differ")):
        bigpca.fit(data, out, k=3, overwrite=True, **settings)
        with pytest.raises(InputError, match=message):
            bigpca.update(data, model, max_outliers=0.2, baseline=out)


def test_a_gate_without_limits_is_an_error(store, model, out):
    data = store(signal(2, 8))
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.update(data, model, k=1, max_outliers=0.2)
    bigpca.update(data, model, k=1)
    append(data, signal(100, 8, seed=1))
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.update(data, model, max_drift=10)
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.transform(data, out, model=model, max_outliers=0.2)
    assert bigpca.update(data, model)["n_samples"] == 102
