"""Open h5py datasets, groups and files, read as they are from their paths."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace

import h5py

from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.hdf5_variables import hdf5_catalogue, hdf5_variable
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.containers.netcdf_and_hdf5 import is_anndata, open_h5ad
from bigpca.readers.damage import reading
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.source import Selection, Source


def h5py_sources(node: object, selection: Selection) -> Sequence[Source]:
    if not isinstance(node, h5py.Dataset | h5py.Group):
        return [matrix_source(node, selection.sample_dims)]  # a view, as `astype` gives
    if not node.id.valid:
        raise InputError("the input's HDF5 file is closed. Open it again, or give its path.")
    location = _reopenable(node.file) if node.name else None
    with reading("the input"):
        if isinstance(node, h5py.Dataset):
            catalogue, name = _catalogue_around(location, node, selection)
            selection = replace(selection, variable=(name,))
        elif is_anndata(node):
            if location is None or node.name != "/":
                raise InputError("the input holds AnnData. Pass anndata.io.read_elem of it.")
            return open_h5ad(location, selection)
        else:
            catalogue = hdf5_catalogue(location, node, selection.variable)
        return [labelled_source(catalogue, selection, location=None)]


def h5netcdf_sources(node: object, selection: Selection) -> Sequence[Source]:
    # These attributes are private. But h5netcdf's public slicing neither unpacks nor masks.
    inner = node._h5ds if hasattr(node, "_h5ds") else getattr(node, "_h5group", node)
    return h5py_sources(inner, selection)


def _reopenable(file: h5py.File) -> Location | None:
    """The file's place on disk, if other threads and processes would find the same there."""
    if file.driver != "sec2" or file.mode != "r" or file.swmr_mode:
        return None
    if not os.path.isfile(file.filename):
        return None
    is_same = os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(file.filename))
    return locate(file.filename) if is_same else None


def _catalogue_around(
    location: Location | None, dataset: h5py.Dataset, selection: Selection
) -> tuple[Catalogue, str]:
    """The dataset with its coordinates, and its name among them. A plain array has neither."""
    refuse_member_names("the input", *selection.variable)
    if dataset.shape is None:
        raise InputError(f"{dataset.name} holds no values.")
    variable = hdf5_variable(Hdf5Grid(location, dataset), dataset)
    names_others = selection.index or selection.sample_weights
    if not dataset.name or not (variable.dims or names_others):
        return Catalogue("the input", {"": variable}), ""
    path = posixpath.relpath(dataset.name, "/")
    return hdf5_catalogue(location, dataset.file, [path]), path
