"""Files that are longer than their digests, so that only a checksum covers all their rows."""

import shutil

import numpy as np
import pytest
from day_files import day, write
from reference import assert_model

import bigpca
from bigpca.readers import contents

HEIGHT, START = 300, 200


@pytest.fixture(autouse=True)
def short_digests(monkeypatch):
    """A plain fit hashes 18 or 19 rows, and an update 160."""
    monkeypatch.setattr(contents, "KNOWN_ROWS", 160)


def by_merging(folder, model, k):
    parts = [folder.parent / f"{file.stem}.zarr" for file in folder.iterdir()]
    for file, part in zip(folder.iterdir(), parts, strict=True):
        bigpca.fit(file, part, k=k)
    bigpca.merge(parts, model)


@pytest.fixture(params=[bigpca.update, bigpca.fit, by_merging])
def start(request, tmp_path, model):
    def make(days, suffix=".npy"):
        folder = tmp_path / "days"
        paths = [write(folder / f"{number}{suffix}", rows) for number, rows in enumerate(days)]
        request.param(folder, model, k=2)
        return folder, paths

    return make


def days_with(start_up, count=5):
    days = [day(seed, HEIGHT, idle=START * (start_up == "replayed")) for seed in range(count)]
    if start_up == "idle":
        for rows in days:
            rows[:START] = 0
    return days


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
@pytest.mark.parametrize("start_up", ["none", "idle", "replayed"])
def test_days_come_go_and_return_under_other_names(start_up, suffix, start, model):
    days = days_with(start_up, 6)
    folder, paths = start(days[:4], suffix)
    paths[0].unlink()
    write(folder / f"x{suffix}", days[1])
    paths[1].unlink()
    write(folder / f"4{suffix}", days[4])
    bigpca.update(folder, model, keep_vanished=True)
    assert_model(model, np.vstack(days[:5]))
    write(folder / f"back{suffix}", days[0])
    shutil.copy(paths[2], folder / f"spare{suffix}")
    write(folder / f"5{suffix}", days[5])
    bigpca.update(folder, model, keep_vanished=True)
    assert_model(model, np.vstack(days))


@pytest.mark.parametrize("keep_vanished", [False, True])
def test_a_new_day_that_begins_like_only_the_deleted_one(keep_vanished, start, model):
    days = days_with("none", 4)
    days[3][:START] = days[0][:START]
    folder, paths = start(days[:3])
    paths[0].unlink()
    write(folder / "3.npy", days[3])
    with pytest.raises(bigpca.InputError, match="vanished"):
        bigpca.update(folder, model, keep_vanished=keep_vanished)
    bigpca.update(folder, model, keep_vanished=True, accept=True, only="3.npy")
    assert_model(model, np.vstack(days))


def test_a_file_grows_as_another_vanishes(start, model):
    days = days_with("none")
    folder, paths = start(days[:3], ".parquet")
    paths[0].unlink()
    for count in (4, 5):
        write(paths[2], np.vstack(days[2:count]))
        assert bigpca.update(folder, model, keep_vanished=True)["rows_read"] == HEIGHT
    assert_model(model, np.vstack(days))


@pytest.mark.parametrize("name", ["1.npy", "mended.npy"])
def test_an_edit_past_the_digests_is_seen_as_another_file_vanishes(name, start, model):
    days = days_with("none", 3)
    folder, paths = start(days)
    for path in paths[:2]:
        path.unlink()
    days[1][-1, 2] += 1
    write(folder / name, days[1])
    with pytest.raises(bigpca.InputError, match="refit=True"):
        bigpca.update(folder, model, keep_vanished=True)


@pytest.mark.parametrize("height", [10, HEIGHT])
def test_a_conversion_that_rounds_and_loses_the_names(height, start, model):
    days = [day(seed, height) for seed in range(4)]
    folder, _ = start(days[:3], ".csv")
    shutil.rmtree(folder)
    for number, rows in enumerate(days):
        write(folder / f"day-{number}.npy", rows.astype("f4"))
    assert bigpca.update(folder, model, keep_vanished=True)["n_samples"] == 4 * height
