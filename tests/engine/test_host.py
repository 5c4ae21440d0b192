"""The limits that a caller or a batch system sets."""

import os

import dask.system
import pytest
from reference import signal
from threadpoolctl import threadpool_limits

import bigpca
from bigpca.engine import host
from bigpca.engine.executors.threads import ThreadBackend
from bigpca.engine.executors.work import Task, Work, no_tick
from bigpca.engine.planning.sizes import Resources
from bigpca.linalg.scatter import DenseScatter

MB = 1 << 20


@pytest.fixture(autouse=True)
def eight_free_cores(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_") or "NUM_THREADS" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 8)
    with threadpool_limits(8):
        yield


def blas_threads():
    return max(library.num_threads for library in host._blas().lib_controllers)


@pytest.fixture
def blas_in_products(monkeypatch):
    seen, add = set(), DenseScatter.add
    monkeypatch.setattr(DenseScatter, "add", lambda *all: (seen.add(blas_threads()), add(*all)))
    return seen


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("limit", [1, 3])
def test_threadpool_limits_bind_tasks_and_blas(store, blas_in_products, limit):
    data = store(signal(3000, 20), (100, 20))
    assert bigpca.plan(data)["threads"] == 8
    with threadpool_limits(limit):
        assert bigpca.plan(data)["threads"] == limit
        bigpca.PCA(2).fit(data)
        bigpca.PCA(2, threads=8).fit(store(signal(100, 20), (100, 20)))
        assert max(blas_in_products) == blas_threads() == limit


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
def test_the_environment_binds_only_blas(store, blas_in_products, monkeypatch, name):
    monkeypatch.setenv(name, "1")
    with threadpool_limits(1, "blas"):  # as if the library had been loaded with it
        assert host.core_count() == 8
        bigpca.PCA(2).fit(store(signal(100, 20), (100, 20)))
    assert blas_in_products == {1}


@pytest.mark.parametrize("left", [1, 2, 9])
def test_the_rest_of_a_resumed_pass_gets_the_same_blas_threads(left):
    """With others, it would round differently."""

    class CountThreads(Task):
        def run(self, item, computed, tick):
            return blas_threads()

        def merge(self, first, second):
            return second

    seen = set()
    work = Work(task=CountThreads(), items=range(left), concurrency=4, items_done=9 - left)
    ThreadBackend(Resources(8, 2**40)).run(work, lambda _, threads: seen.add(threads), no_tick)
    assert seen == {2}


@pytest.mark.parametrize(
    ("variables", "megabytes", "cores"),
    [
        ({"MEM_PER_NODE": 300}, 300, 8),
        ({"MEM_PER_CPU": 100, "CPUS_ON_NODE": 3}, 300, 3),
        ({"MEM_PER_CPU": 100, "CPUS_ON_NODE": 6, "CPUS_PER_TASK": 2}, 200, 2),
        ({"MEM_PER_GPU": 150, "GPUS_ON_NODE": 2}, 300, 8),
    ],
)
def test_a_slurm_allocation(monkeypatch, variables, megabytes, cores):
    monkeypatch.setattr(host, "resident_bytes", lambda: 50 * MB)
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (host.free_bytes(), host.core_count()) == ((megabytes - 50) * MB, cores)


def test_no_slurm_memory_means_the_whole_node(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert host.free_bytes() > 100 * MB
