"""A long CSV file is parsed a block ahead, on another thread."""

import threading

import numpy as np
import pytest

import bigpca
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection
from bigpca.readers.tables import csv_files

ROWS = np.random.default_rng(0).integers(100, 999, (3000, 3))
LINES = ["a,b,c", *(",".join(map(str, row)) for row in ROWS)]


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 2000)


def parsing_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("bigpca-parse")]


def test_the_blocks_come_in_order_and_stopping_ends_the_thread(csv):
    [source] = Dataset.open(csv("\n".join(LINES)), Selection()).sources
    np.testing.assert_array_equal(np.vstack([b.values for b in source.blocks(7, None)]), ROWS[7:])
    blocks, before = source.blocks(0, None), len(parsing_threads())
    for _ in range(5):
        next(blocks)
    assert len(parsing_threads()) == before + 1
    blocks.close()
    assert len(parsing_threads()) == before


def test_a_fault_is_named_in_its_turn(csv):
    lines = [*LINES[:2500], "1,,3", *LINES[2500:2600], "1,2,3,4", *LINES[2600:]]
    with pytest.raises(bigpca.InputError, match="NaN at row 2499"):
        bigpca.PCA(2).fit(csv("\n".join(lines)))
    with pytest.raises(bigpca.InputError, match="line 2602"):
        bigpca.PCA(2, missing="drop-rows").fit(csv("\n".join(lines)))
