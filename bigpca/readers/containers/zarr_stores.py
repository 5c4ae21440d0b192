"""Looking into a zarr store, and picking the reader that suits what it holds."""

import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import zarr
from zarr.errors import NodeNotFoundError
from zarr.storage import LocalStore

from bigpca.errors import BigpcaError, InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.anndata.files import anndata_source
from bigpca.readers.cf.zarr_variables import has_cf_metadata, labelled_zarr_source
from bigpca.readers.damage import reading
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.bfloat16 import register_bfloat16
from bigpca.readers.zarr.open_stores import location_of, open_group, reopened
from bigpca.readers.zarr.plain import plain_source
from bigpca.readers.zarr.rectilinear import stand_in
from bigpca.readers.zarr.store import can_list_members, is_zip, open_node, zarr_store

UNLISTED = (
    "\nA web server's folders cannot be listed, so a URL without a data file's suffix is taken for "
    "zarr. Download a Delta table or a folder of files, or give its bucket's URL, such as s3://."
)
# Each version of zarr has its own error for these, on opening them or on being asked for `chunks`.
UNEVEN_CHUNKS = re.compile("rectilinear|regular ?chunk", re.IGNORECASE)


def open_zarr(location: Location, selection: Selection) -> Sequence[Source]:
    if is_zip(location) and not location.is_remote and not zipfile.is_zipfile(str(location)):
        raise InputError(f"{location} is not a zip file, or is truncated. Copy it again.")
    with _reading_metadata(location), zarr_store(location) as store:
        try:
            return [_source_of(location, open_node(location, store), selection)]
        except (ValueError, TypeError, NotImplementedError) as error:
            array = stand_in(location, store) if UNEVEN_CHUNKS.search(str(error)) else None
            if array is None:
                raise
        return [_source_of(location, array, selection)]


@contextmanager
def _reading_metadata(location: Location) -> Iterator[None]:
    register_bfloat16()
    try:
        # zarr warns about stray files, and about codecs outside the standard.
        with location.guarded(), warnings.catch_warnings(action="ignore"):
            yield
    except BigpcaError:  # some of which are of the kinds below too
        raise
    except (NodeNotFoundError, FileNotFoundError) as error:
        what = "is not a zarr array or group" if location.exists() else "does not exist"
        raise NotFoundError(f"{location} {what}.{'' if location.can_list else UNLISTED}") from error
    except (ValueError, TypeError, KeyError, NotImplementedError, zipfile.BadZipFile) as error:
        if UNEVEN_CHUNKS.search(str(error)):
            raise InputError(
                f"{location} has rectilinear chunks, of several lengths, which bigpca reads only "
                "from an array's own path.\nGive that path, or copy it to chunks of one shape."
            ) from error
        raise InputError(f"cannot read the zarr metadata of {location}: {error}") from error


def _source_of(location: Location, node: zarr.Array | zarr.Group, selection: Selection) -> Source:
    if isinstance(node, zarr.Group):
        if node.attrs.get("encoding-type") == "anndata":
            with reading(location), location.guarded():
                return anndata_source(location, node, selection)
        if not selection.variable and not can_list_members(location, node):
            raise InputError(f"{location} is a group that cannot be listed. Give --variable.")
    if has_cf_metadata(node, selection):
        return labelled_zarr_source(location, node, selection)
    return plain_source(location, node, selection)


def zarr_object_sources(node: zarr.Array | zarr.Group, selection: Selection) -> Sequence[Source]:
    """An open array or group, on any store. It is read as it is now, and as from its path."""
    if isinstance(node.store, LocalStore):
        return open_zarr(locate(node.store.root) / node.path, selection)
    location = location_of(node)
    with _reading_metadata(location):
        node = reopened(node)
        if isinstance(node, zarr.Array) and has_cf_metadata(node, selection):
            refuse_member_names(location, *selection.variable)
            parent = _parent_of(node, location)
            if parent is not None:  # which holds the array's coordinates
                node, selection = parent, replace(selection, variable=(node.basename,))
        source = _source_of(location, node, selection)
    source.location = None  # no later job could open it
    return [source]


def _parent_of(array: zarr.Array, location: Location) -> zarr.Group | None:
    if not array.path:
        return None
    try:
        return open_group(array.store, posixpath.dirname(array.path), location.can_list)
    except (NodeNotFoundError, FileNotFoundError):
        return None
