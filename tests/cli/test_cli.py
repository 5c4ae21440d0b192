"""The command line: output, exit codes and repeats."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from command_line import invoke
from reference import arrays, assert_result, signal, svd

from bigpca.api.keywords import option_names
from bigpca.cli.commands import COMMANDS
from bigpca.commands import demo
from bigpca.options.spelling import flag

ROWS = signal(300, 8)
PROMISED = {
    *("n_samples", "n_features", "n_components", "explained_variance_ratio", "solver", "passes"),
    *("mean_reconstruction_error", "total_reconstruction_error", "rows_read", "seconds"),
}


def summary(*words, code=0):
    return json.loads(invoke(*words, "--json", code=code).stdout)


@pytest.fixture
def here(tmp_path, store, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(ROWS, (100, 8), name="data.zarr")
    store(signal(200, 8, seed=1), (100, 8), name="new.zarr")
    invoke("run", "data.zarr", "model.zarr", "-k", 3)


@pytest.mark.parametrize("function", COMMANDS)
def test_help_shows_every_option_and_an_example(function):
    name = function.__name__
    text = invoke(name, "--help").stdout
    assert f"Example:\n    bigpca {name}" in text
    assert all(flag(o) in text for o in option_names(function) if o != "progress")
    assert name in invoke("--help").stdout


def test_help_imports_nothing_heavy():
    words = [sys.executable, "-X", "importtime", "-m", "bigpca", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"numpy", "zarr", "dask", "scipy"}


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("run data.zarr {}.zarr -k 3", "2 passes, 600 rows read"),
        ("fit data.zarr {}.zarr -k 3", "1 pass, 300 rows read"),
        ("transform new.zarr {}.zarr --model model.zarr", "outliers"),
        ("reconstruct model.zarr {}.zarr", "300 rows read"),
        ("update data.zarr {}.zarr -k 3", "rows added"),
        ("merge model.zarr other.zarr {}.zarr", "500"),
        ("calibrate new.zarr model.zarr --alpha 0.1", "alpha 0.1"),
        ("plan data.zarr -k 3", "peak memory"),
        ("explain data.zarr --model model.zarr --row 0", "share of the error"),
        ("export model.zarr {}.npz", "text.npz"),
        ("info model.zarr", "<- stored"),
    ],
)
def test_every_command_as_text_and_as_json(line, shown, here):
    if line.startswith("merge"):
        invoke("fit", "new.zarr", "other.zarr", "-k", 3)
    done = invoke(*line.format("text").split())
    assert shown in done.stdout and done.stderr == ""
    facts = summary(*line.format("json").split())
    assert facts["command"] == line.split()[0]
    if facts["command"] not in ("plan", "explain"):
        assert set(facts) >= PROMISED
        assert (facts["n_features"], facts["n_components"]) == (8, 3)


def test_export_counts_rows_only_where_the_file_has_some(here):
    assert "rows written" in invoke("export", "model.zarr", "scores.csv").stdout
    assert "rows written" not in invoke("export", "model.zarr", "model.npz").stdout


def test_the_summary_holds_the_right_figures(here):
    facts, reference = summary("run", "data.zarr", "out.zarr", "-k", 3), svd(ROWS)
    assert_result("out.zarr", ROWS, 3)
    ratios = reference.values[:3] / reference.values.sum()
    np.testing.assert_allclose(facts["explained_variance_ratio"], ratios, 1e-9)
    assert facts["total_reconstruction_error"] == pytest.approx(reference.errors(3).sum(), 1e-9)
    assert facts["mean_reconstruction_error"] == pytest.approx(reference.errors(3).mean(), 1e-9)


def test_demo_finds_its_planted_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"ROWS": 2000, "CHUNK_ROWS": 1000, "ODD_ROW": 1234}.items():
        monkeypatch.setattr(demo, name, value)
    assert "largest error is 1234" in invoke("demo").stdout
    assert not os.listdir()
    assert summary("demo", "kept")["worst_row"] == 1234
    assert sorted(os.listdir("kept")) == ["data.zarr", "result.zarr"]
    assert summary("demo", "kept")["passes"] == 0


def test_demo_does_not_take_other_data_for_its_own(here):
    assert "is not the demo's" in invoke("demo", ".", code=2).stderr
    assert not Path("result.zarr").exists()


@pytest.mark.parametrize(
    "line",
    [
        "run data.zarr out.zarr",
        "fit data.zarr out.zarr",
        "transform data.zarr out.zarr --model model.zarr",
        "reconstruct model.zarr out.zarr",
    ],
)
def test_a_repeat_is_instant_and_a_change_needs_overwrite(line, here):
    first, again = summary(*line.split(), "-k", 2), summary(*line.split(), "-k", 2, "--threads", 1)
    assert (again["passes"], again["rows_read"]) == (0, 0)
    assert again["total_reconstruction_error"] == first["total_reconstruction_error"]
    assert "--overwrite" in invoke(*line.split(), "-k", 1, code=2).stderr
    assert len(arrays("out.zarr")["components"]) == 2
    assert summary(*line.split(), "-k", 1, "--overwrite")["passes"] > 0
    assert len(arrays("out.zarr")["components"]) == 1


def test_changed_input_is_no_repeat(here, store):
    store(2 * ROWS, (100, 8), name="data.zarr")
    assert "--overwrite" in invoke("run", "data.zarr", "model.zarr", "-k", 3, code=2).stderr


def test_half_precision_scores(here):
    invoke("run", "data.zarr", "half.zarr", "-k", 3, "--dtype", "float16")
    found, reference = arrays("half.zarr"), svd(ROWS)
    np.testing.assert_array_equal(found["scores"], reference.scores(3).astype("f2"), strict=True)
    np.testing.assert_allclose(found["reconstruction_error"], reference.errors(3), 1e-9)
    invoke("reconstruct", "half.zarr", "back.zarr")
    expected = found["scores"] @ reference.vectors[:3] + reference.mean
    np.testing.assert_allclose(arrays("back.zarr")["reconstruction"], expected, atol=1e-9)


@pytest.mark.parametrize(("k", "count"), [(2, 2), (0.5, 1)])
def test_transform_with_fewer_components(k, count, here):
    invoke("transform", "data.zarr", "out.zarr", "--model", "model.zarr", "-k", k)
    assert_result("out.zarr", ROWS, count)


def test_a_tripped_gate_exits_with_3_and_still_writes(here, store):
    words = ["transform", store(ROWS + 50), "out.zarr", "--model", "model.zarr"]
    assert summary(*words, "--max-outliers", 0.1, code=3)["outlier_fraction"] == 1
    assert arrays("out.zarr")["outlier"].all()
    assert invoke(*words, "--max-outliers", 0.1, code=3).stderr.startswith("alert: 100.0%")
    invoke(*words)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_progress_bars_show_on_a_terminal(store, out):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    words = [sys.executable, "-m", "bigpca", "run", store(ROWS), out, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                shown += part
        assert json.load(process.stdout)["n_samples"] == 300
    assert b"scoring" in shown and b"rows/s" in shown
