"""Looking into a zarr store, and picking the reader that suits what it holds."""

import warnings
import zipfile
from collections.abc import Sequence

import zarr
from zarr.errors import NodeNotFoundError
from zarr.storage import LocalStore

from bigpca.errors import BigpcaError, InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.cf.zarr_variables import has_cf_metadata, labelled_zarr_source
from bigpca.readers.damage import reading
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.plain import plain_source
from bigpca.readers.zarr.store import can_list_members, is_zip, open_node, zarr_store


def open_zarr(location: Location, selection: Selection) -> Sequence[Source]:
    if is_zip(location) and not location.is_remote and not zipfile.is_zipfile(str(location)):
        raise InputError(f"{location} is not a zip file, or is truncated. Copy it again.")
    try:
        # zarr warns about stray files, and about codecs outside the standard.
        with (
            zarr_store(location) as store,
            location.guarded(),
            warnings.catch_warnings(action="ignore"),
        ):
            return [_source_of(location, open_node(location, store), selection)]
    except BigpcaError:  # some of which are of the kinds below too
        raise
    except (NodeNotFoundError, FileNotFoundError) as error:
        what = "is not a zarr array or group" if location.exists() else "does not exist"
        raise NotFoundError(f"{location} {what}.") from error
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the zarr metadata of {location}: {error}") from error


def _source_of(location: Location, node: zarr.Array | zarr.Group, selection: Selection) -> Source:
    if isinstance(node, zarr.Group):
        if node.attrs.get("encoding-type") == "anndata":
            from bigpca.readers.anndata.files import anndata_source  # which loads scipy.sparse

            with reading(location), location.guarded():
                return anndata_source(location, node, selection)
        if not selection.variable and not can_list_members(location, node):
            raise InputError(f"{location} is a group that cannot be listed. Give --variable.")
    if has_cf_metadata(node, selection):
        return labelled_zarr_source(location, node, selection)
    return plain_source(location, node, selection)


def zarr_object_sources(node: zarr.Array | zarr.Group, selection: Selection) -> Sequence[Source]:
    """An open array or group. On disk it is opened anew, since a handle keeps an old shape."""
    if isinstance(node.store, LocalStore):
        return open_zarr(locate(node.store.root) / node.path, selection)
    if isinstance(node, zarr.Group):
        raise InputError("give a group that is not on disk by its URL, or pass one of its arrays.")
    return [unlabelled_source(SlicedGrid(node, node.chunks), selection.sample_dims)]
