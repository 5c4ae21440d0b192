"""Delta tables, with deltalake as the oracle, and the table formats that are refused."""

import base64
import json
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from source_contract import check_sources
from table_samples import NAN, X, gather

import bigpca
from bigpca.errors import InputError

FRAME = pd.DataFrame(X, columns=list("abc"))
B85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
WITH_VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture
def table(tmp_path):
    return tmp_path / "my table"


def current_rows(table):
    return pa.table(DeltaTable(table).scan()).to_pandas()[list("abc")].to_numpy()


def assert_same_rows(found, expected):
    np.testing.assert_array_equal(found[found[:, 0].argsort()], expected[expected[:, 0].argsort()])


def commit(table, *actions):
    name = f"{DeltaTable(table).version() + 1:020}.json"
    (table / "_delta_log" / name).write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(table, rows):
    """Mark rows of the newest file as deleted, as Spark does. deltalake would rewrite the file."""
    lines = "\n".join(log.read_text() for log in sorted(table.glob("_delta_log/*.json"))).split(
        "\n"
    )
    add = [json.loads(line)["add"] for line in lines if line.startswith('{"add"')][-1]
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16)
    bitmap = header + np.array(rows, "<u2").tobytes()
    vector = {
        "storageType": "i",
        "pathOrInlineDv": base64.b85encode(bitmap, True)
        .translate(bytes.maketrans(B85, Z85))
        .decode(),
        "sizeInBytes": len(bitmap),
        "cardinality": len(rows),
    }
    remove = {key: add[key] for key in ("path", "dataChange", "deletionVector") if key in add}
    commit(table, {"remove": remove}, {"add": {**add, "deletionVector": vector}})


def test_overwritten_and_deleted_rows_are_not_read(table):
    write_deltalake(table, 100 * FRAME)
    [removed] = DeltaTable(table).file_uris()
    write_deltalake(table, FRAME, mode="overwrite")
    DeltaTable(table).delete("a > 1")
    for data in (table, DeltaTable(table), table.parent, table / "*", table / "**" / "*.parquet"):
        check_sources(data, current_rows(table))
    check_sources(table / "**", current_rows(table))
    check_sources(DeltaTable(table, version=0), 100 * X)
    with pytest.raises(InputError, match="not one of its current files"):
        gather(removed)


def test_appended_rows_come_last(table):
    for start in range(0, 500, 100):
        write_deltalake(table, FRAME[start : start + 100].reset_index(drop=True), mode="append")
    check_sources(table, X)


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_partition_columns_and_column_mapping(table, mapping):
    frame = FRAME.assign(site=np.where(X[:, 1] > 0, "a b/%", "z"), day=np.where(X[:, 2] > 0, 1, 2))
    options = {"delta.columnMapping.mode": mapping}
    write_deltalake(table, frame, partition_by=["site", "day"], configuration=options)
    DeltaTable(table).delete("a > 1")
    expected = frame[frame.a <= 1].sort_values("a")
    for data in (table, table / "**" / "*.parquet"):
        rows = gather(data)
        assert_same_rows(rows, current_rows(table))
        for key in ("site", "day"):
            labels = gather(data, "labels", index=key)[rows[:, 0].argsort()]
            assert labels.tolist() == expected[key].tolist()
    assert_same_rows(gather(table, columns=("a", "day")), expected[["a", "day"]].to_numpy())


def test_a_path_to_one_partition(table):
    write_deltalake(table, FRAME.assign(day=np.repeat([1, 2], 250)), partition_by=["day"])
    DeltaTable(table).delete("a > 1")
    check_sources(table / "day=1", X[:250][X[:250, 0] <= 1])


def test_structs_under_column_mapping(table):
    data = pa.table({"m": [{"t": 1.0, "u": 2.0}, None]})
    write_deltalake(table, data, configuration={"delta.columnMapping.mode": "name"})
    (source,) = check_sources(table, np.array([[1, 2], [NAN, NAN]]))
    assert source.schema.names == ("m.t", "m.u")


@pytest.mark.parametrize("rows", [[0, 1, 7, 499], [3], list(range(100, 400))], ids=len)
def test_deletion_vectors(table, rows):
    frame = FRAME.assign(site="a b%", name="x")
    frame = pa.table(frame).set_column(4, "name", pa.array(frame["name"], pa.string_view()))
    write_deltalake(table, frame, partition_by=["site"], configuration=WITH_VECTORS)
    delete_by_vector(table, rows)
    assert_same_rows(current_rows(table), np.delete(X, rows, 0))
    for data in (table, DeltaTable(table), table / "*" / "*.parquet"):
        check_sources(data, np.delete(X, rows, 0))
    assert len(gather(table, "labels", index="name")) == len(X) - len(rows)


def test_columns_that_were_added_later_are_missing_in_old_rows(table):
    write_deltalake(table, pa.table({"a": [1.0]}))
    later = pa.table({"a": [2.0], "n": [3], "note": ["x"], "e": [[4.0, 5]]})
    write_deltalake(table, later, mode="append", schema_mode="merge")
    check_sources(table, np.array([[1, NAN, NAN, NAN], [2, 3, 4, 5]]))
    check_sources(table, np.array([[NAN], [3]]), columns=("n",))
    check_sources(table, np.array([[NAN, NAN], [4, 5]]), columns=("e",))
    assert gather(table, "labels", index="note").tolist() == ["", "x"]


def test_an_unknown_feature_is_refused_by_name(table):
    write_deltalake(table, FRAME)
    features = {"readerFeatures": ["rowShuffle"], "writerFeatures": ["rowShuffle"]}
    commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match="rowShuffle"):
        gather(table)


def assert_model_of(model, rows):
    expected = np.linalg.eigvalsh(np.cov(rows.T))[::-1][:2]
    np.testing.assert_allclose(bigpca.load(model).explained_variance_, expected, rtol=1e-9)


CHANGES = {
    "compacted": lambda table: DeltaTable(table).optimize.compact(),
    "deleted from": lambda table: DeltaTable(table).delete("a > 1"),
    "given a deletion vector": lambda table: delete_by_vector(table, [1, 2]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_update_follows_appends_and_stops_at_rewrites(table, tmp_path, change):
    model = tmp_path / "model.zarr"
    for stop in (250, 500):
        rows = FRAME[stop - 250 : stop].reset_index(drop=True)
        write_deltalake(table, rows, mode="append", configuration=WITH_VECTORS)
        bigpca.update(table, model, n_components=2)
        assert_model_of(model, X[:stop])
    CHANGES[change](table)
    for keep_vanished in (False, True):
        with pytest.raises(InputError, match="refit"):
            bigpca.update(table, model, keep_vanished=keep_vanished)
    bigpca.update(table, model, refit=True)
    assert_model_of(model, current_rows(table))


def test_update_sees_other_rows_deleted_from_the_same_file(table, tmp_path):
    model = tmp_path / "model.zarr"
    write_deltalake(table, FRAME, configuration=WITH_VECTORS)
    for rows in ([1, 2], [3, 4]):
        delete_by_vector(table, rows)
        bigpca.update(table, model, n_components=2)
        assert_model_of(model, np.delete(X, rows, 0))


@pytest.mark.parametrize(
    ("name", "marker", "partition"),
    [
        ("Iceberg", "metadata/00001-ab.metadata.json", "data/day=1"),
        ("Hudi", ".hoodie/hoodie.properties", "2024/01"),
        ("Hudi", "asia/india/.hoodie_partition_metadata", "asia/india"),
        ("Lance", "_versions/1.manifest", "data"),
    ],
)
def test_other_table_formats_are_refused_by_name(table, name, marker, partition):
    (table / partition).mkdir(parents=True)
    (table / marker).parent.mkdir(exist_ok=True)
    (table / marker).write_text("{}")
    FRAME.to_parquet(file := table / partition / "0.parquet")
    for data in [table] if name == "Lance" else [table, table / partition, file.with_stem("*")]:
        with pytest.raises(InputError, match=name):
            gather(data)
    check_sources([file], X)
