"""Files that were moved, copied or replaced, or that only look like others."""

import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from day_files import COLUMNS, day, fit_without_digests, set_time, write
from reference import assert_model

import bigpca
from bigpca.nightly.hashed_rows import HashedRows
from bigpca.readers import contents

DAYS = [day(seed) for seed in range(4)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "days"


@pytest.fixture(params=[bigpca.update, bigpca.fit, fit_without_digests])
def create(request):
    return request.param


@pytest.fixture
def start(create, folder, model):
    def make(suffix, days=DAYS[:2]):
        paths = [write(folder / f"{number}{suffix}", rows) for number, rows in enumerate(days)]
        for path in paths:
            set_time(path)
        create(folder, model, k=2)
        return paths

    return make


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files whose rows were hashed outside a pass."""
    names, hash_rows = [], HashedRows.of

    def recording(dataset, number):
        names.append(dataset.sources[number].location.name)
        return hash_rows(dataset, number)

    monkeypatch.setattr(HashedRows, "of", recording)
    return names


@pytest.mark.parametrize("name", ["0.csv.gz", "old.csv.zst", "archive/0.parquet"])
def test_an_old_file_that_was_compressed_or_converted(name, start, folder, model):
    start(".csv")[0].unlink()
    write(folder / name, DAYS[0])
    write(folder / "2.csv", DAYS[2])
    assert bigpca.update(folder, model, keep_vanished=True)["rows_added"] == 40
    assert_model(model, np.vstack(DAYS[:3]))


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".csv"])
def test_a_folder_that_was_copied_to_a_new_disk(suffix, start, folder, model, tmp_path):
    start(suffix, DAYS[:3])
    copied = shutil.copytree(folder, tmp_path / "disk", copy_function=shutil.copy)
    (copied / f"1{suffix}").unlink()
    write(copied / f"3{suffix}", DAYS[3])
    with pytest.raises(bigpca.InputError, match=r"^40 rows .* vanished"):
        bigpca.update(copied, model)
    bigpca.update(copied, model, keep_vanished=True)
    assert_model(model, np.vstack(DAYS))


def test_a_zarr_store_that_was_copied_and_then_grew(store, model, tmp_path):
    data = store(np.vstack(DAYS[:2]), (30, 4))
    bigpca.update(data, model, k=2)
    copied = shutil.copytree(data, tmp_path / "copy.zarr", copy_function=shutil.copy)
    zarr.open_array(copied).append(DAYS[2])
    bigpca.update(copied, model, keep_vanished=True)
    assert_model(model, np.vstack(DAYS[:3]))


def test_a_file_that_was_edited_as_its_folder_moved(start, folder, model, tmp_path):
    start(".npy")
    moved = folder.rename(tmp_path / "disk")
    write(moved / "1.npy", DAYS[1] + 0.5)
    bigpca.update(moved, model, keep_vanished=True)
    assert_model(model, np.vstack([DAYS[0], DAYS[1] + 0.5]))


@pytest.mark.parametrize(
    "change",
    [lambda table: table.astype("f4"), lambda table: table.round(1), lambda t: t[sorted(COLUMNS)]],
    ids=["float32", "fewer digits", "other order"],
)
def test_a_conversion_that_is_not_exact(change, start, folder, model):
    for path in start(".csv"):
        change(pd.read_csv(path)).to_parquet(path.with_suffix(".parquet"))
        path.unlink()
    write(folder / "2.parquet", DAYS[2])
    assert bigpca.update(folder, model, keep_vanished=True)["n_samples"] == 120


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_a_new_file_with_the_size_and_time_of_a_deleted_one(suffix, start, folder, model):
    start(suffix)[0].unlink()
    set_time(write(folder / f"2{suffix}", DAYS[0][::-1]))
    assert bigpca.update(folder, model, keep_vanished=True)["n_samples"] == 120


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_a_file_that_is_replaced_with_its_size_and_time(suffix, start, folder, model):
    rows = DAYS[1].copy()
    rows[:, 0] = rows[::-1, 0]
    set_time(write(start(suffix)[1], rows))
    bigpca.update(folder, model)
    assert_model(model, np.vstack([DAYS[0], rows]))


def test_a_log_that_is_rotated_until_its_oldest_file_is_overwritten(folder, model):
    names = [folder / name for name in ("log.csv", "log.1.csv", "log.2.csv.gz")]
    days = [day(seed) for seed in range(5)]
    for night in range(5):
        for path, rows in zip(names, days[night::-1], strict=False):
            write(path, rows)
        assert bigpca.update(folder, model, k=2, keep_vanished=True)["rows_read"] == 40
    assert_model(model, np.vstack(days))


@pytest.mark.parametrize("height", [25, 40, 80])
def test_a_copy_beside_its_original(height, start, folder, model):
    original = start(".npy")[1]
    rows = np.vstack([DAYS[1], DAYS[2]])
    write(folder / "0 spare.npy", rows[:height])
    write(folder / "3.npy", DAYS[3])
    expected = np.vstack([DAYS[0], rows[: max(40, height)], DAYS[3]])
    bigpca.update(folder, model)
    assert_model(model, expected)
    if height >= 40:
        original.unlink()
        bigpca.update(folder, model, refit=True)
        assert_model(model, expected)


def test_days_that_are_alike_by_chance_all_count(start, folder, model):
    start(".npy")
    for night in (2, 3):
        write(folder / f"{night}.npy", np.zeros((40, 4)))
        assert bigpca.update(folder, model)["rows_added"] == 40


def test_the_same_values_at_other_times_are_new(folder, model):
    folder.mkdir()
    for night in range(1, 5):
        times = pd.date_range(f"2026-01-{night}", periods=40, freq="min", name="time")
        pd.DataFrame(DAYS[0], times, COLUMNS).to_csv(folder / f"{night}.csv")
        (folder / f"{night - 2}.csv").unlink(missing_ok=True)
        summary = bigpca.update(folder, model, k=2, index="time", keep_vanished=True)
        assert summary["n_samples"] == 40 * night


def test_files_that_are_longer_than_their_digests(folder, model, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "KNOWN_ROWS", 10)
    days = [day(seed, idle=15) for seed in range(3)]
    for number, rows in enumerate(days):
        write(folder / f"{number}.npy", rows)
        if number:  # of only two that begin so, one may be an edited copy
            bigpca.update(folder, model, k=2)
    write(folder / "spare.npy", days[2])
    copied = shutil.copytree(folder, tmp_path / "disk", copy_function=shutil.copy)
    days[1][-1] += 1
    write(copied / "1.npy", days[1])
    bigpca.update(copied, model)
    assert_model(model, np.vstack(days))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy"])
@pytest.mark.parametrize("edited", ["1", "1.new"])
def test_a_file_that_is_mended_beside_its_backup(suffix, edited, folder, model):
    days = [day(0, 200), day(1, 200)]
    paths = [write(folder / f"{number}{suffix}", rows) for number, rows in enumerate(days)]
    bigpca.update(folder, model, k=2)
    mended = days[1].copy()
    mended[[0, 70], 2] += 1
    if edited == "1":
        shutil.copy(paths[1], folder / f"1.old{suffix}")
    path = write(folder / f"{edited}{suffix}", mended)
    with pytest.raises(bigpca.InputError, match=f"{edited}{suffix} has most of the rows of"):
        bigpca.update(folder, model)
    bigpca.update(folder, model, accept=True, only=path)
    assert_model(model, np.vstack([*days, mended]))


def test_days_of_one_programme_both_count(folder, model):
    dwell_times = np.random.default_rng(0).integers(18, 23, (2, 40))
    days = [np.repeat(day(0), times, axis=0) for times in dwell_times]
    for number, rows in enumerate(days):
        write(folder / f"{number}.npy", rows)
        bigpca.update(folder, model, k=2)
    assert_model(model, np.vstack(days))


def test_files_that_share_some_columns_both_count(folder, model):
    days = [day(0, 200), day(1, 200)]
    days[1][:, :3] = days[0][:, :3]
    for number, rows in enumerate(days):
        write(folder / f"{number}.npy", rows)
        bigpca.update(folder, model, k=2)
    assert_model(model, np.vstack(days))


def test_a_night_hashes_only_what_is_new(folder, model, hashed):
    for night in range(8):
        write(folder / f"{night}.npy", day(night, idle=15))
        (folder / f"{night - 5}.npy").unlink(missing_ok=True)
        hashed.clear()
        bigpca.update(folder, model, k=2, keep_vanished=True)
    assert set(hashed) == {"7.npy"}
    hashed.clear()
    assert not bigpca.update(folder, model)["updated"]
    assert not hashed


def test_a_held_file_that_is_compressed_stays_held(start, folder, model):
    start(".csv")
    bad = write(folder / "2.csv", DAYS[2] + np.array([50, 0, 0, 0]))
    with pytest.raises(bigpca.GateError):
        bigpca.update(folder, model, max_outliers=0.5)
    write(folder / "suspect.csv.gz", pd.read_csv(bad).to_numpy())
    bad.unlink()
    write(folder / "3.csv", DAYS[3])
    assert bigpca.update(folder, model, skip=True)["rows_skipped"] == 40
    assert_model(model, np.vstack([*DAYS[:2], DAYS[3]]))
    write(folder / "suspect.csv.gz", DAYS[2])  # exported again, and mended
    bigpca.update(folder, model)
    assert_model(model, np.vstack(DAYS))


def test_a_held_log_that_is_rotated_stays_held(start, folder, model):
    start(".csv")
    log = write(folder / "log.csv", DAYS[2] + np.array([50, 0, 0, 0]))
    with pytest.raises(bigpca.GateError):
        bigpca.update(folder, model, max_outliers=0.5)
    log.rename(folder / "log.1.csv")
    write(log, DAYS[3])
    bigpca.update(folder, model, skip=True)
    assert_model(model, np.vstack([*DAYS[:2], DAYS[3]]))


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
@pytest.mark.parametrize("n_days", [1, 2])
def test_a_new_day_that_begins_like_a_deleted_one(n_days, suffix, create, start, folder, model):
    days = [day(seed, idle=15) for seed in range(n_days + 1)]
    start(suffix, days[:-1])[0].unlink()
    set_time(write(folder / f"9{suffix}", days[-1]))
    said = {}
    if create is fit_without_digests:
        with pytest.raises(bigpca.InputError, match="begins with the same row"):
            bigpca.update(folder, model, keep_vanished=True)
        said = {"accept": True, "only": f"9{suffix}"}
    bigpca.update(folder, model, keep_vanished=True, **said)
    assert_model(model, np.vstack(days))


def test_a_copy_on_the_first_night_is_refused(folder, model):
    shutil.copy(write(folder / "0.npy", DAYS[0]), folder / "spare.npy")
    with pytest.raises(bigpca.InputError, match=r"spare\.npy is a copy.*0\.npy"):
        bigpca.update(folder, model, k=2)


def test_days_that_begin_alike_and_were_renamed_and_converted(start, folder, model):
    days = [day(seed, idle=15) for seed in range(5)]
    for path in start(".csv", days[:3])[:2]:
        path.unlink()
    for name, number in (("a", 3), ("b", 1), ("c", 4), ("d", 0)):
        write(folder / "archive" / f"{name}.parquet", days[number])
    assert bigpca.update(folder, model, keep_vanished=True)["rows_added"] == 80
    assert_model(model, np.vstack(days))


def with_a_cell_mended(rows):
    rows = rows.copy()
    rows[20, 1] += 3
    return rows


@pytest.mark.parametrize("idle", [0, 15])
def test_a_file_that_was_renamed_and_edited_is_not_taken_for_new(idle, start, folder, model):
    days = [day(seed, idle=idle) for seed in range(3)]
    original = start(".csv", days)[0]
    original.unlink()
    mended = write(folder / "mended.csv", with_a_cell_mended(days[0]))
    with pytest.raises(bigpca.InputError, match=r"mended\.csv may be .*0\.csv, which has vanished"):
        bigpca.update(folder, model, keep_vanished=True)
    mended.rename(original)
    bigpca.update(folder, model, keep_vanished=True)
    assert_model(model, np.vstack([with_a_cell_mended(days[0]), *days[1:]]))


@pytest.mark.parametrize(
    ("name", "edit"),
    [("0.npy", lambda rows: rows[3:]), ("x.npy", lambda rows: rows * [1, 1, 2, 1])],
)
def test_a_vanished_file_that_returns_edited(name, edit, folder, model):
    paths = [write(folder / f"{number}.npy", rows) for number, rows in enumerate(DAYS)]
    bigpca.update(folder, model, k=2)
    paths[0].unlink()
    bigpca.update(folder, model, keep_vanished=True)
    write(folder / name, edit(DAYS[0]))
    with pytest.raises(bigpca.InputError, match="If it is, take it out"):
        bigpca.update(folder, model)
    assert bigpca.update(folder, model, accept=True, only=name)["updated"]


def test_a_copy_among_many_days_that_begin_alike(start, folder, model):
    days = [day(seed, idle=15) for seed in range(8)]
    shutil.copy(start(".npy", days)[1], folder / "spare.npy")
    bigpca.update(folder, model)
    assert_model(model, np.vstack(days))


def test_a_file_that_vanishes_before_it_can_be_told_from_others(folder, model):
    paths = [write(folder / f"{seed}.npy", day(seed, idle=15)) for seed in range(3)]
    fit_without_digests(folder, model, k=2)
    paths[0].unlink()
    assert "only under its old name" in str(bigpca.update(folder, model, keep_vanished=True))
    write(paths[0], day(0, idle=15))
    assert bigpca.update(folder, model)["n_samples"] == 120


def test_a_file_without_digests_that_returns_under_another_name(folder, model):
    days = [day(seed, idle=15) for seed in range(5)]
    paths = [write(folder / f"{number}.csv", rows) for number, rows in enumerate(days[:3])]
    fit_without_digests(folder, model, k=2)
    paths[0].unlink()
    bigpca.update(folder, model, keep_vanished=True)
    write(folder / "3.csv", days[3])
    assert bigpca.update(folder, model)["rows_added"] == 40
    returned = write(folder / "archive" / "back.parquet", days[0])
    write(folder / "4.csv", days[4])
    with pytest.raises(bigpca.InputError, match=r"back\.parquet may be .*0\.csv.*same moments"):
        bigpca.update(folder, model)
    returned.unlink()
    bigpca.update(folder, model)
    assert_model(model, np.vstack(days))


def write_timed(path, date, rows):
    path.parent.mkdir(exist_ok=True)
    times = pd.date_range(f"2026-01-{date}", periods=len(rows), freq="min", name="time")
    pd.DataFrame(rows, times, COLUMNS).to_csv(path)


def test_a_file_that_returns_with_fewer_digits_is_known_by_its_time(create, folder, model):
    days = [day(seed, idle=15) for seed in range(4)]
    for number in range(3):
        write_timed(folder / f"{number}.csv", number + 1, days[number])
    create(folder, model, k=2, index="time")
    (folder / "0.csv").unlink()
    bigpca.update(folder, model, keep_vanished=True)
    write_timed(folder / "3.csv", 4, days[3])
    assert bigpca.update(folder, model)["n_samples"] == 160
    write_timed(folder / "back.csv", 1, days[0].round(1))
    with pytest.raises(bigpca.InputError, match="begins at the same time"):
        bigpca.update(folder, model)


def test_a_site_that_delivers_late_is_not_taken_for_one_that_has_vanished(folder, model):
    for site, date, rows in zip("aba", (1, 1, 2), DAYS, strict=False):
        write_timed(folder / f"{site}{date}.csv", date, rows)
    bigpca.fit(folder, model, k=2, index="time")
    (folder / "a2.csv").unlink()
    write_timed(folder / "b2.csv", 2, DAYS[3])
    bigpca.update(folder, model, keep_vanished=True)
    assert_model(model, np.vstack(DAYS))


def by_merging(folder, model, k):
    files = sorted(folder.iterdir())
    parts = [folder.parent / f"part-{file.stem}.zarr" for file in files]
    for file, part in zip(files, parts, strict=True):
        bigpca.fit(file, part, k=k)
    bigpca.merge(parts, model)


def by_the_estimator(folder, model, k):
    bigpca.PCA(k).fit(folder).save(model)


def by_batches(folder, model, k):
    pca = bigpca.PCA(k)
    for file in sorted(folder.iterdir()):
        pca.partial_fit(file)
    pca.save(model)


@pytest.mark.parametrize("make", [bigpca.fit, bigpca.run, by_merging, by_the_estimator, by_batches])
def test_days_that_begin_alike_vanish_at_once_and_return_one_by_one(make, folder, model):
    days = [day(seed, idle=15) for seed in range(6)]
    paths = [write(folder / f"{number}.csv", rows) for number, rows in enumerate(days[:4])]
    make(folder, model, k=2)
    for path in paths[:2]:
        path.unlink()
    if make is bigpca.run:  # its scores would need the vanished rows
        bigpca.load(model).save(model := f"{model}.saved.zarr")
    bigpca.update(folder, model, keep_vanished=True)
    for night in (0, 1):
        write(folder / "archive" / f"back-{9 - night}.parquet", days[night])
        write(folder / f"{4 + night}.csv", days[4 + night])
        assert bigpca.update(folder, model)["rows_added"] == 40
    assert_model(model, np.vstack(days))


@pytest.mark.parametrize("keeps_original", [False, True])
def test_a_store_of_which_only_a_pass_can_take_digests(keeps_original, folder, model, monkeypatch):
    monkeypatch.setattr(contents, "LARGEST_READER_BYTES", 0)
    for number in range(2):
        zarr.create_array(folder / f"{number}.zarr", data=DAYS[number], chunks=(40, 1))
    bigpca.fit(folder / "*.zarr", model, k=2)
    shutil.copytree(folder / "0.zarr", folder / "x.zarr", copy_function=shutil.copy)
    if not keeps_original:
        shutil.rmtree(folder / "0.zarr")
    with pytest.raises(bigpca.InputError, match=r"x\.zarr (may be|is a copy).*0\.zarr"):
        bigpca.update(folder / "*.zarr", model, keep_vanished=True)
    shutil.rmtree(folder / "x.zarr")
    zarr.create_array(folder / "2.zarr", data=DAYS[2], chunks=(40, 1))
    bigpca.update(folder / "*.zarr", model, keep_vanished=True)
    assert_model(model, np.vstack(DAYS[:3]))


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_a_file_that_was_renamed_with_an_edit_to_its_first_row(suffix, start, folder, model):
    original, rows = start(suffix, DAYS[:3])[1], DAYS[1].copy()
    original.unlink()
    rows[0] += 3
    write(folder / f"3{suffix}", DAYS[3])
    mended = write(folder / f"mended{suffix}", rows)
    with pytest.raises(bigpca.InputError, match=r"mended\.... may be .*1\...., which has vanished"):
        bigpca.update(folder, model, keep_vanished=True)
    mended.rename(original)
    bigpca.update(folder, model, keep_vanished=True)
    assert_model(model, np.vstack([DAYS[0], rows, *DAYS[2:]]))
