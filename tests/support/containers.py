"""One cube of values, put into every container that can hold it.

A writer takes a `Cube` and a path without a suffix. It returns what bigpca is given, and the rows
(time, lat × lon) as the format's own library reads them back.
"""

from dataclasses import dataclass, replace

import anndata
import dask.array as da
import dask.dataframe as dd
import deltalake
import h5py
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import safetensors.numpy
import scipy.sparse
import xarray as xr
import zarr

DIMS = ("time", "lat", "lon")
LATITUDES, LONGITUDES = np.array([-30.0, 0, 45]), np.array([0.0, 90, 180, 270])
SCALE, OFFSET = 0.25, 280.0  # exact in binary, so that every container holds the same numbers
CHUNK_ROWS = 5
ENCODINGS = ("nan", "fill value", "default fill", "valid range", "packed")


@dataclass(frozen=True)
class Cube:
    values: np.ndarray  # (time, lat, lon), NaN where missing
    first_day: int = 0
    encoding: str = "nan"  # for containers that follow CF
    dims: tuple = DIMS  # as stored, by containers that name their axes
    shuffle: int | None = None  # seeds the order of cells, in containers that label them
    unwritten: int = 0  # of the last rows

    @property
    def rows(self):
        return self.values.reshape(len(self.values), -1)

    def _order(self, length):
        if self.shuffle is None:
            return np.arange(length)
        return np.random.default_rng(self.shuffle).permutation(length)

    def labelled(self):
        days = self.first_day + np.arange(len(self.values))
        coords = {
            "time": ("time", days, {"units": "days since 2020-01-01"}),
            "lat": ("lat", LATITUDES, {"units": "degrees_north"}),
            "lon": ("lon", LONGITUDES, {"units": "degrees_east"}),
        }
        array = xr.DataArray(self.values, coords, DIMS, name="t", attrs={"units": "K"})
        return array.isel(lat=self._order(3), lon=self._order(4)).transpose(*self.dims)

    def frame(self):
        frame = pd.DataFrame(self.rows).add_prefix("cell")
        return frame.iloc[:, self._order(12)]

    def encoded(self):
        """The labelled values as they are stored, with the attributes that say how."""
        array = self.labelled()
        if self.encoding == "packed":
            attrs = {"scale_factor": SCALE, "add_offset": OFFSET, "_FillValue": np.int16(-32768)}
            stored = ((array - OFFSET) / SCALE).fillna(-32768).astype("i2")
        elif self.encoding == "fill value":
            attrs, stored = {"_FillValue": -999.0}, array.fillna(-999)
        elif self.encoding == "valid range":
            attrs, stored = {"valid_range": [0.0, 1000.0]}, array.fillna(-1)
        elif self.encoding == "default fill":
            attrs, stored = {}, array.fillna(netCDF4.default_fillvals["f8"])
        else:
            attrs, stored = {"_FillValue": np.nan}, array
        return stored.assign_attrs(units="K", **attrs)

    def written(self, dims):
        """The index of what the writer got to."""
        stop = len(self.values) - self.unwritten
        return tuple(slice(stop if dim == "time" else None) for dim in dims)

    def chunks(self, dims):
        sizes = {"time": min(CHUNK_ROWS, len(self.values)), "lat": 2, "lon": 4}
        return tuple(sizes[dim] for dim in dims)


def in_order(table):
    return table[[f"cell{number}" for number in range(12)]].to_numpy(float)


def from_labelled(array):
    return array.transpose(*DIMS).sortby(["lat", "lon"]).to_numpy().reshape(-1, 12)


# Labelled arrays


def netcdf(cube, path, kind="NETCDF4"):
    stored, path = cube.encoded(), f"{path}.nc"
    attrs = dict(stored.attrs)
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for dim in stored.dims:
            file.createDimension(dim, stored.sizes[dim])
            file.createVariable(dim, "f8", dim)[:] = stored[dim].values
            file[dim].setncatts(stored[dim].attrs)
        variable = file.createVariable(
            "t",
            stored.dtype,
            stored.dims,
            fill_value=attrs.pop("_FillValue", None),
            chunksizes=cube.chunks(stored.dims) if kind == "NETCDF4" else None,
        )
        variable.setncatts(attrs)
        variable.set_auto_maskandscale(False)
        variable[cube.written(stored.dims)] = stored.values[cube.written(stored.dims)]
    with netCDF4.Dataset(path) as file:
        return path, from_labelled(stored.copy(data=np.ma.filled(file["t"][...], np.nan)))


def netcdf3(cube, path):
    return netcdf(cube, path, "NETCDF3_64BIT_OFFSET")


def opened_netcdf(**options):
    def write(cube, path):
        path, rows = netcdf(cube, path)
        with xr.open_dataset(path, **options) as dataset:
            return dataset.t if "chunks" in options else dataset.t.load(), rows

    return write


def _declared(cube):
    """Only NetCDF has a default fill."""
    return replace(cube, encoding="fill value") if cube.encoding == "default fill" else cube


def labelled_zarr(cube, path, store=None):
    stored = _declared(cube).encoded()
    store = store or f"{path}.zarr"
    encoding = {"t": {"chunks": cube.chunks(stored.dims)}}
    stored.to_dataset().to_zarr(store, encoding=encoding, consolidated=False)
    return store, cube.rows


def labelled_zarr_object(cube, path):
    store, rows = labelled_zarr(cube, path, zarr.storage.MemoryStore())
    return zarr.open_group(store, mode="r"), rows


def data_array(cube, path):
    return cube.labelled(), cube.rows


def undecoded_data_array(cube, path):
    return _declared(cube).encoded(), cube.rows


# Arrays without labels


def plain_zarr(cube, path, store=None):
    store = store or f"{path}.zarr"
    shape, chunks = cube.values.shape, cube.chunks(DIMS)
    array = zarr.create_array(
        store, shape=shape, chunks=chunks, dtype="f8", config={"write_empty_chunks": True}
    )
    array[cube.written(DIMS)] = cube.values[cube.written(DIMS)]
    return store, cube.rows


def plain_zarr_object(cube, path):
    store, rows = plain_zarr(cube, path, zarr.storage.MemoryStore())
    return zarr.open_array(store, mode="r"), rows


def hdf5(cube, path):
    with h5py.File(f"{path}.h5", "w") as file:
        stored = file.create_dataset("t", cube.values.shape, "f8", chunks=cube.chunks(DIMS))
        stored[cube.written(DIMS)] = cube.values[cube.written(DIMS)]
    return f"{path}.h5", cube.rows


def npy(cube, path):
    np.save(f"{path}.npy", cube.values)
    return f"{path}.npy", cube.rows


def tensors(cube, path):
    safetensors.numpy.save_file({"t": cube.values}, f"{path}.safetensors")
    return f"{path}.safetensors", cube.rows


def masked(cube, path):
    return np.ma.array(np.nan_to_num(cube.values, nan=1e6), mask=np.isnan(cube.values)), cube.rows


def masked_dask(cube, path):
    return da.from_array(masked(cube, path)[0], cube.chunks(DIMS)), cube.rows


def sparse(cube, path):
    return scipy.sparse.csr_array(cube.rows), cube.rows


# Tables


def _arrow(cube):
    return pa.Table.from_pandas(cube.frame(), preserve_index=False)  # NaN becomes null


def csv(cube, path):
    cube.frame().assign(site="a").to_csv(f"{path}.csv", index=False)
    return f"{path}.csv", in_order(pd.read_csv(f"{path}.csv"))


def parquet(cube, path):
    pyarrow.parquet.write_table(_arrow(cube), f"{path}.parquet", row_group_size=7)
    return f"{path}.parquet", in_order(pyarrow.parquet.read_table(f"{path}.parquet").to_pandas())


def arrow_file(cube, path):
    pyarrow.feather.write_feather(_arrow(cube), f"{path}.arrow", chunksize=7)
    return f"{path}.arrow", in_order(pyarrow.feather.read_feather(f"{path}.arrow"))


def delta(cube, path):
    deltalake.write_deltalake(path, _arrow(replace(cube, values=cube.values[:3] + 50)))
    deltalake.write_deltalake(path, _arrow(cube), mode="overwrite")
    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(path))
    current = query.execute("select * from t").read_all()
    return str(path), in_order(pa.table(current).to_pandas())


def _cells(cube):
    frame = cube.frame()
    names = pd.DataFrame(index=pd.Index(frame.columns, dtype=object))
    barcodes = pd.DataFrame(index=pd.Index(map(str, frame.index + cube.first_day), dtype=object))
    return anndata.AnnData(scipy.sparse.csr_matrix(frame.to_numpy()), obs=barcodes, var=names)


def h5ad(cube, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        _cells(cube).write_h5ad(f"{path}.h5ad")
    return f"{path}.h5ad", in_order(anndata.read_h5ad(f"{path}.h5ad").to_df())


def _of_frame(convert):
    return lambda cube, path: (convert(cube), cube.rows)


FILES = {
    "NetCDF 4": netcdf,
    "NetCDF 3": netcdf3,
    "labelled zarr": labelled_zarr,
    "zarr": plain_zarr,
    "HDF5": hdf5,
    "npy": npy,
    "safetensors": tensors,
    "CSV": csv,
    "Parquet": parquet,
    "Arrow file": arrow_file,
    "Delta": delta,
    "h5ad": h5ad,
}
OBJECTS = {
    "DataArray": data_array,
    "undecoded DataArray": undecoded_data_array,
    "NetCDF in xarray": opened_netcdf(),
    "NetCDF in xarray, lazy": opened_netcdf(chunks={}),
    "NetCDF in xarray, undecoded": opened_netcdf(decode_cf=False),
    "labelled zarr object": labelled_zarr_object,
    "zarr object": plain_zarr_object,
    "masked": masked,
    "masked dask": masked_dask,
    "sparse": sparse,
    "pandas": _of_frame(Cube.frame),
    "dask frame": _of_frame(lambda cube: dd.from_pandas(cube.frame(), npartitions=2)),
    "Arrow table": _of_frame(_arrow),
    "polars": _of_frame(lambda cube: pl.from_arrow(_arrow(cube))),
    "AnnData": _of_frame(_cells),
}
CONTAINERS = FILES | OBJECTS
CAN_BE_UNWRITTEN = ("NetCDF 4", "zarr", "zarr object", "HDF5")
