"""Parquet, CSV, and pandas and dask frames."""

import gzip
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from places import NO_SHARED_DATA, ROOT, SHARED_DATA
from scipy.sparse import csr_matrix
from source_contract import check_sources, read
from table_samples import NAN, SMALL, X, gather

from bigpca.errors import InputError
from bigpca.filesystem.local import LocalLocation
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection
from bigpca.readers.tables import arrow_source, csv_files, frames, parquet_files
from bigpca.readers.tables.frame_values import numpy_dtype_of
from bigpca.readers.tables.parquet_files import leaf_columns


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (csv_files, frames, arrow_source):
        monkeypatch.setattr(module, "BLOCK_BYTES", 4096)


@pytest.fixture
def parquet(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "data.parquet", **options)
        return tmp_path / "data.parquet"

    return write


@pytest.fixture(params=["parquet", "csv", "pandas", "dask"])
def stored(request, tmp_path):
    """Turns a frame into an input of each kind."""

    def store(frame):
        path = tmp_path / f"data.{request.param}"
        if request.param == "parquet":
            frame.to_parquet(path, row_group_size=170)
        elif request.param == "csv":
            frame.to_csv(path, index=False)
        else:
            return frame if request.param == "pandas" else dd.from_pandas(frame, 3, sort=False)
        return path

    return store


def mixed_frame():
    rows = np.arange(len(X))
    return pd.DataFrame(
        {
            "name": [f"row {i}" for i in rows],
            "a": X[:, 0],
            "day": pd.date_range("2020-01-01", periods=len(X)),
            "b": X[:, 1],
            "kind": pd.Categorical(np.where(rows % 2, "odd", "even")),
            "c": X[:, 2],
            "id": rows + 2**60,
            "keep": rows % 3 == 0,
        }
    )


def test_features_labels_and_weights(stored):
    frame, selection = mixed_frame(), {"index": "id", "sample_weights": "keep"}
    data = stored(frame)
    schema = check_sources(data, X, **selection)[0].schema
    assert schema.names == ("a", "b", "c")
    assert schema.label_columns == ("name", "day", "kind", "id")
    np.testing.assert_array_equal(gather(data, "weights", **selection), frame.keep)


@pytest.mark.parametrize(
    ("index", "kind"), [("name", "O"), ("kind", "O"), ("day", "M"), ("id", "i"), ("a", "f")]
)
def test_index_column(stored, index, kind):
    frame = mixed_frame()
    data = stored(frame)
    schema = open_sources(data, Selection(index=index))[0].schema
    labels = gather(data, "labels", index=index)
    assert (schema.label_name, schema.label_dtype, labels.dtype.kind) == (index, labels.dtype, kind)
    assert index not in schema.names
    np.testing.assert_array_equal(labels, frame[index].to_numpy())


def test_columns_come_in_the_tables_order(stored):
    data = stored(mixed_frame())
    check_sources(data, X[:, [0, 2]], columns=("c", "a"))
    check_sources(data, X[:, 1:], exclude=("a", "id", "keep", "name"))


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"columns": ("z",)}, '"z" in `columns` is not a column.*"a", "b"'),
        ({"columns": ("name",)}, '"name" in `columns` is not a feature'),
        ({"exclude": ("z",)}, '"z" in `exclude`'),
        ({"index": "z"}, 'no column "z" for `index`'),
        ({"sample_weights": "name"}, "holds labels"),
        ({"columns": ("a",), "exclude": ("a",)}, "no numeric column"),
    ],
)
def test_bad_selection(stored, selection, message):
    with pytest.raises(InputError, match=message):
        gather(stored(mixed_frame()), **selection)


def test_missing_values(stored):
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None, 3], "Int64"),
            "b": pd.array([True, False, None], "boolean"),
            "c": [NAN, 2.5, 1],
        }
    )
    check_sources(stored(frame), np.array([[1, 1, NAN], [NAN, 0, 2.5], [3, NAN, 1]]))


def test_duplicate_names(csv, parquet):
    twice = pa.table([[1], [2]], names=["a", "a"])
    clash = {"e": [[1.0]], "e_0": [2.0]}
    for make, data in [(csv, "a,a\n1,2\n"), (parquet, twice), (parquet, clash)]:
        with pytest.raises(InputError, match="several columns named"):
            gather(make(data))
    with pytest.raises(InputError, match="several columns named"):
        gather(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8"])
@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda item: pa.list_(item, 3)])
def test_parquet_embeddings(parquet, dtype, kind):
    values = np.abs(10 * X).astype(dtype)
    lists = pa.array(list(values), kind(pa.from_numpy_dtype(dtype)))
    path = parquet({"emb": lists, "text": ["t"] * len(X)}, row_group_size=200)
    (source,) = check_sources(path, values)
    assert source.schema.names == ("emb_0", "emb_1", "emb_2")
    assert (source.schema.dtype, list(source.cuts())) == (dtype, [0, 200, 400])
    check_sources(path, values, columns=("emb",))
    check_sources(path, values[:, [0, 2]], columns=("emb_2", "emb_0"))
    check_sources(path, values[:, :2], exclude=("emb_2",))


def test_null_and_ragged_lists(parquet):
    columns = {"e": [None, [1, 2], [3, None]], "x": [7, 8, 9]}
    for data in (parquet(columns), pd.DataFrame({**columns, "e": [None, [1, 2], [3, NAN]]})):
        check_sources(data, np.array([[NAN, NAN, 7], [1, 2, 8], [3, NAN, 9]]))
    columns = {"e": [[1.0, 2.0]] * 700 + [[1.0]], "x": range(701)}
    for data in (parquet(columns, row_group_size=300), pd.DataFrame(columns)):
        with pytest.raises(InputError, match='list of 1 at row 700, column "e"'):
            gather(data)
        check_sources(data, np.arange(701)[:, None], exclude=("e",))


def test_parquet_types(parquet):
    columns = {"f": pa.array([0.5, 2], "float32"), "i": pa.array([1, None], "int16")}
    (source,) = check_sources(parquet(columns), np.array([[0.5, 1], [2, NAN]]))
    assert source.schema.dtype == "float32"
    check_sources(parquet({"d": [Decimal("0.35"), None]}), np.array([[0.35], [NAN]]))
    check_sources(parquet({"i": [1, None]}, write_statistics=False), np.array([[1], [NAN]]))
    assert gather(parquet({"i": [2**60 + 1]})).tolist() == [[2**60 + 1]]


def test_parquet_columns_after_nested_ones(parquet):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1, 2], [3, 4]], "int8"))
    path = parquet(
        {
            "s": [{"a": 1, "b": [{"c": 2, "d": 3}]}] * 2,
            "m": pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "t": tensors,
            "s.a": pa.array([5, None], "int8"),
        }
    )
    leaves = leaf_columns(pq.read_schema(path))
    assert [list(own) for own in leaves.values()] == [[0, 1, 2], [3, 4], [5], [6], [7]]
    assert pq.read_metadata(path).num_columns == 8
    check_sources(path, np.array([[1, 2], [3, 4]]), exclude=("s.a",))
    check_sources(path, np.ones((2, 1)), columns=("s/a",))
    assert open_sources(path, Selection(columns=("t", "s.a")))[0].schema.dtype == "float32"


@pytest.mark.parametrize("name", [None, "id"])
def test_pandas_index_labels_rows(tmp_path, name):
    frame = pd.DataFrame(SMALL, columns=["a", "b"], index=pd.Index([7, 9, 30], name=name))
    frame.to_parquet(tmp_path / "data.parquet")
    for data in (frame, tmp_path / "data.parquet"):
        check_sources(data, SMALL)
        assert gather(data, "labels").tolist() == [7, 9, 30]


def test_parquet_streams_a_large_row_group(parquet, monkeypatch):
    monkeypatch.setattr(arrow_source, "BLOCK_BYTES", 1 << 18)
    values = np.random.default_rng(1).normal(size=3_000_000)
    path = parquet({"a": values}, row_group_size=len(values))
    (source,) = open_sources(path, Selection())
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in source.blocks(0, None))
    assert peak - before < source.read_bytes < values.nbytes / 3


def test_files_without_rows_or_damaged(csv, parquet):
    assert open_sources(csv("a,b\n"), Selection()) == []
    assert open_sources(parquet({"a": pa.array([], "float64")}), Selection()) == []
    with pytest.raises(InputError, match="as Parquet"):
        gather(csv("a,b\n1,2\n", "data.parquet"))
    with pytest.raises(InputError, match="cannot read"):
        gather(csv(gzip.compress(pd.DataFrame(X).to_csv().encode())[:-99], "data.csv.gz"))


class StreamOnly(LocalLocation):
    """Stands for an object store: its name is no path, and `open` is the only way in."""

    is_remote = True

    def __str__(self):
        return "remote"

    def open(self):
        return io.BytesIO(Path(self.path).read_bytes())


def test_remote_files(csv, parquet):
    for opener, path in [
        (csv_files.open_csv, csv("a,b\n1.5,2\n3.25,4\n5,6.5\n")),
        (parquet_files.open_parquet, parquet({"a": SMALL[:, 0], "b": SMALL[:, 1]})),
    ]:
        (source,) = opener(StreamOnly(str(path)), Selection())
        np.testing.assert_array_equal(read(source), SMALL)


def test_plain_frame_is_not_copied():
    frame = pd.DataFrame(X.astype("float32"))
    (source,) = check_sources(frame, X.astype("float32"))
    assert (source.schema.names, source.schema.label_dtype) == (None, None)
    assert np.shares_memory(next(source.blocks(0, None)).values, frame.to_numpy())


def test_frame_of_objects():
    frame = pd.DataFrame({"a": [Decimal("1.5"), 3.25, 5], "b": [2, None, 6.5]}, dtype=object)
    check_sources(frame, np.where(SMALL == 4, NAN, SMALL))
    spoilt = pd.DataFrame({"a": range(500), "b": ["1.5"] * 499 + ["oops"]})
    with pytest.raises(InputError, match='"oops" at row 499, column "b"'):
        gather(spoilt)
    check_sources(spoilt, np.arange(500)[:, None], exclude=("b",))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("int8", "int8"),
        ("Int16", "int16"),
        ("Float32", "float32"),
        ("boolean", "bool"),
        ("uint32[pyarrow]", "uint32"),
        ("Sparse[float32]", "float32"),
    ],
)
def test_the_numpy_dtype_under_a_pandas_dtype(dtype, expected):
    series = pd.Series([0, 1]).astype(dtype)
    assert numpy_dtype_of(series.dtype) == expected
    assert gather(series.to_frame()).dtype == expected


def test_frame_indexes():
    frame = pd.DataFrame(SMALL, index=pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"))
    for data in (frame, dd.from_pandas(frame, 2)):
        assert gather(data, "labels")[0] == np.datetime64("2019-12-31T15:00")
    frame.index = pd.MultiIndex.from_product([["x"], [1, 2, 3]])
    assert gather(frame, "labels").tolist() == ["x, 1", "x, 2", "x, 3"]


@pytest.mark.parametrize("cell_of", [lambda row: row.reshape(2, 2), pd.Series, csr_matrix])
def test_cells_that_are_other_arrays(cell_of):
    rows = np.arange(15.0).reshape(3, 5)
    frame = pd.DataFrame({"a": rows[:, 0], "image": [cell_of(row) for row in rows[:, 1:]]})
    np.testing.assert_array_equal(gather(frame), rows)


def test_an_empty_part_of_a_finished_spark_job(tmp_path):
    (tmp_path / "part-00000.csv").touch()
    (tmp_path / "part-00001.csv").write_text("a,b\n1.5,2\n")
    with pytest.raises(InputError, match="empty"):
        gather(tmp_path)
    (tmp_path / "_SUCCESS").touch()
    assert gather(tmp_path).tolist() == [[1.5, 2]]


def test_dask_frame_with_wrong_meta():
    frame = dd.from_pandas(pd.DataFrame({"a": [1, 2, 3]}), 1)
    with pytest.raises(InputError, match="declared as int64"):
        gather(frame.map_partitions(lambda part: part / 2, meta={"a": "int64"}))


def test_pandas_needs_no_other_extra():
    code = (
        "import sys; sys.modules.update(pyarrow=None); import pandas as pd\n"
        "from bigpca.readers import source; from bigpca.readers.tables import frames\n"
        "frame = pd.DataFrame({'a': [1.0], 't': ['x']})\n"
        "next(frames.pandas_sources(frame, source.Selection(index='t'))[0].blocks(0, None, True))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason=NO_SHARED_DATA)
def test_iris_matches_r():
    values = gather(SHARED_DATA / "tables/iris.csv")
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(values.T))[::-1])
    np.testing.assert_allclose(deviations, [2.0562689, 0.4926162, 0.2796596, 0.1543862], rtol=1e-6)
