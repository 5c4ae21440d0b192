"""Absurd CSV files are refused early, and long labels stay within a reader's memory."""

import gzip
import tracemalloc
from contextlib import contextmanager

import pandas as pd
import pytest
from table_samples import gather

from bigpca.errors import BudgetError, InputError
from bigpca.readers.limits import LONGEST_LINE_BYTES
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

GOOD_ROWS = b"a,b\n" + b"1.5,2\n" * 9000


@contextmanager
def within(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= n_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "line"), [(b"", 1), (b"a,b\n", 2), (GOOD_ROWS, 9002)], ids=["1st", "2nd", "late"]
)
def test_one_endless_line(csv, start, line):
    megabyte = gzip.compress(b"0.12345," * 125_000)
    path = csv(gzip.compress(start) + megabyte * 200, "data.csv.gz")
    with (
        within(1.3 * LONGEST_LINE_BYTES),
        pytest.raises(InputError, match=f"line {line}: .*64 MiB"),
    ):
        gather(path)


@pytest.mark.parametrize("start", [b"", GOOD_ROWS], ids=len)
@pytest.mark.parametrize("cell", [b"1,", b'"1",'])
def test_too_many_cells(csv, start, cell):
    path = csv(start + cell * 3_000_000 + b"1\n")
    with within(64 << 20), pytest.raises(InputError, match="3,000,001 cells"):
        gather(path)


@pytest.mark.parametrize("delimiter", [b",", b"\t", b" "])
def test_more_columns_than_the_budget_holds(csv, delimiter):
    path = csv((delimiter.join([b"0.5"] * 200_000) + b"\n") * 3)
    with within(16 << 20), pytest.raises(BudgetError, match="200,000 columns"):
        gather(path, memory=500_000_000)


def test_too_long_a_cell(csv):
    with pytest.raises(InputError, match="line 2: a cell is longer"):
        gather(csv("a,b\n1," + "x" * 200_000 + "\n"))


@pytest.mark.parametrize("form", ["csv", "pandas"])
@pytest.mark.parametrize(
    "lengths", [[8000] * 4000, [2] * 2000 + [8000] * 4000, [8000] * 50 + [2] * 100_000], ids=len
)
def test_long_labels_are_read_within_read_bytes(csv, form, lengths):
    frame = pd.DataFrame({"a": 1, "b": 2, "name": pd.array(["x" * n for n in lengths], "string")})
    data = csv(frame.to_csv(index=False)) if form == "csv" else frame
    [source] = open_sources(data, Selection(index="name"))
    with within(source.read_bytes):
        blocks = source.blocks(0, None, labels=True)
        assert sum(sum(map(len, block.labels)) for block in blocks) == sum(lengths)
