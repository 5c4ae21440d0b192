"""An input whose length only reading tells is scored in one pass."""

import io
import os
import signal as signals
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from forked import Command
from kill_test import readable
from loopback_s3 import loopback_s3
from reference import arrays, signal, svd

import bigpca
from bigpca.errors import InputError, OutputExistsError, ScratchError
from bigpca.filesystem import LocalLocation, locate
from bigpca.readers.tables import csv_files
from bigpca.results import row_arrays, row_pieces
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.row_chunks import chunk_length
from bigpca.results.scores import COPIES_DONE, SAVING_PASS

ROWS = signal(900, 5)
NAMES = [f"é{row}" for row in range(len(ROWS))]
CUTS = [(0, 307), (307, 308), (308, 600), (600, 900)]


def table(names=NAMES, rows=ROWS):
    return pd.DataFrame(rows, columns=list("abcde")).assign(name=names)


def write_days(folder, frame, suffix=".csv"):
    folder.mkdir()
    for day, (start, stop) in enumerate(CUTS):
        frame[start:stop].to_csv(folder / f"{day}{suffix}", index=False)
    return folder


def cut_into_pieces(assign=setattr):
    """Many batches in a file, several in a piece, and chunks that divide neither."""
    assign(csv_files, "BLOCK_BYTES", 1000)
    assign(row_pieces, "PIECE_BYTES", 3000)
    assign(row_pieces, "PIECES_PER_COPY", 2)
    assign(row_arrays, "chunk_length", lambda unit, row_bytes, limit: 31 + row_bytes // 2)


@pytest.fixture
def model(model, monkeypatch):
    bigpca.fit(table(), model, k=2, index="name", missing="drop-rows")
    cut_into_pieces(monkeypatch.setattr)
    monkeypatch.setenv("BIGPCA_CHECKPOINT_SECONDS", "0")
    return model


def assert_scored(out, names=NAMES):
    np.testing.assert_allclose(arrays(out)["scores"], svd(ROWS).scores(2), atol=1e-9)
    assert arrays(out)["name"].tolist() == names
    assert not [path for path in Path(out).parent.iterdir() if path.name.startswith(".")]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_each_byte_is_read_once(suffix, tmp_path, model, out, monkeypatch):
    """Apart from the head of the file, which is read on opening it."""
    path, sizes = tmp_path / f"days{suffix}", []
    table(NAMES * 40, signal(36_000, 5)).to_csv(path, index=False)

    class CountedFile(io.FileIO):
        def readinto(self, buffer):
            count = super().readinto(buffer)
            sizes.append(count if self.name == str(path) else 0)
            return count

    monkeypatch.undo()  # for batches and chunks of the usual size
    monkeypatch.setattr(
        LocalLocation, "open", lambda file: io.BufferedReader(CountedFile(file.path))
    )
    summary = bigpca.transform(path, out, model=model)
    assert (summary["passes"], summary["rows_read"]) == (1, 36_000)
    assert 1 <= sum(sizes) / path.stat().st_size < 1.2
    sizes.clear()
    assert bigpca.transform(path, out, model=model)["passes"] == 0
    assert sum(sizes) / path.stat().st_size < 0.2


def test_a_changed_file_is_not_taken_for_done(tmp_path, model, out):
    days = write_days(tmp_path / "days", table())
    bigpca.transform(days, out, model=model, threads=2)
    assert_scored(out)
    table()[:5].to_csv(days / "1.csv", index=False)
    with pytest.raises(OutputExistsError):
        bigpca.transform(days, out, model=model)


@pytest.mark.parametrize(
    "labels",
    [NAMES, range(900), pd.date_range("2024-01-01", periods=900, freq="h")],
    ids=["text", "numbers", "times"],
)
def test_the_result_is_that_of_a_counted_input(labels, tmp_path, model, out):
    frame = table(labels)
    frame.loc[[0, 307, 500], "b"] = np.nan
    bigpca.transform(write_days(tmp_path / "days", frame), out, model=model, dtype="float32")
    bigpca.transform(frame, tmp_path / "counted.zarr", model=model, dtype="float32")
    found, counted = arrays(out), arrays(tmp_path / "counted.zarr")
    assert found.keys() == counted.keys()
    for name, values in counted.items():
        assert found[name].dtype == values.dtype
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-6)
        else:
            np.testing.assert_array_equal(found[name], values)


def test_long_labels_need_no_other_pass(tmp_path, model, out, monkeypatch):
    monkeypatch.setattr(row_arrays, "chunk_length", chunk_length)
    monkeypatch.setattr(row_arrays, "OUTPUT_CHUNK_BYTES", 1 << 16)
    names = [name * (500 if row >= 700 else 1) for row, name in enumerate(NAMES)]
    days = write_days(tmp_path / "days", table(names))
    assert bigpca.transform(days, out, model=model)["passes"] == 1
    assert max(file.stat().st_size for file in Path(out, "name").iterdir()) < 2 << 16
    assert_scored(out, names)


def test_a_dask_frame_with_empty_partitions_is_computed_once(model, out):
    frame = dd.from_pandas(pd.concat([table([""] * 900), table()], ignore_index=True), 7)
    assert bigpca.transform(frame[frame["name"] != ""], out, model=model)["passes"] == 1
    assert_scored(out)
    with pytest.raises(InputError, match="0 rows"):
        bigpca.transform(frame[frame["name"] == "?"], out, model=model, overwrite=True)


def test_on_a_cluster_pieces_lie_beside_a_remote_output(tmp_path, model, monkeypatch):
    days = write_days(tmp_path / "days", table(), ".csv.gz")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with loopback_s3() as s3, LocalCluster(n_workers=2, processes=False, **loopback) as cluster:
        for name, value in s3.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(row_arrays, "chunk_length", chunk_length)
        bucket, address = s3.bucket(), cluster.scheduler_address
        summary = bigpca.transform(days, f"{bucket}/out.zarr", model=model, scheduler=address)
        found = readable(s3.download(f"{bucket}/out.zarr"))
        assert any("pieces" in exchange.path for exchange in s3.log)
        assert not [key for key in s3.keys(bucket) if "pieces" in key]
    assert (summary["passes"], summary["rows_read"]) == (1, len(ROWS))
    np.testing.assert_allclose(found["scores"], svd(ROWS).scores(2), atol=1e-9)


def kill_during(step):
    cut_into_pieces()
    save = Checkpoint.save_if_due

    def save_and_die(checkpoint):
        save(checkpoint)
        if step in checkpoint:
            os.kill(os.getpid(), signals.SIGKILL)

    Checkpoint.save_if_due = save_and_die


def killed(step, days, model, out):
    line = ["transform", days, out, "--model", model]
    assert Command(line, partial(kill_during, step)).wait().code == -signals.SIGKILL


@pytest.mark.parametrize(
    ("step", "rows_left"), [(SAVING_PASS, 900 - 307), (COPIES_DONE, 0)], ids=["scoring", "copying"]
)
def test_a_killed_job_resumes(step, rows_left, tmp_path, model, out):
    days, whole = write_days(tmp_path / "days", table()), tmp_path / "whole.zarr"
    killed(step, days, model, out)
    assert bigpca.transform(days, out, model=model)["rows_read"] == rows_left
    assert_scored(out)
    bigpca.transform(days, whole, model=model)
    np.testing.assert_equal(arrays(out), arrays(whole))
    assert sorted(locate(out).walk()) == sorted(locate(whole).walk())


def test_a_torn_piece_is_noticed(tmp_path, model, out):
    days = write_days(tmp_path / "days", table())
    killed(SAVING_PASS, days, model, out)
    [piece] = tmp_path.rglob("pieces/0.0.1")
    piece.write_bytes(piece.read_bytes()[:-100])
    with pytest.raises(ScratchError, match="Run the command again"):
        bigpca.transform(days, out, model=model)
    bigpca.transform(days, out, model=model)
    assert_scored(out)
