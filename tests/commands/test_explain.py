"""Explaining a row by its label, and the flagged rows together."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from command_line import invoke
from reference import arrays, signal

import bigpca
from bigpca import InputError

ROWS = signal(120, 6, rank=2)


def test_a_row_by_its_time_or_name(model, tmp_path):
    frame = pd.DataFrame(ROWS, pd.date_range("2026-03-01", periods=120, freq="h", name="time"))
    frame.add_prefix("s").to_csv(path := tmp_path / "log.csv")
    bigpca.fit(path, model, k=2, index="time")
    for at in ("2026-03-02T05:00", "2026-03-02 06:00+01:00", datetime(2026, 3, 2, 5)):
        assert bigpca.explain(path, model=model, at=at)["row"] == 29
    as_text = frame.add_prefix("s").set_axis(frame.index.astype(str))
    assert bigpca.explain(as_text, model=model, at="2026-03-02T05:00")["row"] == 29
    named = frame.add_prefix("s").set_axis([f"c,{i % 100}" for i in range(120)])
    assert bigpca.explain(named, model=model, at="c,77")["row"] == 77
    for data, at, message in ((path, "noon", "no row"), (named, "c,3", "numbered 3, 103")):
        with pytest.raises(InputError, match=message):
            bigpca.explain(data, model=model, at=at)
    for words in ([], ["--row", 0, "--flagged"]):
        done = invoke("explain", path, "--model", model, *words, code=2)
        assert "one of --row, --at and --flagged" in done.stderr


def test_a_row_by_its_place_on_the_sample_axes(model):
    coords = {
        "time": pd.date_range("2026-03-01T12", periods=10),
        "x": np.arange(12, dtype="f4") / 10,
    }
    cube = xr.DataArray(ROWS.reshape(10, 12, 6), coords, ("time", "x", "band"))
    bigpca.fit(cube, model, k=2, sample_dims=["time", "x"])
    for at in ("x=0.7, time=2026-03-04", "3,7", (3, 7), {"time": "2026-03-04T12", "x": 0.7}):
        told = bigpca.explain(cube, model=model, at=at)
        assert (told["row"], told["label"]) == (43, "time=2026-03-04T12:00,x=0.7")
    for at, message in (("3", "time=VALUE,x=VALUE"), ("3,12", "no 'x' of")):
        with pytest.raises(InputError, match=message):
            bigpca.explain(cube, model=model, at=at)


def test_the_flagged_rows_of_a_night_are_summed(model, out, tmp_path, small_tasks):
    first, night, data = signal(500, 6, rank=2), signal(200, 6, rank=2, seed=1), tmp_path / "*.npy"
    night[50:90, 4] += 2
    for name, rows in enumerate([first, night]):
        np.save(tmp_path / f"{name}.npy", rows)
        bigpca.update(data, model, k=2, scores=out)
    flagged = night[arrays(out)["outlier"]]
    centred, components = flagged - first.mean(axis=0), arrays(out)["components"]
    errors = ((centred - centred @ components.T @ components) ** 2).sum(axis=0)
    told = bigpca.explain(data, model=out, flagged=True)
    assert (told["n_outliers"], told["rows_read"]) == (len(flagged), 200)
    assert told["error_contributions"][0]["column"] == 4
    for entry in told["error_contributions"]:
        assert entry["contribution"] == pytest.approx(errors[entry["column"]])
        assert entry["value"] == pytest.approx(flagged[:, entry["column"]].mean())
    assert "share of the error" in invoke("explain", data, "--model", out, "--flagged").stdout
    calm = bigpca.explain(first.mean(axis=0)[None], model=out, flagged=True)
    assert (calm["n_outliers"], calm["error_contributions"]) == (0, [])
