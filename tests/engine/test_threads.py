"""Local threads hand values back in order, and start the oldest task first."""

import dask.local

from bigpca.engine.executors.threads import ThreadBackend, oldest_first
from bigpca.engine.executors.work import Task, Work, no_tick
from bigpca.engine.planning.sizes import Resources


def test_dask_still_lets_a_callback_order_the_ready_tasks():
    started = []
    graph = {("task", number): (started.append, number) for number in range(30)}
    dask.local.get_sync(graph, list(graph), callbacks=[oldest_first()])
    assert started == list(range(30))


def test_values_are_consumed_in_order_and_few_wait():
    started, consumed, waiting = [], [], []

    class Square(Task):
        def run(self, item, computed, tick):
            started.append(item)
            return item**2

        def merge(self, first, second):
            return first + second

    def consume(count, value):
        consumed.append(value)
        waiting.append(len(started) - len(consumed))

    work = Work(task=Square(), items=range(200), concurrency=4)
    ThreadBackend(Resources(threads=4, budget=2**40)).run(work, consume, no_tick)
    assert consumed == [item**2 for item in range(200)]
    assert max(waiting) <= 5
