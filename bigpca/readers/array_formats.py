"""The formats that hold arrays."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from bigpca.errors import require
from bigpca.filesystem import Location
from bigpca.readers.arrays.deferred import dask_sources
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.arrays.npy_files import open_npy
from bigpca.readers.format import FileFormat, Format, ObjectFormat
from bigpca.readers.rasters.names import TIFF_MAGIC, is_envi_data
from bigpca.readers.source import Selection, Source

if TYPE_CHECKING:
    import dask.array
    import netCDF4
    import zarr

    from bigpca.readers.cf.xarray_lists import Labelled

# Most readers are imported on use, since their libraries are slow to load or optional.


def _zarr(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.zarr_stores import open_zarr

    return open_zarr(location, selection)


def _netcdf_or_hdf5(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.netcdf_and_hdf5 import open_netcdf_or_hdf5

    return open_netcdf_or_hdf5(location, selection)


def _h5ad(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.netcdf_and_hdf5 import open_h5ad

    return open_h5ad(location, selection)


def _safetensors(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.safetensors_files import open_safetensors

    return open_safetensors(location, selection)


def _rasters(locations: Sequence[Location], selection: Selection) -> Sequence[Source]:
    require("rasterio", "rasters")
    from bigpca.readers.rasters.inputs import open_rasters

    return open_rasters(locations, selection)


def _raster(location: Location, selection: Selection) -> Sequence[Source]:
    return _rasters([location], selection)


def _rasterio_list(datasets: Sequence[object], selection: Selection) -> Sequence[Source]:
    from bigpca.readers.rasters.inputs import rasterio_sources

    return rasterio_sources(datasets, selection)


def _rasterio_object(dataset: object, selection: Selection) -> Sequence[Source]:
    return _rasterio_list([dataset], selection)


def _h5py_object(node: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.h5py_objects import h5py_sources

    return h5py_sources(node, selection)


def _h5netcdf_object(node: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.h5py_objects import h5netcdf_sources

    return h5netcdf_sources(node, selection)


def _netcdf4_object(
    data: "netCDF4.Dataset | netCDF4.Variable", selection: Selection
) -> Sequence[Source]:
    from bigpca.readers.cf.netcdf4_objects import netcdf4_sources

    return netcdf4_sources(data, selection)


def _dask_array(array: "dask.array.Array", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cf.lazy_arrays import absence_behind

    return dask_sources(array, selection, partial(absence_behind, array))


def _tensor(tensor: object, selection: Selection) -> Sequence[Source]:
    return [matrix_source(tensor, selection.sample_dims)]


def _zarr_object(node: "zarr.Array | zarr.Group", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.containers.zarr_stores import zarr_object_sources

    return zarr_object_sources(node, selection)


def _xarray_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cf.xarray_objects import xarray_sources

    return xarray_sources(data, selection)


def _xarray_list(items: "Sequence[Labelled]", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cf.xarray_lists import xarray_list_sources

    return xarray_list_sources(items, selection)


def _anndata_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.anndata.objects import anndata_sources

    return anndata_sources(data, selection)


ZARR = FileFormat((".zarr", ".zip"), _zarr)  # also known by its metadata, whatever its name

ARRAY_FORMATS: list[Format] = [
    ZARR,
    FileFormat((".npy",), open_npy, magic=b"\x93NUMPY"),
    FileFormat(
        (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".hdf", ".he5"),
        _netcdf_or_hdf5,
        magic=(b"\x89HDF", b"CDF\x01", b"CDF\x02"),
    ),
    FileFormat((".h5ad",), _h5ad),
    FileFormat((".safetensors",), _safetensors),
    FileFormat(
        (".tif", ".tiff", ".hdr", ".bsq", ".bil", ".bip"),
        _raster,
        magic=TIFF_MAGIC,
        recognises=is_envi_data,
        open_together=_rasters,
    ),
    ObjectFormat("rasterio", _rasterio_object, _rasterio_list),
    ObjectFormat("zarr", _zarr_object),
    ObjectFormat("h5py", _h5py_object),
    ObjectFormat("h5netcdf", _h5netcdf_object),
    ObjectFormat("netCDF4", _netcdf4_object),
    ObjectFormat("torch", _tensor),
    ObjectFormat("xarray", _xarray_object, _xarray_list),
    ObjectFormat("anndata", _anndata_object),
    ObjectFormat("dask.array", _dask_array),
]
