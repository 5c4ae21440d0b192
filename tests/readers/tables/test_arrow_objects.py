"""The tables of pyarrow and polars."""

import gc
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from source_contract import check_sources
from table_samples import X, gather

import bigpca
from bigpca.errors import InputError

FRAME = pd.DataFrame({"name": [f"n{i}" for i in range(len(X))], "x": X[:, 0], "e": list(X[:, 1:])})
MAKERS = {
    "table": pa.table,
    "chunked": lambda frame: pa.Table.from_batches(
        pa.table(frame).to_batches(7), pa.table(frame).schema
    ),
    "batch": pa.record_batch,
    "data set": lambda frame: ds.dataset(pa.table(frame)),
    "scanner": lambda frame: ds.dataset(pa.table(frame)).scanner(),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_text_and_list_columns(make):
    check_sources(make(FRAME), X)
    assert gather(make(FRAME), "labels", index="name").tolist() == FRAME.name.tolist()
    with pytest.raises(InputError, match="0 rows"):
        bigpca.PCA(1).fit(make(FRAME[:0]))


def test_the_estimator_matches_columns_by_name(make):
    frame = pd.DataFrame(X * [1, 2, 3], columns=list("abc"))
    expected = bigpca.PCA(2).fit(frame).transform(frame)
    model = bigpca.PCA(2).fit(make(frame))
    assert model.feature_names_in_.tolist() == list("abc")
    np.testing.assert_allclose(model.transform(make(frame[list("cab")])), expected, atol=1e-12)
    np.testing.assert_allclose(bigpca.PCA(2).fit_transform(make(frame)), expected, atol=1e-12)
    with pytest.raises(InputError, match="model's features"):
        model.transform(make(frame.rename(columns={"a": "z"})))


def test_a_data_set_of_files_with_a_filter_and_without(tmp_path):
    FRAME.assign(day=np.repeat([1, 2], 250)).to_parquet(tmp_path, partition_cols=["day"])
    data = ds.dataset(tmp_path, partitioning="hive")
    assert all(source.location for source in check_sources(data, X))
    assert gather(data, "labels", index="day").tolist() == [1] * 250 + [2] * 250
    check_sources(data.filter(ds.field("x") > 0), X[X[:, 0] > 0], exclude=("day",))
    check_sources(ds.dataset(tmp_path, pa.schema({"x": pa.float64()})), X[:, :1])


def test_a_tensor():
    check_sources(pa.Tensor.from_numpy(X), X)


def test_a_reader_of_batches_is_fitted():
    model = bigpca.PCA(2).fit(pa.table(FRAME).to_reader(100))
    np.testing.assert_allclose(model.components_, bigpca.PCA(2).fit(X).components_, atol=1e-12)


def test_a_query_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    bigpca.PCA(1).fit(pl.from_pandas(FRAME).lazy())
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_types_of_polars():
    frame = pl.DataFrame(
        {
            "wide": pl.Series([1, 2], dtype=pl.Int128),
            "kind": pl.Series(["a", "b"], dtype=pl.Categorical),
            "array": pl.Series([[3, 4], [5, 6]], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    check_sources(frame, np.array([[1, 3, 4], [2, 5, 6]]))
    check_sources(frame["array"], np.array([[3, 4], [5, 6]]))
