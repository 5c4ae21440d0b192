"""One job at a time, also on a file system without flock."""

import errno
import fcntl
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from reference import assert_result, signal

import bigpca
from bigpca.errors import BusyError
from bigpca.filesystem import locate
from bigpca.results.locks import acquire

ROWS = signal(50, 6)


def without_flock(monkeypatch, number=errno.ENOSYS, lease_seconds=0.5):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setenv("BIGPCA_LEASE_SECONDS", str(lease_seconds))


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_jobs_work_without_flock(monkeypatch, tmp_path, out, number):
    without_flock(monkeypatch, number)
    for _ in range(2):
        bigpca.run(ROWS, out, n_components=2, overwrite=True)
    bigpca.export(out, tmp_path / "model.npz")
    assert_result(out, ROWS, 2)
    assert sorted(os.listdir(tmp_path)) == ["model.npz", "out.zarr"]


@pytest.mark.parametrize("has_flock", [True, False])
def test_of_jobs_that_start_together_one_runs(monkeypatch, tmp_path, has_flock):
    if not has_flock:
        without_flock(monkeypatch, lease_seconds=10)
    together = threading.Barrier(6)

    def attempt(_):
        together.wait()
        try:
            return acquire(locate(tmp_path / "work/lock"), locate("out.zarr"))
        except BusyError:
            return None

    with ThreadPoolExecutor(6) as pool:
        [lock] = filter(None, pool.map(attempt, range(6)))
    lock.release()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("left", [b'{"owner": "x", "holder": "", "seconds": 0.5}', b'{"own\0\0'])
def test_a_dead_lease_is_taken_over_after_its_term(monkeypatch, tmp_path, out, left):
    without_flock(monkeypatch)
    locate(tmp_path / ".out.zarr.bigpca/lock").write(left)
    began = time.monotonic()
    bigpca.run(ROWS, out, n_components=2)
    assert time.monotonic() - began > 0.5
    assert os.listdir(tmp_path) == ["out.zarr"]
