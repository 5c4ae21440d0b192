"""Putting a staged result in its place, in steps that can each be repeated after a kill."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict, cast

from bigpca.errors import OutputExistsError
from bigpca.filesystem import Location
from bigpca.filesystem.syncing import sync
from bigpca.results.arrays import to_json
from bigpca.results.format import METADATA, Root, nodes_of
from bigpca.results.locks import Lock

if TYPE_CHECKING:
    from bigpca.filesystem.remote import RemoteLocation

DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Commit(TypedDict):
    """All that another process needs in order to finish publishing."""

    job: str  # the name of its folder
    members: list[str]  # the top-level names of the old result and of the new
    root: Root


def members_of(root: Root | None) -> set[str]:
    """The names directly inside a result."""
    return {METADATA, *(name.partition("/")[0] for name in nodes_of(root))} if root else set()


def refuse_foreign_members(output: Location, keys: Iterable[str], members: Iterable[str]) -> None:
    """Refuse an output that holds anything but these members of bigpca's."""
    foreign = sorted({key.partition("/")[0] for key in keys} - {*members, *DESKTOP_FILES, ""})
    if foreign:
        what = "holds files that are not bigpca's" if members else "is not a bigpca result"
        raise OutputExistsError(
            f"{output} exists and {what} ({', '.join(foreign[:4])}).\n"
            "bigpca never replaces those. Move them, or choose another output."
        )


def refuse_foreign_files(output: Location, root: Root) -> None:
    """Files that were put deeper inside a result would be lost with it, too."""
    folders = {"", *nodes_of(root)}
    for key in output.walk():
        folder, _, file = key.rpartition("/")
        is_ours = folder in folders and re.fullmatch(r"zarr\.json|c(\.\d+)*|", file)
        if not is_ours and file not in DESKTOP_FILES:
            raise OutputExistsError(
                f"{output} holds a file that is not bigpca's ({key}).\n"
                "bigpca never replaces those. Move it, or choose another output."
            )


def is_stray(key: str, root: Root) -> bool:
    """Whether a killed writer left this staged file: a part of one, or of other chunk sizes."""
    name, _, file = key.rpartition("/")
    node = nodes_of(root).get(name, {})
    if "shape" not in node or not re.fullmatch(r"c(\.\d+)+", file):
        return file.endswith(".partial")
    chunks = node["chunk_grid"]["configuration"]["chunk_shape"]
    places = zip(map(int, file.split(".")[1:]), chunks, node["shape"], strict=True)
    return any(index * chunk >= size for index, chunk, size in places)


def rename_into_place(
    job: Location, output: Location, commit: Commit, present: Iterable[str]
) -> None:
    """On disk. `present` are the names that the output holds now."""
    if not (job / "stage").exists():  # it has been renamed already
        return
    if output.exists():
        refuse_foreign_members(output, present, commit["members"])
        (job / "replaced").delete()
        os.rename(str(output), str(job / "replaced"))
    os.rename(str(job / "stage"), str(output))
    sync(output.parent, job)  # before the old result and the commit are removed


def restore_replaced(jobs: Iterable[Location], output: Location) -> None:
    """Undo the first of the two renames, if the commit that would finish them is unreadable."""
    for job in jobs:
        if not output.is_remote and (job / "replaced").exists() and not output.exists():
            os.rename(str(job / "replaced"), str(output))


def copy_into_place(
    stage: Location,
    output: Location,
    commit: Commit,
    staged: set[str],
    present: Iterable[str],
    lock: Lock,
) -> None:
    """On an object store, which cannot rename. Metadata goes first and comes last."""
    old = [key for key in present if key.partition("/")[0] in commit["members"]]
    if old:  # an array whose metadata is gone cannot be read half replaced
        delete = cast("RemoteLocation", output).delete_keys
        delete([METADATA])
        delete(key for key in old if key.endswith(METADATA))
        delete(key for key in old if key not in staged and not key.endswith(METADATA))
        # ADLS Gen2 keeps the folder of an array that the new result lacks.
        gone = set(commit["members"]) - members_of(commit["root"])
        output.each(lambda name: (output / name).delete(), gone)
    metadata = {key for key in staged if key.endswith(METADATA)}
    for keys in (staged - metadata, metadata):
        output.each(lambda key: (stage / key).copy_to(output / key), keys)
    lock.confirm()
    (output / METADATA).write(to_json(commit["root"]))
