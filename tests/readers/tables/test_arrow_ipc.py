"""Arrow IPC files, and Hugging Face's folders of them."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.feather
import pytest
from source_contract import check_sources, read
from table_samples import X, gather

import bigpca
from bigpca.errors import InputError
from bigpca.filesystem import LocalLocation
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection
from bigpca.readers.tables import arrow_source, ipc_files

KINDS = np.where(X[:, 0] > 0, "up", "down")
TABLE = pa.table(
    {
        "kind": pa.array(KINDS).dictionary_encode(),
        "text": pa.array(["a text that is too long to be inlined"] * len(X), pa.string_view()),
        "x": X[:, 0],
        "e": X[:, 1:].tolist(),
    }
)


def write(path, table, new=pa.ipc.new_stream, rows=None, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return path


class Remote(LocalLocation):
    is_remote = True

    def open(self):
        return io.BytesIO(Path(self.path).read_bytes())


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("held_bytes", [1 << 20, 0], ids=["held", "through a file"])
def test_formats_and_codecs(tmp_path, monkeypatch, new, compression, held_bytes):
    monkeypatch.setattr(ipc_files, "LARGEST_HELD_BYTES", held_bytes)
    path = write(tmp_path / "data.arrow", TABLE, new, 150, compression=compression)
    check_sources(path, X)
    assert gather(path, "labels", index="kind").tolist() == KINDS.tolist()
    (source,) = ipc_files.open_ipc(Remote(str(path)), Selection())
    np.testing.assert_array_equal(read(source, 140, 460), X[140:460])


@pytest.mark.parametrize("name", ["d.feather", "d.ipc", "no_suffix"])
def test_other_writers(tmp_path, name):
    pyarrow.feather.write_feather(TABLE, tmp_path / name)
    check_sources(tmp_path, X)
    for compression in ("uncompressed", "zstd"):
        pl.from_arrow(TABLE).write_ipc(tmp_path / name, compression=compression)
        check_sources(tmp_path, X)
        assert gather(tmp_path, "labels", index="kind").tolist() == KINDS.tolist()


def test_a_stream_with_no_suffix(tmp_path):
    write(tmp_path / "part-0", TABLE)
    check_sources(tmp_path, X)


def test_a_stream_with_the_old_framing_and_a_dictionary_that_changes(tmp_path):
    parts = [pa.table({"k": pa.array([k]).dictionary_encode(), "x": [1.0]}) for k in "abc"]
    path = write(tmp_path / "d.arrows", pa.concat_tables(parts), use_legacy_format=True)
    (source,) = open_sources(path, Selection(index="k"))
    assert [block.labels[0] for block in source.blocks(1, 3, labels=True)] == ["b", "c"]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_one_huge_batch_is_read_within_the_stated_memory(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(arrow_source, "BLOCK_BYTES", 1 << 20)
    values = pa.FixedSizeListArray.from_arrays(np.ones(16_000_000), 100)
    path = write(tmp_path / "d.arrow", pa.table({"e": values}), compression=compression)
    process = psutil.Process()
    before = process.memory_info().rss
    (source,) = open_sources(path, Selection())
    total = peak = 0
    for block in source.blocks(0, None):
        total += block.values.sum()
        peak = max(peak, process.memory_info().rss)
    path.unlink()
    assert total == 16_000_000
    assert peak - before < source.read_bytes < values.nbytes / 2


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("kept", [0, 3, 40, 5000, -30])
def test_a_file_that_was_cut_short(tmp_path, new, kept):
    path = write(tmp_path / "d.arrow", TABLE, new)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="as Arrow IPC"):
        gather(path)


@pytest.mark.parametrize("claimed", [10**11, 2000])
def test_a_batch_that_claims_more_rows_than_it_holds(tmp_path, claimed):
    path = write(tmp_path / "d.arrow", pa.table({"x": X[:, 0]}))
    counts = (count.to_bytes(8, "little") for count in (len(X), claimed))
    path.write_bytes(path.read_bytes().replace(*counts))
    with pytest.raises(InputError, match="as Arrow IPC"):
        gather(path)


def save_to_disk(folder, table, **state):
    """As Hugging Face does, but with names that only the state puts in order."""
    folder.mkdir()
    write(folder / "b.arrow", table[:200])
    write(folder / "a.arrow", table[200:])
    write(folder / "cache-0f.arrow", table)
    shards = [{"filename": "b.arrow"}, {"filename": "a.arrow"}]
    (folder / "state.json").write_text(json.dumps({"_data_files": shards, **state}))
    return folder


def test_a_saved_data_set(tmp_path):
    folder = save_to_disk(tmp_path / "saved", TABLE)
    check_sources(folder, X)
    assert len(gather(folder / "*.arrow")) == len(X)
    check_sources(folder / "cache-0f.arrow", X)
    (folder / "a.arrow").unlink()
    with pytest.raises(bigpca.errors.NotFoundError, match=r"a\.arrow"):
        gather(folder)


def test_an_indices_mapping_is_refused(tmp_path):
    folder = save_to_disk(tmp_path / "s", TABLE, _indices_data_files=[{"filename": "i.arrow"}])
    with pytest.raises(InputError, match="flatten_indices"):
        gather(folder)


def test_splits(tmp_path):
    save_to_disk(tmp_path / "train", TABLE[:300])
    save_to_disk(tmp_path / "test", TABLE[300:])
    (tmp_path / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "test"]}))
    for variable in ((), ("dev",)):
        with pytest.raises(InputError, match=r'"train", "test".*`variable`'):
            gather(tmp_path, variable=variable)
    check_sources(tmp_path, X, variable=("train", "test"))
    model = bigpca.PCA(2, variable="train").fit(tmp_path)
    np.testing.assert_allclose(model.mean_, X[:300].mean(0))
    np.testing.assert_allclose(model.transform(tmp_path / "test"), model.transform(X[300:]))
