"""A job's progress, saved now and then so that the same command can take it up again.

Values are frozen dataclasses of bigpca's own, tuples and arrays. They are stored as JSON and raw
bytes, not pickled: loading a checkpoint runs no code that it names.
"""

import dataclasses
import importlib
import json
import os
import time
import uuid
import weakref
import zlib
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np

from bigpca.filesystem import Location

INTERVAL_SECONDS = 5.0
COST_RATIO = 10  # a checkpoint that took t seconds is followed by this many t of work, at least
QUICK_SECONDS = 0.5
QUICK_BYTES_PER_SECOND = 100e6
OWN_FILE_BYTES = 1 << 18  # larger arrays are written once, however many checkpoints hold them

Files = dict[int, tuple[weakref.ref[np.ndarray], dict[str, Any]]]  # by the id of their array


class Checkpoint:
    def __init__(self, folder: Location, resumed: bool) -> None:
        self._folder = folder
        self._interval = float(os.environ.get("BIGPCA_CHECKPOINT_SECONDS", INTERVAL_SECONDS))
        self._due = time.monotonic() + self._interval
        self._files: Files = {}
        self.entries: dict[str, Any] = self._load() if resumed else {}
        self.is_saved = bool(self.entries)

    def save_if_due(self) -> None:
        began = time.monotonic()
        if began >= self._due:
            self._write(*self._encoded())
            now = time.monotonic()
            self._due = now + max(self._interval, COST_RATIO * (now - began) * bool(self._interval))

    def save_if_quick(self) -> None:
        """For an interrupted job, which has to stop soon."""
        manifest, inline, fresh = self._encoded()
        size = sum(values.nbytes for values in (*inline, *fresh.values()))
        if self.entries and size < QUICK_SECONDS * QUICK_BYTES_PER_SECOND:
            self._write(manifest, inline, fresh)

    def _encoded(self) -> tuple[Any, list[np.ndarray], dict[str, np.ndarray]]:
        inline: list[np.ndarray] = []
        fresh: dict[str, np.ndarray] = {}
        files: Files = {}
        self._next_files = files
        offset = 0

        def place(values: np.ndarray) -> dict[str, Any]:
            nonlocal offset
            known = files.get(id(values)) or self._files.get(id(values))
            if known and known[0]() is values:
                files[id(values)] = known
                return known[1]
            data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
            entry = {"dtype": values.dtype.str, "shape": values.shape, "size": data.nbytes}
            entry["crc"] = google_crc32c.value(data)
            if data.nbytes < OWN_FILE_BYTES:
                entry["offset"], offset = offset, offset + data.nbytes
                inline.append(data)
            else:
                entry["file"] = name = uuid.uuid4().hex
                fresh[name], files[id(values)] = data, (weakref.ref(values), entry)
            return entry

        return _encode(dict(self.entries), place), inline, fresh

    def _write(
        self, manifest: Any, inline: list[np.ndarray], fresh: Mapping[str, np.ndarray]
    ) -> None:
        folder = self._folder
        folder.each(lambda name: (folder / name).write(fresh[name].data), fresh)
        header = zlib.compress(json.dumps(manifest).encode(), 1)
        (folder / "state").write(
            len(header).to_bytes(8, "little"), header, *(a.data for a in inline)
        )
        before, self._files, self.is_saved = self._files, self._next_files, True
        kept = {entry["file"] for _, entry in self._files.values()}
        for name in {entry["file"] for _, entry in before.values()} - kept:
            (folder / name).delete()

    def _load(self) -> dict[str, Any]:
        state = memoryview((self._folder / "state").read() or b"")
        end = 8 + int.from_bytes(state[:8], "little")

        def fetch(entry: dict[str, Any]) -> np.ndarray:
            if "file" in entry:
                data: Any = (self._folder / entry["file"]).read() or b""
            else:
                data = bytes(state[end + entry["offset"] :][: entry["size"]])
            if google_crc32c.value(data) != entry["crc"]:
                raise ValueError("damaged")
            values = np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])
            if "file" in entry:
                self._files[id(values)] = (weakref.ref(values), entry)
            return values

        try:
            return _decode(json.loads(zlib.decompress(state[8:end])), fetch)
        except (ValueError, zlib.error):  # absent or damaged: the job starts again
            return {}


def _encode(value: Any, place: Any) -> Any:
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype):
        return {"dtype": value.str}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"texts": [str(item) for item in value.ravel()], "shape": value.shape}
        return {"array": place(value)}
    if hasattr(value, "indptr"):
        parts = (value.data, value.indices, value.indptr)
        return {"csr": _encode(parts, place), "shape": value.shape}
    if isinstance(value, Mapping):
        return {"items": {name: _encode(item, place) for name, item in value.items()}}
    if type(value) in (tuple, list):
        return {type(value).__name__: [_encode(item, place) for item in value]}
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    record = [type(value).__module__, type(value).__name__]
    return {"record": record, "fields": [_encode(getattr(value, name), place) for name in names]}


def _decode(value: Any, fetch: Any) -> Any:
    match value:
        case {"array": entry}:
            return fetch(entry)
        case {"dtype": name}:
            return np.dtype(name)
        case {"texts": texts, "shape": shape}:
            return np.array(texts, object).reshape(shape)
        case {"csr": parts, "shape": shape}:
            from scipy.sparse import csr_array

            return csr_array(_decode(parts, fetch), shape=tuple(shape), copy=True)
        case {"items": items}:
            return {name: _decode(item, fetch) for name, item in items.items()}
        case {"tuple": items}:
            return tuple(_decode(item, fetch) for item in items)
        case {"list": items}:
            return [_decode(item, fetch) for item in items]
        case {"record": [module, name], "fields": fields}:
            return _record_type(module, name)(*(_decode(item, fetch) for item in fields))
    return value


def _record_type(module: str, name: str) -> Any:
    ours = module.startswith("bigpca.") and "__" not in module
    kind = getattr(importlib.import_module(module), name, None) if ours else None
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        raise ValueError(f"{module}.{name} is not a record")
    return kind
