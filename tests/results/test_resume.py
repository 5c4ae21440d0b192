"""Jobs that die, and the same command afterwards."""

import errno
import itertools
import os
import shutil
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import obstore.store
import pytest
import zarr
from cubes import cube, saved
from forked import Command, cut_small, limit_file_sizes
from kill_test import Disk, age, kill_test, readable
from reference import arrays, assert_result, svd
from reference import signal as rows_of

import bigpca
from bigpca.errors import BusyError
from bigpca.filesystem import LocalLocation, locate, remote
from bigpca.pca.column_pass import COLUMN_PASS
from bigpca.pca.iterative_fill import ROUND
from bigpca.pca.solvers.first_pass import FIRST_PASS
from bigpca.pca.solvers.gram import COMPONENTS_PASS
from bigpca.pca.solvers.iteration import PRODUCT_PASS
from bigpca.pca.solvers.sampled_start import SAMPLING
from bigpca.pca.step_passes import LEARNING_PASS
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.locks import Lease
from bigpca.results.scores import SCORING_PASS
from bigpca.results.transaction import OutputTransaction

ROWS = rows_of(480, 150)
FULL = OSError(errno.ENOSPC, "No space left on device")
GRAM_PASS = replace(FIRST_PASS, number=1)
STEPS = [
    *[("scatter", FIRST_PASS), ("scatter", SCORING_PASS)],
    *[("gram", FIRST_PASS), ("gram", GRAM_PASS), ("gram", COMPONENTS_PASS)],
    *[("krylov", FIRST_PASS), ("krylov", PRODUCT_PASS)],
]


@pytest.fixture
def data(store, monkeypatch):
    cut_small(monkeypatch.setattr)
    monkeypatch.setenv("BIGPCA_CHECKPOINT_SECONDS", "0")
    return store(ROWS, (60, 150), "data.zarr")


def during(step, action, assign=setattr):
    """Act once some of a pass is in the checkpoint."""
    save = Checkpoint.save_if_due

    def saved(checkpoint):
        save(checkpoint)
        if step in checkpoint:
            action()

    assign(Checkpoint, "save_if_due", saved)


def suffer(number):
    os.kill(os.getpid(), number)
    time.sleep(0.2)


def fail():
    raise FULL


def interrupted(step, function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        during(step, fail, patch.setattr)
        function(*arguments, **options)


def litter(folder):
    return [path for path in Path(folder).rglob("*") if path.name.startswith((".", "bigpca-"))]


def assert_resumes(data, out, **options):
    """The same call reads less, gives the very same files, and leaves nothing else."""
    whole = Path(out).with_name("whole.zarr")
    resumed = bigpca.run(data, out, n_components=4, **options)
    assert litter(Path(out).parent) == []
    assert resumed["rows_read"] < bigpca.run(data, whole, n_components=4, **options)["rows_read"]
    np.testing.assert_equal(arrays(out), arrays(whole))
    assert sorted(locate(out).walk()) == sorted(locate(whole).walk())
    np.testing.assert_allclose(arrays(out)["scores"], svd(ROWS).scores(4), atol=1e-6)


@pytest.mark.parametrize(("solver", "step"), STEPS)
def test_kill_9_on_every_solver(data, out, solver, step):
    killing = partial(during, step, partial(suffer, signal.SIGKILL))
    assert Command(["run", data, out, "-k", 4, "--solver", solver], killing).wait().code == -9
    assert not os.path.exists(out)
    assert_resumes(data, out, solver=solver)


@pytest.mark.parametrize("step", [FIRST_PASS, SCORING_PASS])
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (partial(suffer, signal.SIGTERM), "interrupted"),
        (partial(suffer, signal.SIGINT), "interrupted"),
        (partial(limit_file_sizes, 1000), "the disk is full"),
    ],
    ids=["SIGTERM", "Ctrl-C", "full disk"],
)
def test_other_ends(data, out, step, action, message):
    words = ["run", data, out, "-k", 4, "--solver", "scatter"]
    outcome = Command(words, partial(during, step, action)).wait()
    assert outcome.code == 1 and outcome.stderr.startswith(f"error: {message}")
    assert_resumes(data, out, solver="scatter")


def test_ctrl_c_saves_what_no_checkpoint_holds_yet(data, out):
    stopping = partial(during, SCORING_PASS, partial(suffer, signal.SIGINT))
    job = Command(["run", data, out, "-k", 4], stopping, BIGPCA_CHECKPOINT_SECONDS="1000")
    assert job.wait().code == 1
    assert_resumes(data, out)


@pytest.mark.parametrize("step", [FIRST_PASS, GRAM_PASS, COMPONENTS_PASS])
def test_scratch_is_taken_up_and_removed(data, out, tmp_path, step):
    options = {"solver": "gram", "scratch": tmp_path / "scratch"}
    interrupted(step, bigpca.run, data, out, n_components=4, **options)
    assert litter(tmp_path / "scratch")
    assert_resumes(data, out, **options)


@pytest.mark.parametrize(
    ("step", "solver", "shape", "chunks"),
    [
        *[
            (step, "krylov", (2400, 260), (75, 260))
            for step in (SAMPLING, FIRST_PASS, PRODUCT_PASS)
        ],
        *[(step, "gram", (70, 2400), (70, 100)) for step in (COLUMN_PASS, GRAM_PASS)],
    ],
)
def test_a_sampled_start_and_a_pass_by_columns_resume(
    data, store, out, model, step, solver, shape, chunks
):
    data = store(rows_of(*shape, noise=0.5, dtype=np.float32), chunks)
    interrupted(step, bigpca.run, data, out, k=4, solver=solver)
    bigpca.run(data, out, k=4, solver=solver)
    bigpca.run(data, model, k=4, solver=solver)
    np.testing.assert_equal(arrays(out), arrays(model))


def test_progress_on_lost_scratch_is_dropped_for_good(data, out, tmp_path, monkeypatch):
    options = {"n_components": 4, "solver": "gram", "scratch": tmp_path / "scratch"}
    interrupted(GRAM_PASS, bigpca.run, data, out, **options)
    shutil.rmtree(tmp_path / "scratch")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Checkpoint, "save_if_due", lambda checkpoint: fail())
        bigpca.run(data, out, **options)
    bigpca.run(data, out, **options)
    assert_result(out, ROWS, 4)


@pytest.mark.parametrize("step", [FIRST_PASS, SCORING_PASS])
@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1)])
def test_other_threads(data, out, monkeypatch, step, before, after):
    from bigpca.engine.planning import schedule

    monkeypatch.setattr(schedule, "TASK_SECONDS", 1e9)  # so that the threads decide the tasks
    interrupted(step, bigpca.run, data, out, n_components=4, solver="scatter", threads=before)
    summary = bigpca.run(data, out, n_components=4, solver="scatter", threads=after)
    assert summary["rows_read"] < 2 * len(ROWS)
    assert_result(out, ROWS, 4)


def test_what_a_killed_writer_left_is_not_published(data, out, tmp_path):
    interrupted(SCORING_PASS, bigpca.run, data, out, n_components=4)
    [stage] = tmp_path.glob(".out.zarr.bigpca/*/stage")
    for name in (".1.partial", "scores/.2.partial", "scores/c.99.0"):
        (stage / name).write_bytes(b"half")
    assert_resumes(data, out)


def test_other_data_or_settings_start_again(data, out, tmp_path):
    run = partial(bigpca.run, data, out, n_components=4, solver="scatter", overwrite=True)
    interrupted(SCORING_PASS, run)
    assert run(standardize=True)["rows_read"] == 2 * len(ROWS)
    assert_result(out, ROWS, 4, standardize=True)
    interrupted(SCORING_PASS, run)
    zarr.open_array(data, mode="a")[3] = 7
    assert run()["rows_read"] == 2 * len(ROWS)
    assert_result(out, zarr.open_array(data)[:], 4)
    assert litter(tmp_path) == []


@pytest.mark.parametrize("harm", ["emptied", "halved", "header", "last byte", "array", "no array"])
def test_a_damaged_checkpoint_is_not_used(data, out, tmp_path, monkeypatch, harm):
    monkeypatch.setattr("bigpca.results.checkpoint.OWN_FILE_BYTES", 10_000)
    interrupted(FIRST_PASS, bigpca.run, data, out, n_components=4, solver="scatter")
    files = tmp_path.glob(".out.zarr.bigpca/*/checkpoint/*")
    file = next(path for path in files if (path.name != "state") == ("array" in harm))
    content = bytearray(file.read_bytes())
    content[20 if harm == "header" else -1] ^= 1
    file.write_bytes(content[: {"emptied": 0, "halved": len(content) // 2}.get(harm)])
    if harm == "no array":
        file.unlink()
    assert bigpca.run(data, out, n_components=4, solver="scatter")["rows_read"] == 2 * len(ROWS)
    assert_result(out, ROWS, 4)


def test_update_scores_again_when_its_staged_scores_are_gone(data, out, tmp_path, monkeypatch):
    """The second failure comes before any checkpoint can note that they were gone."""
    update = partial(bigpca.update, data, out, n_components=4, scores=tmp_path / "scores.zarr")
    update()
    model, more = arrays(out), rows_of(480, 150, seed=1)
    zarr.open_array(data, mode="a").append(more)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("bigpca.commands.night_outputs.NightOutputs.publish_model", lambda *_: fail())
        update()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("bigpca.nightly.step.measure_rows", lambda *_: fail())
        update()
    assert update()["n_samples"] == 960
    expected = (more - model["mean"]) @ model["components"].T
    np.testing.assert_allclose(arrays(tmp_path / "scores.zarr")["scores"], expected, atol=1e-9)
    assert litter(tmp_path) == []


def test_a_second_job_stops_and_the_first_is_unharmed(data, out, monkeypatch):
    outcomes = []

    def intrude():
        if not outcomes:
            outcomes.append(Command(["run", data, out, "-k", 2]).wait())
            with pytest.raises(BusyError):
                bigpca.fit(data, out)

    during(SCORING_PASS, intrude, monkeypatch.setattr)
    bigpca.run(data, out, n_components=4)
    assert outcomes[0].code == 1 and f"another bigpca job is writing {out}" in outcomes[0].stderr
    assert_result(out, ROWS, 4)


class Saboteur:
    """Fails the n-th change to storage from the start of publishing; if `fatal`, all later too."""

    def __init__(self, monkeypatch):
        self.aim(None, False)
        publish = OutputTransaction.publish

        def counted(destination, root):
            self.steps = itertools.count()
            publish(destination, root)

        monkeypatch.setattr(OutputTransaction, "publish", counted)

    def aim(self, target, fatal):
        self.target, self.fatal, self.steps, self.struck = target, fatal, None, False

    def before(self, function):
        def changing(*arguments, **details):
            if self.steps and (next(self.steps) == self.target or (self.struck and self.fatal)):
                self.struck = True
                raise OSError(errno.EIO, "injected")
            return function(*arguments, **details)

        return changing


class Bucket:
    """An object store in memory: trying each of its many steps on a server would take minutes."""

    def __init__(self, saboteur):
        self.store, self.saboteur = obstore.store.MemoryStore(), saboteur

    def __getattr__(self, name):
        method = getattr(self.store, name)
        return self.saboteur.before(method) if name in ("put", "copy", "delete") else method

    def download(self, url):
        prefix = url.removeprefix("s3://bucket").strip("/")
        keys = [item["path"] for item in self.store.list(prefix).collect()]
        return {key[len(prefix) :].lstrip("/"): bytes(self.store.get(key).bytes()) for key in keys}


@pytest.mark.parametrize("fatal", [False, True])
@pytest.mark.parametrize("kind", ["disk", "objects"])
def test_a_failure_at_every_step_of_publishing(tmp_path, monkeypatch, kind, fatal):
    saboteur = Saboteur(monkeypatch)
    if kind == "disk":
        storage, folder = Disk(tmp_path), str(tmp_path)
        for owner, name in [(LocalLocation, "write"), (LocalLocation, "delete"), (os, "rename")]:
            monkeypatch.setattr(owner, name, saboteur.before(getattr(owner, name)))
    else:
        storage, folder = Bucket(saboteur), "s3://bucket"
        monkeypatch.setattr(remote, "connect", lambda *_: storage)
        # Renewals are steps too, so the clock must not decide where they fall.
        monkeypatch.setattr(Lease, "_keep", lambda lease: None)
        monkeypatch.setattr(Lease, "_renewed", property(lambda _: 0.0, lambda *_: None), False)
        monkeypatch.setenv("BIGPCA_LEASE_SECONDS", "0.02")
    out = f"{folder}/out.zarr"
    make_old = partial(bigpca.run, ROWS[:40, :6], out, n_components=3, overwrite=True)
    make_new = partial(bigpca.fit, ROWS[40:90, :5], out, n_components=2, overwrite=True)
    make_new()
    new, seen = readable(storage.download(out)), set()
    make_old()
    old = readable(storage.download(out))
    for step in itertools.count():
        saboteur.aim(step, fatal)
        try:
            make_new()
        except OSError as error:
            assert "injected" in str(error)
        if not saboteur.struck:
            break
        saboteur.aim(None, False)
        found = age(readable(storage.download(out)), old, new)
        committed = ".out.zarr.bigpca/commit" in storage.download(folder)
        seen.add((found, committed))
        expected = 2 if committed or found == "new" else 3
        assert bigpca.info(out)["n_components"] == expected
        if committed:
            assert age(readable(storage.download(out)), old, new) == "new"
        make_old()
        assert all(key.startswith("out.zarr/") for key in storage.download(folder))
    assert seen == {("old", False), ("old", True), ("none", True), ("new", True), ("new", False)}


@pytest.mark.parametrize(("storage", "kills"), [("disk", 12), ("s3", 3)])
def test_random_kills(storage, kills):
    assert kill_test(storage, kills, seed=1)["kills"] == kills


@pytest.mark.parametrize("step", [LEARNING_PASS, FIRST_PASS, ROUND, SCORING_PASS])
def test_learning_steps_and_rounds_of_filling_resume(tmp_path, out, monkeypatch, step):
    cut_small(monkeypatch.setattr)
    monkeypatch.setenv("BIGPCA_CHECKPOINT_SECONDS", "0")
    field = cube(n=120)
    field[::9, 1, 1] = np.nan
    files = saved(tmp_path / "days", field[:40], field[40:80], field[80:])
    options = {"k": 2, "remove": ["month", "trend"], "missing": "iterative"}
    interrupted(step, bigpca.run, files, out, **options)
    resumed, whole = (bigpca.run(files, to, **options) for to in (out, tmp_path / "whole.zarr"))
    assert resumed["rows_read"] < whole["rows_read"]
    np.testing.assert_equal(arrays(out), arrays(tmp_path / "whole.zarr"))
