"""Where a job keeps its journal and its scratch files."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bigpca.engine.journal import Journal, Key, Stage
from bigpca.errors import InputError
from bigpca.filesystem import LocalLocation, Location, locate
from bigpca.filesystem.temporary import (
    is_open_to_all,
    lies_in_memory,
    private_folder,
    temporary_folder,
)
from bigpca.options import Options

MARKER = "begun"  # a file in a job's folder; workers look for it, to be sure of shared storage
SCRATCH_ATTEMPT = Key[str](Stage.JOB, "scratch")  # the marker that the journal's progress goes with


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """By default, that of a job that has no output and cannot resume."""

    journal: Journal = field(default_factory=Journal)
    folder: Location | None = None  # the job's own, beside its output
    output_id: str = ""  # the same for all jobs on one output
    job_id: str = "job"  # the same for all attempts at one job


def _folder_of_output(workspace: Workspace, options: Options) -> Location:
    """The same for all jobs on one output, and private where other users can write."""
    root = locate(options.scratch or temporary_folder(), options.storage_option)
    name = f"bigpca-{workspace.output_id or uuid.uuid4().hex}"
    if not isinstance(root, LocalLocation) or (options.scratch and not is_open_to_all(root.path)):
        return root / name
    if workspace.folder and not options.scratch and options.memory and lies_in_memory(root.path):
        raise InputError(
            f"this job needs scratch space, and files in {root} would take memory beyond the "
            "budget.\nName a folder on a disk, or a bucket, with --scratch."
        )
    return private_folder(root.path, f"{name}-")


@contextmanager
def scratch_elsewhere(workspace: Workspace, options: Options) -> Iterator[Location]:
    """Scratch space in `--scratch` or the temporary folder. It outlives a job that can resume."""
    parent = _folder_of_output(workspace, options)
    folder, journal = parent / workspace.job_id, workspace.journal
    marker = folder / MARKER
    attempt = (marker.read() or b"").decode()
    if not attempt:
        for name in parent.children():  # what other jobs on this output left
            (parent / name).delete()
        attempt = uuid.uuid4().hex
        marker.write(attempt.encode())
    if journal.get(SCRATCH_ATTEMPT) not in (None, attempt):
        journal.clear()  # the progress stood on files that are gone
    journal[SCRATCH_ATTEMPT] = attempt
    can_resume = False
    try:
        yield folder
    except BaseException as error:
        can_resume = journal.is_saved and not isinstance(error, InputError)
        raise
    finally:
        if not can_resume:
            marker.delete()
            parent.delete()
