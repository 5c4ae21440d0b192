"""Results as Markdown, with the versions and hardware that they were measured on."""

import importlib.metadata
import platform
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from .measure import Result
from .targets import Verdict
from .workloads import CORES

PACKAGES = (
    *("bigpca", "numpy", "scipy", "zarr", "dask", "scanpy", "scikit-learn", "scikit-learn-intelex"),
    *("dask-ml", "xeofs", "xarray", "anndata", "pyarrow", "rioxarray"),
    *("cupy-cuda12x", "cupy-cuda13x"),
)
RESULT_COLUMNS = (
    *("suite", "workload", "contender", "time", "whole process", "peak memory"),
    *("eigenvalue error", "note"),
)
VERDICT_COLUMNS = ("suite", "workload", "target", "measured", "met")


def environment() -> dict[str, str]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # Linux names the model only here
        line = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0]
        processor = line.strip("\t :")
    memory = psutil.virtual_memory().total / 1e9
    found = {
        "hardware": f"{processor}, {CORES} cores, {memory:.0f} GB, {platform.system()}",
        "Python": platform.python_version(),
    }
    for name in PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(columns: tuple[str, ...], rows: list[str]) -> str:
    return "\n".join([row(columns), row("---" for _ in columns), *rows])


def result_cells(result: Result) -> list[str]:
    time = {"ok": _duration(result.seconds), "timeout": f"> {_duration(result.seconds)}"}
    return [
        time.get(result.status, result.status),
        _duration(result.process_seconds),
        f"{result.peak_bytes / 1e6:,.0f} MB" if result.peak_bytes else "",
        "" if result.error is None else f"{result.error:.0e}",
        result.note,
    ]


def verdict_cells(verdict: Verdict) -> list[str]:
    return [verdict.target, verdict.measured, {True: "met", False: "MISSED", None: ""}[verdict.met]]


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"
