"""Which files a folder or glob stands for, and in what order."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from containers import CONTAINERS, Cube
from reference import assert_result, signal

import bigpca

ROWS = signal(120, 5)
FRAME = pd.DataFrame(ROWS, columns=list("abcde"))


@pytest.fixture
def folder(tmp_path):
    """Holds the rows in two Parquet files."""
    folder = tmp_path / "table"
    folder.mkdir()
    FRAME[:50].to_parquet(folder / "part-0.parquet", index=False)
    FRAME[50:].to_parquet(folder / "part-1.parquet", index=False)
    return folder


def assert_read_as(rows, data, out):
    bigpca.run(data, out, k=2, overwrite=True)
    assert_result(out, rows, 2)


@pytest.mark.parametrize("names", [("000000_0", "000001_0"), ("a.parquet", "b_00001.c000")])
def test_parquet_needs_no_suffix(names, folder, out):
    for number, name in enumerate(names):
        (folder / f"part-{number}.parquet").rename(folder / name)
    assert_read_as(pd.read_parquet(folder).to_numpy(), folder, out)
    assert_read_as(ROWS[50:], folder / names[1], out)


@pytest.mark.parametrize("container", ["NetCDF 3", "NetCDF 4", "npy", "Arrow file"])
def test_other_formats_need_no_suffix_either(container, tmp_path, out):
    rows = signal(40, 12)
    path, _ = CONTAINERS[container](Cube(rows.reshape(40, 3, 4)), tmp_path / "day")
    os.rename(path, tmp_path / "20260101")
    assert_read_as(rows, tmp_path / "20260101", out)


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.parquet", "**/*"])
def test_what_a_writer_has_hidden_is_passed_over(pattern, folder, out):
    (folder / "_temporary" / "0").mkdir(parents=True)
    FRAME.to_parquet(folder / "_temporary" / "0" / "part-0.parquet", index=False)
    FRAME[:0].to_parquet(folder / "_metadata", index=False)
    (folder / "_SUCCESS").touch()
    assert_read_as(ROWS, folder / pattern, out)


def test_a_hidden_folder_that_is_spelled_out_is_read(folder, out):
    hidden = folder.rename(folder.parent / "_staging")
    assert_read_as(ROWS, hidden / "*.parquet", out)
    assert_read_as(ROWS, hidden.parent / "_*" / "*.parquet", out)


def test_notes_and_unfinished_files_are_passed_over(folder, out):
    (folder / "README").write_text("Rows 1, 2 and 3 are odd.\nAsk the lab.\n")
    (folder / "schema.json").write_text('{"a": 1,\n"b": 2,\n"c": 3,\n"d": 4}')
    (folder / "plot.png").write_bytes(b"\x89PNG\0\0")
    (folder / "done").write_text("2026-01-01\n")
    (folder / "empty").mkdir()
    (folder / "logs").mkdir()
    (folder / "logs" / "job.log").write_text("1,2\n3,4\n")
    FRAME.to_parquet(folder / "part-2.parquet.tmp")
    assert_read_as(ROWS, folder, out)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("part-00002", b"1,2,3,4,5\n6,7,8,9,10\n"),
        ("log.csv.1", b"a;b\n1;2\n3;4\n"),
        ("000002_0.gz", gzip.compress(b"1\x012\n3\x014\n", mtime=0)),
        ("part-2.orc", b"ORC"),
        ("march.xlsx", b"PK"),
    ],
)
def test_other_data_files_are_not_passed_over(name, content, folder, out):
    (folder / name).write_bytes(content)
    with pytest.raises(bigpca.InputError, match=f"{name} seems to hold data"):
        bigpca.run(folder, out, k=2)
    assert_read_as(ROWS, folder / "*.parquet", out)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_beside_its_file_counts_once(link, folder, out):
    link(folder / "part-1.parquet", folder / "zuletzt.parquet")
    assert_read_as(ROWS, folder, out)
    assert_read_as(ROWS, folder / "*.parquet", out)
    with pytest.raises(bigpca.InputError, match="List each file once"):
        bigpca.run([folder / "part-1.parquet", folder / "zuletzt.parquet"], out, overwrite=True)


def test_links_to_folders_count_once(folder, out):
    (folder.parent / "data").mkdir()
    folder = folder.rename(folder.parent / "data" / "table")
    os.symlink(folder, folder.parent / "latest")
    os.symlink(folder.parent, folder / "up")
    assert_read_as(ROWS, folder.parent, out)


def test_a_link_to_the_latest_file_may_move_on(tmp_path, model):
    days = tmp_path / "days"
    days.mkdir()
    for day, rows in enumerate(np.split(ROWS, 3)):
        np.save(days / f"day{day}.npy", rows)
        (days / "current.npy").unlink(missing_ok=True)
        os.symlink(days / f"day{day}.npy", days / "current.npy")
        summary = bigpca.update(days, model, k=2)
        assert (summary["rows_added"], summary["rows_read"]) == (40, 40)


@pytest.mark.parametrize("name", ["part-{}.npy", "month={}/rows.npy", "{}.npy"])
def test_shards_are_in_numeric_order(name, tmp_path, out):
    for number, rows in enumerate(np.split(ROWS, 12)):
        path = tmp_path / "shards" / name.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, rows)
    assert_read_as(ROWS, tmp_path / "shards", out)
    assert_read_as(ROWS, tmp_path / "shards" / name.format("*"), out)
