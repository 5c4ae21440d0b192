"""Real scheduler and worker processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
import zarr
from cubes import cube, saved
from forked import Command, cut_small
from reference import arrays, assert_result, svd
from reference import signal as rows_of

import bigpca
from bigpca.engine.executors import cluster as cluster_module
from bigpca.errors import ClusterError, InputError
from bigpca.pca.solvers.first_pass import FIRST_PASS
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.scores import SCORING_PASS

ROWS = rows_of(3000, 20)
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
LIMIT = 500_000_000


class Cluster:
    """Its processes have a working directory of their own."""

    def __init__(self, folder, prelude=""):
        self.folder, self.processes, self.workers = folder, [], []
        folder.mkdir(exist_ok=True)
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", prelude, "--port", 0, "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def _start(self, kind, prelude, *words):
        code = f"import sys\n{prelude}\nfrom distributed.cli.dask_{kind} import main\nmain()"
        words = [sys.executable, "-c", code, *LOOPBACK, *map(str, words)]
        self.processes.append(subprocess.Popen(words, cwd=self.folder))
        return self.processes[-1]

    def client(self, default=False):
        return distributed.Client(self.address, set_as_default=default)

    def hire(self, count=1, prelude=""):
        words = ("--no-nanny", "--nthreads", 1, "--memory-limit", LIMIT, "--local-directory", ".")
        self.workers += [self._start("worker", prelude, self.address, *words) for _ in range(count)]
        with self.client() as client:
            while set(client.run(os.getpid, on_error="ignore").values()) != {
                worker.pid for worker in self.workers
            }:
                assert all(worker.poll() is None for worker in self.workers)
                time.sleep(0.1)
        return self

    def tasks_done(self):
        """By process id."""
        with self.client() as client:
            counts = client.run(lambda dask_worker: (os.getpid(), dask_worker.state.executed_count))
        return dict(counts.values())

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.hire(2)


@pytest.fixture
def empty(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster


@pytest.fixture
def data(store, monkeypatch):
    cut_small(monkeypatch.setattr)
    return store(ROWS, (250, 20))


def assert_refused(words, message, prepare=None):
    outcome = Command(words, prepare).wait(60)
    assert outcome.code == 1
    assert outcome.stderr.startswith("error: ") and "Traceback" not in outcome.stderr
    assert message in outcome.stderr


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_every_solver_gives_the_local_result(cluster, store, out, tmp_path, monkeypatch, solver):
    cut_small(monkeypatch.setattr)
    rows, before = rows_of(240, 150), cluster.tasks_done()
    data, local = store(rows, (60, 150)), tmp_path / "local.zarr"
    summary = bigpca.run(data, out, n_components=4, solver=solver, scheduler=cluster.address)
    assert summary["solver"] == solver
    assert all(count > before[pid] for pid, count in cluster.tasks_done().items())
    assert_result(out, rows, 4)
    bigpca.run(data, local, n_components=4, solver=solver)
    for name, values in arrays(local).items():
        np.testing.assert_allclose(arrays(out)[name], values, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("solver", "shape", "chunks"),
    [("krylov", (2400, 260), (30, 260)), ("gram", (70, 2400), (70, 100))],
)
def test_a_sampled_start_and_a_pass_by_columns(cluster, store, out, solver, shape, chunks):
    rows = rows_of(*shape, noise=0.5)
    options = {"n_components": 4, "solver": solver, "scheduler": cluster.address}
    bigpca.run(store(rows, chunks), out, **options)
    assert_result(out, rows, 4)


@pytest.mark.parametrize("fan_in", [1, 16])
def test_a_land_mask_is_no_failure_in_the_workers_logs(cluster, store, out, monkeypatch, fan_in):
    cut_small(monkeypatch.setattr)
    monkeypatch.setattr(cluster_module, "DRIVER_FAN_IN", fan_in)
    masked = np.column_stack([ROWS, np.full(len(ROWS), np.nan)])
    with cluster.client() as client:
        before = str(client.get_worker_logs()).count("Compute Failed")
        summary = bigpca.run(store(masked, (250, 21)), out, k=4, scheduler=cluster.address)
        assert str(client.get_worker_logs()).count("Compute Failed") == before
    np.testing.assert_allclose(summary["explained_variance"], svd(ROWS).values[:4])


def test_command_line_with_relative_paths(cluster, data, tmp_path):
    words = ["run", os.path.basename(data), "out.zarr", "-k", 4, "--scheduler", cluster.address]
    outcome = Command(words, partial(os.chdir, tmp_path)).wait()
    assert (outcome.summary["rows_read"], outcome.stderr) == (2 * len(ROWS), "")
    assert_result(tmp_path / "out.zarr", ROWS, 4)


def test_update_uses_an_active_client(cluster, data, out, tmp_path):
    more, scores = rows_of(900, 20, seed=1), tmp_path / "scores.zarr"
    with cluster.client(default=True) as client:
        bigpca.update(data, out, n_components=4)
        first, before = arrays(out), cluster.tasks_done()
        zarr.open_array(data, mode="a").append(more)
        summary = bigpca.update(data, out, scores=scores, max_outliers=1)
        assert summary["rows_read"] == len(more) and "influence" in summary
        assert client.status == "running"
    assert sum(cluster.tasks_done().values()) > sum(before.values())
    expected = svd(np.vstack([ROWS, more])).values[:4]
    np.testing.assert_allclose(arrays(out)["explained_variance"], expected, rtol=1e-9)
    expected = (more - first["mean"]) @ first["components"].T
    np.testing.assert_allclose(arrays(scores)["scores"], expected, atol=1e-9)


@pytest.mark.parametrize("persisted", [False, True])
def test_dask_array_input(cluster, data, out, persisted):
    with cluster.client(default=True):
        doubled = da.from_zarr(data) * 2
        bigpca.run(doubled.persist() if persisted else doubled, out, n_components=4)
    assert_result(out, 2 * ROWS, 4)


def test_estimator_outlives_its_client(cluster, data):
    with cluster.client(default=True):
        pca = bigpca.PCA(n_components=4).fit(data)
        there = pca.transform(data).compute()
    for scores in (there, pca.transform(ROWS), pca.transform(data).compute()):
        np.testing.assert_allclose(scores, svd(ROWS).scores(4), atol=1e-8)


@pytest.mark.parametrize("lazy", [False, True])
def test_groups_merge_on_workers_and_a_large_task_travels_once(
    cluster, data, out, monkeypatch, lazy
):
    monkeypatch.setattr(cluster_module, "INLINE_BYTES", 0)
    merges, submit = [], distributed.Client.submit

    def noted(client, function, *arguments, **details):
        merges.append(function is cluster_module.merge_on_worker)
        return submit(client, function, *arguments, **details)

    monkeypatch.setattr(cluster_module, "DRIVER_FAN_IN", 1)
    monkeypatch.setattr(distributed.Client, "submit", noted)
    bigpca.run(da.from_zarr(data) if lazy else data, out, n_components=4, scheduler=cluster.address)
    assert sum(merges) == 12
    assert_result(out, ROWS, 4)


@pytest.mark.parametrize("lazy", [False, True])
def test_changed_data_is_never_served_from_an_earlier_run(cluster, data, out, lazy):
    with cluster.client(default=True):
        for rows in (ROWS, rows_of(3000, 20, seed=5)):
            zarr.open_array(data, mode="a")[:] = rows
            bigpca.run(da.from_zarr(data) if lazy else data, out, n_components=4, overwrite=True)
            assert_result(out, rows, 4)


def test_bad_input_is_named_as_it_is_locally(cluster, data, out):
    zarr.open_array(data, mode="a")[1234, 7] = np.nan
    with pytest.raises(InputError, match="NaN at row 1234, column 7"):
        bigpca.run(data, out, n_components=4, scheduler=cluster.address)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_the_input(cluster, data, out, tmp_path):
    private = f"/proc/self/cwd/{os.path.basename(data)}"  # another place for each process
    words = ["run", private, out, "--absent-chunks", "fill", "--scheduler", cluster.address]
    assert_refused(words, f"a worker cannot see {private}", partial(os.chdir, tmp_path))


def test_workers_stay_within_their_limits(cluster, tmp_path, out):
    block = rows_of(8000, 500, dtype=np.float32)
    data = tmp_path / "large.zarr"
    array = zarr.create_array(
        data, shape=(320_000, 500), chunks=block.shape, dtype="f4", compressors=None
    )
    array[:8000] = block
    for number in range(1, 40):  # larger than a worker's limit, without filling the disk
        (data / f"c/{number}").mkdir()
        os.link(data / "c/0/0", data / f"c/{number}/0")
    summary = bigpca.run(data, out, n_components=4, scheduler=cluster.address)
    assert summary["n_samples"] == 320_000
    expected = svd(block, ddof=1 / 40).values[:4]
    np.testing.assert_allclose(arrays(out)["explained_variance"], expected, rtol=1e-6)

    def peak():
        if sys.platform != "linux":
            return psutil.Process().memory_info().rss
        with open("/proc/self/status") as status:
            return 1024 * int(status.read().partition("VmHWM:")[2].split()[0])

    with cluster.client() as client:
        assert max(client.run(peak).values()) < cluster_module.WORKER_SHARE * LIMIT


def test_workers_die_in_either_pass_and_a_late_one_gets_work(empty, data, out, monkeypatch):
    bigpca.run(data, out, n_components=4, scheduler=empty.hire(2).address)
    undisturbed, pending = arrays(out), [FIRST_PASS, SCORING_PASS]

    def disturb(checkpoint):
        if pending and pending[0] in checkpoint:
            empty.workers.pop(0).kill()
            if pending.pop(0) is SCORING_PASS:  # that was the last worker
                empty.hire()

    monkeypatch.setattr(Checkpoint, "save_if_due", disturb)
    bigpca.run(data, out, n_components=4, scheduler=empty.address, overwrite=True)
    assert not pending and empty.tasks_done()[empty.workers[0].pid] > 0
    np.testing.assert_equal(arrays(out), undisturbed)


def test_no_worker_and_then_one_without_bigpca(empty, data, out):
    words = ["run", data, out, "--scheduler", empty.address]
    assert_refused([*words, "--worker-timeout", 0.3], "has had no worker for 0.3 s")
    with pytest.raises(ClusterError, match="no worker"):
        bigpca.run(data, out, scheduler=empty.address, worker_timeout=0.1)
    empty.hire(prelude="sys.modules['bigpca'] = None")
    assert_refused(words, "lacks bigpca")


def test_a_scheduler_without_bigpca(tmp_path, data, out):
    with Cluster(tmp_path / "cluster", "sys.modules['bigpca'] = None") as bare:
        words = ["run", data, out, "--scheduler", bare.hire().address]
        assert_refused(words, "the scheduler cannot load bigpca's tasks")


def impatient(victim=None):
    cluster_module.CONNECT_SECONDS = 2 if victim else 0.3
    if victim:
        Checkpoint.save_if_due = lambda checkpoint: os.kill(victim, signal.SIGKILL)


def test_an_unreachable_scheduler(data, out):
    with socket.socket() as closed:  # bound, so that nobody else takes it, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        words = ["run", data, out, "--scheduler", address]
        assert_refused(words, f"cannot reach a dask scheduler at {address}", impatient)


def test_a_scheduler_that_dies_midway(empty, data, out):
    words = ["run", data, out, "--scheduler", empty.hire().address]
    assert_refused(words, "lost the connection", partial(impatient, empty.scheduler.pid))
    assert not os.path.exists(out)


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_steps_learn_on_workers(cluster, out, tmp_path, monkeypatch, solver):
    cut_small(monkeypatch.setattr)
    field = np.abs(cube(n=120))
    field[::9, 1, 1] = np.nan
    files = saved(tmp_path / "days", field[:50], field[50:])
    steps = {"normalize_total": "median", "log1p": True, "top_variable": 15, "remove": "month"}
    options = {"k": 2, "standardize": True, "clip": 2, "missing": "mean", "solver": solver, **steps}
    bigpca.run(files, out, scheduler=cluster.address, **options)
    bigpca.run(field, tmp_path / "local.zarr", **options)
    for name in ("components", "scores", "reconstruction_error"):
        np.testing.assert_allclose(
            arrays(out)[name], arrays(tmp_path / "local.zarr")[name], atol=1e-7
        )
