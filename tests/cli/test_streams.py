"""Whatever has become of stdout and stderr, the exit code tells of the job."""

import os
import subprocess
import sys

import pytest

import bigpca

TABLE = "温度,b,c\n" + "".join(f"{i % 7},{i % 5},{i % 3}.5\n" for i in range(40))


def shell(words, redirection="", **details):
    line = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "bigpca"]
    details.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([*line, *map(str, words)], **{"stderr": subprocess.PIPE, **details})


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("redirection", ["2>&-", "<&- >&- 2>&-"])
def test_closed_streams(csv, out, redirection):
    assert shell(["run", csv(TABLE), out, "-k", 2], redirection).returncode == 0
    assert bigpca.info(out)["n_samples"] == 40


def test_a_pipe_whose_reader_has_left(csv, out, broken_pipe):
    done = shell(["run", csv(TABLE), out, "-k", 2], stdout=broken_pipe)
    assert (done.returncode, done.stderr) == (0, b"")
    assert shell(["info", f"{out}-typo"], stderr=broken_pipe).returncode == 2


def test_a_narrow_encoding_escapes_what_it_lacks(csv, out):
    bigpca.fit(csv(TABLE), out, n_components=2)
    words = ["explain", csv(TABLE), "--model", out, "--row", 1]
    done = shell(words, env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert done.returncode == 0 and rb"\u6e29\u5ea6" in done.stdout
