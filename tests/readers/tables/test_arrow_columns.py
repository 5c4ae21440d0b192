"""What the types and metadata of Arrow data mean, in every container that can hold them."""

import json

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from source_contract import check_sources
from table_samples import NAN, X, gather

import bigpca
from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection

VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


@pytest.fixture(params=["parquet", "arrow", "memory"])
def contain(request, tmp_path):
    def contain(columns):
        table, path = pa.table(columns), tmp_path / f"data.{request.param}"
        if request.param == "memory":
            return table
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=200)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 200)
        return path

    return contain


def vectors(matrix, is_sparse):
    cells = []
    for row, sparse in zip(matrix, np.broadcast_to(is_sparse, len(matrix)), strict=True):
        places = np.flatnonzero(row)
        if np.isnan(row).all():
            cells.append(None)
        elif sparse:
            cells.append({"type": 0, "size": len(row), "indices": places, "values": row[places]})
        else:
            cells.append({"type": 1, "values": row})
    return pa.array(cells, VECTOR)


def write_parts(folder, *parts):
    for number, columns in enumerate(parts):
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")
    return folder


@pytest.mark.parametrize("is_sparse", [False, True, X[:, 0] > 0], ids=["dense", "sparse", "mixed"])
def test_spark_vectors_are_the_features(contain, is_sparse):
    values = np.where(X > 0.3, X, 0)
    values[[0, 250]] = NAN
    label = X[:, 1].round()
    data = contain({"id": range(len(X)), "label": label, "features": vectors(values, is_sparse)})
    (source,) = check_sources(data, values)
    assert source.schema.names == ("features_0", "features_1", "features_2")
    assert gather(data, "labels", index="id").tolist() == list(range(len(X)))
    np.testing.assert_array_equal(gather(data, "weights", sample_weights="label"), label)
    check_sources(data, np.column_stack([label, values[:, 2]]), columns=("label", "features_2"))
    check_sources(data, label[:, None], exclude=("id", "features"))
    earlier = Schema.plain(float, 1, names=("label",))
    assert "features_0" not in open_sources(data, Selection(model=earlier))[0].schema.names


def test_long_sparse_vectors_stay_sparse(contain):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2000)) * (rng.random((300, 2000)) < 0.01)
    data = contain({"features": vectors(values, np.arange(300) != 100)})
    (source,) = check_sources(data, values)
    assert source.schema.density < 0.1
    check_sources(data, values[:, 1:], exclude=("features_0",))
    expected = np.linalg.svd(values - values.mean(0), compute_uv=False)[:2] ** 2 / 299
    np.testing.assert_allclose(bigpca.PCA(2).fit(data).explained_variance_, expected, rtol=1e-6)


def test_files_of_sparse_and_of_dense_vectors(tmp_path):
    values = np.eye(8, 2000)
    write_parts(tmp_path, {"v": vectors(values[:4], True)}, {"v": vectors(values[4:], False)})
    check_sources(tmp_path, values)
    assert Dataset.open(tmp_path, Selection()).n_rows == 8


def test_several_vector_columns_need_a_choice(contain):
    data = contain({"features": vectors(X, False), "scaled": vectors(2 * X, False)})
    with pytest.raises(InputError, match=r'"features", "scaled".*`columns`'):
        gather(data)
    check_sources(data, 2 * X, columns=("scaled",))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"type": 1, "values": [1.0]}, "list of 1 at row 1"),
        ({"type": 0, "size": 3, "indices": [0], "values": [1.0]}, "list of 3 at row 1"),
        ({"type": 0, "size": 2, "indices": [2], "values": [1.0]}, "indices do not fit"),
        ({"type": 0, "size": 2, "indices": [0, 1], "values": [1.0]}, "indices do not fit"),
    ],
)
def test_bad_vectors(contain, second, message):
    with pytest.raises(InputError, match=message):
        gather(contain({"v": pa.array([{"type": 1, "values": [1.0, 2]}, second], VECTOR)}))


def test_a_vector_that_claims_a_billion_values(contain):
    huge = {"type": 0, "size": 10**9, "indices": [0], "values": [1.0]}
    with pytest.raises(InputError, match="1,000,000,000 values in a cell"):
        gather(contain({"v": pa.array([huge], VECTOR)}))


def test_numbers_in_structs(contain):
    cells = [{"t": 1, "who": "a", "wind": {"uv": [2.0, 3]}}, None, {"t": 4, "wind": None}]
    data = contain({"m": cells, "x": [7.0, 8, 9]})
    expected = np.array([[1, 2, 3, 7], [NAN, NAN, NAN, 8], [4, NAN, NAN, 9]])
    (source,) = check_sources(data, expected)
    assert source.schema.names == ("m.t", "m.wind.uv_0", "m.wind.uv_1", "x")
    check_sources(data, expected[:, 3:], exclude=("m",))
    check_sources(data, expected[:, 1:3], columns=("m.wind",))
    assert gather(data, "labels", index="m.who").tolist() == ["a", "", ""]
    check_sources(data, expected[:, 3:], model=Schema.plain(float, 1, names=("x",)))


def test_a_struct_that_describes_the_rows_holds_labels(contain):
    notes = [{"page": 7, "score": 0.5}] * len(X)
    data = contain({"metadata": notes, "e": X.tolist()})
    check_sources(data, X)
    check_sources(data, np.tile([7, 0.5], (len(X), 1)), columns=("metadata",))
    check_sources(contain({"metadata": [{"page": 7}] * len(X), "x": X[:, 0]}), X[:, :1])


@pytest.mark.parametrize("types", [None, pd.ArrowDtype], ids=["objects", "arrow"])
def test_nested_numbers_in_a_pandas_frame(types):
    table = pa.table({"label": X[:, 0].round(), "features": vectors(X, X[:, 0] > 0)})
    check_sources(table.to_pandas(types_mapper=types), X)
    for cells in ([dict(zip("abc", row, strict=True)) for row in X], X[:, None].tolist()):
        check_sources(pa.table({"m": cells}).to_pandas(types_mapper=types), X)
    check_sources(pd.DataFrame({"x": [1.0, 2], "m": [{"a": 1.5}, "text"]}), np.array([[1], [2]]))


def test_tensors_and_nested_lists(contain):
    cube = np.arange(24.0).reshape(4, 2, 3)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(cube)
    check_sources(contain({"t": tensors}), cube.reshape(4, 6))
    check_sources(contain({"t": cube.tolist()}), cube.reshape(4, 6))
    gaps = contain({"t": [None, [[1, 2], None], [[3, None], [5, 6]]]})
    check_sources(gaps, np.array([[NAN] * 4, [1, 2, NAN, NAN], [3, NAN, 5, 6]]))
    with pytest.raises(InputError, match='list of 1 at row 2, column "t"'):
        gather(contain({"t": [None, [[1, 2], [3, 4]], [[1, 2], [3]]]}))


def test_dictionary_encoded_numbers_are_features_unless_they_are_categories(contain):
    encoded = pa.array([1.5, None, 1.5]).dictionary_encode()
    text = pa.array(["a", "b", "a"]).dictionary_encode()
    data = contain({"x": encoded, "kind": text})
    check_sources(data, np.array([[1.5], [NAN], [1.5]]))
    assert gather(data, "labels", index="kind").tolist() == ["a", "b", "a"]
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(X[:, 1].round())})
    check_sources(contain(frame), X[:, :1])


def test_run_ends_and_list_views():
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], [5.0, 6])
    views = pa.array([[1, 2], None, [3, 4]], pa.list_view(pa.int8()))
    expected = np.array([[5, 1, 2], [5, NAN, NAN], [6, 3, 4]])
    check_sources(pa.table({"r": runs, "v": views}), expected)


def test_half_precision(contain):
    halves, brains = X.astype(np.float16), X.astype(ml_dtypes.bfloat16)
    item = pa.field("item", pa.binary(2), metadata={"ARROW:extension:name": "lance.bfloat16"})
    stored = pa.array(brains.view(np.uint16).ravel()).view(pa.binary(2))
    lists = pa.FixedSizeListArray.from_arrays(stored, type=pa.list_(item, 3))
    expected = np.column_stack([halves[:, 0], brains.astype(np.float32)])
    check_sources(contain({"h": halves[:, 0], "b": lists}), expected)


def test_class_labels_are_no_features(contain):
    info = {"info": {"features": {"y": {"_type": "ClassLabel"}}}}
    table = pa.table({"x": X[:2, 0], "y": [1, 0]}, metadata={"huggingface": json.dumps(info)})
    check_sources(contain(table), X[:2, :1])
    check_sources(contain(table), np.array([[1], [0]]), columns=("y",))


def test_measurements_in_a_map_are_not_passed_over(contain):
    maps = pa.array([[("a", 1.5)]] * 2, pa.map_(pa.string(), pa.float64()))
    data = contain({"year": [2001, 1999], "m": maps})
    with pytest.raises(InputError, match=r'"m" .* in a map'):
        gather(data)
    check_sources(data, np.array([[2001], [1999]]), exclude=("m",))


@pytest.mark.parametrize("blank", [pa.nulls(2), pa.nulls(2, pa.float64())], ids=str)
@pytest.mark.parametrize("is_first", [True, False])
def test_a_text_column_with_no_value_in_one_file(tmp_path, blank, is_first):
    notes = [blank, ["a", "b"]] if is_first else [["a", "b"], blank]
    write_parts(tmp_path, {"x": X[:2, 0], "note": notes[0]}, {"x": X[2:4, 0], "note": notes[1]})
    check_sources(tmp_path, X[:4, :1])
    assert sorted(gather(tmp_path, "labels", index="note")) == ["", "", "a", "b"]


def test_an_identifier_is_a_label_also_where_files_are_planned_again(tmp_path):
    first = {"id": range(15), "x": X[:15, 0], "note": pa.nulls(15)}
    write_parts(tmp_path, first, {"id": range(15, 30), "x": X[15:30, 0], "note": ["a"] * 15})
    assert Dataset.open(tmp_path, Selection()).schema.names == ("x",)


def test_columns_of_numbers_with_no_value_in_one_file(tmp_path):
    blank = {"x": [1.0], "y": pa.nulls(1), "e": pa.nulls(1)}
    write_parts(tmp_path, blank, {"x": [2.0], "y": [3], "e": [[4, 5]]})
    check_sources(tmp_path, np.array([[1, NAN, NAN, NAN], [2, 3, 4, 5]]))


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(5, 8), pd.RangeIndex(9, 0, -3), pd.RangeIndex(3, name="run")],
    ids=str,
)
def test_an_index_that_lives_in_the_metadata(contain, index):
    data = contain(pd.DataFrame(X[:3], index, list("abc")))
    (source,) = check_sources(data, X[:3])
    assert gather(data, "labels").tolist() == index.tolist()
    assert next(source.blocks(1, 2, labels=True)).labels.tolist() == [index[1]]


def test_the_parts_of_a_frame_keep_its_row_numbers(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    write_parts(tmp_path, frame[:200], frame[200:])
    assert gather(tmp_path, "labels").tolist() == list(range(len(X)))
    assert Dataset.open(tmp_path / "0.parquet", Selection()).schema.label_dtype is None
