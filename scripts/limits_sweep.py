"""Measure the share of good rows that each control limit flags, over many seeded settings.

    python scripts/limits_sweep.py [--short] [--only TEXT] [--seeds N]

Each line is a setting, with the percentages of fresh and of training rows past the limits on Q and
on T², averaged over seeds, and that of rows scaled by 1.5 that are flagged. It exits with 1 if a
setting breaks what docs/outliers.md promises.
"""

import argparse
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

import bigpca

ALPHA = 0.01
FRESH_ROWS = 2000
SEEDS = 3  # more with few rows, whose limits vary more from seed to seed
SITES = 8
MANY_ROWS = 5000  # from here on, the share that is flagged stays near alpha
MANY_FEATURES = 200  # from here on, Gaussian rows that are scaled by 1.5 are mostly flagged
GAUSSIAN = ("flat", "power", "spiked")

Draw = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Setting:
    data: str
    n: int
    d: int
    k: float
    way: str = "fit"  # or a solver, an option, or a way to add rows
    parts: int = 1

    def __str__(self) -> str:
        way = self.way if self.parts == 1 else f"{self.way}{self.parts}"
        return f"{way}-{self.data}-{self.n}x{self.d}-k{self.k:g}"


class Rates(NamedTuple):
    fresh_q: float
    fresh_t2: float
    training_q: float
    training_t2: float
    scaled: float


def source(data: str, d: int, random: np.random.Generator) -> Draw:
    """Draws rows of one kind. Those of several sites come site by site."""
    loadings = random.normal(size=(SITES, d))
    frequencies = random.uniform(0.02, 0.3, d)

    def draw(n: int) -> np.ndarray:
        rows, site = random.normal(size=(n, d)), np.arange(n) * SITES // n
        if data == "power":
            rows *= np.arange(1, d + 1) ** -0.5
        elif data in ("spiked", "heavy"):
            rows += random.normal(size=(n, SITES)) @ loadings / 2
        elif data == "counts":
            rows = random.poisson(frequencies * random.gamma(5, 0.2, (n, 1))).astype(float)
        elif data == "skewed":
            rows = np.exp(rows)
        elif data == "loud":
            rows[site == SITES - 1] *= 3
        elif data == "subspaces":
            rows += random.normal(size=(n, 1)) * loadings[site]
        elif data == "remote":  # a twentieth of the rows, which come first
            rows[: n // 20] += loadings[0]
        if data == "heavy":  # multivariate t with 5 degrees of freedom
            rows /= np.sqrt(random.chisquare(5, (n, 1)) / 5)
        if data in ("sites", "loud"):
            rows += 3 * loadings[site]
        return rows

    return draw


def fitted(setting: Setting, rows: np.ndarray, folder: Path) -> bigpca.PCA:
    """The model of these rows, made in the setting's way."""
    way, k, model = setting.way, setting.k, folder / "model.zarr"
    parts = np.array_split(rows, setting.parts)
    if way in ("update", "window"):
        window = setting.parts if way == "window" else None
        if window:  # louder nights, which have left the window by the end
            noise = np.random.default_rng(0).normal(size=(2, *parts[0].shape))
            parts = [*(3 * rows.std(axis=0) * noise), *parts]
        (folder / "nights").mkdir()
        for night, part in enumerate(parts):
            np.save(folder / "nights" / f"{night}.npy", part)
            bigpca.update(folder / "nights", model, k=k, window=window)
    elif way == "merge":
        models = [folder / f"{number}.zarr" for number in range(len(parts))]
        for part, path in zip(parts, models, strict=True):
            bigpca.PCA(k, solver="scatter").fit(part).save(path)
        bigpca.merge(*models, model)
    elif way == "fewer":
        bigpca.PCA(min(int(k) + 9, *rows.shape)).fit(rows).save(folder / "more.zarr")
        bigpca.transform(rows[:2], model, model=folder / "more.zarr", k=k)
    elif way == "more":
        np.save(folder / "rows.npy", rows)
        for n_components in (2, k):
            bigpca.update(folder / "rows.npy", model, k=n_components)
    else:
        return fitted_in_memory(setting, rows)
    return bigpca.load(model)


def fitted_in_memory(setting: Setting, rows: np.ndarray) -> bigpca.PCA:
    way, pca = setting.way, bigpca.PCA(setting.k)
    if way == "partial_fit":
        for part in np.array_split(rows, setting.parts):
            pca.partial_fit(part)
        return pca
    if way in ("scatter", "gram", "krylov"):
        pca.set_params(solver=way)
    elif way in ("standardize", "whiten", "no_center"):
        pca.set_params(**{way: True})
    elif way == "sparse":
        return pca.set_params(standardize=True).fit(scipy.sparse.csr_array(rows))
    elif way == "weights":
        return pca.fit(rows, sample_weight=1 + np.arange(len(rows)) % 4)
    return pca.fit(rows)


def measure(setting: Setting, seeds: int = SEEDS) -> Rates:
    found = []
    for seed in range(seeds * (4 if setting.n < 300 and setting.parts == 1 else 1)):
        random = np.random.default_rng([zlib.crc32(str(setting).encode()), seed])
        draw = source(setting.data, setting.d, random)
        training, fresh = draw(setting.n), draw(FRESH_ROWS)
        with tempfile.TemporaryDirectory() as folder:
            pca = fitted(setting, training, Path(folder))
        shares = [
            np.mean(statistic(rows) > limit)
            for rows in (fresh, training)
            for statistic, limit in (
                (pca.reconstruction_error, pca.q_limit_),
                (pca.t2, pca.t2_limit_),
            )
        ]
        found.append([*shares, pca.outlier(1.5 * fresh[::10]).mean()])
    return Rates(*np.mean(found, axis=0).tolist())


def broken_promises(setting: Setting, rates: Rates) -> Iterator[str]:
    n, is_gaussian = setting.n, setting.data in GAUSSIAN
    if max(rates[:4]) > (3 if n < 10 / ALPHA else 2) * ALPHA:
        yield "too many flagged"
    least = ALPHA / 3 if setting.parts == 1 else ALPHA / 5  # carried limits err on the wide side
    if n >= MANY_ROWS and max(rates.fresh_q, rates.fresh_t2) < least:
        yield "too few flagged"
    has_many_features = is_gaussian and setting.d >= MANY_FEATURES and 2 * n <= setting.d
    if setting.data == "spiked" and setting.k in range(SITES):  # a few directions rule the errors
        has_many_features = False
    if has_many_features and n >= 1 / ALPHA and rates.scaled < 0.9:
        yield "scaled rows pass"


def all_settings() -> Iterator[Setting]:
    shapes = [(10, 4), (15, 100), (30, 300), (60, 40), (120, 600), (200, 200), (220, 200)]
    for data, (n, d) in product(
        (*GAUSSIAN, "heavy"), [*shapes, (500, 50), (1000, 400), (5000, 30)]
    ):
        yield from (Setting(data, n, d, k) for k in (3, 0.95, min(n - 1, d)))
    for data, n, spare in product(("power", "heavy"), (96, 99, 101, 102, 105), (0, 2)):
        yield Setting(data, n, 100, min(n - 1, 100) - spare)
    for data, way in product((*GAUSSIAN, "heavy"), ("scatter", "gram", "krylov")):
        yield from (Setting(data, n, d, 10, way) for n, d in [(400, 1500), (1000, 500)])
    options = ("standardize", "whiten", "no_center", "weights", "fewer", "more")
    for data, way in product(("flat", "spiked", "heavy"), options):
        yield from (Setting(data, n, d, 13, way) for n, d in [(120, 600), (5000, 20)])
    for (n, d), k in product([(150, 600), (1500, 300)], (5, 0.95)):
        yield Setting("counts", n, d, k, "sparse")
        yield Setting("skewed", 2 * n, d, k, "standardize")
    for way in ("update", "window", "merge", "partial_fit"):
        for data, k in product(("sites", "loud", "subspaces"), (3, 7)):
            yield Setting(data, 8000, 30, k, way, SITES)
        yield Setting("remote", 6000, 30, 3, way, 20)
        yield from (Setting(data, 1500, 30, 8, way, 25) for data in ("spiked", "heavy"))
        for data, k in product(("power", "heavy"), (5, 0.95)):
            yield Setting(data, 200, 400, k, way, 5)


SHORT = (
    Setting("flat", 30, 300, 0.95),
    Setting("power", 120, 600, 0.95),
    Setting("heavy", 120, 600, 119),
    Setting("flat", 220, 200, 200),
    Setting("heavy", 5000, 30, 3),
    Setting("spiked", 400, 1500, 10, "gram"),
    Setting("flat", 1000, 500, 10, "krylov"),
    Setting("flat", 120, 600, 13, "standardize"),
    Setting("flat", 120, 600, 13, "weights"),
    Setting("spiked", 120, 600, 13, "fewer"),
    Setting("flat", 5000, 20, 13, "more"),
    Setting("counts", 150, 600, 5, "sparse"),
    Setting("subspaces", 8000, 30, 3, "merge", SITES),
    Setting("sites", 8000, 30, 3, "window", SITES),
    Setting("power", 200, 400, 0.95, "update", 5),
    Setting("loud", 8000, 30, 7, "partial_fit", SITES),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="only the settings of the tests")
    parser.add_argument("--only", default="", help="only the settings with this in their name")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    arguments = parser.parse_args()
    settings = [
        s for s in (SHORT if arguments.short else all_settings()) if arguments.only in str(s)
    ]
    print(f"{'':40}", *(f"{name:>11}" for name in Rates._fields))
    worst, failures = (0.0, ""), 0
    for setting in settings:
        with threadpool_limits(1):
            rates = measure(setting, arguments.seeds)
        broken = list(broken_promises(setting, rates))
        print(f"{setting!s:40}", *(f"{rate:11.2%}" for rate in rates), *broken, flush=True)
        worst, failures = max(worst, (max(rates[:4]), str(setting))), failures + bool(broken)
    print(f"{len(settings)} settings, {failures} failed; the worst is {worst[0]:.2%} on {worst[1]}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
