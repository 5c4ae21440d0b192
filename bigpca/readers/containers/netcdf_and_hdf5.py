"""Looking into a NetCDF or HDF5 file, whose suffix says little, and picking its reader."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.anndata.files import anndata_source
from bigpca.readers.cell_ranger.h5_files import h5_source, matrix_groups
from bigpca.readers.cf.hdf5_variables import hdf5_catalogue
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.cf.netcdf3 import netcdf3_catalogue
from bigpca.readers.damage import reading
from bigpca.readers.hdf5.grid import hdf5_file
from bigpca.readers.source import Selection, Source

if TYPE_CHECKING:
    import h5py

UNSUPPORTED_BY_MAGIC = {b"CDF\x05": "CDF-5", b"\x0e\x03\x13\x01": "HDF4"}


def open_netcdf_or_hdf5(location: Location, selection: Selection) -> Sequence[Source]:
    with reading(location), location.open() as file:
        magic = file.read(4)
    if magic in UNSUPPORTED_BY_MAGIC:
        kind = UNSUPPORTED_BY_MAGIC[magic]
        raise InputError(f'{location} is {kind}. Convert it with "nccopy -k nc4 OLD NEW".')
    if magic.startswith(b"CDF"):
        catalogue = netcdf3_catalogue(location)
    else:  # NetCDF 4 is HDF5
        with hdf5_file(location) as root:
            if is_anndata(root):
                return open_h5ad(location, selection)
            if matrix_groups(root):
                return [h5_source(location, root, selection)]
            catalogue = hdf5_catalogue(location, root, selection.variable)
    return [labelled_source(catalogue, selection, location)]


def is_anndata(root: "h5py.Group") -> bool:
    """Older files do not say so."""
    return root.attrs.get("encoding-type") == "anndata" or {"X", "obs", "var"} <= set(root)


def open_h5ad(location: Location, selection: Selection) -> Sequence[Source]:
    require("h5py", "sparse")  # to name the extra for single cells
    with hdf5_file(location) as root:
        return [anndata_source(location, root, selection)]
