"""Files that are still being written."""

import shutil

import numpy as np
import pytest
from day_files import age, day, text, write
from reference import assert_model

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
