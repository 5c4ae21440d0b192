"""A glob of nightly scores as one table."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from reference import arrays, signal

import bigpca

HEIGHT = 60


class Nights:
    def __init__(self, folder, has_times=True):
        self.folder, self.has_times = folder, has_times
        (folder / "days").mkdir()
        self.glob = folder / "scores" / "*.zarr"

    def add(self, day, name, fault=0, **options):
        table = pd.DataFrame(signal(HEIGHT, 6, rank=2, seed=day), columns=list("abcdef"))
        table["c"] += fault
        if self.has_times:
            table["time"] = pd.date_range(f"2026-01-{day + 1}", periods=HEIGHT, freq="min")
            options["index"] = "time"
        table.to_parquet(self.folder / "days" / f"{day}.parquet")
        scores = self.folder / "scores" / f"{name}.zarr"
        with suppress(bigpca.GateError):
            bigpca.update(
                self.folder / "days", self.folder / "model.zarr", scores=scores, **options
            )
        return arrays(scores)["scores"]

    def table(self, name="all.parquet"):
        summary = bigpca.export(self.glob, self.folder / name)
        table = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(self.folder / name)
        assert summary["rows_written"] == len(table)
        return table


@pytest.mark.parametrize("name", ["all.parquet", "all.csv"])
def test_nights_come_in_the_order_of_their_rows(name, tmp_path):
    nights = Nights(tmp_path)
    scores = [nights.add(day, name, k=2) for day, name in enumerate(["mon", "tue", "fri", "sat"])]
    (tmp_path / "scores" / "latest.zarr").symlink_to("sat.zarr")
    table = nights.table(name)
    assert table.row.tolist() == list(range(4 * HEIGHT))
    assert table.time.is_monotonic_increasing
    np.testing.assert_allclose(table[["pca0", "pca1"]], np.vstack(scores), 1e-12)


@pytest.mark.parametrize("has_times", [True, False])
def test_held_rows_are_written_once(has_times, tmp_path):
    nights = Nights(tmp_path, has_times)
    nights.add(0, "d", k=2, max_outliers=0.5)
    nights.add(1, "c", fault=50)
    assert len(nights.add(2, "b")) == 2 * HEIGHT
    assert len(nights.add(3, "a")) == 3 * HEIGHT
    table = nights.table()
    assert table.row.tolist() == list(range(4 * HEIGHT))
    assert table.outlier[HEIGHT : 2 * HEIGHT].all()


@pytest.mark.parametrize("has_times", [True, False])
def test_rows_whose_numbers_were_used_before_keep_the_order_of_the_nights(has_times, tmp_path):
    nights, scores = Nights(tmp_path, has_times), []
    for day, name in enumerate("edcba"):
        (tmp_path / "days" / f"{day - 2}.parquet").unlink(missing_ok=True)
        scores.append(nights.add(day, name, k=2, keep_vanished=True))
    np.testing.assert_array_equal(nights.table()[["pca0", "pca1"]], np.vstack(scores))


def test_results_of_transform_follow_their_names(model, tmp_path):
    rows = signal(90, 6)
    bigpca.fit(rows, model, k=2)
    for number, part in zip((8, 9, 10), np.split(rows, 3), strict=True):
        bigpca.transform(part, tmp_path / "scores" / f"{number}.zarr", model=model)
    table = Nights(tmp_path).table()
    assert table.row.tolist() == list(range(90))
    np.testing.assert_allclose(table[["pca0", "pca1"]], bigpca.load(model).transform(rows))


def test_results_that_do_not_go_together_are_refused(tmp_path):
    nights, output = Nights(tmp_path), tmp_path / "all.csv"
    with pytest.raises(FileNotFoundError, match="nothing matches"):
        bigpca.export(nights.glob, output)
    nights.add(0, "0", k=2)
    nights.add(1, "1", k=3)
    with pytest.raises(bigpca.InputError, match="one model, but the glob matches 2"):
        bigpca.export(nights.glob, tmp_path / "model.npz")
    nights.add(2, "2")
    with pytest.raises(bigpca.InputError, match=r"0\.zarr and .*2\.zarr.*column 'pca2'"):
        bigpca.export(nights.glob, output)
    bigpca.run(signal(50, 6), tmp_path / "scores" / "0b.zarr", k=2)
    with pytest.raises(bigpca.InputError, match=r"0b\.zarr.*different models"):
        bigpca.export(nights.glob, output)
    bigpca.fit(signal(50, 6), tmp_path / "scores" / "model.zarr", k=2)
    with pytest.raises(bigpca.InputError, match=r"model\.zarr holds no scores"):
        bigpca.export(nights.glob, output)
    assert not output.exists()


@pytest.mark.parametrize("has_times", [True, False])
def test_held_rows_are_known_under_other_numbers_and_names(has_times, tmp_path):
    nights, days = Nights(tmp_path, has_times), tmp_path / "days"
    scores = [nights.add(0, "0", k=2, max_outliers=0.5), nights.add(1, "1")]
    nights.add(2, "2", fault=50)
    (days / "0.parquet").unlink()
    nights.add(3, "3", keep_vanished=True)
    (days / "1.parquet").unlink()
    (days / "2.parquet").rename(days / "9.parquet")
    expected = np.vstack([*scores, nights.add(4, "4", keep_vanished=True)])
    np.testing.assert_allclose(nights.table()[["pca0", "pca1"]], expected, 1e-9)


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("first", [0, 20])
def test_a_night_that_was_mended_is_written_once_as_it_is_now(first, has_times, tmp_path):
    nights, fault = Nights(tmp_path, has_times), np.zeros(HEIGHT)
    fault[first : first + 3] = 500
    good = nights.add(0, "0", k=2, max_outliers=0.5)
    nights.add(1, "1", fault=fault)
    expected = np.vstack([good, nights.add(1, "2")])
    np.testing.assert_array_equal(nights.table()[["pca0", "pca1"]], expected)


def test_held_rows_are_written_once_around_those_that_were_skipped(tmp_path):
    nights = Nights(tmp_path)
    nights.add(0, "0", k=2, max_outliers=0.5)
    nights.add(1, "1")
    for day in (2, 3, 4):
        nights.add(day, f"{day}", fault=50)
    with pytest.raises(bigpca.GateError):
        bigpca.update(tmp_path / "days", tmp_path / "model.zarr", skip=True, only="3.parquet")
    assert len(nights.add(5, "5")) == 3 * HEIGHT
    assert nights.table().row.tolist() == list(range(6 * HEIGHT))
