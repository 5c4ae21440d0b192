"""Telling the user how far a pass has come: by a bar, and by lines in the log."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bigpca.engine.executors.work import Tick

log = logging.getLogger("bigpca")

LOG_SECONDS = 10.0  # between the lines of one pass


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """For `--verbose`. Without it, the lines go wherever the caller has sent INFO messages."""
    handler, level, propagates = logging.StreamHandler(sys.stderr), log.level, log.propagate
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates


@contextmanager
def progress(label: str, total: int | None, done: int, unit: str, bar: bool) -> Iterator[Tick]:
    """Of work on `total` rows or parts, of which some are `done` already."""
    with ExitStack() as stack:
        ticks: list[Tick] = []
        if log.isEnabledFor(logging.INFO):
            ticks.append(stack.enter_context(_logged(label, total, done, unit)))
        if bar:
            from tqdm.auto import tqdm

            shown = tqdm(
                desc=label, total=total, initial=done, unit=f" {unit}", unit_scale=True, leave=False
            )
            ticks.append(stack.enter_context(shown).update)

        def tick(count: int) -> None:
            for each in ticks:
                each(count)

        yield tick


@contextmanager
def _logged(label: str, total: int | None, done: int, unit: str) -> Iterator[Tick]:
    began = last_line = time.monotonic()
    lock, of_total = threading.Lock(), "" if total is None else f" of {total:,}"

    def tick(count: int) -> None:
        nonlocal done, last_line
        with lock:
            done += count
            if time.monotonic() - last_line >= LOG_SECONDS:
                last_line = time.monotonic()
                log.info(f"{label}: {done:,}{of_total} {unit}")

    log.info(f"{label}: {done:,}{of_total} {unit}")
    yield tick
    log.info(f"{label}: {done:,} {unit} done in {time.monotonic() - began:.1f} s")
