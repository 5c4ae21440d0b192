"""A folder of daily sensor files, in which sensors die and held files come and go."""

import shutil

import numpy as np
import pandas as pd
import pytest
from reference import assert_result, command, signal
from round_trips import remarks

import bigpca
from bigpca import GateError


class Plant:
    """A folder of daily files, and a model that has seen the first."""

    def __init__(self, folder, model, **options):
        self.folder, self.model = folder, model
        folder.mkdir()
        self.write(0)
        self.update(k=2, index="time", max_outliers=0.2, **options)

    def write(self, day, **columns):
        times = pd.date_range(f"2026-01-{day + 1}", periods=400, freq="min", name="time")
        table = pd.DataFrame(signal(400, 6, rank=2, seed=day), times, list("abcdef"))
        table.assign(**columns).to_csv(self.folder / f"{day}.csv")

    def update(self, **options):
        return bigpca.update(self.folder, self.model, **options)


@pytest.fixture
def plant(tmp_path, model):
    return Plant(tmp_path / "days", model)


def test_a_dead_sensor_does_not_silence_the_gate(tmp_path, model):
    plant = Plant(tmp_path / "days", model, missing="drop-rows")
    plant.write(1, b=lambda table: table.b.where(np.arange(400) % 4 > 0))
    assert plant.update()["rows_added"] == 300
    plant.write(2, b=np.nan)
    with pytest.raises(GateError, match=r"100\.0% of the rows cannot be judged.*'b'"):
        plant.update()


@pytest.mark.parametrize("decision", [{}, {"skip": True}])
def test_a_hold_ends_when_its_file_is_taken_away(decision, plant):
    plant.write(1, c=50)
    with pytest.raises(GateError, match=r"held rows are in .*1\.csv"):
        plant.update()
    (plant.folder / "1.csv").unlink()
    plant.write(2)
    assert plant.update(**decision)["n_samples"] == 800


def test_a_hold_follows_its_renamed_file(plant):
    plant.write(1, c=50)
    with pytest.raises(GateError):
        plant.update()
    (plant.folder / "1.csv").rename(plant.folder / "1-suspect.csv")
    plant.write(2)
    summary = plant.update(skip=True)
    assert (summary["rows_skipped"], summary["n_samples"]) == (400, 800)


def test_a_hold_moves_with_its_folder(plant):
    plant.write(1, c=50)
    with pytest.raises(GateError):
        plant.update()
    plant.folder = shutil.move(plant.folder, plant.folder.with_name("moved"))
    plant.write(2)
    summary = plant.update(skip=True)
    assert (summary["rows_skipped"], summary["n_samples"]) == (400, 800)


def test_a_new_sensor_and_an_empty_file_do_not_stop_the_nights(plant, out):
    plant.write(1, added=np.nan, extra=3.0)
    (plant.folder / "2.csv").touch()
    assert "were ignored: 2" in remarks(plant.update())
    plant.write(2)
    assert plant.update()["rows_added"] == 400
    rows = np.vstack([signal(400, 6, rank=2, seed=day) for day in range(3)])
    assert_result(plant.model, rows, 2)
    assert bigpca.transform(plant.folder, out, model=plant.model)["n_samples"] == 1200


def test_explain_says_which_row_it_found(plant):
    plant.write(1)
    text = command("explain", plant.folder, "--model", plant.model, "--row", 405).stdout
    assert f"row 5 of {plant.folder / '1.csv'}" in text
    assert "2026-01-02T00:05" in text
