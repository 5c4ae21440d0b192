"""A job's progress, saved now and then so that the same command can take it up again."""

import json
import os
import time
import uuid
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict, cast

import google_crc32c
import numpy as np

from bigpca.engine.journal import Journal
from bigpca.filesystem import Location
from bigpca.results.records import decode, encode
from bigpca.types import Json

INTERVAL_SECONDS = 5.0
COST_RATIO = 10  # a checkpoint that took t seconds is followed by this many t of work, at least
QUICK_BYTES = 50e6  # take about half a second to write
OWN_FILE_BYTES = 1 << 18  # larger arrays are written once, however many checkpoints hold them
LENGTH_BYTES = 8  # the file `state` is the manifest's length, the manifest, and the small arrays


class ArrayEntry(TypedDict):
    """Where an array's bytes are: in a file of its own, or at an offset after the manifest."""

    dtype: str
    shape: tuple[int, ...]
    order: str
    size: int
    crc: int
    file: NotRequired[str]
    offset: NotRequired[int]


OwnFiles = dict[int, tuple[weakref.ref[np.ndarray], ArrayEntry]]  # by the id of their array


@dataclass
class _Draft:
    """A checkpoint as it is to be written."""

    on_disk: OwnFiles  # from the checkpoint before
    manifest: Json = None
    own_files: OwnFiles = field(default_factory=dict)
    new_files: dict[str, np.ndarray] = field(default_factory=dict)
    small_arrays: list[np.ndarray] = field(default_factory=list)
    small_bytes: int = 0

    def place(self, values: np.ndarray) -> Json:
        known = self.own_files.get(id(values)) or self.on_disk.get(id(values))
        if known and known[0]() is values:
            self.own_files[id(values)] = known
            return cast(Json, known[1])
        # BLAS rounds differently in the other order, and a resumed job is to give the same bits.
        is_by_columns = values.flags.f_contiguous and not values.flags.c_contiguous
        data = values.ravel("F" if is_by_columns else "C").view(np.uint8)
        entry = ArrayEntry(
            dtype=values.dtype.str,
            shape=values.shape,
            order="F" if is_by_columns else "C",
            size=data.nbytes,
            crc=google_crc32c.value(data),
        )
        if data.nbytes < OWN_FILE_BYTES:
            entry["offset"] = self.small_bytes
            self.small_arrays.append(data)
            self.small_bytes += data.nbytes
        else:
            entry["file"] = uuid.uuid4().hex
            self.new_files[entry["file"]] = data
            self.own_files[id(values)] = (weakref.ref(values), entry)
        return cast(Json, entry)

    @property
    def new_bytes(self) -> int:
        return self.small_bytes + sum(data.nbytes for data in self.new_files.values())


class Checkpoint(Journal):
    def __init__(
        self, folder: Location, resume: bool, sync_outputs: Callable[[], None] = lambda: None
    ) -> None:
        """`sync_outputs` puts on the disk what the entries claim to be written."""
        super().__init__()
        self._sync_outputs = sync_outputs
        self._folder = folder
        self._interval = float(os.environ.get("BIGPCA_CHECKPOINT_SECONDS", INTERVAL_SECONDS))
        self._due = time.monotonic() + self._interval
        self._own_files: OwnFiles = {}
        if resume:
            self._entries = self._load()
        self.is_saved = bool(self._entries)

    def save_if_due(self) -> None:
        began = time.monotonic()
        if began < self._due:
            return
        self._write(self._draft())
        if self._interval:  # with an interval of 0, every chance is taken
            now = time.monotonic()
            self._due = now + max(self._interval, COST_RATIO * (now - began))

    def save_if_quick(self) -> None:
        """For an interrupted job, which has to stop soon."""
        draft = self._draft()
        if self._entries and draft.new_bytes < QUICK_BYTES:
            self._write(draft)

    def _draft(self) -> _Draft:
        draft = _Draft(on_disk=self._own_files)
        draft.manifest = encode(dict(self._entries), draft.place)
        return draft

    def _write(self, draft: _Draft) -> None:
        self._sync_outputs()
        folder = self._folder
        folder.each(lambda name: (folder / name).write(draft.new_files[name].data), draft.new_files)
        manifest = zlib.compress(json.dumps(draft.manifest).encode(), 1)
        length = len(manifest).to_bytes(LENGTH_BYTES, "little")
        (folder / "state").write(length, manifest, *(data.data for data in draft.small_arrays))
        self._own_files, self.is_saved = draft.own_files, True
        for name in _file_names(draft.on_disk) - _file_names(draft.own_files):
            (folder / name).delete()

    def _load(self) -> dict[str, object]:
        state = memoryview((self._folder / "state").read() or b"")
        manifest_end = LENGTH_BYTES + int.from_bytes(state[:LENGTH_BYTES], "little")

        def fetch(document: object) -> np.ndarray:
            entry = cast(ArrayEntry, document)
            if "file" in entry:
                data = (self._folder / entry["file"]).read() or b""
            else:
                data = bytes(state[manifest_end + entry["offset"] :][: entry["size"]])
            if google_crc32c.value(data) != entry["crc"]:
                raise ValueError("damaged")
            flat = np.frombuffer(data, entry["dtype"])
            values = flat.reshape(entry["shape"], order="F" if entry["order"] == "F" else "C")
            if "file" in entry:
                self._own_files[id(values)] = (weakref.ref(values), entry)
            return values

        try:
            manifest = json.loads(zlib.decompress(state[LENGTH_BYTES:manifest_end]))
            return cast(dict[str, object], decode(manifest, fetch))
        except (ValueError, zlib.error):  # absent or damaged: the job starts again
            return {}


def _file_names(files: OwnFiles) -> set[str]:
    return {entry["file"] for _, entry in files.values()}
