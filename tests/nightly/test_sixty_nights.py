"""Sixty nights of a plant, run and mended by the commands in docs/nightly.md."""

import json
import re
import shlex

import numpy as np
import pandas as pd
from command_line import invoke
from places import ROOT
from plant import FAULTS, HEIGHT, Simulated, time_of, write_day
from reference import assert_model

PAGE = (ROOT / "docs/nightly.md").read_text("utf-8")
FIRST_WEEK = 7
DROPOUTS, KNOWN_SENTINEL, SENTINEL, FROZEN, BLANK, SHORT_FAULT = (9, 22, 41), 11, 13, 16, 19, 24
UNATTENDED, DRIFT_FROM, DRIFTING, DRIFT_PER_NIGHT = 27, 30, 10, 0.5
LONG_FAULTS = dict(zip((48, 50, 52, 54, 56), FAULTS, strict=True))


def documented(pattern):
    """The commands of the page's lines that match, up to any redirection."""
    lines = [line for line in PAGE.splitlines() if re.search(pattern, line)]
    return [re.search(r"\bbigpca ([^`>]*)", line)[1] for line in lines]


class Site:
    def __init__(self, folder, suffix):
        self.folder, self.suffix, self.learned = folder, suffix, {}

    def run(self, pattern, code=0, changes=()):
        for command in documented(pattern):
            for old, new in (*changes, (".csv", f".{self.suffix}")):
                command = command.replace(old, new)
            words = [word.replace("/data/", f"{self.folder}/") for word in shlex.split(command)]
            done = invoke(*words, *["--json"] * ("--json" not in words), code=code)
        return json.loads(done.stdout), done.stderr

    def night(self, night, rows, code=0):
        write_day(self.folder / "days", night, rows, self.suffix)
        summary, alert = self.run(r"^15 2 \* \* \*", code)
        if summary["updated"]:
            self.learned[night] = rows[(np.isfinite(rows) & (rows != -9999)).all(axis=1)]
        return summary, alert

    def skip_flagged(self, night, rows):
        self.run("tonight.parquet")
        flagged = pd.read_parquet(self.folder / "tonight.parquet")["outlier"].to_numpy()
        baseline = self.folder / "baseline.zarr"
        day = self.folder / f"days/{time_of(night).date()}.{self.suffix}"
        invoke("transform", day, self.folder / "t.zarr", "--model", baseline, "--overwrite")
        invoke("export", self.folder / "t.zarr", self.folder / "t.parquet", "--overwrite")
        flagged = flagged | pd.read_parquet(self.folder / "t.parquet")["outlier"].to_numpy()
        assert self.run(r"^\| a sentinel")[0]["rows_skipped"] == flagged.sum()
        self.learned[night] = rows[~flagged]


def began(summary):
    return pd.Timestamp(summary["trouble"]["began"]["label"])


def test_each_trouble_is_caught_and_mended_and_no_other_night_alerts(plant, tmp_path):
    site = Site(tmp_path, "parquet" if isinstance(plant, Simulated) else "csv")
    is_drifting = True
    for night in range(FIRST_WEEK):
        site.learned[night] = plant.good(night)
        write_day(tmp_path / "days", night, site.learned[night], site.suffix)
    site.run("^bigpca fit .*baseline")
    site.run(r"^15 2 \* \* \*")

    for night in range(FIRST_WEEK, FIRST_WEEK + 60):
        rows = plant.good(night)
        if night in DROPOUTS:
            rows[50:70], rows[200:260, 5], rows[300, 7:30] = np.nan, np.nan, np.nan
            assert site.night(night, rows)[0]["rows_added"] == HEIGHT - 81
        elif night == KNOWN_SENTINEL:
            rows[100, 50] = -9999
            assert site.night(night, rows)[0]["rows_added"] == HEIGHT - 1
        elif night == SENTINEL:
            rows[100, 50] = 99999
            _, alert = site.night(night, rows, code=3)
            at = time_of(night, 100).isoformat(timespec="hours")
            assert f"began at '{at}" in alert and "carry it: 's50'." in alert, alert
            site.run("^bigpca (info|report) ")
            for how in ("--flagged", "--at"):
                told, _ = site.run(f"^bigpca explain .*{how}", changes=[("2026-03-07T20", at)])
                assert told["error_contributions"][0]["feature"] == "s50"
            site.skip_flagged(night, rows)
        elif night in (FROZEN, BLANK):
            rows[120:] = rows[120] if night == FROZEN else np.nan
            summary, alert = site.night(night, rows, code=3)
            assert "the feed is dead" in alert
            assert time_of(night, 119) <= began(summary) <= time_of(night, 120)
            site.run(r"^\| a long fault")
        elif night == SHORT_FAULT:
            rows[400:] = plant.fault(6)[100:180]
            assert began(site.night(night, rows, code=3)[0]) == time_of(night, 400)
            site.skip_flagged(night, rows)
        elif night == UNATTENDED:
            site.night(night, plant.fault(4), code=3)
        elif night == UNATTENDED + 1:
            assert len(site.night(night, rows, code=3)[0]["held_files"]) == 2
            site.run(r"^\| one bad day", changes=[("2026-03-07", str(time_of(UNATTENDED).date()))])
            site.learned[night] = rows
        elif night >= DRIFT_FROM and is_drifting:
            is_drifting = not drift(site, plant, night, rows)
        elif night in LONG_FAULTS:
            summary, _ = site.night(night, plant.fault(LONG_FAULTS[night]), code=3)
            assert began(summary) <= time_of(night, 10)
            site.run(r"^\| a long fault")
        else:
            site.night(night, rows)

    assert_model(tmp_path / "model.zarr", np.vstack([*site.learned.values()]), standardize=True)
    state, _ = site.run("^bigpca info ")
    kinds = [event["kind"] for event in state["events"]]
    assert state["hold"] is None
    assert (kinds.count("skip"), kinds.count("rollback")) == (11, 1)


def drift(site, plant, night, rows):
    """One night of it. Once it is caught, the sensor is mended and the nights are undone."""
    nights = night - DRIFT_FROM
    assert nights < DRIFTING, "the drift was not caught"
    rows[:, 10] += (nights + 1) * DRIFT_PER_NIGHT * plant.deviation[10]
    summary, alert = site.night(night, rows, code=None)
    if not alert:
        return False
    assert "by the baseline" in alert
    assert summary["moved_most"][0]["feature"] == summary["trouble"]["features"][0] == "s10"
    site.run(r"^\| trouble that earlier", changes=[("--updates 3", f"--updates {nights}")])
    assert site.run(r"^\| a long fault")[0]["rows_skipped"] == (nights + 1) * HEIGHT
    for undone in range(DRIFT_FROM, night):
        del site.learned[undone]
    return True
