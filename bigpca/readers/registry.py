"""Which reader takes which input. Readers are imported on use: most need an extra."""

import importlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.source import Selection, Source

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".xz")
ZARR_METADATA = {"zarr.json", ".zarray", ".zgroup"}

# Each reader takes a location or an object, and a Selection, and returns a sequence of sources.
ZARR = "zarr.store:open_zarr"
BY_SUFFIX = {
    (".zarr", ".zip"): ZARR,
    (".npy",): "arrays.npy_files:open_npy",
    (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".hdf", ".he5"): "cf.files:open_file",
    (".h5ad",): "anndata.files:open_anndata",
    (".parquet", ".pq", ".parq"): "tables.parquet_files:open_parquet",
    (".csv", ".tsv", ".txt", ".tab"): "tables.csv_files:open_csv",
}
BY_PACKAGE = {
    "zarr": "zarr.store:zarr_object_sources",
    "xarray": "cf.xarray_objects:xarray_sources",
    "anndata": "anndata.objects:anndata_sources",
    "pandas": "tables.frames:pandas_sources",
    "dask.dataframe": "tables.frames:dask_frame_sources",
    "dask.array": "arrays.deferred:dask_sources",
}


def _read_with(reader: str, data: Any, selection: Selection) -> list[Source]:
    module, function = reader.split(":")
    opener = getattr(importlib.import_module(f"bigpca.readers.{module}"), function)
    return list(opener(data, selection))


def _reader_by_name(name: str) -> str | None:
    stem, suffix = os.path.splitext(name.lower())
    if suffix in COMPRESSION_SUFFIXES:
        suffix = os.path.splitext(stem)[1]
    return next((reader for suffixes, reader in BY_SUFFIX.items() if suffix in suffixes), None)


def _open_location(location: Location, selection: Selection) -> list[Source]:
    reader = _reader_by_name(location.name)
    if not location.can_list or (reader == ZARR and location.is_remote):
        return _read_with(reader or ZARR, location, selection)
    names = location.children()
    if ZARR_METADATA & set(names):
        return _read_with(ZARR, location, selection)
    if names:  # a folder of files; writers leave markers such as _SUCCESS among them
        inside = [location / name for name in names if name[0] not in "._"]
        members = [item for item in inside if _reader_by_name(item.name) or item.children()]
        formats = {_reader_by_name(member.name) for member in members} - {None}
        if len(formats) > 1:
            raise InputError(f"{location} holds files of several formats. Choose with a glob.")
        if reader == ZARR or not members:
            raise InputError(f"{location} holds no zarr metadata and no files that bigpca reads.")
        return [source for member in members for source in _open_location(member, selection)]
    if not location.exists():
        raise NotFoundError(f"{location} does not exist.")
    if reader is None or location.stat() is None:
        known = ", ".join(suffixes[0] for suffixes in BY_SUFFIX)
        raise InputError(f"{location} is empty or not in a format that bigpca reads: {known}.")
    return _read_with(reader, location, selection)


def open_sources(data: Any, selection: Selection) -> Sequence[Source]:
    """The sources, in row order, of a path, URL or glob, a list of those, or an object."""
    if isinstance(data, str | os.PathLike):
        if not os.fspath(data):  # it would stand for the working directory
            raise InputError("the input's path is empty. Give a path, URL or glob.")
        location = locate(data, selection.storage_options)
        matches = location.glob() if location.is_pattern() else [location]
        if not matches:
            raise NotFoundError(f"nothing matches {location}.")
        return [source for match in matches for source in _open_location(match, selection)]
    if is_path_list(data):
        sources = [source for path in data for source in open_sources(path, selection)]
        for name, count in Counter(str(source.location) for source in sources).most_common(1):
            if count > 1:
                raise InputError(f"the paths name {name} {count} times. List each file once.")
        return sources
    reader = reader_for_object(data)
    return (
        _read_with(reader, data, selection)
        if reader
        else [matrix_source(data, selection.sample_dims)]
    )


def is_path_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(
        isinstance(item, str | os.PathLike) for item in data or [None]
    )


def reader_for_object(data: Any) -> str | None:
    """By the package that defines its class, so that none has to be imported to find out."""
    modules = [f"{kind.__module__}." for kind in type(data).__mro__]
    return next(
        (r for package, r in BY_PACKAGE.items() for m in modules if m.startswith(f"{package}.")),
        None,
    )
