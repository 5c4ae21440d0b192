"""Time each step, input and output on a small input, and on ten times its rows, files or nights.

Each runs as a function in this process, which is warm, and as a command in a process of its own.
The exit code is 1 if a time grows more than elevenfold, or a command exceeds its budget.
"""

import gc
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import peak_memory
from bench import report
from bench.feature_inputs import write_inputs

import bigpca
from bigpca.api.keywords import option_names
from bigpca.options.spelling import flag

T = TypeVar("T")

BUDGET, MOST_GROWTH = 700_000_000, 11
COLUMNS = (
    "Feature",
    "Python, s",
    "ten times, s",
    "growth",
    "command, s",
    "ten times, s",
    "peak, MB",
)


class Feature(NamedTuple):
    name: str
    command: str
    arguments: tuple[str, ...]  # {} stands for the interface, so that each has its own output
    keywords: dict[str, Any]


def features() -> Iterator[Feature]:
    """In order, since some take the outputs of earlier ones."""

    def run(name: str, data: str, output: str = "other", **keywords: Any) -> Feature:
        keywords = {"n_components": 6, "overwrite": True, **keywords}
        return Feature(name, "run", (data, f"{output}-{{}}.zarr"), keywords)

    def export(name: str, result: str, suffix: str, **keywords: Any) -> Feature:
        arguments = (f"{result}-{{}}.zarr", f"{result}-{{}}{suffix}")
        return Feature(f"export {name}", "export", arguments, {"overwrite": True, **keywords})

    counts = {"join": "inner", "min_nonzero": 30, "normalize_total": "median", "log1p": True}
    counts |= {"top_variable": 300, "standardize": True, "clip": 10}
    yield run(
        "--select and --remove, by files",
        "years",
        "eofs",
        select=["lat=-45:45"],
        remove=["month", "trend"],
    )
    yield run("--missing iterative", "gaps.npy", missing="iterative")
    yield run("-k auto and --nodata", "gaps.npy", n_components="auto", nodata=[-9], missing="mean")
    yield run("the single-cell steps, by files", "samples", "cells", **counts)
    yield run("--remove batch", "samples", remove=["batch"], **counts)
    yield run("Cell Ranger .h5", "counts.h5", log1p=True)
    yield run("Cell Ranger .mtx", "counts", log1p=True)
    yield run("GeoTIFF", "scene.tif", "scene")
    yield run("Arrow", "vectors.arrow", "vectors")
    yield run("Delta", "delta")
    yield run("safetensors", "vectors.safetensors")
    yield Feature("open_result, rotated", "open_result", ("eofs-{}.zarr",), {"rotate": "varimax"})
    yield export(".nc, rotated", "eofs", ".nc", rotate="varimax")
    yield export(".h5ad", "cells", ".h5ad")
    yield export(".tif", "scene", ".tif")
    yield export("--as-list --keep", "vectors", ".parquet", as_list=True, keep="text")
    for kind in ("eofs", "scene"):
        arguments = (f"{kind}-{{}}.zarr", f"{kind}-{{}}.html")
        yield Feature(f"report, {kind}", "report", arguments, {"overwrite": True})
    yield Feature("update with gates, by nights", "update", ("days", "plant-{}.zarr"), {})
    yield Feature(
        "explain --flagged", "explain", ("days",), {"model": "baseline.zarr", "flagged": True}
    )
    yield Feature("rollback", "rollback", ("plant-{}.zarr",), {})


def as_function(feature: Feature) -> float:
    """The best of three, since some take only milliseconds. A model changes only once."""
    n_calls = 1 if feature.command in ("update", "rollback") else 3
    return min(_timed_call(feature) for _ in range(n_calls))


def _timed_call(feature: Feature) -> float:
    arguments = [each.format("function") for each in feature.arguments]
    gc.collect()  # of the reports' figures, which would take longer than a short call
    start = time.perf_counter()
    returned = getattr(bigpca, feature.command)(*arguments, **feature.keywords)
    if feature.command == "open_result":
        returned.load()
    return time.perf_counter() - start


def as_command(feature: Feature) -> tuple[float, int]:
    """Its seconds and its peak memory."""
    words = [feature.command, *(each.format("command") for each in feature.arguments)]
    has_budget = "memory" in option_names(getattr(bigpca, feature.command))
    for name, value in {**feature.keywords, **({"memory": BUDGET} if has_budget else {})}.items():
        for each in value if isinstance(value, list) else [value]:
            words += [flag(name)] if each is True else [flag(name), str(each)]
    start = time.perf_counter()
    peak = peak_memory.peak(*words)
    return time.perf_counter() - start, peak


def measure(feature: Feature, small: Path, large: Path) -> tuple[list[str], bool]:
    """The table's cells, and whether growth and memory are within their bounds."""

    def in_both(timed: Callable[[Feature], T]) -> Iterator[T]:
        for folder in (small, large):
            with chdir(folder):
                found = timed(feature)
            yield found

    function, function_10 = in_both(as_function)
    growth = function_10 / function
    cells = [f"{function:.2f}", f"{function_10:.2f}", f"{growth:.1f}"]
    if feature.command == "open_result":  # which has no command
        return [*cells, "", "", ""], growth <= MOST_GROWTH
    (command, _), (command_10, peak) = in_both(as_command)
    cells += [f"{command:.2f}", f"{command_10:.2f}", f"{peak / 1e6:.0f}"]
    return cells, max(growth, command_10 / command) <= MOST_GROWTH and peak <= BUDGET


def main() -> int:
    rows, has_failed = [], False
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
        warm_up, small, large = (Path(root, name) for name in ("warm-up", "small", "large"))
        for folder, times in ((warm_up, 1), (small, 1), (large, 10)):
            folder.mkdir()
            with chdir(folder):
                write_inputs(times)
        for feature in features():
            with chdir(warm_up):
                _timed_call(feature)
            cells, is_within_bounds = measure(feature, small, large)
            has_failed |= not is_within_bounds
            rows.append(report.row([feature.name, *cells]))
            print(rows[-1], file=sys.stderr, flush=True)
    print(report.table(COLUMNS, rows))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
