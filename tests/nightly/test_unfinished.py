"""Files that are still being written."""

import shutil

import numpy as np
import pytest
import xarray as xr
from day_files import age, day, text, write
from reference import assert_model
from round_trips import remarks

import bigpca

ROWS = np.vstack([day(seed) for seed in range(3)])


@pytest.fixture
def folder(tmp_path, model):
    write(tmp_path / "days" / "0.csv", ROWS[:40])
    bigpca.update(tmp_path / "days", model, k=2)
    return tmp_path / "days"


@pytest.mark.parametrize("lacking", [2, 5, 7, 14])
def test_a_cut_line_waits_until_it_is_whole(lacking, folder, model, out):
    (folder / "0.csv").unlink()  # so that no row can be read again
    (folder / "1.csv").write_bytes(text(ROWS[40:80])[:-lacking])
    for hours in (0, 5):
        age(folder / "1.csv", hours)
        bigpca.update(folder, model, keep_vanished=True, scores=out)
        assert_model(model, ROWS[:79])
    write(folder / "1.csv", ROWS[40:])
    assert bigpca.update(folder, model)["rows_read"] == 41
    assert_model(model, ROWS)


def test_a_last_line_in_the_form_of_the_others_is_read_at_once(folder, model):
    (folder / "1.csv").write_bytes(text(ROWS[40:80])[:-1])
    assert bigpca.update(folder, model)["rows_added"] == 40
    write(folder / "1.csv", ROWS[40:])
    assert bigpca.update(folder, model)["rows_read"] == 40


def test_any_other_last_line_is_read_once_the_file_has_settled(folder, model, tmp_path):
    lines = [",".join(map(str, row)) for row in (ROWS[40:80] / 7).tolist()]
    (folder / "1.csv").write_text("\n".join(["c,a,d,b", *lines]))
    assert bigpca.update(folder, model)["rows_added"] == 39
    age(folder / "1.csv", hours=1)
    assert bigpca.update(folder, model)["rows_added"] == 1
    copied = shutil.copytree(folder, tmp_path / "disk", copy_function=shutil.copy)
    assert not bigpca.update(copied, model)["updated"]
    assert_model(model, np.vstack([ROWS[:40], ROWS[40:80] / 7]))


def test_a_cut_line_waits_on_the_first_night(tmp_path, model, out):
    (tmp_path / "log.csv").write_bytes(text(ROWS[:40])[:-4])
    assert "waits, in" in remarks(bigpca.update(tmp_path / "log.csv", model, k=2, scores=out))
    assert_model(model, ROWS[:39])
    write(tmp_path / "log.csv", ROWS)
    assert bigpca.update(tmp_path / "log.csv", model)["rows_read"] == 81
    assert_model(model, ROWS)


@pytest.mark.parametrize("size", [3, 12, 20])
def test_a_csv_file_that_has_only_begun(size, folder, model):
    (folder / "1.csv").write_bytes(text(ROWS[40:80])[:size])
    write(folder / "2.csv", ROWS[80:])
    assert bigpca.update(folder, model)["rows_added"] == 40
    write(folder / "1.csv", ROWS[40:80])
    bigpca.update(folder, model)
    assert_model(model, ROWS)


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".nc", ".csv.gz"])
def test_a_truncated_file_waits_while_it_is_young(suffix, tmp_path, model):
    folder = tmp_path / "days"
    folder.mkdir()
    paths = [folder / f"{number}{suffix}" for number in range(3)]
    for path, rows in zip(paths, np.split(ROWS, 3), strict=True):
        if suffix == ".nc":
            xr.Dataset({"x": (("time", "sensor"), rows)}).to_netcdf(path, engine="h5netcdf")
        else:
            write(path, rows)
    whole = paths[1].read_bytes()
    paths[1].write_bytes(whole[: len(whole) // 2])
    assert paths[1].name in remarks(bigpca.update(folder, model, k=2))
    age(paths[1], hours=1)
    with pytest.raises(bigpca.InputError, match="cannot read"):
        bigpca.update(folder, model)
    paths[1].write_bytes(whole)
    assert bigpca.update(folder, model)["rows_read"] == 40
    assert_model(model, ROWS)
