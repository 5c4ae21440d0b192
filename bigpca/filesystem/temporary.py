"""This machine's temporary folder, which other users share and which may lie in memory."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from bigpca.filesystem.local import LocalLocation

LARGE_FILES_FOLDER = "/var/tmp"  # on a disk even where /tmp is not, says systemd's file-hierarchy
MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
MOUNT_TABLE = Path("/proc/self/mountinfo")


def temporary_folder() -> str:
    """The usual one, unless that lies in memory without the user's having chosen it."""
    usual = tempfile.gettempdir()
    if "TMPDIR" in os.environ or not lies_in_memory(usual):
        return usual
    is_better = os.access(LARGE_FILES_FOLDER, os.W_OK) and not lies_in_memory(LARGE_FILES_FOLDER)
    return LARGE_FILES_FOLDER if is_better else usual


def nearest_existing(folder: str) -> Path:
    """The folder, or the first above it that exists."""
    return next(path for path in (Path(folder), *Path(folder).parents) if os.path.exists(path))


def lies_in_memory(folder: str) -> bool:
    """Whether files there would take RAM. Only Linux tells."""
    with suppress(OSError):
        mounts = MOUNT_TABLE.read_text(errors="replace").splitlines()
        device = nearest_existing(folder).stat().st_dev
        for mount in mounts:  # ID PARENT MAJOR:MINOR ... - TYPE ...
            if mount.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return mount.partition(" - ")[2].startswith(MEMORY_FILE_SYSTEMS)
    return False


def is_open_to_all(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.stat(folder).st_mode & stat.S_IWOTH)


def private_folder(root: str, prefix: str) -> LocalLocation:
    """The folder that an earlier call with this prefix made, or a new one with a random ending.

    Only this user can enter it. What others have put there under such a name is passed over.
    """
    for path in sorted(Path(root).glob(f"{prefix}*")):
        with suppress(FileNotFoundError):
            if _is_private(path.lstat()):
                return LocalLocation(str(path))
    return LocalLocation(tempfile.mkdtemp(prefix=prefix, dir=root))


def _is_private(status: os.stat_result) -> bool:
    if not stat.S_ISDIR(status.st_mode):
        return False
    if os.name != "posix":  # Windows gives each user a temporary folder of their own
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
