"""Kill `bigpca run`, `update` and `rollback` at random moments, and check what they leave.

    python scripts/kill_test.py [--kills 200] [--seed 0] [--storage disk|s3]

After each SIGKILL, plain zarr must find the whole old result, the whole new one, or none that a
reading bigpca call cannot bring back. The same command must then give what numpy's SVD gives.
The seed fixes the data and the draws; where a delay lands in a job also depends on the machine.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from forked import Command
from loopback_s3 import Proxy, loopback_s3, zarr_files

ROWS, CHUNK_ROWS, WIDTH, K, NIGHTS = 500, 200, 12, 3, 4
SETTINGS = {"BIGPCA_CHECKPOINT_SECONDS": "0", "BIGPCA_LEASE_SECONDS": "0.3"}
Arrays = dict[str, np.ndarray]


class Disk:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def bucket(self) -> str:
        return tempfile.mkdtemp(dir=self._folder)

    def keys(self, url: str) -> list[str]:
        return [path.relative_to(url).as_posix() for path in Path(url).rglob("*") if path.is_file()]

    def download(self, url: str) -> dict[str, bytes]:
        return {key: Path(url, key).read_bytes() for key in self.keys(url)}

    def upload(self, url: str, files: Mapping[str, bytes]) -> str:
        for key, data in files.items():
            Path(url, key).parent.mkdir(parents=True, exist_ok=True)
            Path(url, key).write_bytes(data)
        return url

    def environment(self) -> dict[str, str]:
        return {}

    def settle(self) -> None:
        pass


def readable(files: Mapping[str, bytes]) -> Arrays:
    """Every array that zarr can open, even without its group. A group is under the name ""."""
    buffer = zarr.core.buffer.cpu.Buffer
    store = zarr.storage.MemoryStore({key: buffer.from_bytes(data) for key, data in files.items()})
    found = {}
    for name in (key.rpartition("/")[0] for key in files if key.endswith("zarr.json")):
        node = zarr.open(store, path=name, mode="r")
        if isinstance(node, zarr.Array) and name != "model/history":  # that one holds times
            found[name] = np.asarray(node[...])
        elif not name:
            found[name] = np.array([node.attrs["n_samples"], node.attrs["total_variance"]])
    return found


def age(found: Arrays, old: Arrays, new: Arrays) -> str:
    """Whether these are the "old" arrays, the "new" ones or "none". A mix is an error."""
    for label, whole in (("new", new), ("old", old)):
        same = all(n in whole and np.array_equal(v, whole[n], True) for n, v in found.items())
        if same and ("" not in found or found.keys() == whole.keys()):
            return label if "" in found else "none"
    raise AssertionError(f"neither the old result nor the new one: {sorted(found)}")


def check_against_svd(found: Arrays, fitted: np.ndarray, scored: np.ndarray | None) -> None:
    mean, close = fitted.mean(axis=0), partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9)
    _, singular, vectors = np.linalg.svd(fitted - mean, full_matrices=False)
    vectors = vectors[:K] * np.sign((vectors[:K] * found["components"]).sum(axis=1))[:, None]
    close(found["mean"], mean)
    close(found["components"], vectors)
    close(found["explained_variance"], singular[:K] ** 2 / (len(fitted) - 1))
    if scored is not None:
        scores = (scored - mean) @ vectors.T
        close(found["scores"], scores)
        close(found["reconstruction_error"], ((scored - mean - scores @ vectors) ** 2).sum(axis=1))


def _announce(pipe: Any) -> None:
    """In the job's process: tell when it starts, and when each publishing begins and ends."""
    from bigpca.results.transaction import OutputTransaction

    publish = OutputTransaction.publish

    def announced(self: OutputTransaction, root: Mapping[str, Any]) -> None:
        pipe.send(time.monotonic())
        publish(self, root)
        pipe.send(time.monotonic())

    OutputTransaction.publish = announced  # type: ignore[method-assign]
    pipe.send(time.monotonic())


class Trial:
    def __init__(self, storage: Disk | Proxy, seed: int) -> None:
        self.storage, self.counts = storage, Counter[str]()
        self._random, self._values = random.Random(seed), np.random.default_rng(seed)
        self._times: dict[str, list[float]] = {}  # of each command's announcements, unkilled

    def _rows(self) -> np.ndarray:
        return self._values.standard_normal((ROWS, WIDTH)) * 0.6 ** np.arange(WIDTH) + 5

    def _start(self, words: list[Any], prepare: Any = None) -> Command:
        return Command(words, prepare, **SETTINGS, **self.storage.environment())

    def _attempt(self, words: list[Any], kill: bool) -> bool:
        """Run a command, perhaps with a kill. True if that came before its end."""
        listening, telling = multiprocessing.Pipe(duplex=False)
        with listening:
            with telling:
                job = self._start(words, partial(_announce, telling))
            heard, times = [], self._times.get(words[0])
            with suppress(EOFError):
                if kill and times:
                    # Half of the kills are aimed at a publishing, which is short but delicate.
                    aimed = self._random.randrange(1, len(times), 2) * self._random.randrange(2)
                    heard = [listening.recv() for _ in range(aimed + 1)]
                    span = times[aimed + 1 if aimed else -1] - times[aimed]
                    time.sleep(self._random.uniform(0, span))
                    job.process.kill()
                while True:
                    heard.append(listening.recv())
        outcome = job.wait()
        self.storage.settle()
        assert outcome.code in (0, -signal.SIGKILL), outcome.stderr
        if outcome.code == 0 and len(heard) >= len(times or heard):
            self._times[words[0]] = heard
        return outcome.code != 0

    def _read(self, outputs: list[str]) -> list[Arrays]:
        return [readable(self.storage.download(output)) for output in outputs]

    def _survive(self, words: list[Any], outputs: list[str], old: list[Arrays]) -> list[Arrays]:
        """Kill a command up to three times in a row, let it finish, and judge each state seen."""
        states, has_ended = [], False
        for _ in range(self._random.randint(1, 3)):
            if self.counts["kills"] == self._kills:
                break
            if not self._attempt(words, kill=True):
                has_ended = words[0] == "rollback"  # which alone does more when it is repeated
                break
            self.counts.update(["kills", f"kills of {words[0]}"])
            states.append(self._read(outputs))
            for output, before, found in zip(outputs, old, states[-1], strict=True):
                if before and "" not in found:
                    outcome = self._start(["info", output]).wait()
                    assert outcome.code == 0, f"a result was lost: {outcome.stderr}"
                    self.counts["brought back by info"] += 1
            if has_ended := self._has_rolled_back(words, old[0]):
                break
        if not has_ended:
            self._attempt(words, kill=False)
        new = self._read(outputs)
        for state in states:
            ages = list(map(age, state, old, new))
            assert ages[0] != "new" or ages[-1] == "new", "the model came before its scores"
            self.counts[f"found {ages[0]}"] += 1
        keys = self.storage.keys(outputs[0].rpartition("/")[0])
        litter = [key for key in keys if "/." in f"/{key}"]
        assert not litter, litter
        return new

    def _has_rolled_back(self, words: list[Any], old: Arrays) -> bool:
        """Whether a rollback was killed only as it exited. Run again, it would undo more."""
        if words[0] != "rollback":
            return False
        folder, _, name = words[1].rpartition("/")
        if any(key.endswith(f".{name}.rollback") for key in self.storage.keys(folder)):
            return False
        if np.array_equal(self._read([words[1]])[0][""], old[""]):
            return False
        # A refused call takes over the lock that the dead job may have left.
        assert self._start(["rollback", words[1], "--updates", NIGHTS]).wait().code == 2
        return True

    def _rollbacks(self) -> Iterator[None]:
        while True:
            folder, nights = self.storage.bucket(), [self._rows() for _ in range(NIGHTS)]
            model = f"{folder}/model.zarr"
            update = ["update", f"{folder}/days/*.zarr", model, "-k", K]
            for night, rows in enumerate(nights):
                self.storage.upload(f"{folder}/days/{night}.zarr", zarr_files(rows, CHUNK_ROWS))
                assert self._start(update).wait().code == 0
            left = NIGHTS
            while left > 1:
                count = self._random.randint(1, min(2, left - 1))
                words, left = ["rollback", model, "--updates", count], left - count
                [found] = self._survive(words, [model], self._read([model]))
                check_against_svd(found, np.concatenate(nights[:left]), None)
                yield
            assert self._start(update).wait().code == 3, "the rows are not held"
            assert self._start([*update, "--accept"]).wait().code == 0
            check_against_svd(self._read([model])[0], np.concatenate(nights), None)

    def _runs(self) -> Iterator[None]:
        while True:
            folder, found = self.storage.bucket(), [Arrays()]
            for number in range(NIGHTS):
                rows, output = self._rows(), f"{folder}/out.zarr"
                data = self.storage.upload(f"{folder}/{number}.zarr", zarr_files(rows, CHUNK_ROWS))
                words = ["run", data, output, "-k", K, *["--overwrite"] * bool(number)]
                found = self._survive(words, [output], found)
                check_against_svd(found[0], rows, rows)
                yield

    def _updates(self) -> Iterator[None]:
        while True:
            folder, found, rows = self.storage.bucket(), [Arrays(), Arrays()], np.empty((0, WIDTH))
            data, model, scores = (f"{folder}/{name}.zarr" for name in ("data", "model", "scores"))
            stored: dict[str, bytes] = {}
            for _ in range(NIGHTS):
                earlier, rows = rows, np.concatenate([rows, self._rows()])
                files = zarr_files(rows, CHUNK_ROWS)
                self.storage.upload(data, dict(files.items() - stored.items()))
                words, stored = ["update", data, model, "-k", K, "--scores", scores], files
                found = self._survive(words, [model, scores], found)
                check_against_svd(found[0], rows, None)
                check_against_svd(found[1], earlier if len(earlier) else rows, rows[-ROWS:])
                yield

    def run(self, kills: int) -> Counter[str]:
        self._kills = kills
        for rounds in itertools.cycle([self._runs(), self._updates(), self._rollbacks()]):
            if self.counts["kills"] == kills:
                break
            next(rounds)
            print(f"{self.counts['kills']} of {kills} kills survived", file=sys.stderr)
        return self.counts


def kill_test(storage: str, kills: int, seed: int) -> Counter[str]:
    if storage == "s3":
        with loopback_s3() as s3:
            return Trial(s3, seed).run(kills)
    with tempfile.TemporaryDirectory() as folder:
        return Trial(Disk(os.path.realpath(folder)), seed).run(kills)


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill bigpca at random moments.")
    parser.add_argument("--kills", type=int, default=200, help="on each kind of storage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", choices=["disk", "s3"], help="default: both")
    options = parser.parse_args()
    for storage in [options.storage] if options.storage else ["disk", "s3"]:
        began, counts = time.monotonic(), kill_test(storage, options.kills, options.seed)
        listed = ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))
        print(f"{storage}: passed in {time.monotonic() - began:.0f} s. {listed}", flush=True)


if __name__ == "__main__":
    main()
