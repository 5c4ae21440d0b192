"""Bytes at a path or URL, behind one interface."""

import os
from collections.abc import Mapping

from bigpca.filesystem.local import LocalLocation
from bigpca.filesystem.location import Entry, Location

__all__ = ["Entry", "LocalLocation", "Location", "locate"]


def locate(path: str | os.PathLike[str], options: Mapping[str, str] | None = None) -> Location:
    """The location that a user's path or URL names."""
    text = os.fspath(path).removeprefix("file://")
    if "://" not in text:
        return LocalLocation(os.path.abspath(os.path.expanduser(text)))
    from bigpca.filesystem.remote import RemoteLocation

    return RemoteLocation.parse(text, options or {})
