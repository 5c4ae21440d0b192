"""A cluster that dask sizes by the work, in this process and on loopback."""

import gc
import logging
import time

import pytest
from distributed import Client, LocalCluster

from bigpca.engine.executors.cluster import ClusterBackend
from bigpca.engine.executors.work import Task, Work, no_tick
from bigpca.engine.planning.sizes import Resources


class Wait(Task):
    def run(self, item, computed, tick):
        time.sleep(0.1)
        return item

    def merge(self, first, second):
        return second


class Grown(Exception):
    pass


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as cluster:
        cluster.adapt(minimum=0, maximum=8, interval="100ms", wait_count=20)
        yield cluster


def run(cluster, tasks, consume):
    with Client(cluster, set_as_default=False) as client:
        backend = ClusterBackend(client, None, Resources(1, 2**30), worker_timeout=30)
        try:
            backend.run(Work(task=Wait(), items=range(tasks), concurrency=1), consume, no_tick)
        except Grown:
            deadline = time.monotonic() + 10
            while cluster.scheduler.tasks and time.monotonic() < deadline:
                gc.collect()  # a wait that timed out leaves its future in a cycle
                time.sleep(0.02)
            assert not cluster.scheduler.tasks  # or it would not shrink again
            raise


def test_a_long_pass_gets_the_most_workers(cluster):
    def consume(count, value):
        if len(cluster.scheduler.workers) == 8:
            raise Grown

    with pytest.raises(Grown):
        run(cluster, 600, consume)


def test_workers_merge_first_once_there_are_many(cluster, monkeypatch):
    monkeypatch.setattr("bigpca.engine.executors.cluster.DRIVER_FAN_IN", 2)
    counts = []

    def consume(count, value):
        counts.append(count)
        assert value == sum(counts) - 1
        if count == 4:
            raise Grown

    with pytest.raises(Grown):
        run(cluster, 600, consume)
    assert counts[0] == 1


def test_a_short_pass_asks_for_no_more(cluster):
    sizes = []
    run(cluster, 8, lambda count, value: sizes.append(len(cluster.scheduler.workers)))
    assert set(sizes) == {1}
