"""A plant that writes a file a day: a simulated one, and Tennessee Eastman."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow.csv

import bigpca
from bigpca import GateError

WIDTH, HEIGHT = 52, 480
FAULTS = (1, 4, 6, 11, 14)
SETTINGS = {"k": 11, "standardize": True, "index": "time", "max_outliers": 0.2}


class Simulated:
    """Eleven slow causes behind noisy sensors. The last twelve are analysers, which hold values."""

    def __init__(self):
        random = np.random.default_rng(0)
        self._mixing = random.normal(size=(11, WIDTH)) / np.sqrt(11)
        self._units = 10 ** random.uniform(-1, 2, WIDTH)
        self.deviation = self._units * np.sqrt((self._mixing**2).sum(axis=0) + 0.5**2)

    def good(self, night):
        random = np.random.default_rng([1, night])
        shocks = random.normal(size=(HEIGHT + 2, 11))
        causes = (shocks[2:] + shocks[1:-1] + shocks[:-2]) / np.sqrt(3)
        rows = causes @ self._mixing + 0.5 * random.normal(size=(HEIGHT, WIDTH))
        rows[1::2, -12:] = rows[::2, -12:]
        return (rows + 20) * self._units

    def fault(self, number):
        """Steps in one sensor or in several, a ramp, noise, and an oscillation."""
        rows, time = self.good(1000 + number), np.arange(HEIGHT)[:, None]
        columns, shape = {
            1: ([0, 3, 17], 8),
            4: ([30], 6),
            6: ([0, 6, 12, 15], 10 + time / 20),
            11: ([30], 7 * np.random.default_rng(2).normal(size=time.shape)),
            14: ([8, 20, 30], 8 * np.sin(time + 1)),
        }[number]
        rows[:, columns] += shape * self.deviation[columns]
        return rows


class TennesseeEastman:
    """Its ten days of normal operation come round again, as it has no more."""

    def __init__(self, shared):
        self._load = cache(lambda name: np.loadtxt(shared / f"tennessee_eastman/{name}.dat"))
        before_faults = [self._load(f"d{i:02}_te")[:160] for i in range(1, 22)]
        self._normal = np.vstack([self._load("d00").T[:480], self._load("d00_te"), *before_faults])
        self.deviation = self._normal.std(axis=0)

    def good(self, night):
        return self._normal[night % 10 * HEIGHT :][:HEIGHT].copy()

    def fault(self, number):
        return self._load(f"d{number:02}_te")[160:][:HEIGHT].copy()


def time_of(night, row=0):
    return pd.Timestamp("2026-03-01") + pd.Timedelta(days=night, minutes=3 * row)


def write_day(folder, night, rows, suffix="parquet"):
    path = folder / f"{time_of(night).date()}.{suffix}"
    frame = pd.DataFrame(rows, columns=[f"s{i}" for i in range(rows.shape[1])])
    frame.insert(0, "time", pd.date_range(time_of(night), periods=len(rows), freq="3min", unit="s"))
    folder.mkdir(exist_ok=True)
    if suffix == "csv":
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame, preserve_index=False), path)
    else:
        frame.to_parquet(path)
    return path


class Nights:
    """A folder of days, and the model that is kept of them."""

    def __init__(self, folder, **settings):
        self.days, self.model = folder / "days", folder / "model.zarr"
        self.settings, self.count = SETTINGS | settings, 0

    def write(self, *days):
        for rows in days:
            path = write_day(self.days, self.count, rows)
            self.count += 1
        return path

    def update(self, *days, **options):
        """The summary, which has the alert's words too if a gate trips."""
        if days:
            self.write(*days)
        try:
            return bigpca.update(self.days, self.model, **self.settings | options)
        except GateError as alert:
            return {**alert.summary, "alert": alert.message}

    def warm(self, plant, count=3):
        assert self.update(*map(plant.good, range(count)))["updated"]
        return self
