"""An S3 server on loopback, behind a proxy that can delay, throttle, refuse and drop requests.

    python scripts/loopback_s3.py --latency-ratio

measures what 30 ms added to each request costs a `bigpca run` whose input and output are on S3.
"""

import argparse
import http.client
import json
import math
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import numpy as np
import obstore.store
import zarr

KEY, SECRET = "dummy-key-id", "dummy-secret-0123456789"
PIECE_BYTES = 2**18  # what a connection sends in one turn on a throttled link
MOTO = """
import logging, sys
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
import threading
logging.disable()
server = make_server("127.0.0.1", 0, create_backend_app("s3"))
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()  # so that it ends with its parent, however that ends
"""


class Exchange(NamedTuple):
    method: str
    path: str
    authorization: str
    began: float
    ended: float


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: "Proxy"

    def _serve(self) -> None:
        proxy, began, size = self.server, time.monotonic(), int(self.headers["Content-Length"] or 0)
        body = self.rfile.read(size)
        if len(body) < size:  # the client died
            self.close_connection = True
            return
        time.sleep(proxy.latency)
        proxy.carry(size)
        fault = proxy.fault(self.command, self.path)
        status, headers, data = (
            (fault, {"Content-Length": "0"}, b"")
            if isinstance(fault, int)
            else proxy.forward(self.command, self.path, body, dict(self.headers))
        )
        signature = self.headers["Authorization"] or ""
        proxy.log.append(Exchange(self.command, self.path, signature, began, time.monotonic()))
        self.close_connection = fault == "drop"
        if fault == "drop" and not data:  # the request took effect, and its answer is lost
            return
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        sent = data[: len(data) // 2] if fault == "drop" else data
        for start in range(0, len(sent), PIECE_BYTES):
            piece = sent[start : start + PIECE_BYTES]
            proxy.carry(len(piece))
            self.wfile.write(piece)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` gives a status to answer with, "drop", or None."""

    request_queue_size = 256

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.endpoint = upstream, f"http://127.0.0.1:{self.server_port}"
        self._turn = threading.Lock()  # moto's conditional writes are not atomic
        self._link = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.latency = 0.0
        self.rate = math.inf  # bytes a second, for all connections together
        self.carried = 0  # bytes of bodies, in both directions
        self._busy_until = 0.0
        self.fault: Callable[[str, str], int | str | None] = lambda method, path: None
        self.log: list[Exchange] = []

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed on purpose
            super().handle_error(request, client_address)

    def forward(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[int, dict[str, str], bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream)
        try:
            with self._turn:
                connection.request(method, path, body, headers)
                answer = connection.getresponse()
                return answer.status, dict(answer.getheaders()), answer.read()
        finally:
            connection.close()

    def carry(self, size: int) -> None:
        """Wait until the link has carried these bytes, after those that came before them."""
        with self._link:
            self.carried += size
            now = time.monotonic()
            # A thread that wakes late must not leave the link idle, so one piece may catch up.
            begins = max(self._busy_until, now - PIECE_BYTES / self.rate)
            self._busy_until = ends = begins + size / self.rate
        time.sleep(max(0.0, ends - now))

    def settle(self) -> None:
        """Wait until the requests that a dead client had sent have taken effect."""
        seen = -1
        while seen != len(self.log) or self._turn.locked():
            seen = len(self.log)
            time.sleep(0.03)

    def serial_trips(self) -> list[Exchange]:
        """The longest chain of requests of which each began after the one before had ended."""
        chain: list[Exchange] = []
        for exchange in sorted(self.log, key=lambda exchange: exchange.ended):
            if not chain or exchange.began >= chain[-1].ended:
                chain.append(exchange)
        return chain

    def environment(self) -> dict[str, str]:
        """Settings with which no client looks anywhere else for an endpoint or for keys."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_CONFIG_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }

    def bucket(self) -> str:
        """The URL of a new bucket."""
        name = uuid.uuid4().hex[:12]
        assert self.forward("PUT", f"/{name}", b"", {})[0] == 200
        return f"s3://{name}"

    def _store(self, url: str) -> Any:
        settings: dict[str, Any] = {"access_key_id": KEY, "secret_access_key": SECRET}
        settings |= {"endpoint": f"http://127.0.0.1:{self.upstream}", "region": "us-east-1"}
        return obstore.store.from_url(url, client_options={"allow_http": True}, **settings)

    def keys(self, url: str) -> list[str]:
        return [item["path"] for item in self._store(url).list().collect()]

    def download(self, url: str) -> dict[str, bytes]:
        """Every object below a URL, past the proxy and without bigpca."""
        store = self._store(url)
        return {key: bytes(store.get(key).bytes()) for key in self.keys(url)}

    def upload(self, url: str, files: Mapping[str, bytes]) -> str:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._store(url).put, files, files.values()))
        return url


def zarr_files(values: np.ndarray, chunk_rows: int, **details: Any) -> dict[str, bytes]:
    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    zarr.create_array(store, data=values, chunks=(chunk_rows, *values.shape[1:]), **details)
    return {key: data.to_bytes() for key, data in files.items()}


@contextmanager
def loopback_s3() -> Iterator[Proxy]:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", MOTO], stdin=pipe, stdout=pipe) as moto:
        assert moto.stdout is not None
        with Proxy(int(moto.stdout.readline())) as proxy:
            threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield proxy
            finally:
                proxy.shutdown()
                moto.kill()


def _timed_run(s3: Proxy, data: str, latency: float) -> float:
    s3.reset()
    s3.latency = latency
    words = [sys.executable, "-m", "bigpca", "run", data, f"{s3.bucket()}/out.zarr", "-k", "32"]
    settings = {**os.environ, **s3.environment()}
    return json.loads(subprocess.check_output([*words, "--json"], env=settings))["seconds"]


def latency_ratio(rows: int, latency: float, repeats: int) -> None:
    from_noise = np.random.default_rng(0).standard_normal((rows, 512), np.float32)
    values = from_noise * (30 / np.arange(1, 513, dtype=np.float32))
    for label, chunk_rows in (("16 MB", 8192), ("256 kB", 128)):
        with loopback_s3() as s3:
            data = s3.upload(f"{s3.bucket()}/data.zarr", zarr_files(values, chunk_rows))
            times = [
                [_timed_run(s3, data, added) for added in (0, latency)] for _ in range(repeats)
            ]
            near, far = np.min(times, axis=0)
            print(
                f"{rows:,} x 512 in {label} chunks: {near:.2f} s, and {far:.2f} s with "
                f"{1000 * latency:g} ms added: {far / near:.2f}x ({len(s3.log)} requests)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description="An S3 server on loopback.")
    parser.add_argument("--latency-ratio", action="store_true", help="measure, and do not serve")
    parser.add_argument("--latency", type=float, default=0.03, help="seconds added to a request")
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.latency_ratio:
        return latency_ratio(options.rows, options.latency, options.repeats)
    with loopback_s3() as s3, suppress(KeyboardInterrupt):
        s3.latency = options.latency
        print(*(f"export {name}={value}" for name, value in s3.environment().items()), sep="\n")
        print(f"# The bucket is {s3.bucket()}. Stop with Ctrl-C.", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
