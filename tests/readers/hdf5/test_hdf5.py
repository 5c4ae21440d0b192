"""Deflated HDF5 datasets, which bigpca decodes itself, read as h5py reads them."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from source_contract import check_sources, read

from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

CUBE = np.random.default_rng(0).integers(-100, 100, (50, 40, 90))


def inflates(source):
    return source.variables[0].grid._inflater is not None


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<i2", "i1"])
@pytest.mark.parametrize("chunks", [(7, 40, 90), (16, 17, 32), (50, 40, 3)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_deflated_chunks(dtype, chunks, shuffle, tmp_path):
    with h5py.File(path := tmp_path / "data.h5", "w", userblock_size=512) as file:
        values = CUBE.astype(dtype)
        file.create_dataset("x", data=values, chunks=chunks, compression="gzip", shuffle=shuffle)
    [source] = check_sources(path, CUBE.reshape(50, -1))
    assert inflates(source)


def test_unwritten_and_unfiltered_chunks(tmp_path):
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        settings = {"chunks": (10, 40, 90), "compression": "gzip", "shuffle": True, "fillvalue": 7}
        x = file.create_dataset("x", CUBE.shape, "f4", **settings)
        x[:20] = CUBE[:20]
        x.id.write_direct_chunk((40, 0, 0), CUBE[40:].astype("f4").tobytes(), filter_mask=3)
    expected = np.concatenate([CUBE[:20], np.full_like(CUBE[:20], 7), CUBE[40:]])
    assert inflates(check_sources(path, expected.reshape(50, -1))[0])


def test_numbers_that_are_not_numpys_are_left_to_hdf5(tmp_path):
    kind = h5py.h5t.STD_I32LE.copy()
    kind.set_precision(12)
    kind.set_offset(4)
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", CUBE.shape, h5py.Datatype(kind), compression="gzip")[...] = CUBE
    assert not inflates(check_sources(path, CUBE.reshape(50, -1))[0])


def test_a_damaged_chunk_is_an_error(tmp_path):
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        x = file.create_dataset("x", data=CUBE, chunks=(10, 40, 90), compression="gzip")
        chunk = x.id.get_chunk_info(2)
    data = bytearray(path.read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"cannot read .*data\.h5"):
        read(open_sources(path, Selection())[0])


def test_a_dataset_with_no_chunk_yet(tmp_path):
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", (50, 900), "f4", chunks=(10, 900), compression="gzip", fillvalue=7)
    check_sources(path, np.full((50, 900), 7))


def test_many_threads_at_once(tmp_path):
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", data=CUBE.astype("i2"), chunks=(7, 40, 90), compression="gzip")
    with ThreadPoolExecutor(4) as pool:
        for rows in pool.map(read, open_sources(path, Selection()) * 200):
            np.testing.assert_array_equal(rows, CUBE.reshape(50, -1))
