"""Parquet's names, partition keys, metadata and memory."""

import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from source_contract import check_sources
from table_samples import X, gather

from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize("name", ["d.parquet.gzip", "d.snappy.parquet", "d.gz.parquet", "000000_0"])
def test_names(tmp_path, name):
    FRAME.to_parquet(tmp_path / name, compression="gzip")
    check_sources(tmp_path / name, X)
    check_sources(tmp_path, X)


@pytest.mark.parametrize(
    "keys", [[9, 10], ["a b/c", "z"], [date(2024, 1, 31), date(2024, 2, 1)]], ids=str
)
def test_partition_keys_are_labels(tmp_path, keys):
    column = np.repeat(keys, len(X) // 2)
    FRAME.assign(site="x", day=column).to_parquet(tmp_path, partition_cols=["site", "day"])
    sources = check_sources(tmp_path, X)
    assert sources[0].schema.label_columns == ("site", "day")
    labels = gather(tmp_path, "labels", index="day")
    np.testing.assert_array_equal(labels, column.astype(labels.dtype))


def test_a_partition_key_as_a_feature_and_a_null_one(tmp_path):
    table = pa.table({"x": [0.5, 1.5], "day": [3, None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["day"])
    check_sources(tmp_path, np.array([[0.5, 3], [1.5, np.nan]]), columns=("x", "day"))
    np.testing.assert_array_equal(gather(tmp_path, "labels", index="day"), [3, np.nan])


def varint(number):
    """A count as Parquet's metadata holds it."""
    number, digits = 2 * number, []
    while number:
        number, digit = divmod(number, 128)
        digits.append(digit + 128 * bool(number))
    return bytes(digits)


@pytest.mark.parametrize("claimed", [10**11, 20_000])
@pytest.mark.parametrize("places", [1, -1], ids=["first count", "every count"])
def test_metadata_that_claims_more_rows_than_are_stored(tmp_path, claimed, places):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": np.arange(12345.0) % 7}), path)
    stored = path.read_bytes()
    start = len(stored) - 8 - int.from_bytes(stored[-8:-4], "little")
    footer = stored[start:-8].replace(varint(12345), varint(claimed), places)
    path.write_bytes(stored[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(InputError, match=f"claims {claimed:,} rows"):
        gather(path)


@pytest.mark.parametrize(
    "label",
    [lambda i: f"{i:08000}", lambda i: f"{i % 2:08000}", lambda i: f"{i:0{8000 * (i > 99)}}"],
    ids=["distinct", "repeated", "short at first"],
)
def test_long_labels_are_read_within_the_stated_memory(tmp_path, label):
    path, n_rows = tmp_path / "data.parquet", 20_000
    table = pa.table({"x": np.ones(n_rows), "id": [label(i) for i in range(n_rows)]})
    pq.write_table(table, path, compression="zstd")
    (source,) = open_sources(path, Selection(index="id"))
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        in_arrow = max(pa.total_allocated_bytes() for _ in source.blocks(0, None, labels=True))
        in_python = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert in_arrow - before + in_python < source.read_bytes < table.nbytes
