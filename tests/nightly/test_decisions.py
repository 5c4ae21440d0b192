"""Deciding on some of the held rows, undoing nights, and the record of both."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from command_line import invoke
from reference import append, arrays, assert_model, signal

import bigpca
from bigpca import GateError, InputError
from bigpca.readers.dataset import Dataset
from bigpca.results import undo


def good(seed, height=200):
    return signal(height, 8, rank=3, seed=seed)


def bad(seed):
    return good(seed) + np.eye(8)[5] * 3


@pytest.fixture
def days(tmp_path, model):
    """Writes the days that it is given, and updates."""
    (tmp_path / "days").mkdir()

    def update(files=(), **options):
        for name, rows in dict(files).items():
            np.save(tmp_path / f"days/{name}.npy", rows)
        try:
            return bigpca.update(tmp_path / "days/*.npy", model, **options)
        except GateError as alert:
            return alert.summary

    return update


def kinds(model):
    return [event["kind"] for event in bigpca.info(model)["events"]]


def test_a_decision_on_one_file_has_the_others_judged_again(days, model, tmp_path):
    days({0: good(0, 900)}, k=3, max_outliers=0.2)
    assert days({1: bad(1), 2: good(2), 3: bad(3)})["held_rows"] == 600
    for options, message in (
        ({"only": "1.npy"}, "Give it with accept=True or skip=True"),
        ({"only": "0.npy", "skip": True}, r"neither 'flagged' nor a held file"),
    ):
        with pytest.raises(InputError, match=message):
            days(**options)
    for _ in range(2):  # a retry is safe
        summary = days(skip=True, only="1.npy")
        assert [Path(name).name for name in summary["held_files"]] == ["2.npy", "3.npy"]
    summary = days({4: good(4)}, skip=True, only=[tmp_path / "days/3.npy"])
    assert (summary["rows_added"], summary["rows_skipped"]) == (400, 200)
    assert_model(model, np.vstack([good(0, 900), good(2), good(4)]))
    assert kinds(model) == ["alert", "skip", "alert", "skip"]


@pytest.mark.parametrize("choice", ["accept", "skip"])
@pytest.mark.parametrize("settings", [{}, {"window": 3}, {"solver": "gram"}], ids=str)
def test_a_decision_on_the_flagged_rows(choice, settings, store, model, out, small_tasks):
    data, night = store(good(0, 600).reshape(-1, 10, 8), (7, 10, 8)), good(1)
    bigpca.update(data, model, k=3, max_outliers=0.2, sample_dims=[0, 1], **settings)
    night[[0, 33, 34, 199], 2] = 500
    append(data, night.reshape(-1, 10, 8))
    with pytest.raises(GateError, match="would distort"):
        bigpca.update(data, model, scores=out)
    kept = ~arrays(out)["outlier"].ravel() | (choice == "accept")
    assert bigpca.update(data, model, only="flagged", scores=out, **{choice: True})["updated"]
    assert not bigpca.update(data, model)["updated"]
    for refit in (False, True):
        bigpca.update(data, model, refit=refit)
        assert_model(model, np.vstack([good(0, 600), night[kept]]))


def test_flagged_rows_stay_skipped_while_the_others_are_held(days, model, out):
    days({0: good(0, 900)}, k=3, max_outliers=0.2)
    night = np.tile(good(0, 900).mean(axis=0), (200, 1))
    night[5, 2] = 500
    days({1: night})
    assert days(skip=True, only="flagged")["held_rows"] == 199
    assert days({2: good(2)}, scores=out)["held_rows"] == 399
    assert days(accept=True)["rows_skipped"] == 1
    assert_model(model, np.vstack([good(0, 900), np.delete(night, 5, axis=0), good(2)]))


@pytest.mark.parametrize("settings", [{}, {"window": 2}, {"solver": "gram"}], ids=str)
def test_a_rollback_gives_the_earlier_model_back_without_raw_rows(settings, days, model, tmp_path):
    states = []
    for night in range(5):
        days({night: good(night)}, k=3, **settings)
        states.append((bigpca.info(model), arrays(model)))
    (tmp_path / "days").rename(tmp_path / "away")
    for count, night in ((1, 3), (2, 1)):
        assert bigpca.rollback(model, updates=count)["held_rows"] == 200 * (4 - night)
        told, (then, stored) = bigpca.info(model), states[night]
        for key in ("model_id", "history", "settings", "undoable_updates"):
            assert told[key] == then[key]
        np.testing.assert_equal(arrays(model), stored)
    (tmp_path / "away").rename(tmp_path / "days")
    assert days({5: good(5)})["gate"] == "2 updates were rolled back"
    days(skip=True, only="3.npy")
    nights = [2, 4, 5] if "window" in settings else [0, 2, 4, 5]
    assert_model(model, np.vstack([good(night) for night in [1, *nights]]))
    assert sorted(os.listdir(tmp_path)) == ["days", "model.zarr"]


def test_a_rollback_keeps_skips_and_holds_and_follows_moves(days, model, tmp_path):
    days({0: good(0, 900)}, k=3, max_outliers=0.2)
    days({1: good(1)})
    days({2: bad(2)})
    days(skip=True)
    days({3: bad(3)})
    summary = bigpca.rollback(model)
    assert [Path(name).name for name in summary["held_files"]] == ["1.npy", "3.npy"]
    (tmp_path / "days/2.npy").rename(tmp_path / "days/moved.npy")
    days(accept=True)
    assert_model(model, np.vstack([good(0, 900), good(1), bad(3)]))
    assert kinds(model) == ["alert", "skip", "alert", "rollback", "accept"]


def test_the_past_is_bounded_and_is_not_written_again(days, model, monkeypatch):
    days({0: good(0)}, k=3)
    with pytest.raises(InputError, match="keeps no update"):
        bigpca.rollback(model)
    for night in range(1, 9):
        files = {path.stat().st_ino for path in Path(model).glob("*/*scatter*/c.*")}
        days({night: good(night)})
        assert {p.stat().st_ino for p in Path(model).glob("past*/*scatter*/c.*")} <= files
    with pytest.raises(InputError, match="updates=8 is more than the 7"):
        bigpca.rollback(model, updates=8)
    for night, most_bytes, count in ((9, 3 * 8 * 8 * 8, 3), (10, 1, 1)):
        monkeypatch.setattr(undo, "MOST_BYTES", most_bytes)
        days({night: good(night)})
        assert bigpca.info(model)["undoable_updates"] == count


def test_a_rollback_that_was_killed_at_its_end_is_not_done_twice(days, model, tmp_path):
    for night in range(3):
        days({night: good(night)}, k=3)
    bigpca.rollback(model)
    (tmp_path / ".model.zarr.rollback").write_text(f"{bigpca.info(model)['provenance']['key']} 1")
    assert [bigpca.rollback(model)["n_samples"] for _ in range(2)] == [400, 200]


def test_info_and_the_report_show_the_hold_and_what_went_before(days, model, out, tmp_path):
    days({0: good(0, 900)}, k=3, max_outliers=0.2)
    days({1: good(1)})
    bigpca.rollback(model)
    days(skip=True)
    days({"2<b>": bad(2)}, scores=out)
    bigpca.calibrate(good(7, 900), model)
    text = invoke("info", model).stdout
    assert all(word in text for word in ("HOLD", "2<b>.npy", "rollback", "skip", "carried by"))
    for result, words in ((model, ("A hold is active", "rollback")), (out, ("were held",))):
        bigpca.report(result, tmp_path / "page.html", overwrite=True)
        page = (tmp_path / "page.html").read_text("utf-8")
        assert all(word in page for word in (*words, "2&lt;b&gt;.npy")) and "2<b>" not in page
    (tmp_path / "days/2<b>.npy").unlink()
    days()
    assert bigpca.info(model)["hold"] is None
    days({3: good(3)})
    assert kinds(model) == ["rollback", "skip", "alert"]


def test_a_table_with_many_holes_is_not_opened_for_each(model, out, tmp_path, monkeypatch):
    def write(name, rows):
        pd.DataFrame(rows).add_prefix("s").to_csv(tmp_path / name, index=False)

    first, rows = signal(1000, 8), signal(1000, 8, seed=1)
    rows[5::20, 3] = -9999
    write("0.csv", first)
    bigpca.update(tmp_path / "*.csv", model, k=3, max_outliers=0.2)
    write("1.csv", rows)
    with pytest.raises(GateError):
        bigpca.update(tmp_path / "*.csv", model, scores=out)
    flagged, readings, blocks = zarr.open_array(out, path="outlier")[:], [], Dataset.blocks
    monkeypatch.setattr(
        Dataset, "blocks", lambda *args, **kw: readings.append(args[1]) or blocks(*args, **kw)
    )
    bigpca.update(tmp_path / "*.csv", model, skip=True, only="flagged")
    assert len(readings) < 10 < flagged.sum()
    assert_model(model, np.vstack([first, rows[~flagged]]))
