"""Outputs that appear whole or not at all.

Beside OUTPUT, a hidden work folder holds the lock, the staged result, checkpoints and scratch
space. Writing `commit` there is the moment of decision: before it the old result stands, and after
it any bigpca call can finish publishing.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from bigpca.errors import AccuracyError, BusyError, InputError, OutputExistsError
from bigpca.storage import Location
from bigpca.store.arrays import to_json
from bigpca.store.checkpoint import Checkpoint
from bigpca.store.layout import MARK
from bigpca.store.locks import acquire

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


def finish_publishing(location: Location) -> bool:
    """Complete what a dead job committed. True if there was such a commit."""
    if not location.can_list or (beside(location, "bigpca") / "commit").stat() is None:
        return False
    with Destination(location):
        return True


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
        if location.name.lower().endswith(".zip"):
            raise InputError(f"cannot write {location}: a result is a folder, not a zip file.")
        self._work = beside(location, "bigpca")
        self.existing: dict[str, Any] | None = None
        self.job = self._work / "job"  # of this job's own, once it has begun
        self.resumed = False
        self._leftovers: list[str] = []
        self._committed = False

    @property
    def stage(self) -> Location:
        return self.job / "stage"

    def __enter__(self) -> Self:
        if self.location.stat() is not None:
            raise OutputExistsError(f"{self.location} is a file, which bigpca will not replace.")
        self._lock = acquire(self._work / "lock", self.location)
        try:
            self._leftovers = [name for name in self._work.children() if name != "lock"]
            if "commit" in self._leftovers:
                self._publish(json.loads((self._work / "commit").read() or b""))
            self.existing = root_metadata(self.location)
            self._refuse_foreign(_members(self.existing))
        except BaseException:
            self._lock.release()
            raise
        return self

    def _refuse_foreign(self, members: Iterable[str]) -> None:
        foreign = sorted(set(self.location.children()) - set(members) - DESKTOP_FILES)
        if foreign:
            what = "holds files that are not bigpca's" if members else "is not a bigpca result"
            raise OutputExistsError(
                f"{self.location} exists and {what} ({', '.join(foreign[:4])}).\n"
                "bigpca never replaces those. Move them, or choose another output."
            )

    def begin(self, key: str) -> Checkpoint:
        """Start the job with this key, or take up what it left. Other jobs' leftovers go."""
        self.job = self._work / key
        self.resumed = key in self._leftovers and (self.job / "begun").stat() is not None
        self._sweep(keep=key if self.resumed else None)
        if not self.resumed:
            (self.job / "begun").write(b"")  # workers look for it, to be sure of shared storage
        self._leftovers = [key]
        self.checkpoint = Checkpoint(self.job / "checkpoint", self.resumed)
        return self.checkpoint

    def _sweep(self, keep: str | None = None) -> None:
        for name in self._leftovers:
            if name != keep:
                (self._work / name / "begun").delete()  # first: a half-removed job cannot resume
                (self._work / name).delete()
        self._leftovers = [name for name in self._leftovers if name == keep]

    def publish(self, root: Mapping[str, Any]) -> None:
        """Replace the destination by the staged result, whose root document is given."""
        self._refuse_foreign(_members(self.existing))
        if not self.location.is_remote:
            (self.stage / ROOT).write(to_json(root))
            if self.existing:  # a power cut must not lose both results
                _flush(self.stage)
        members = sorted(_members(root) | _members(self.existing))
        commit = {"job": self.job.name, "members": members, "root": root}
        self._lock.confirm()
        self._committed = True
        (self._work / "commit").write(to_json(commit))
        self._publish(commit)
        self._committed, self.existing = False, dict(root)

    def _publish(self, commit: Mapping[str, Any]) -> None:
        """Every step can be repeated, from any point at which it was killed."""
        job = self._work / commit["job"]
        if self.location.is_remote:
            self._copy_objects(job / "stage", commit)
        elif (job / "stage").exists():
            if self.location.exists():
                self._refuse_foreign(commit["members"])
                (job / "replaced").delete()
                os.rename(str(self.location), str(job / "replaced"))
            os.rename(str(job / "stage"), str(self.location))
        (job / "begun").delete()
        (self._work / "commit").delete()
        self._leftovers = [name for name in self._leftovers if name != "commit"]
        self._sweep()

    def _copy_objects(self, stage: Any, commit: Mapping[str, Any]) -> None:
        target: Any = self.location
        staged, present = target.each(lambda folder: folder.walk(), [stage, target])
        old = [key for key in present if key.partition("/")[0] in commit["members"]]
        if old:  # an array whose metadata is gone cannot be read half replaced
            target.delete_keys([ROOT])
            target.delete_keys(key for key in old if key.endswith(ROOT))
            target.delete_keys(key for key in old if key not in staged)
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
