"""The benchmark runs, finds the right eigenvalues and judges fairly; timings are never asserted."""

import json
import re
import subprocess
import sys
from dataclasses import replace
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
    options += ["--suite", "tall", "rivals"]
    command = [sys.executable, "-Xutf8", SCRIPTS / "benchmark.py", *options, "--json", record]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")

    assert done.returncode == 0, done.stderr
    rows = json.loads(record.read_text())["results"]
    assert [row["contender"] for row in rows] == ["bigpca", "floor", "bigpca", "dask-cov"]
    for row in rows:
        assert row["status"] == "ok"
        assert row["peak_bytes"] > 0
        assert f"| {row['suite']} | skinny | {row['contender']} |" in done.stdout
    assert rows[0]["error"] < 1e-6
    assert rows[3]["error"] < 1e-9
    assert "bigpca at least 1× as fast as dask-cov" in done.stdout
    assert "bigpca: time over floor" in done.stdout
    assert "bigpca: share of time in control limits at most 0.1" in done.stdout
    assert "scanpy |" not in done.stdout  # a target is left out with its contender
    assert f"numpy {np.__version__}" in done.stdout


def test_every_command_and_method_can_be_timed(tmp_path: Path) -> None:
    from bench.measure import measure
    from bench.surveys import commands

    for case in commands():
        if case.workload.name.startswith("npy-") and "report" not in case.workload.name:
            workload = replace(case.workload, n=900, d=30, k=4)
            result = measure(case.contenders[0], workload, tmp_path, 1, 60)
            assert (result.status, result.note) == ("ok", "")


def test_a_peer_that_is_not_installed_is_skipped(tmp_path: Path) -> None:
    from bench.cases import TALL, peer
    from bench.measure import Result, measure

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
    verdict = Faster(("a", "b"), 2).judge(results)
    assert (verdict.measured, verdict.met) == (measured, met)


def test_a_cold_pass_is_held_to_the_slower_of_its_two_parts() -> None:
    from bench.measure import Result
    from bench.targets import Within

    results = {"bigpca": Result("ok", 4.2), "warm": Result("ok", 4), "read": Result("ok", 1)}
    verdict = Within(("read", "warm"), 1.1).judge(results)
    assert (verdict.measured, verdict.met) == ("1.05×", True)


@pytest.mark.parametrize(
    ("status", "met"), [("failed", False), ("timeout", False), ("skipped", None)]
)
def test_a_target_without_a_figure_keeps_its_row(status: str, met: bool | None) -> None:
    from bench.measure import Result
    from bench.targets import Adds, Faster, Under, Within

    results = {"bigpca": Result(status, note="why"), "a": Result("ok", 1)}
    for target in (Faster(("a",), 1), Within(("a",), 1), Adds("a", 1), Under("seconds", 1)):
        verdict = target.judge(results)
        assert (verdict.measured, verdict.met) == (f"bigpca {status}: why", met)


def test_every_target_names_contenders_of_its_own_case() -> None:
    from bench.measure import Result
    from bench.suites import TARGET_SUITES

    cases = [case for suite in TARGET_SUITES.values() for case in suite()]
    assert len({case.workload.name for case in cases}) == len(cases)
    for case in cases:
        results = {each.name: Result("ok", 1, peak_bytes=1) for each in case.contenders}
        assert all(target.judge(results) for target in case.targets), case.workload.name


def test_a_cached_input_keeps_its_name_and_a_spectrum_has_its_own() -> None:
    from bench.cases import BROAD

    spectra = ("gap", "harmonic", "sorted")
    names = [replace(BROAD, spectrum=each).path(Path()).parent.name for each in spectra]
    assert names[0] == "100000x4096-00c5eef6"
    assert len(set(names)) == 3


def test_a_slow_link_serves_bigpca_and_the_peers_the_same_input(tmp_path: Path) -> None:
    from bench.cases import STORED, ours, peer
    from bench.measure import measure

    workload = replace(STORED["zarr"], n=900, d=30, k=4)
    for contender in (ours("bigpca"), peer("dask-cov", "dask_cov")):
        result = measure(replace(contender, storage="slow_link"), workload, tmp_path, 1, 60)
        assert result.status == "ok", result.note
        assert result.error < 1e-6
        assert float(re.findall(r"([\d.]+) fetches", result.note)[0]) >= 1


@pytest.mark.parametrize("spectrum", ["harmonic", "sorted"])
def test_eigenvalues_fall_as_one_over_i(spectrum: str) -> None:
    from bench import values
    from bench.workloads import Workload

    x, directions = values.generate(Workload("", 20_000, 100, spectrum=spectrum))
    variances = ((x - x.mean(axis=0)) @ directions).var(axis=0)
    np.testing.assert_allclose(variances, 900 / np.arange(1, 65), rtol=0.2)
    # The first rows of sorted data do not show the second direction.
    assert ((x[:2000] @ directions[:, 1]).var() < 1e-6) == (spectrum == "sorted")


def test_the_iterative_reference_equals_a_direct_one() -> None:
    from bench import values
    from bench.workloads import Workload

    workload = Workload("sparse", 2000, 1001, k=20, kind="sparse", density=0.08)
    x, guess = values.sparse(workload)
    direct = np.linalg.eigvalsh(np.cov(x.toarray().T))[::-1][:20]
    np.testing.assert_allclose(values.eigenvalues(x, workload, guess), direct, rtol=1e-9)
