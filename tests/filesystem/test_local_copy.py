"""Remote input is fetched once: the bytes are counted at a server on loopback."""

import os
import shutil
import signal
import stat
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import anndata
import distributed
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from forked import Command, limit_file_sizes
from hypothesis import given
from hypothesis import strategies as st
from loopback_s3 import zarr_files
from reference import assert_result
from reference import signal as rows_of

import bigpca
from bigpca.engine.executor import Executor
from bigpca.errors import ClusterError, InputError, StorageError
from bigpca.filesystem import copy_file, locate, range_reader, temporary
from bigpca.filesystem.copy_file import CopyFile
from bigpca.filesystem.local_copy import Fetched, LocalCopy
from bigpca.filesystem.location import Entry

ROWS = rows_of(4000, 24)
TURNED = [zarr.codecs.TransposeCodec(order=(1, 0))]  # which zarr's own pipeline decodes


def table(rows):
    return pd.DataFrame(rows).add_prefix("x")


def cube(rows):
    return xr.Dataset({"x": (("row", "column"), rows)})


def daily_files(path):
    path.mkdir()
    for day, rows in enumerate(np.split(ROWS, 4)):
        table(rows).to_csv(path / f"{day}.csv", index=False)


WRITERS = {
    "plain.zarr": lambda path: zarr.create_array(path, data=ROWS, chunks=(500, 24)),
    "sharded.zarr": lambda path: zarr.create_array(
        path, data=ROWS, chunks=(500, 24), shards=(2000, 24)
    ),
    "turned.zarr": lambda path: zarr.create_array(
        path, data=ROWS, chunks=(500, 24), filters=TURNED
    ),
    "a.parquet": lambda path: table(ROWS).to_parquet(path, row_group_size=1000),
    "a.arrow": lambda path: table(ROWS).to_feather(path, chunksize=1000),
    "a.csv": lambda path: table(ROWS).to_csv(path, index=False),
    "a.csv.gz": lambda path: table(ROWS).to_csv(path, index=False),
    "days": daily_files,
    "a.npy": lambda path: np.save(path, ROWS),
    "a.nc": lambda path: cube(ROWS).to_netcdf(
        path, engine="h5netcdf", encoding={"x": {"zlib": True, "chunksizes": (500, 24)}}
    ),
    "classic.nc": lambda path: cube(ROWS).to_netcdf(path, engine="scipy"),
    "a.h5ad": lambda path: anndata.AnnData(scipy.sparse.csr_matrix(ROWS)).write_h5ad(path),
}


class Remote:
    """A bucket, which its proxy also serves as a plain web server."""

    def __init__(self, s3, folder, monkeypatch):
        self.s3, self.folder, self.bucket = s3, folder, s3.bucket()
        self.sent = []  # the key and size of each answer that held data
        forward = s3.forward

        def counted(method, path, body, headers):
            if not any(name.lower() == "authorization" for name in headers):
                headers = {**headers, "Authorization": "AWS4-HMAC-SHA256 Credential=a/1/b/s3/c"}
            status, answer_headers, data = forward(method, path, body, headers)
            if method == "GET" and status < 300 and "?" not in path and "zarr.json" not in path:
                self.sent.append((unquote(path), len(data)))
            return status, answer_headers, data

        monkeypatch.setattr(s3, "forward", counted)

    def put(self, name, on_web=False):
        WRITERS[name](self.folder / name)
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        files = {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}
        self.size = sum(len(data) for key, data in files.items() if "zarr.json" not in key)
        self.s3.upload(self.bucket, files)
        root = self.bucket.replace("s3:/", self.s3.endpoint) if on_web else self.bucket
        return f"{root}/{name}"

    @property
    def times_fetched(self):
        return sum(size for _, size in self.sent) / self.size


@pytest.fixture
def remote(s3, tmp_path, monkeypatch):
    (tmp_path / "files").mkdir()
    return Remote(s3, tmp_path / "files", monkeypatch)


@pytest.fixture
def tmp(tmp_path, monkeypatch):
    """A temporary folder that all users share."""
    (folder := tmp_path / "tmp").mkdir()
    folder.chmod(0o1777)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def between_passes(monkeypatch):
    """Takes a function to call after each pass."""
    reduce = Executor.reduce

    def install(action):
        def reduce_and_act(*arguments):
            total = reduce(*arguments)
            action()
            return total

        monkeypatch.setattr(Executor, "reduce", reduce_and_act)

    return install


def free_space(monkeypatch, free):
    usage = shutil.disk_usage("/")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)


def open_below(folder):
    """The status of each file there that this process holds open, whether or not it has a name."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return [link.stat() for link in links if os.readlink(link).startswith(str(folder))]


@pytest.mark.parametrize(
    ("name", "on_web"),
    [*((name, False) for name in WRITERS), ("sharded.zarr", True), ("a.parquet", True)],
)
def test_run_fetches_each_byte_once(remote, out, tmp, small_tasks, name, on_web):
    bigpca.run(remote.put(name, on_web), out, n_components=3, threads=2)
    assert_result(out, ROWS, 3)
    assert 0.9 < remote.times_fetched <= 1
    assert not list(tmp.iterdir()) and not open_below(tmp)


def test_an_iterative_fit_asks_for_each_chunk_once(remote, model, small_tasks):
    summary = bigpca.fit(remote.put("plain.zarr"), model, n_components=3, solver="krylov")
    assert summary["passes"] > 1
    assert len(remote.sent) == len(set(remote.sent)) == 8


def test_the_copy_is_private_and_where_plan_says(remote, out, tmp_path, between_passes):
    url, scratch, held = remote.put("plain.zarr"), tmp_path / "scratch", []
    planned = bigpca.plan(url, n_components=3, scratch=scratch)
    assert not remote.sent and not scratch.exists()
    assert planned["local_copy_folder"] == str(scratch) and str(scratch) in planned["remarks"][-1]
    between_passes(lambda: held.extend(open_below(scratch)))
    bigpca.run(url, out, n_components=3, scratch=scratch)
    assert (held[0].st_nlink, stat.S_IMODE(held[0].st_mode)) == (0, 0o600)
    assert held[0].st_size == remote.size <= planned["local_copy_bytes"] < 1.01 * remote.size


def test_a_job_of_one_pass_keeps_nothing(remote, model, out, tmp, between_passes):
    url, held = remote.put("plain.zarr"), []
    between_passes(lambda: held.extend(open_below(tmp)))
    bigpca.fit(url, model, n_components=3)
    bigpca.transform(url, out, model=model)
    assert not held and remote.times_fetched == 2


def test_what_fits_is_kept(remote, out, monkeypatch):
    url = remote.put("plain.zarr")
    room = int(0.55 * remote.size)
    free_space(monkeypatch, copy_file.SPARE_BYTES + 2 * room)
    planned = bigpca.plan(url, n_components=3)
    assert planned["local_copy_bytes"] == room and "too little room" in planned["remarks"][-1]
    bigpca.run(url, out, n_components=3)
    assert_result(out, ROWS, 3)
    assert len(remote.sent) == 8 + 4


def test_the_copy_makes_way_on_a_disk_that_fills_up(remote, out, monkeypatch, between_passes):
    between_passes(lambda: free_space(monkeypatch, 1 << 20))
    bigpca.run(remote.put("plain.zarr"), out, n_components=3)
    assert_result(out, ROWS, 3)
    assert remote.times_fetched == 2


def test_a_failed_write_costs_only_a_second_fetch(remote, out):
    words = ["run", remote.put("plain.zarr"), out, "-k", 3]
    filling_disk = partial(limit_file_sizes, 400_000)
    assert Command(words, filling_disk, **remote.s3.environment()).wait().code == 0
    assert_result(out, ROWS, 3)
    assert 1 < remote.times_fetched < 2


def test_a_folder_in_memory_takes_nothing_of_a_given_budget(remote, out, monkeypatch):
    url, options = remote.put("plain.zarr"), {"n_components": 3, "scratch": "/dev/shm"}
    monkeypatch.setattr(copy_file, "SPARE_BYTES", 0)  # a container's may be small
    assert bigpca.plan(url, **options)["local_copy_bytes"] >= remote.size
    planned = bigpca.plan(url, memory="300MB", **options)
    assert planned["local_copy_bytes"] == 0 and "lies in memory" in planned["remarks"][-1]
    bigpca.run(url, out, memory="300MB", **options)
    assert remote.times_fetched == 2


def test_a_temporary_folder_in_memory_is_avoided_unless_it_was_chosen(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    monkeypatch.setattr(temporary, "LARGE_FILES_FOLDER", str(Path(__file__).parent))
    monkeypatch.delenv("TMPDIR", raising=False)
    assert temporary.temporary_folder() == str(Path(__file__).parent)
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert temporary.temporary_folder() == "/dev/shm"


def die_after_a_pass():
    reduce = Executor.reduce

    def reduce_and_die(*arguments):
        reduce(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    Executor.reduce = reduce_and_die


def test_a_killed_job_leaves_no_copy(remote, out, tmp):
    url = remote.put("plain.zarr")
    words = ["run", url, out, "-k", 3, "--scratch", tmp]
    assert Command(words, die_after_a_pass, **remote.s3.environment()).wait().code == -9
    assert not list(tmp.iterdir())
    remote.s3.upload(url, zarr_files(2 * ROWS, 500))
    bigpca.run(url, out, n_components=3, scratch=tmp)
    assert_result(out, 2 * ROWS, 3)


def test_scores_are_of_the_rows_that_were_fitted(remote, out, between_passes):
    url = remote.put("plain.zarr")
    between_passes(lambda: remote.s3.upload(url, zarr_files(2 * ROWS, 500)))
    bigpca.run(url, out, n_components=3)
    assert_result(out, ROWS, 3)
    bigpca.run(url, out, n_components=3, overwrite=True)
    assert_result(out, 2 * ROWS, 3)


def test_two_versions_of_a_file_are_never_mixed(remote, out, monkeypatch, between_passes):
    url, file = remote.put("a.npy"), remote.folder / "a.npy"
    np.save(file, 2 * ROWS)
    free_space(monkeypatch, copy_file.SPARE_BYTES + remote.size)
    between_passes(lambda: remote.s3.upload(remote.bucket, {"a.npy": file.read_bytes()}))
    with pytest.raises(StorageError, match=r"a\.npy changed while it was being read"):
        bigpca.run(url, out, n_components=3)
    assert not os.path.exists(out)


def test_a_file_that_is_read_in_order_is_fetched_ahead(remote, tmp, monkeypatch):
    monkeypatch.setattr(range_reader, "FORESEEN_PIECE_BYTES", 1 << 16)
    location = locate(remote.put("a.csv"))
    location.local_copy.begin(file := CopyFile(str(tmp), room=1 << 30, record_memory=1 << 20))
    with location.open() as stream:
        parts = [stream.read(1 << 18) for _ in range(5)]
        file._fetchers.shutdown()  # waits for them
        assert sum(size for _, size in remote.sent) == 6 << 18
        parts.append(stream.read())
    file.close()
    assert b"".join(parts) == (remote.folder / "a.csv").read_bytes() and remote.times_fetched == 1


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 120))), st.integers(0, 200))
def test_any_ranges_give_the_files_bytes(ranges, room):
    content, fetched, copy = bytes(range(100)), [], LocalCopy()

    def fetch(start, size):
        fetched.extend(data := content[start:][:size])
        return Fetched(memoryview(data), Entry(len(content), "1"))

    copy.begin(file := CopyFile(tempfile.gettempdir(), room, record_memory=1 << 20))
    for start, size in ranges:
        assert copy.read("url", start, size, fetch) == content[start:][:size]
    assert copy.read("url", 0, None, fetch) == content
    file.close()
    assert room < len(content) or sorted(fetched) == list(content)


def test_scratch_for_a_remote_output_is_local_and_private(remote, store, tmp, between_passes):
    rows, out, seen = rows_of(30, 400), f"{remote.bucket}/out.zarr", []
    between_passes(lambda: seen.extend(path.lstat().st_mode for path in tmp.iterdir()))
    bigpca.run(whole_row_chunks(store, rows), out, n_components=3, solver="gram")
    assert set(seen) == {stat.S_IFDIR | 0o700} and not list(tmp.iterdir())
    assert not [exchange for exchange in remote.s3.log if "scratch" in exchange.path]


def test_workers_that_cannot_see_the_temporary_folder_ask_for_scratch(remote, tmp, monkeypatch):
    url, out = remote.put("plain.zarr"), f"{remote.bucket}/out.zarr"
    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster:
        monkeypatch.chdir(tmp)
        monkeypatch.setattr(tempfile, "tempdir", "/proc/self/cwd")  # another in each process
        options = {"n_components": 3, "solver": "gram", "scheduler": cluster.scheduler_address}
        assert bigpca.plan(url, **options)["local_copy_bytes"] == 0
        with pytest.raises(ClusterError, match=r"(?s)cannot see /proc/self/cwd.*`scratch`"):
            bigpca.run(url, out, **options)
    assert not remote.sent and not list(tmp.glob("bigpca*"))


def whole_row_chunks(store, rows):
    return store(rows, (1, rows.shape[1]))


def test_scratch_in_memory_is_refused_under_a_budget(remote, store, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    data, out = whole_row_chunks(store, rows_of(30, 400)), f"{remote.bucket}/out.zarr"
    with pytest.raises(InputError, match="with `scratch`"):
        bigpca.run(data, out, n_components=3, solver="gram", memory="300MB")


def test_what_others_put_in_a_private_folders_place_is_passed_over(tmp, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir(mode=0o700)
    (tmp / "job-link").symlink_to(elsewhere)
    (tmp / "job-open").mkdir()
    (tmp / "job-open").chmod(0o777)
    folder = temporary.private_folder(str(tmp), "job-")
    assert folder.name not in ("job-link", "job-open")
    assert temporary.private_folder(str(tmp), "job-") == folder  # for a job that resumes
