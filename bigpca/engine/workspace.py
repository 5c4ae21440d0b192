"""Where a job keeps its journal and its scratch files."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bigpca.engine.journal import Journal, Key, Stage
from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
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


@contextmanager
def scratch_elsewhere(workspace: Workspace, options: Options) -> Iterator[Location]:
    """Scratch space in `--scratch` or the temporary folder. It outlives a job that can resume."""
    root = locate(options.scratch or tempfile.gettempdir(), options.storage_option)
    parent = root / f"bigpca-{workspace.output_id or uuid.uuid4().hex}"
    folder, journal = parent / workspace.job_id, workspace.journal
    marker = folder / MARKER
    attempt = (marker.read() or b"").decode()
    if not attempt:
        parent.delete()  # what other jobs on this output left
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
