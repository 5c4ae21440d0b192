"""The table of input formats, and opening any input by it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location
from bigpca.readers.arrays.deferred import dask_sources
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.arrays.npy_files import open_npy
from bigpca.readers.decisions import which_data
from bigpca.readers.source import Selection, Source
from bigpca.types import PathLike

if TYPE_CHECKING:
    import dask.dataframe
    import pandas
    import zarr

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".xz")


@dataclass(frozen=True)
class FileFormat:
    """Files or stores, known by their suffixes. Messages name the first."""

    suffixes: tuple[str, ...]
    open: Callable[[Location, Selection], Sequence[Source]]


@dataclass(frozen=True)
class ObjectFormat:
    """Objects, known by the package that defines their class, so that none has to be imported."""

    package: str
    open: Callable[..., Sequence[Source]]  # takes such an object, and a Selection


# These readers are imported on use, since their libraries are slow to load or optional.


def _zarr(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.zarr_stores import open_zarr

    return open_zarr(location, selection)


def _netcdf_or_hdf5(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.netcdf_and_hdf5 import open_netcdf_or_hdf5

    return open_netcdf_or_hdf5(location, selection)


def _h5ad(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.netcdf_and_hdf5 import open_h5ad

    return open_h5ad(location, selection)


def _parquet(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.parquet_files import open_parquet

    return open_parquet(location, selection)


def _csv(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.csv_files import open_csv

    return open_csv(location, selection)


def _zarr_object(node: "zarr.Array | zarr.Group", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.zarr_stores import zarr_object_sources

    return zarr_object_sources(node, selection)


def _xarray_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cf.xarray_objects import xarray_sources

    return xarray_sources(data, selection)


def _anndata_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.anndata.objects import anndata_sources

    return anndata_sources(data, selection)


def _pandas_frame(frame: "pandas.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.frames import pandas_sources

    return pandas_sources(frame, selection)


def _dask_frame(frame: "dask.dataframe.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.frames import dask_frame_sources

    return dask_frame_sources(frame, selection)


ZARR = FileFormat((".zarr", ".zip"), _zarr)  # also known by its metadata, whatever its name

# The first entry that fits is used. An object that none fits is taken for a matrix in memory.
FORMATS: list[FileFormat | ObjectFormat] = [
    ZARR,
    FileFormat((".npy",), open_npy),
    FileFormat((".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".hdf", ".he5"), _netcdf_or_hdf5),
    FileFormat((".h5ad",), _h5ad),
    FileFormat((".parquet", ".pq", ".parq"), _parquet),
    FileFormat((".csv", ".tsv", ".txt", ".tab"), _csv),
    ObjectFormat("zarr", _zarr_object),
    ObjectFormat("xarray", _xarray_object),
    ObjectFormat("anndata", _anndata_object),
    ObjectFormat("pandas", _pandas_frame),
    ObjectFormat("dask.dataframe", _dask_frame),
    ObjectFormat("dask.array", dask_sources),
]


def open_sources(data: object, selection: Selection) -> Sequence[Source]:
    """The sources, in row order, of a path, URL or glob, a list of those, or an object."""
    if isinstance(data, str | os.PathLike):
        locations = which_data.matching_locations(data, selection.storage_options)
        return _open_each(locations, selection)
    if is_path_list(data):
        sources = [source for path in data for source in open_sources(path, selection)]
        which_data.refuse_repeated_files(sources)
        return sources
    object_format = format_of_object(data)
    if object_format is None:
        return [matrix_source(data, selection.sample_dims)]
    return object_format.open(data, selection)


def is_path_list(data: object) -> TypeGuard[Sequence[PathLike]]:
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(item, str | os.PathLike) for item in data)


def format_of_object(data: object) -> ObjectFormat | None:
    """The format whose package defines this object's class, or one of its base classes."""
    modules = [f"{base.__module__}." for base in type(data).__mro__]
    for entry in FORMATS:
        if isinstance(entry, ObjectFormat):
            prefix = f"{entry.package}."
            if any(module.startswith(prefix) for module in modules):
                return entry
    return None


def _file_formats() -> list[FileFormat]:
    return [entry for entry in FORMATS if isinstance(entry, FileFormat)]


def _format_of_file(name: str) -> FileFormat | None:
    stem, suffix = os.path.splitext(name.lower())
    if suffix in COMPRESSION_SUFFIXES:
        suffix = os.path.splitext(stem)[1]
    return next((entry for entry in _file_formats() if suffix in entry.suffixes), None)


def _open_each(locations: Sequence[Location], selection: Selection) -> list[Source]:
    return [source for location in locations for source in _open_location(location, selection)]


def _open_location(location: Location, selection: Selection) -> Sequence[Source]:
    """The sources of a file, a zarr store, or a folder of those."""
    file_format = _format_of_file(location.name)
    # A web server cannot be listed, and an object store is slow to list a store's many chunks.
    if not location.can_list or (file_format is ZARR and location.is_remote):
        return (file_format or ZARR).open(location, selection)

    names = location.children()
    if not which_data.ZARR_METADATA_FILES.isdisjoint(names):
        return ZARR.open(location, selection)
    if names:
        members = which_data.folder_members(location, names, _format_of_file)
        if file_format is ZARR or not members:
            raise InputError(f"{location} holds no zarr metadata and no files that bigpca reads.")
        return _open_each(members, selection)

    if not location.exists():
        raise NotFoundError(f"{location} does not exist.")
    if file_format is None or location.stat() is None:
        known = ", ".join(entry.suffixes[0] for entry in _file_formats())
        raise InputError(f"{location} is empty or not in a format that bigpca reads: {known}.")
    return file_format.open(location, selection)
