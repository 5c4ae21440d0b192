"""Whatever happens to the files between nights, the model is that of a fit from scratch."""

import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from day_files import day, fit_without_digests, set_time, text, write
from reference import assert_model

import bigpca
from bigpca.readers import contents

TABLES = (".csv", ".csv.gz", ".csv.zst", ".parquet")


@dataclass
class Day:
    rows: np.ndarray
    paths: list[Path] = field(default_factory=list)  # the original, and then its copies
    is_learned: bool = False


class Archive:
    """A folder of days, and which of their rows a model ought to hold."""

    def __init__(self, top, seed):
        self.top, self.random, self.numbers = top, np.random.default_rng(seed), count()
        self.folder, self.seed = top / "disk", seed
        self.suffixes = (".npy",) if seed % 3 == 0 else TABLES
        self.idle = 15 * (seed % 2)
        self.days, self.lost = [], []

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def name(self, suffix=None):
        """Formats lie in folders of their own, since one folder takes only one."""
        suffix = suffix or self.pick(self.suffixes)
        stem = f"{self.random.integers(1000)}-{next(self.numbers)}"
        return self.folder / suffix.split(".")[1] / f"{stem}{suffix}"

    def suffix(self, path):
        return "".join(path.suffixes)

    def fresh_rows(self, height=40):
        return day(1000 * self.seed + next(self.numbers), height, self.idle)

    def add(self, path=None):
        rows = self.fresh_rows()
        self.days.append(Day(rows, [write(path or self.name(), rows)]))
        if self.random.random() < 0.5:
            set_time(self.days[-1].paths[0])

    def rename(self, one):
        one.paths[0] = one.paths[0].rename(self.name(self.suffix(one.paths[0])))

    def convert(self, one):
        one.paths[0].unlink()
        one.paths[0] = write(self.name(), one.rows)

    def touch(self, one):
        write(one.paths[0], one.rows)

    def append(self, one):
        more = self.fresh_rows(25)[self.idle :]
        one.rows = np.vstack([one.rows, more])
        for stale in one.paths[1:]:
            stale.unlink()
        del one.paths[1:]
        if one.paths[0].suffix == ".csv":
            with one.paths[0].open("ab") as file:
                file.write(text(more, header=False))
        else:
            write(one.paths[0], one.rows)

    def rotate(self, one):
        path = one.paths[0]
        self.pick([self.rename, self.convert])(one)
        self.add(path)

    def copy(self, one):
        copier = self.pick([shutil.copy, shutil.copy2])
        one.paths.append(copier(one.paths[0], self.name(self.suffix(one.paths[0]))))

    def delete(self, one):
        if len(self.days) > 2:
            one.paths.pop(0).unlink()
            if not one.paths:
                self.days = [other for other in self.days if other is not one]
                self.lost += [one] * one.is_learned

    def restore(self, _):
        if self.lost:
            one = self.lost.pop()
            one.paths = [write(self.name(), one.rows)]
            self.days.append(one)

    def move_folder(self, _):
        old, self.folder = self.folder, self.top / f"disk{next(self.numbers)}"
        shutil.copytree(old, self.folder, copy_function=self.pick([shutil.copy, shutil.copy2]))
        shutil.rmtree(old)
        for one in self.days:
            one.paths = [self.folder / path.relative_to(old) for path in one.paths]

    def shuffle(self):
        """A few events. A file that goes does so with the rows that the last update saw."""
        changes = [self.rename, self.convert, self.touch, self.append, self.rotate, self.copy]
        for _ in range(self.random.integers(3)):
            self.pick([self.delete, self.delete, self.restore])(self.pick(self.days))
        for _ in range(self.random.integers(4)):
            self.pick([*changes, self.move_folder])(self.pick(self.days))
        if self.random.random() < 0.7:
            self.add()

    def check_update(self, model, refit=False):
        bigpca.update(self.folder, model, k=2, **{"refit" if refit else "keep_vanished": True})
        if refit:
            self.lost = []
        for one in self.days:
            one.is_learned = True
        assert_model(model, np.vstack([one.rows for one in self.days + self.lost]))


@pytest.mark.parametrize("seed", range(6))
def test_random_events(seed, tmp_path, model, monkeypatch):
    if seed in (1, 4):  # then the files are longer than their digests
        monkeypatch.setattr(contents, "KNOWN_ROWS", 10)
    archive = Archive(tmp_path, seed)
    for _ in range(3):
        archive.add()
    (bigpca.fit if seed < 3 else bigpca.update)(archive.folder, model, k=2)
    for one in archive.days:
        one.is_learned = True
    for night in range(8):
        archive.shuffle()
        archive.check_update(model, refit=night == 7 or archive.random.random() < 0.15)


@pytest.mark.parametrize("seed", range(6, 10))
def test_random_events_without_digests_are_right_or_refused(seed, tmp_path, model):
    """The first update of a model from version 0.2.0 may not be able to tell."""
    archive = Archive(tmp_path, seed)
    for _ in range(7):
        archive.add()
    fit_without_digests(archive.folder, model, k=2)
    for one in archive.days:
        one.is_learned = True
    for _ in range(3):
        archive.shuffle()
        try:
            archive.check_update(model)
        except bigpca.InputError as error:
            assert "--refit" in error.message
            archive.check_update(model, refit=True)
