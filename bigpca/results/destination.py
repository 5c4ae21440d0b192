"""Outputs that appear whole or not at all.

Beside OUTPUT, a hidden work folder holds the lock, the staged result, checkpoints and scratch
space. Writing `commit` there is the moment of decision: before it the old result stands, and after
it any bigpca call can finish publishing.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from bigpca.errors import AccuracyError, BusyError, InputError, OutputExistsError
from bigpca.filesystem import Location
from bigpca.results.arrays import to_json
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.layout import MARK
from bigpca.results.locks import acquire

ROOT = "zarr.json"
DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def root_metadata(location: Location) -> dict[str, Any] | None:
    """The root document, if this is a bigpca result."""
    with suppress(ValueError, TypeError, KeyError):
        root = json.loads((location / ROOT).read() or b"")
        return root if MARK in root["attributes"] else None
    return None


def _members(root: Mapping[str, Any] | None) -> set[str]:
    nodes = (root or {}).get("consolidated_metadata", {}).get("metadata", ())
    return {name.partition("/")[0] for name in nodes} | ({ROOT} if root else set())


def beside(location: Location, suffix: str) -> Location:
    location = location.resolved()
    return location.parent / f".{location.name}.{suffix}"


def _together(storage: Location, *questions: Callable[[], Any]) -> list[Any]:
    """Independent requests, which then cost an object store one round trip."""
    return storage.each(lambda question: question(), questions)


def published_root(location: Location) -> dict[str, Any] | None:
    """The root document of a result, once anything that a dead job committed is published."""
    root = root_metadata(location)
    try:
        if location.can_list and (beside(location, "bigpca") / "commit").stat():
            with Destination(location) as destination:
                return destination.existing
    except (BusyError, OSError):  # a live job is publishing, or this reader may not write
        if root is None:
            raise
    return root


def _is_stray(key: str, root: Mapping[str, Any]) -> bool:
    """Whether a killed writer left this staged file: a part of one, or of other chunk sizes."""
    name, _, file = key.rpartition("/")
    node = root["consolidated_metadata"]["metadata"].get(name, {})
    if "shape" not in node or not re.fullmatch(r"c(\.\d+)+", file):
        return file.endswith(".partial")
    chunks = node["chunk_grid"]["configuration"]["chunk_shape"]
    places = zip(map(int, file.split(".")[1:]), chunks, node["shape"], strict=True)
    return any(index * chunk >= size for index, chunk, size in places)


class Destination:
    """A context that holds the lock. `existing` is the root document of the result there now."""

    def __init__(self, location: Location) -> None:
        self.location = location.resolved()
        if not location.can_list:
            raise InputError(f"cannot write to {location}: http(s) is for inputs only.")
        if not self.location.name or (
            not location.is_remote and os.path.ismount(str(self.location))
        ):
            raise InputError(f"{location} is the top of a disk or bucket. Name a folder inside it.")
        if location.name.lower().endswith((".csv", ".parquet", ".npz", ".npy", ".nc", ".h5ad")):
            raise InputError(
                f"cannot write {location}: a result is a zarr folder. Name it NAME.zarr, and then "
                "get .parquet, .csv or .npz from it with bigpca export."
            )
        if location.name.lower().endswith(".zip"):
            raise InputError(f"cannot write {location}: a result is a folder, not a zip file.")
        self._work = beside(location, "bigpca")
        self.existing: dict[str, Any] | None = None
        self.job = self._work / "job"  # of this job's own, once it has begun
        self.attempt = ""  # the same for as long as what the job has staged survives
        self._leftovers: list[str] = []
        self._committed = False

    @property
    def stage(self) -> Location:
        return self.job / "stage"

    def __enter__(self) -> Self:
        self._lock = acquire(self._work / "lock", self.location)
        try:
            names = self._look()
            if "commit" in self._leftovers:
                commit = json.loads((self._work / "commit").read() or b"")
                self._publish(commit, *self._listings(self._work / commit["job"] / "stage"))
                names = self._look()
            self._refuse_foreign(names, _members(self.existing))
        except BaseException:
            self._lock.release()
            raise
        return self

    def _look(self) -> list[str]:
        """Note the result and the leftovers. Returns the names in the destination."""
        here = self.location
        file, names, self.existing, work = _together(
            here, here.stat, here.children, lambda: root_metadata(here), self._work.children
        )
        if file is not None:
            raise OutputExistsError(f"{here} is a file, which bigpca will not replace.")
        self._leftovers = [name for name in work if name != "lock"]
        return names

    def _listings(self, stage: Location) -> list[Any]:
        """The staged files, and what they are to replace."""
        here = self.location
        return _together(here, stage.walk, here.walk if here.is_remote else here.children)

    def _refuse_foreign(self, keys: Iterable[str], members: Iterable[str]) -> None:
        foreign = sorted({key.partition("/")[0] for key in keys} - {*members, *DESKTOP_FILES, ""})
        if foreign:
            what = "holds files that are not bigpca's" if members else "is not a bigpca result"
            raise OutputExistsError(
                f"{self.location} exists and {what} ({', '.join(foreign[:4])}).\n"
                "bigpca never replaces those. Move them, or choose another output."
            )

    def _refuse_additions(self, root: Mapping[str, Any]) -> None:
        """Files that were put deeper inside a result would be lost with it, too."""
        folders = {"", *root.get("consolidated_metadata", {}).get("metadata", ())}
        for key in self.location.walk():
            folder, _, file = key.rpartition("/")
            ours = folder in folders and re.fullmatch(r"zarr\.json|c(\.\d+)*|", file)
            if not ours and file not in DESKTOP_FILES:
                raise OutputExistsError(
                    f"{self.location} holds a file that is not bigpca's ({key}).\n"
                    "bigpca never replaces those. Move it, or choose another output."
                )

    def begin(self, key: str) -> Checkpoint:
        """Start the job with this key, or take up what it left. Other jobs' leftovers go."""
        if self.existing:
            self._refuse_additions(self.existing)
        self.job = self._work / key
        begun = self.job / "begun"  # workers look for it, to be sure of shared storage
        earlier = begun.read() if key in self._leftovers else None
        self._sweep(keep=key if earlier else None)
        self.attempt = earlier.decode() if earlier else uuid.uuid4().hex
        self._leftovers = [key]
        self.checkpoint = Checkpoint(self.job / "checkpoint", bool(earlier))
        if not earlier:
            begun.write(self.attempt.encode())
        return self.checkpoint

    def _sweep(self, keep: str | None = None) -> None:
        for name in self._leftovers:
            if name != keep:
                (self._work / name / "begun").delete()  # first: a half-removed job cannot resume
                (self._work / name).delete()
        self._leftovers = [name for name in self._leftovers if name == keep]

    def publish(self, root: Mapping[str, Any]) -> None:
        """Replace the destination by the staged result, whose root document is given."""
        staged, present = self._listings(self.stage)
        self._refuse_foreign(present, _members(self.existing))
        strays = {key for key in staged if _is_stray(key, root)}
        self.stage.each(lambda key: (self.stage / key).delete(), strays)
        if not self.location.is_remote:
            (self.stage / ROOT).write(to_json(root))
            if self.existing:  # a power cut must not lose both results
                _flush(self.stage)
        members = sorted(_members(root) | _members(self.existing))
        commit = {"job": self.job.name, "members": members, "root": root}
        self._lock.confirm()
        self._committed = True
        (self._work / "commit").write(to_json(commit))
        self._publish(commit, staged.keys() - strays, present)
        self._committed, self.existing = False, dict(root)

    def _publish(
        self, commit: Mapping[str, Any], staged: Iterable[str], present: Iterable[str]
    ) -> None:
        """Every step can be repeated, from any point at which it was killed."""
        job = self._work / commit["job"]
        if self.location.is_remote:
            self._copy_objects(job / "stage", commit, set(staged), present)
        elif (job / "stage").exists():
            if self.location.exists():
                self._refuse_foreign(present, commit["members"])
                (job / "replaced").delete()
                os.rename(str(self.location), str(job / "replaced"))
            os.rename(str(job / "stage"), str(self.location))
        (job / "begun").delete()
        (self._work / "commit").delete()
        job.delete()
        self._leftovers = [name for name in self._leftovers if name not in ("commit", job.name)]
        self._sweep()

    def _copy_objects(
        self, stage: Any, commit: Mapping[str, Any], staged: set[str], present: Iterable[str]
    ) -> None:
        target: Any = self.location
        old = [key for key in present if key.partition("/")[0] in commit["members"]]
        if old:  # an array whose metadata is gone cannot be read half replaced
            target.delete_keys([ROOT])
            target.delete_keys(key for key in old if key.endswith(ROOT))
            target.delete_keys(key for key in old if key not in staged and not key.endswith(ROOT))
        for is_metadata in (False, True):
            keys = [key for key in staged if key.endswith(ROOT) == is_metadata]
            target.each(lambda key: (stage / key).copy_to(target / key), keys)
        self._lock.confirm()
        (target / ROOT).write(to_json(commit["root"]))

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._sweep()
            elif self.job.name in self._leftovers and not self._committed:
                self._after_failure(error)
        finally:
            self._lock.release()

    def _after_failure(self, error: BaseException) -> None:
        with suppress(OSError, BusyError):
            self._lock.confirm()
            if isinstance(error, KeyboardInterrupt):
                self.checkpoint.save_if_quick()
            hopeless = isinstance(error, InputError | AccuracyError)
            if hopeless or not self.checkpoint.is_saved:
                self._sweep()


def _flush(folder: Location) -> None:
    for key in folder.walk():
        with open(str(folder / key), "rb+") as file:
            os.fsync(file.fileno())
