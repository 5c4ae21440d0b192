"""Rows of HDF5 and NetCDF files that were never written, or whose other files are gone."""

import io

import anndata
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from reference import assert_model
from scipy.sparse import csr_matrix
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

ROWS = 10 + np.random.default_rng(0).normal(size=(40, 5))


def absent_rows(data, **selection):
    [source] = open_sources(data, Selection(**selection))
    assert source.absence() == source.absence()
    return list(source.absence().rows)


def half_written(target, **settings):
    file = h5py.File(target, "w")
    file.create_dataset("x", ROWS.shape, "f8", chunks=(10, 2), **settings)[10:20] = ROWS[10:20]
    return file


def test_a_writer_that_stopped(tmp_path, out):
    half_written(path := tmp_path / "a.h5").close()
    with pytest.raises(InputError, match="no stored chunk for rows 0 to 9, 20 to 39"):
        bigpca.fit(path, out)
    bigpca.fit(path, out, n_components=3, absent_chunks="fill")
    with h5py.File(path) as file:
        assert_model(out, file["x"][:])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [None, (None, 40), (5, None), (None, None)])
def test_every_kind_of_chunk_index(maxshape, libver, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w", libver=libver) as file:
        x = file.create_dataset("x", (5, 40), "f8", chunks=(2, 10), maxshape=maxshape)
        x[:, 10:20] = ROWS[10:20].T
    assert absent_rows(path, sample_dims=(1,)) == [(0, 10), (20, 40)]


@pytest.mark.parametrize("where", ["read-only", "writable", "memory"])
def test_open_datasets(where, tmp_path):
    file = half_written(io.BytesIO() if where == "memory" else tmp_path / "a.h5")
    if where == "read-only":
        file.close()
        file = h5py.File(tmp_path / "a.h5")
    with file:
        check_sources(file["x"], file["x"][:])
        with pytest.raises(InputError, match="no stored chunk for rows 0 to 9, 20 to 39"):
            bigpca.PCA(2).fit(file["x"])


def test_a_contiguous_dataset_that_was_never_written(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", ROWS.shape, "f8")
    assert absent_rows(path) == [(0, 40)]


def test_a_netcdf_variable_that_lags_behind_its_times(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 5)
        file.createVariable("time", "f8", "time")[:] = np.arange(40)
        file.createVariable("v", "f8", ("time", "x"), chunksizes=(10, 5))[:25] = ROWS[:25]
    with netCDF4.Dataset(path) as file:
        check_sources(path, file["v"][:].filled(np.nan))
        assert absent_rows(path) == absent_rows(file["v"]) == [(25, 40)]
    for engine in ("netcdf4", "h5netcdf"):
        with xr.open_dataset(path, engine=engine) as data:
            assert absent_rows(data) == absent_rows(data.chunk()) == [(25, 40)]
            assert absent_rows(data.v[:25]) == []


def test_a_netcdf_file_that_is_open_for_writing(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("row", 40)
        file.createDimension("x", 5)
        file.createVariable("v", "f8", ("row", "x"))[:] = ROWS
        check_sources(file["v"], ROWS)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_an_h5ad_file_whose_writer_stopped(is_sparse, tmp_path, out):
    anndata.AnnData(csr_matrix(ROWS) if is_sparse else ROWS).write_h5ad(path := tmp_path / "a.h5ad")
    name, values = ("X/data", ROWS.ravel()) if is_sparse else ("X", ROWS)
    with h5py.File(path, "r+") as file:
        attrs, half = dict(file[name].attrs), values[: len(values) // 2]
        del file[name]
        file.create_dataset(name, values.shape, "f8", chunks=half.shape)[: len(half)] = half
        file[name].attrs.update(attrs)
    with pytest.raises(InputError, match="no stored chunk for rows 20 to 39"):
        bigpca.fit(path, out)


def write_part(path, values):
    with h5py.File(path, "w") as file:
        file["x"] = values


def virtual(folder, places):
    layout = h5py.VirtualLayout(ROWS.shape, "f8")
    for number, place in enumerate(places):
        write_part(folder / f"{number}.h5", ROWS[place])
        layout[place] = h5py.VirtualSource(f"{number}.h5", "x", ROWS[place].shape)
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return folder / "all.h5"


@pytest.mark.parametrize(
    ("places", "absent"),
    [
        ([np.s_[:20], np.s_[20:]], [(20, 40)]),
        ([np.s_[::2], np.s_[1::2]], [(row, row + 1) for row in range(1, 40, 2)]),
        ([np.s_[:, :2], np.s_[:, 2:]], [(0, 40)]),
        (list(range(40)), [(1, 2)]),
    ],
)
def test_a_virtual_dataset_that_lacks_a_source(places, absent, tmp_path):
    path = virtual(tmp_path, places)
    check_sources(path, ROWS)
    assert absent_rows(path) == []
    (tmp_path / "1.h5").unlink()
    assert absent_rows(path) == absent


def test_a_virtual_dataset_with_unmapped_and_unwritten_rows(tmp_path):
    path = virtual(tmp_path, [np.s_[:10], np.s_[15:35]])
    with h5py.File(tmp_path / "1.h5", "w") as file:
        file.create_dataset("x", (20, 5), "f8", chunks=(5, 5))[:5] = ROWS[15:20]
    assert absent_rows(path) == [(10, 15), (20, 40)]


@pytest.mark.parametrize("kind", ["virtual", "link"])
def test_update_sees_a_change_in_another_file(kind, tmp_path, model):
    path = virtual(tmp_path, [np.s_[:]])
    if kind == "link":
        with h5py.File(path, "w") as file:
            file["x"] = h5py.ExternalLink("0.h5", "x")
    bigpca.fit(path, model, n_components=3)
    write_part(tmp_path / "0.h5", 3 * ROWS)
    bigpca.update(path, model)
    assert_model(model, 3 * ROWS)


def test_a_broken_link_is_not_passed_over(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["data"] = h5py.ExternalLink("gone.h5", "x")
        file["other"] = ROWS
    with pytest.raises(InputError, match=r"'data' in .* is a link to x in gone\.h5"):
        open_sources(path, Selection())
    check_sources(path, ROWS, variable=("other",))


def test_values_in_a_raw_file_that_is_too_short(tmp_path):
    (raw := tmp_path / "a.raw").write_bytes(ROWS.tobytes())
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", ROWS.shape, "f8", external=[(raw, 0, h5py.h5f.UNLIMITED)])
    check_sources(path, ROWS)
    assert absent_rows(path) == []
    raw.write_bytes(ROWS[:20].tobytes())
    with pytest.raises(InputError, match=r"a\.raw, which ends before byte 1,600"):
        absent_rows(path)


def test_a_virtual_dataset_that_takes_only_the_written_part_of_a_source(tmp_path):
    half_written(tmp_path / "0.h5").close()
    for rows, absent in [(np.s_[10:20], []), (np.s_[10:30:2], [(5, 10)])]:
        layout = h5py.VirtualLayout((10, 5), "f8")
        layout[:] = h5py.VirtualSource("0.h5", "x", ROWS.shape)[rows]
        with h5py.File(path := tmp_path / "all.h5", "w") as file:
            file.create_virtual_dataset("x", layout)
        assert absent_rows(path) == absent


def test_a_virtual_dataset_that_grows_with_its_source(tmp_path):
    with h5py.File(tmp_path / "0.h5", "w") as file:
        file.create_dataset("x", data=ROWS, maxshape=(None, 5))
    layout = h5py.VirtualLayout((1, 5), "f8", maxshape=(None, 5))
    source = h5py.VirtualSource("0.h5", "x", (1, 5), maxshape=(None, 5))
    layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
    with h5py.File(path := tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    check_sources(path, ROWS)
    assert absent_rows(path) == []
