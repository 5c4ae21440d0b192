"""Arrays on a web server, which can be neither listed nor mapped into memory."""

import http.server
import threading
from functools import partial

import h5py
import numpy as np
import pytest
import zarr
from safetensors.numpy import save_file
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError

ROWS = np.random.default_rng(0).normal(size=(40, 5))


@pytest.fixture
def url(tmp_path):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # a client may leave a body unread
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_safetensors(url, tmp_path):
    save_file({"x": ROWS}, tmp_path / "a.safetensors")
    check_sources(f"{url}/a.safetensors", ROWS)


def test_a_half_written_hdf5_file(url, tmp_path, out):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", ROWS.shape, "f8", chunks=(20, 5))[:20] = ROWS[:20]
    with pytest.raises(InputError, match="no stored chunk for rows 20 to 39"):
        bigpca.fit(f"{url}/a.h5", out)


def test_a_false_claim_is_not_checked_chunk_by_chunk(url, tmp_path, out):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**11, 16), chunks=(1000, 16), dtype="f4")
    with pytest.raises(InputError, match="claims 100,000,000 chunks"):
        bigpca.fit(f"{url}/a.zarr", out)
