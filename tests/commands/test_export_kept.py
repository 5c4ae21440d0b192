"""Scores as lists, with columns of the input beside them."""

import os

import numpy as np
import pytest
import zarr
from command_line import invoke
from reference import arrays, signal

import bigpca
from bigpca.results import export_table

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")


def documents(n=120):
    vectors = signal(n, 8, dtype=np.float32)
    return pa.table(
        {
            "id": [None if i == 5 else 2**60 + i for i in range(n)],
            "text": pa.array(
                [f"={i}" * (i % 9) if i % 7 else None for i in range(n)], "large_utf8"
            ),
            "tags": [["a"] * (i % 3) for i in range(n)],
            "t2": pa.array([f"kind {i % 4}" for i in range(n)]).dictionary_encode(),
            "embedding": [None if i == 11 else vector for i, vector in enumerate(vectors)],
        }
    )


@pytest.fixture
def source(tmp_path):
    pq.write_table(documents(), tmp_path / "in.parquet", row_group_size=50)
    return tmp_path / "in.parquet"


@pytest.fixture
def table(tmp_path):
    return tmp_path / "out.parquet"


@pytest.mark.parametrize("files", [1, 12])
def test_vectors_with_the_inputs_own_columns(files, out, table, tmp_path, small_tasks, monkeypatch):
    monkeypatch.setattr(export_table, "GROUP_BYTES", 2000)
    monkeypatch.setattr("bigpca.results.kept_columns.BATCH_BYTES", 200)
    (tmp_path / "in").mkdir()
    for n in range(files):
        part = documents().slice(n * 120 // files, 120 // files)
        pq.write_table(part, tmp_path / "in" / f"part-{n}.parquet")
    bigpca.run(tmp_path / "in", out, k=3, dtype="float16", columns="embedding")
    done = invoke("export", out, table, "--as-list", "--keep", "id,text,tags,t2")
    assert "1 rows have no scores" in done.output

    found, rows = pq.read_table(table), np.delete(np.arange(120), 11)
    assert found.column_names[:6] == ["row", "id", "text", "tags", "input_t2", "scores"]
    assert found["scores"].type == pa.list_(pa.float32(), 3)
    assert found["row"].to_pylist() == rows.tolist()
    np.testing.assert_array_equal(found["scores"].to_pylist(), arrays(out)["scores"][rows])
    for name in ("id", "text", "tags", "input_t2"):
        expected = documents()[name.removeprefix("input_")].take(rows)
        assert found[name].to_pylist() == expected.to_pylist()


def test_a_column_that_some_files_lack_or_have_narrower(out, table, tmp_path):
    (tmp_path / "in").mkdir()
    vectors = documents().select(["embedding"])[20:22]
    for n, year in enumerate([None, pa.array([1, 2], "int8"), pa.array([3000, None])]):
        part = vectors.append_column("year", year) if year else vectors
        pq.write_table(part, tmp_path / "in" / f"{n}.parquet")
    bigpca.run(tmp_path / "in", out, k=1, columns="embedding")
    bigpca.export(out, table, keep="year")
    assert pq.read_table(table)["year"].to_pylist() == [None, None, 1, 2, 3000, None]


def test_nightly_scores_refuse_what_needs_one_model_and_input(store, model, table, tmp_path):
    nights = [store(signal(200, 6, seed=night)) for night in range(3)]
    for night in (1, 2, 3):
        bigpca.update(nights[:night], model, k=2, scores=tmp_path / f"night{night}.zarr")
    glob = tmp_path / "night*.zarr"
    with pytest.raises(bigpca.InputError, match="changed between the nights"):
        bigpca.export(glob, table, rotate="varimax")
    with pytest.raises(bigpca.InputError, match='hold no column "id"'):
        bigpca.export(glob, table, keep="id")
    assert bigpca.export(glob, table, as_list=True)["rows_written"] == 600


def test_kept_text_stays_text_in_a_spreadsheet(source, out, tmp_path):
    bigpca.run(source, out, k=2, columns="embedding")
    assert bigpca.export(out, tmp_path / "rows.csv", keep="text")["rows_written"] == 120
    assert pd.read_csv(tmp_path / "rows.csv").text[2] == "'=2=2"
    with pytest.raises(bigpca.InputError, match=r'"tags" holds list.*\.parquet'):
        bigpca.export(out, tmp_path / "tags.csv", keep="tags")


@pytest.mark.parametrize("kind", ["csv", "frame", "hive", "zarr"])
def test_other_inputs(kind, out, table, tmp_path):
    frame = pd.DataFrame(signal(40, 4, rank=3)).add_prefix("x").assign(site=["a"] * 25 + ["b"] * 15)
    data, options, kept = tmp_path / f"in.{kind}", {}, ["site", "x1"]
    if kind == "csv":
        frame.to_csv(data, index=False)
    elif kind == "hive":
        frame.to_parquet(data, partition_cols=["site"])
    elif kind == "zarr":
        group, options, kept = zarr.create_group(data), {"variable": "vectors"}, ["x1"]
        group.create_array("vectors", data=signal(40, 4, rank=3))
        group.create_array("x1", data=frame.x1.to_numpy())
    bigpca.run(frame if kind == "frame" else data, out, k=2, **options)
    if kind == "frame":
        with pytest.raises(bigpca.InputError, match=r"(?s)a Python object.*`data`"):
            bigpca.export(out, table, keep=kept)
    bigpca.export(out, table, keep=kept, data=frame if kind == "frame" else None)
    assert pd.read_parquet(table)[kept].to_dict("list") == frame[kept].to_dict("list")


@pytest.mark.parametrize("command", ["run", "transform"])
def test_an_input_that_has_changed_is_refused(command, source, out, model, table):
    if command == "run":
        bigpca.run(source, out, k=2, columns="embedding")
    else:
        bigpca.fit(source, model, k=2, columns="embedding")
        bigpca.transform(source, out, model=model)
    bigpca.export(out, table, keep="text")
    table.unlink()
    pq.write_table(documents().set_column(1, "text", pa.array(["new"] * 120)), source)
    os.utime(source, (source.stat().st_mtime + 5,) * 2)  # beyond a coarse clock's tick
    with pytest.raises(bigpca.InputError, match="has changed since it was scored"):
        bigpca.export(out, table, keep="text")

    swapped = documents().take([*range(70), 71, 70, *range(72, 120)])
    for data, fault in ((swapped, "row 70 of the input is not"), (documents()[:99], "99 rows")):
        with pytest.raises(bigpca.InputError, match=fault):
            bigpca.export(out, table, keep="text", data=data)
    assert not table.exists()
    bigpca.export(out, table, keep="text", data=source)
    assert set(pq.read_table(table)["text"].to_pylist()) == {"new"}


def test_the_results_own_labels_need_no_input(source, out, table):
    bigpca.run(source, out, k=2, columns="embedding", index="text")
    source.unlink()
    assert bigpca.export(out, table, as_list=True, keep="text")["passes"] == 0
    assert pq.read_table(table)["text"][1].as_py() == "=1"
    with pytest.raises(bigpca.InputError, match=r"(?s)does not exist.*`data`"):
        bigpca.export(out, table, keep="id", overwrite=True)


@pytest.mark.parametrize(
    ("name", "options", "fault"),
    [
        ("x.csv", {"as_list": True}, "as_list=True means nothing for x.csv"),
        ("x.nc", {"keep": "id"}, "means nothing for x.nc"),
        ("x.npz", {"as_list": True}, "means nothing for x.npz"),
        ("x.parquet", {"data": "in.parquet"}, "Add `keep`"),
        ("x.parquet", {"keep": "title"}, 'no column "title".*"text"'),
        ("in.parquet", {"keep": "id", "overwrite": True}, "overlaps the input"),
    ],
)
def test_refusals(name, options, fault, source, out, tmp_path):
    bigpca.run(source, out, k=2, columns="embedding")
    with pytest.raises(bigpca.InputError, match=fault):
        bigpca.export(out, tmp_path / name, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"in.parquet", "out.zarr"}
