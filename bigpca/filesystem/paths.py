"""Which kind of storage a path or URL names."""

import os
from collections.abc import Mapping

from bigpca.filesystem.local import LocalLocation
from bigpca.filesystem.location import Location
from bigpca.types import PathLike


def locate(path: PathLike, options: Mapping[str, str] | None = None) -> Location:
    """The location that a user's path or URL names. `options` configure an object store."""
    text = os.fspath(path).removeprefix("file://")
    if "://" not in text:
        return LocalLocation(os.path.abspath(os.path.expanduser(text)))
    # Imported here, since local jobs need not load obstore.
    from bigpca.filesystem.clients import WEB_SCHEMES
    from bigpca.filesystem.remote import RemoteLocation
    from bigpca.filesystem.web import WebLocation

    if text.lower().startswith(WEB_SCHEMES):
        return WebLocation.of(text)
    return RemoteLocation.parse(text, options or {})
