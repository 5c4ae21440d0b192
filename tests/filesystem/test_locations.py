"""Globs, ranged reads and redaction, none of which needs a server."""

import io
import os

import pytest
from obstore.exceptions import GenericError

from bigpca.filesystem import locate
from bigpca.filesystem.range_reader import RangeReader
from bigpca.filesystem.redaction import without_secrets
from bigpca.filesystem.retrying import ATTEMPTS, retried


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.csv", ["a.csv"]),
        (".*.csv", [".b.csv"]),
        ("*/*.csv", ["x/c.csv"]),
        ("**/*.csv", ["a.csv", "x/c.csv", "x/y/d.csv"]),
    ],
)
def test_a_glob_passes_over_hidden_names(tmp_path, pattern, expected):
    root = locate(tmp_path)
    for key in ("a.csv", ".b.csv", "x/c.csv", "x/y/d.csv", ".z/e.csv"):
        (root / key).write(b"1")
    assert (root / pattern).glob() == [root / key for key in expected]


def test_a_range_reader_seeks_and_reads_like_a_file():
    data = bytes(range(100))
    ranged = RangeReader(
        lambda start, size: memoryview(data)[start:][:size], lambda *_: None, len(data)
    )
    plain = io.BytesIO(data)
    for move in [(10, os.SEEK_SET), (5, os.SEEK_CUR), (-3, os.SEEK_END), (200, os.SEEK_SET)]:
        assert ranged.seek(*move) == plain.seek(*move)
        assert ranged.read(7) == plain.read(7)
    ranged.seek(40)
    assert ranged.read() == data[40:]


def test_a_message_loses_its_secrets():
    error = OSError("GET https://me:pw@127.0.0.1/a?sig=s in eu as dummy-key\n\nDebug source: s")
    settings = [("secret_access_key", "dummy-key"), ("region", "eu")]
    assert without_secrets(error, settings) == "GET https://127.0.0.1/a in eu as ***"


@pytest.mark.parametrize(("cause", "tries"), [("broken pipe", ATTEMPTS), ("after 8 retries", 1)])
def test_only_what_obstore_did_not_retry_is_retried(cause, tries):
    sent = []

    def request():
        sent.append(cause)
        raise GenericError(cause)

    with pytest.raises(GenericError):
        retried(request)
    assert len(sent) == tries
