"""Bytes at a path or URL, behind one interface."""

from bigpca.filesystem.local import LocalLocation
from bigpca.filesystem.location import ByteBuffer, Entry, Location
from bigpca.filesystem.paths import locate

__all__ = ["ByteBuffer", "Entry", "LocalLocation", "Location", "locate"]
