"""Scratch space that does not lie beside the output, and so needs tidying of its own."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.engine.scanner import Scanner
from bigpca.errors import InputError
from bigpca.filesystem import Location


@contextmanager
def scratch_folder(folder: Location, scanner: Scanner) -> Iterator[Location]:
    """`folder`, whose parent is this job's too. It outlives a job that can resume."""
    marker = folder / "begun"
    attempt = marker.read()
    if not attempt:
        folder.parent.delete()
        marker.write(attempt := uuid.uuid4().hex.encode())
    if scanner.once("scratch", attempt.decode) != attempt.decode():
        scanner.forget("")  # the progress stood on files that are gone
        scanner.once("scratch", attempt.decode)
    scanner.shared.append(marker)
    is_needed = False
    try:
        yield folder
    except BaseException as error:
        is_needed = scanner.journal.is_saved and not isinstance(error, InputError)
        raise
    finally:
        if not is_needed:
            marker.delete()
            folder.parent.delete()
