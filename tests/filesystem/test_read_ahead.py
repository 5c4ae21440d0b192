"""The thread that reads ahead of a task."""

import os
import queue
import sys
import threading

import pytest

from bigpca.filesystem import locate, read_ahead
from bigpca.filesystem.location import Request

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads ahead")


def readers():
    return [thread for thread in threading.enumerate() if thread.name == "bigpca-read-ahead"]


@pytest.fixture
def cached(monkeypatch):
    """The requests that the thread has served, however small they are."""
    served, cache = queue.Queue(), read_ahead._cache
    monkeypatch.setattr(read_ahead, "WORTH_A_THREAD", 0)
    monkeypatch.setattr(read_ahead, "_cache", lambda *call: (cache(*call), served.put(call[1])))
    return served


def test_it_keeps_its_distance_and_stops_with_the_reader(tmp_path, cached):
    (tmp_path / "a").write_bytes(bytes(range(100)))
    requests = [Request("a", start, 10) for start in range(0, 100, 10)]
    stream = locate(tmp_path).stream(requests, ahead=2)
    assert bytes(next(stream)) == bytes(range(10))
    assert [cached.get(timeout=10) for _ in range(3)] == requests[:3]
    stream.close()
    for thread in readers():
        thread.join(10)
    assert not readers()
    assert cached.empty()


def test_absent_empty_and_short_files_are_left_to_the_reader(tmp_path, cached):
    content = os.urandom(3 << 20)
    (tmp_path / "large").write_bytes(content)
    (tmp_path / "empty").touch()
    requests = [Request("absent"), Request("empty"), Request("empty", 5, 5), Request("large")]
    stream = locate(tmp_path).stream(requests, ahead=3)
    assert next(stream) is None
    assert [cached.get(timeout=10) for _ in requests] == requests
    assert [bytes(data) for data in stream] == [b"", b"", content]
