"""The benchmark runs, finds the right eigenvalues and judges fairly; timings are never asserted."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from places import ROOT

SCRIPTS = ROOT / "scripts"


@pytest.fixture(autouse=True)
def scripts_on_path(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(SCRIPTS)


def test_smoke_run_prints_and_records_every_contender(tmp_path: Path) -> None:
    record = tmp_path / "results.json"
    options = ["--workload", "skinny", "--only", "bigpca", "floor", "dask-cov", "--scale", "0.0005"]
    command = [sys.executable, "-Xutf8", SCRIPTS / "benchmark.py", *options, "--json", record]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")

    assert done.returncode == 0, done.stderr
    results = {row["contender"]: row for row in json.loads(record.read_text())["results"]}
    assert list(results) == ["bigpca", "floor", "dask-cov"]
    for name, row in results.items():
        assert row["status"] == "ok"
        assert row["peak_bytes"] > 0
        assert f"| dense | skinny | {name} |" in done.stdout
    assert results["bigpca"]["error"] < 1e-6
    assert results["dask-cov"]["error"] < 1e-9
    assert "bigpca at least 2× as fast as dask-cov" in done.stdout
    assert "bigpca seconds at most 1.25× floor" in done.stdout
    assert f"numpy {np.__version__}" in done.stdout


def test_every_command_and_method_can_be_timed(tmp_path: Path) -> None:
    from dataclasses import replace

    from bench.measure import measure
    from bench.suites import commands

    for case in commands():
        if case.workload.name.startswith("npy-") and "report" not in case.workload.name:
            workload = replace(case.workload, n=900, d=30, k=4)
            result = measure(case.contenders[0], workload, tmp_path, 1, 60)
            assert (result.status, result.note) == ("ok", "")


def test_a_peer_that_is_not_installed_is_skipped(tmp_path: Path) -> None:
    from bench.measure import Result, measure
    from bench.suites import TALL, peer

    result = measure(peer("absent", "scanpy", "no_such_package"), TALL, tmp_path, 1, 1.0)
    assert result == Result("skipped", note="not installed: no_such_package")


@pytest.mark.parametrize(
    ("status", "seconds", "measured", "met"),
    [
        ("ok", 3, "3.00×", True),
        ("ok", 1.5, "1.50×", False),
        ("timeout", 3, "> 3.00×", True),
        ("timeout", 1.5, "> 1.50×", None),
    ],
)
def test_a_timeout_gives_only_a_lower_bound(
    status: str, seconds: float, measured: str, met: bool | None
) -> None:
    from bench.measure import Result
    from bench.targets import Faster

    results = {"bigpca": Result("ok", 1), "a": Result(status, seconds), "b": Result("ok", 9)}
    (verdict,) = Faster(("a", "b"), 2).judge(results)
    assert (verdict.measured, verdict.met) == (f"{measured} as fast as a", met)


def test_the_iterative_reference_equals_a_direct_one() -> None:
    from bench import values
    from bench.workloads import Workload

    workload = Workload("sparse", 2000, 1001, k=20, kind="sparse", density=0.08)
    x, guess = values.sparse(workload)
    direct = np.linalg.eigvalsh(np.cov(x.toarray().T))[::-1][:20]
    np.testing.assert_allclose(values.eigenvalues(x, workload, guess), direct, rtol=1e-9)
