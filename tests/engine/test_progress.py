"""The log of a job that has no terminal, and the order of its passes."""

import logging
import re
from datetime import UTC, datetime

import pytest
from reference import assert_result, command, signal, summary_of

import bigpca
from bigpca.engine import progress
from bigpca.engine.batches import BatchReader
from bigpca.errors import InputError

ROWS = signal(700, 8)


def test_verbose_logs_lines_with_timestamps(store, out):
    done = command("run", store(ROWS), out, "-k", 2, "--verbose", "--json")
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} "
    assert all(re.match(stamp, line) for line in done.stderr.splitlines())
    assert re.findall(r"(\w+): 700 rows done", done.stderr) == ["fitting", "scoring"]
    assert done.stdout.startswith("{")


@pytest.mark.usefixtures("small_tasks")
def test_a_long_pass_logs_as_it_goes_to_the_caller_s_handlers(store, out, caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    with caplog.at_level(logging.INFO, "bigpca"):
        bigpca.fit(store(ROWS), out, k=2)
    assert "fitting: 300 of 700 rows" in caplog.messages


def test_verbose_ends_with_its_call(capsys):
    bigpca.PCA(2, verbose=True).fit(ROWS)
    assert "fitting: 700 rows done" in capsys.readouterr().err
    bigpca.PCA(2).fit(ROWS)
    assert capsys.readouterr().err == ""


def test_the_summary_says_when_it_was_called(store, out):
    before = datetime.now(UTC).replace(microsecond=0)
    called = datetime.fromisoformat(summary_of("fit", store(ROWS), out)["timestamp"])
    assert before <= called <= datetime.now(UTC)


@pytest.mark.usefixtures("small_tasks")
def test_the_second_pass_begins_where_the_first_ended(store, out, tmp_path, monkeypatch):
    starts, read = [], BatchReader.read
    monkeypatch.setattr(
        BatchReader,
        "read",
        lambda r, spans, block: starts.append(spans[0].start) or read(r, spans, block),
    )
    bigpca.run(store(ROWS), out, k=2, threads=1)
    assert starts == [*range(0, 700, 100), *range(600, -1, -100)]
    assert_result(out, ROWS, 2)

    holed = ROWS.copy()
    holed[[150, 650], 3] = float("inf")
    with pytest.raises(InputError, match="row 150"):
        bigpca.transform(store(holed), tmp_path / "other", model=out)
