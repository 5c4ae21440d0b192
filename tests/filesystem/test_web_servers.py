"""Web servers on loopback that each lack something, as ordinary ones do."""

import base64
import http.server
import pickle
import re
import threading
import traceback
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
import obstore.store
import pandas as pd
import pytest
import xarray as xr
import zarr
from reference import assert_result
from reference import signal as rows_of

import bigpca
from bigpca.errors import InputError, StorageError
from bigpca.filesystem import clients, locate
from bigpca.filesystem.location import Request

ROWS = rows_of(120, 6)
SIGNATURE = "dummy%2Fsignature)42"
QUERY = f"?expires=1&sig={SIGNATURE}"
NAMES = ["a.csv", "a.parquet", "a.npy", "a.h5", "v2.zarr", "sharded.zarr", "group.zarr", "f.zarr"]


class Handler(http.server.BaseHTTPRequestHandler):
    """`server.habits` says how it differs from a complete server."""

    def log_message(self, *words):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        habits, path = self.server.habits, self.path.partition("?")[0]
        self.server.seen.append((self.command, self.path, self.headers))
        file = self.server.folder / unquote(path).lstrip("/")
        if "?part=" in self.path:
            file = file.with_stem(self.path.rpartition("=")[2])
        if self.command == "HEAD" and "head" in habits:
            return self.answer(habits["head"], b"")
        if path.endswith(habits.get("forbidden", "\0")):
            return self.answer(habits.get("refusal", 403), f"not with {self.path[1:]} ".encode())
        if not file.is_file():
            return self.answer(habits.get("absent", 404), b"")
        data = file.read_bytes()
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked or not habits.get("ranges", True):
            return self.answer(200, data)
        first, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
        self.answer(206, data[first : last + 1], f"bytes {first}-{last}/{len(data)}")

    def answer(self, status, body, content_range=None):
        self.send_response(status)
        if self.server.habits.get("length", True):
            self.send_header("Content-Length", len(body))
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.habits.get("cut")])


def write_files(folder):
    frame = pd.DataFrame(ROWS, columns=list("abcdef"))
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "a+b=c #1.csv", index=False)
    frame.to_parquet(folder / "a.parquet", row_group_size=50)
    np.save(folder / "a.npy", ROWS)
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"] = ROWS
    zarr.create_array(folder / "v2.zarr", data=ROWS, chunks=(40, 3), zarr_format=2)
    zarr.create_array(folder / "sharded.zarr", data=ROWS, chunks=(20, 6), shards=(60, 6))
    turned = [zarr.codecs.TransposeCodec(order=(1, 0))]  # which zarr's own pipeline decodes
    zarr.create_array(folder / "f.zarr", data=ROWS, chunks=(20, 6), shards=(60, 6), filters=turned)
    xr.Dataset({"x": (("row", "column"), ROWS)}).to_zarr(folder / "group.zarr", zarr_format=2)


@pytest.fixture(scope="module")
def www(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("www"))
    return folder


@pytest.fixture
def server(www):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client may leave a body unread
        server.folder, server.habits, server.seen = www, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "habits",
    [{"head": 403, "absent": 403}, {"ranges": False}, {"ranges": False, "length": False}],
    ids=["presigned", "no ranges", "no length"],
)
def test_every_format_is_read_and_the_query_stays_secret(server, out, habits, name):
    server.habits = habits
    summary = bigpca.run(f"{server.url}/{name}{QUERY}", out, n_components=3)
    assert_result(out, ROWS, 3)
    assert all(path.endswith(QUERY) for _, path, _ in server.seen)
    stored = [file.read_bytes() for file in Path(out).rglob("*") if file.is_file()]
    assert "signature" not in repr([summary, stored])


@pytest.mark.parametrize("status", [400, 404, 405, 501, 200])
def test_any_useless_answer_to_head_is_asked_for_once(server, status):
    server.habits = {"head": status}
    file = locate(f"{server.url}/a.npy")
    assert file.stat().size == file.stat().size == (server.folder / "a.npy").stat().st_size
    assert [method for method, _, _ in server.seen].count("HEAD") == 1


def test_a_file_that_comes_only_whole_is_kept_for_the_call(server):
    server.habits, data = {"ranges": False}, (server.folder / "a.npy").read_bytes()
    url = f"{server.url}/a.npy"
    pickled = pickle.dumps(locate(url))
    for start in (900, 10, 2000):  # as a worker's tasks would
        assert list(pickle.loads(pickled).stream([_range(start)], 1)) == [data[start : start + 7]]
    assert len(server.seen) == 2  # the refused range, and the download
    list(locate(url).stream([_range(0)], 1))
    assert len(server.seen) == 4


def _range(start):
    return Request("", start, 7)


def test_a_folder_is_refused_with_the_cause(server, out):
    with pytest.raises(InputError, match=r"cannot be listed.*Delta table"):
        bigpca.fit(f"{server.url}/table", out)


def test_a_download_that_breaks_off_is_an_error(server, out):
    server.habits = {"ranges": False, "cut": 2000}
    with pytest.raises(StorageError, match="cannot download"):
        bigpca.fit(f"{server.url}/a.csv", out)


@pytest.mark.parametrize("absent", [403, 404])
@pytest.mark.parametrize("absent_chunks", ["error", "fill"])
@pytest.mark.parametrize("key", ["v2.zarr/1.1", "sharded.zarr/c/1/0", "f.zarr/c/1/0"])
def test_a_forbidden_chunk_is_never_the_fill_value(server, out, key, absent_chunks, absent):
    server.habits = {"forbidden": key, "absent": absent}
    with pytest.raises(StorageError, match=f"{key}: the server answers 403"):
        bigpca.fit(f"{server.url}/{key.partition('/')[0]}", out, absent_chunks=absent_chunks)


def test_forbidden_attributes_are_not_absent_where_the_server_tells_the_two_apart(server, out):
    server.habits = {"forbidden": ".zattrs"}
    with pytest.raises(StorageError, match="403"):
        bigpca.fit(f"{server.url}/v2.zarr", out)


@pytest.mark.parametrize("name", ["a.csv", "v2.zarr"])
def test_an_expired_signature_is_named(server, out, name):
    server.habits = {"forbidden": ""}
    with pytest.raises(StorageError, match="expired"):
        bigpca.fit(f"{server.url}/{name}{QUERY}", out)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 405])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "v2.zarr"])
def test_no_traceback_holds_the_query(server, out, name, status):
    server.habits = {"forbidden": "", "refusal": status}
    url = f"{server.url}/{name}{QUERY}"
    with pytest.raises((InputError, StorageError)) as caught:
        bigpca.fit(url, out)
    assert not re.search(r"dummy|\)42", "".join(traceback.format_exception(caught.value)))


def test_a_path_is_sent_as_it_was_spelled(server, out):
    path = "/a%2Bb%3Dc%20%231.csv"
    bigpca.run(f"{server.url}{path}{QUERY}", out, n_components=3)
    assert_result(out, ROWS, 3)
    assert {sent for _, sent, _ in server.seen} == {path + QUERY}
    assert locate(server.url + path).name == "a+b=c #1.csv"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_login_in_the_url_is_sent(server, out, ranges):
    server.habits = {"ranges": ranges}
    bigpca.fit(server.url.replace("//", "//me:p%40ss@") + "/a.npy", out)
    sent = {headers["Authorization"] for _, _, headers in server.seen}
    assert sent == {f"Basic {base64.b64encode(b'me:p@ss').decode()}"}


def test_files_that_differ_only_in_their_query(server, out):
    np.save(server.folder / "1.npy", ROWS[:60])
    np.save(server.folder / "2.npy", ROWS[60:])
    server.habits = {"ranges": False}
    urls = [f"{server.url}/x.npy?part={part}" for part in (1, 2)]
    bigpca.run(urls, out, n_components=3)
    assert_result(out, ROWS, 3)
    with pytest.raises(InputError, match="differ only in their queries"):
        bigpca.PCA(3, remove="file").fit(urls)


def test_a_model_is_loaded_from_a_server_that_hides_absence(server):
    bigpca.fit(ROWS, server.folder / "model.zarr", n_components=2)
    server.habits = {"head": 403, "absent": 403}
    assert bigpca.load(f"{server.url}/model.zarr{QUERY}").n_samples_ == len(ROWS)


@pytest.mark.parametrize(
    "host",
    [
        "box.s3.us-east-1.amazonaws.com",
        "s3.eu-west-1.amazonaws.com",
        "me.blob.core.windows.net",
        "me.dfs.core.windows.net",
        "me.r2.cloudflarestorage.com",
    ],
)
def test_a_cloud_host_gets_a_plain_web_client(host):
    """The clients are only built. Nothing is sent."""
    location = locate(f"HTTPS://{host}/box/data.zarr{QUERY}")
    assert type(clients.connect(location.root, location.settings)) is obstore.store.HTTPStore
    assert type(location.zarr_store().store) is obstore.store.HTTPStore
