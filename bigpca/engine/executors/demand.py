"""Telling an adaptive cluster how much of a pass is left.

dask sizes such a cluster by the tasks that its scheduler holds, and a pass submits only a few for
each thread, so that few results are alive at once. The rest is announced by placeholders, which no
worker may run. They take no memory on workers, and a cluster of fixed size ignores them.
"""

import math
import time
import uuid
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client, Future

# dask's defaults: what it assumes of a task that has never run, and how soon it wants work done.
PLACEHOLDER_SECONDS = 0.5
TARGET_SECONDS = 5.0
# At about 0.3 ms each. They ask for 200 threads beyond those that the real tasks keep busy.
MOST_PLACEHOLDERS = 2000
NO_WORKER_HAS = {"bigpca-placeholder": 1}


class Demand:
    """Follows the pace of one pass. Call `withdraw` when it ends."""

    def __init__(self, client: "Client", tasks: int) -> None:
        self._client, self._tasks = client, tasks
        self._placeholders: list[Future[int]] = []
        self._thread_seconds = 0.0
        self._last_update = time.monotonic()

    def update(self, done: int, submitted: int, threads: int) -> None:
        """Announce the tasks that are not submitted yet, at the pace of those that are done."""
        now = time.monotonic()
        self._thread_seconds += (now - self._last_update) * min(threads, submitted - done + 1)
        self._last_update = now
        # Every thread's first task ends at about the time that the first result comes.
        task_seconds = self._thread_seconds / max(done, threads)
        seconds_left = (self._tasks - submitted) * min(task_seconds, TARGET_SECONDS)
        wanted = min(MOST_PLACEHOLDERS, math.floor(seconds_left / PLACEHOLDER_SECONDS))
        if seconds_left < threads * TARGET_SECONDS / 2:  # dask would add no worker for it
            wanted = 0
        del self._placeholders[wanted:]
        if wanted > 1.25 * len(self._placeholders):  # and not for each wobble of the pace
            numbers = range(wanted - len(self._placeholders))
            batch = uuid.uuid4().hex
            keys = [f"placeholder-{batch}{number:08x}" for number in numbers]
            self._placeholders += self._client.map(int, numbers, key=keys, resources=NO_WORKER_HAS)

    def withdraw(self) -> None:
        self._placeholders.clear()  # dask drops the tasks whose futures are released
