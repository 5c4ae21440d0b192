"""Nights of a model that selects rows, or whose steps have learned from the first night."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from reference import assert_model, signal
from round_trips import remarks

import bigpca

SENSORS = list("abcdef")
ROWS = 200


def readings(day):
    return signal(ROWS, 6, rank=2, seed=day)


@pytest.fixture
def night(tmp_path, model):
    """Writes a day, whose rows are of two units in turn unless one is named, and updates."""

    def run(day, rows=None, units=("A", "B"), **options):
        times = pd.date_range(f"2026-01-{day + 1}", periods=ROWS, freq="min", name="time")
        table = pd.DataFrame(readings(day) if rows is None else rows, times, SENSORS)
        table.assign(unit=np.resize(units, ROWS)).to_csv(tmp_path / f"{day}.csv")
        return bigpca.update(
            str(tmp_path / "*.csv"), model, k=2, index="time", max_outliers=0.3, **options
        )

    return run


def test_explain_says_that_a_row_was_not_selected(night, tmp_path, out):
    night(0, select="unit=A")
    night(1, scores=out)
    with pytest.raises(bigpca.InputError, match="does not pass `select`"):
        bigpca.explain(str(tmp_path / "*.csv"), model=out, at="2026-01-02T00:01")


def test_rows_that_are_not_selected_are_no_dead_feed(night, model):
    night(0, select="unit=A")
    assert night(1, units=["B"])["rows_added"] == 0
    assert night(2, units=["A", "B", "B", "B"])["rows_added"] == ROWS / 4
    assert_model(model, np.vstack([readings(0)[::2], readings(2)[::4]]))


@pytest.mark.parametrize("step", [{"select": "unit=A"}, {"remove": "trend"}, {"remove": "unit"}])
def test_a_frozen_feed_shows_through_the_steps(step, night):
    night(0, **step)
    rows = readings(1)
    rows[50:, :4] = rows[:, :4].mean(axis=0)
    with pytest.raises(bigpca.GateError, match=r"(?s)feed is dead: 4 of the 6.*row 50 of"):
        night(1, rows)


def test_rare_events_are_no_frozen_feed_once_a_label_is_removed(night):
    days = [readings(day) * [1, 1, 0, 0, 0, 0] for day in range(2)]
    days[0][::10, 2:] = days[1][:20, 2:] = 1
    night(0, days[0], remove="unit")
    assert night(1, days[1], units=["A"])["rows_added"] == ROWS


@pytest.mark.parametrize("step", [{"remove": "unit"}, {"standardize": True, "clip": 2}])
def test_a_refit_keeps_the_steps_that_the_baseline_has(step, night, model, tmp_path):
    night(0, **step)
    night(1, baseline=shutil.copytree(model, tmp_path / "baseline.zarr"))
    (tmp_path / "0.csv").unlink()
    summary = night(2, refit=True)
    assert summary["n_samples"] == 2 * ROWS
    assert "to match the baseline" in remarks(summary)
    assert night(3)["baseline_outlier_fraction"] < 0.3


def test_explain_numbers_rows_as_the_scores_of_a_cut_input_do(tmp_path, model, out):
    data = str(tmp_path / "*.nc")
    for day in range(2):
        times = pd.date_range(f"202{day}-01-01", periods=ROWS)
        field = xr.DataArray(readings(day), {"time": times}, ("time", "x"), name="v")
        field.to_netcdf(tmp_path / f"{day}.nc")
        bigpca.update(data, model, k=2, select="time=2020-02-01:2030-01-01", scores=out)
    scores = zarr.open_group(out)
    found = bigpca.explain(data, model=out, row=int(scores["row"][7]))
    assert found["label"] == "2021-01-08"
    assert found["reconstruction_error"] == pytest.approx(scores["reconstruction_error"][7])
