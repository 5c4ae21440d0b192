"""Outputs that appear whole or not at all.

Beside OUTPUT, a hidden work folder holds the lock, and a folder for the job with its staged result,
checkpoint and, if it is local, scratch space. Writing `commit` there is the moment of decision:
before it the old result stands, and after it any bigpca call can finish publishing. A power cut may
lose any write that was not synced, so each step is synced before the next one relies on it.
"""

import json
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from types import TracebackType
from typing import Self

from bigpca.engine.journal import Journal
from bigpca.engine.workspace import MARKER, Workspace
from bigpca.errors import AccuracyError, BusyError, InputError, OutputExistsError, ScratchError
from bigpca.filesystem import Location
from bigpca.filesystem.syncing import TreeSyncer, sync
from bigpca.options import Options
from bigpca.pca.identity import digest
from bigpca.results import publishing
from bigpca.results.arrays import to_json
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.format import MARK, METADATA, Root
from bigpca.results.locks import acquire
from bigpca.results.publishing import Commit, members_of, refuse_foreign_members
from bigpca.version import __version__

FILE_SUFFIXES = (".csv", ".parquet", ".npz", ".npy", ".nc", ".h5ad")


def read_root(location: Location) -> Root | None:
    """The root document, if this is a bigpca result."""
    with suppress(ValueError, TypeError, KeyError):
        root = json.loads((location / METADATA).read() or b"")
        return root if MARK in root["attributes"] else None
    return None


def published_root(location: Location) -> Root | None:
    """The root document of a result, once anything that a dead job committed is published."""
    root = read_root(location)
    try:
        if location.can_list and (beside(location, "bigpca") / "commit").stat():
            with OutputTransaction(location) as transaction:
                return transaction.existing
    except (BusyError, OSError):  # a live job is publishing, or this reader may not write
        if root is None:
            raise
    return root


def beside(location: Location, suffix: str) -> Location:
    """A hidden file or folder that belongs to an output."""
    location = location.resolved()
    return location.parent / f".{location.name}.{suffix}"


def _check_output_path(location: Location) -> None:
    resolved = location.resolved()
    if not location.can_list:
        raise InputError(f"cannot write to {location}: http(s) is for inputs only.")
    if not resolved.name or (not location.is_remote and os.path.ismount(str(resolved))):
        raise InputError(f"{location} is the top of a disk or bucket. Name a folder inside it.")
    if location.name.lower().endswith(FILE_SUFFIXES):
        raise InputError(
            f"cannot write {location}: a result is a zarr folder. Name it NAME.zarr, and then "
            "get .parquet, .csv or .npz from it with bigpca export."
        )
    if location.name.lower().endswith(".zip"):
        raise InputError(f"cannot write {location}: a result is a folder, not a zip file.")


class OutputTransaction:
    """A context that holds an output's lock. Call `begin`, write to `stage`, and `publish`."""

    def __init__(self, location: Location) -> None:
        _check_output_path(location)
        self.location = location.resolved()
        self.existing: Root | None = None  # the result that is there now
        self.key = ""  # the same for the same command on unchanged input
        self.attempt = ""  # the same for as long as what the job has staged survives
        self._work = beside(location, "bigpca")
        self._job = self._work / "job"  # named by `begin`
        self._leftovers: list[str] = []  # the names in the work folder, other than the lock
        self._is_committed = False
        self._syncer = TreeSyncer()

    @property
    def stage(self) -> Location:
        return self._job / "stage"

    def __enter__(self) -> Self:
        self._lock = acquire(self._work / "lock", self.location)
        try:
            names = self._look()
            if "commit" in self._leftovers:
                self._settle_dead_commit()
                names = self._look()
            refuse_foreign_members(self.location, names, members_of(self.existing))
        except BaseException:
            self._lock.release()
            raise
        return self

    def _settle_dead_commit(self) -> None:
        try:
            commit: Commit = json.loads((self._work / "commit").read() or b"")
        except ValueError:  # torn by a power cut, so nothing was decided
            jobs = [self._work / name for name in self._leftovers]
            publishing.restore_replaced(jobs, self.location)
            for job in jobs:
                (job / MARKER).delete()  # what it staged may be torn too
            (self._work / "commit").delete()
        else:
            self._apply(commit, *self._listings(self._work / commit["job"] / "stage"))

    def _look(self) -> list[str]:
        """Note the result and the leftovers. Returns the names in the output."""
        here, names = self.location, list[str]()

        def refuse_file() -> None:
            if here.stat() is not None:
                raise OutputExistsError(f"{here} is a file, which bigpca will not replace.")

        def list_output() -> None:
            names.extend(here.children())

        def read_existing() -> None:
            self.existing = read_root(here)

        def list_leftovers() -> None:
            self._leftovers = [name for name in self._work.children() if name != "lock"]

        # Together, they cost an object store one round trip.
        here.each(lambda ask: ask(), [refuse_file, list_output, read_existing, list_leftovers])
        return names

    def _listings(self, stage: Location) -> list[set[str]]:
        """The staged files, and what they are to replace."""
        here = self.location
        return here.each(
            lambda ask: set(ask()), [stage.walk, here.walk if here.is_remote else here.children]
        )

    def begin(self, key: str | None, options: Options) -> Workspace:
        """Start the job with this key, or take up what it left. Other jobs' leftovers go.

        The key is None for data that cannot be recognised again, whose job cannot resume.
        """
        self.key = key or uuid.uuid4().hex
        is_resumed = self._open_job_folder(digest(self.key, __version__, str(options.scratch)))
        self._checkpoint = Checkpoint(self._job / "checkpoint", is_resumed, self._syncer.sync)
        return Workspace(
            journal=self._checkpoint if key else Journal(),
            folder=self._job,
            output_id=digest(str(self.location)),
            job_id=self.key,
        )

    def begin_beside(self, main: "OutputTransaction") -> None:
        """Start a job's second output, whose progress the main one's checkpoint records."""
        self._syncer = main._syncer
        self._open_job_folder(main._job.name)
        self.key, self._checkpoint = main.key, main._checkpoint

    def _open_job_folder(self, name: str) -> bool:
        """Returns whether an earlier attempt has left it."""
        if self.existing:
            publishing.refuse_foreign_files(self.location, self.existing)
        self._job = self._work / name
        self._syncer.watch(self.stage)
        earlier = (self._job / MARKER).read() if name in self._leftovers else None
        self._sweep(keep=name if earlier else None)
        self.attempt = earlier.decode(errors="replace") if earlier else uuid.uuid4().hex
        self._leftovers = [name]
        if not earlier:
            (self._job / MARKER).write(self.attempt.encode())
        return bool(earlier)

    def _sweep(self, keep: str | None = None) -> None:
        for name in self._leftovers:
            if name != keep:
                (self._work / name / MARKER).delete()  # first: a half-removed job cannot resume
                (self._work / name).delete()
        self._leftovers = [name for name in self._leftovers if name == keep]

    def publish(self, root: Root) -> None:
        """Replace the output by the staged result, whose root document is given."""
        stage = self.stage
        staged, present = self._listings(stage)
        refuse_foreign_members(self.location, present, members_of(self.existing))
        strays = {key for key in staged if publishing.is_stray(key, root)}
        stage.each(lambda key: (stage / key).delete(), strays)
        if not self.location.is_remote:
            (stage / METADATA).write(to_json(root))
        self._syncer.sync()
        sync(self._job, self._work)
        members = sorted(members_of(root) | members_of(self.existing))
        commit = Commit(job=self._job.name, members=members, root=root)
        self._lock.confirm()
        self._is_committed = True
        (self._work / "commit").write(to_json(commit))
        sync(self._work / "commit", self._work, self.location.parent)
        self._apply(commit, staged - strays, present)
        self._is_committed, self.existing = False, root

    def _apply(self, commit: Commit, staged: set[str], present: Iterable[str]) -> None:
        job, output = self._work / commit["job"], self.location
        if output.is_remote:
            publishing.copy_into_place(job / "stage", output, commit, staged, present, self._lock)
        else:
            publishing.rename_into_place(job, output, commit, present)
        (job / MARKER).delete()
        (self._work / "commit").delete()
        job.delete()
        self._leftovers = [name for name in self._leftovers if name not in ("commit", job.name)]
        self._sweep()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._sweep()
            elif self._job.name in self._leftovers and not self._is_committed:
                self._after_failure(error)
        finally:
            self._lock.release()

    def _after_failure(self, error: BaseException) -> None:
        """Keep the job's folder only if the same command could take it up."""
        with suppress(OSError, BusyError):
            self._lock.confirm()
            if isinstance(error, KeyboardInterrupt):
                self._checkpoint.save_if_quick()
            would_fail_again = isinstance(error, InputError | AccuracyError | ScratchError)
            if would_fail_again or not self._checkpoint.is_saved:
                self._sweep()
