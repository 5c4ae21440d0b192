"""A dask frame has the features of the Parquet file that it reads."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import assert_result, signal

import bigpca

ROWS = signal(90, 20)[:, :4].round(3)
CELLS = {
    "lists": (lambda row: row, ROWS),
    "Spark vectors": (
        lambda row: {"type": 0, "size": 3, "indices": [0, 1, 2], "values": row},
        ROWS[:, 1:],
    ),
    "records": (lambda row: dict(zip("xyz", row, strict=True)), ROWS),
    "decimals": (lambda row: Decimal(str(row[0])), ROWS[:, :2]),
}


@pytest.mark.parametrize("backend", [{}, {"dtype_backend": "pyarrow"}])
@pytest.mark.parametrize("kind", CELLS)
def test_numbers_in_cells(kind, backend, tmp_path, out):
    cell_of, expected = CELLS[kind]
    cells = [cell_of(row) for row in ROWS[:, 1:].tolist()]
    frame = pd.DataFrame({"id": np.arange(90), "a": ROWS[:, 0], "cells": cells})
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=30)
    whole = dd.read_parquet(tmp_path / "t.parquet", split_row_groups=True, **backend)
    bigpca.run(whole[whole.id >= 35], out, k=2)  # which empties a partition
    assert_result(out, expected[35:], 2)
