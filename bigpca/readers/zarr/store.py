"""Opening a zarr store, zipped or not, and the nodes in it."""

import asyncio
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import zarr
from zarr.abc.store import Store
from zarr.errors import NodeNotFoundError, NodeTypeValidationError
from zarr.storage import ZipStore

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.decisions.which_rows import ZARR_METADATA_FILES


def is_zip(location: Location) -> bool:
    return location.name.lower().endswith(".zip")


@contextmanager
def zarr_store(location: Location) -> Iterator[Store]:
    """The read-only zarr store at a location."""
    if not is_zip(location):
        yield location.zarr_store()
    elif location.is_remote:
        raise InputError(f"{location} is zipped. Download it, or unzip it on the server.")
    else:
        with closing(_open_zip(location)) as store:
            yield store


def _open_zip(location: Location) -> ZipStore:
    # Only a coroutine opens one, and this thread may be running an event loop, as Jupyter's is.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, ZipStore.open(str(location), mode="r")).result()


def _root_path(location: Location) -> str:
    """Zipping a store's folder puts the store one level down."""
    if not is_zip(location):
        return ""
    with zipfile.ZipFile(str(location)) as archive:
        top_names = {name.partition("/")[0] for name in archive.namelist()} - {"__MACOSX"}
    if len(top_names) == 1 and top_names.isdisjoint(ZARR_METADATA_FILES):
        return top_names.pop()
    return ""


def open_node(location: Location, store: Store) -> zarr.Array | zarr.Group:
    """The array or group at the root of the store that was opened from `location`."""
    path = _root_path(location)
    try:
        return zarr.open_array(store, path=path, mode="r")
    except (NodeNotFoundError, NodeTypeValidationError, FileNotFoundError):
        # Consolidated metadata goes stale, so it is used only where nothing can be listed.
        use_consolidated = False if location.can_list else None
        return zarr.open_group(store, path=path, mode="r", use_consolidated=use_consolidated)


def can_list_members(location: Location, group: zarr.Group) -> bool:
    return location.can_list or group.metadata.consolidated_metadata is not None


def arrays_in(group: zarr.Group) -> dict[str, zarr.Array]:
    """Every array below a group, by its path, in the order of the alphabet."""
    members = sorted(group.members(max_depth=None))
    return {path: node for path, node in members if isinstance(node, zarr.Array)}


def dimension_names(array: zarr.Array) -> tuple[str, ...] | None:
    """None unless every axis has a name. In format 2, xarray keeps them in an attribute."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if isinstance(names, list | tuple) and names and all(names):
        return tuple(map(str, names))
    return None
