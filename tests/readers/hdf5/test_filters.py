"""HDF5's other compressors, in a process that has not imported their plug-ins."""

import subprocess
import sys

import anndata
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from source_contract import check_sources

from bigpca.errors import InputError

ROWS = np.random.default_rng(0).integers(0, 9, (300, 12)).astype(float)
READ_ALL = """
import sys, numpy as np
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection
for path in sys.argv[1:]:
    [block] = [np.array(b.values) for b in open_sources(path, Selection())[0].blocks(0, None)]
    np.save(path + ".npy", block)
"""


def test_common_filters(tmp_path):
    for name in ("zstd", "blosc_lz4", "bzip2"):
        with netCDF4.Dataset(tmp_path / f"{name}.nc", "w") as file:
            file.createDimension("row", 300)
            file.createDimension("x", 12)
            file.createVariable("v", "f8", ("row", "x"), compression=name)[:] = ROWS
    for kind in (hdf5plugin.Blosc2, hdf5plugin.LZ4, hdf5plugin.Bitshuffle):
        with h5py.File(tmp_path / f"{kind.__name__}.h5", "w") as file:
            file.create_dataset("v", data=ROWS, compression=kind())
    anndata.AnnData(ROWS).write_h5ad(tmp_path / "a.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    paths = sorted(tmp_path.iterdir(), key=lambda path: path.suffix != ".nc")
    subprocess.run([sys.executable, "-c", READ_ALL, *paths], check=True)
    for path in paths:
        np.testing.assert_array_equal(np.load(f"{path}.npy"), ROWS)


def test_an_unknown_filter_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        settings = {"chunks": ROWS.shape, "compression": 511, "allow_unknown_filter": True}
        file.create_dataset("v", ROWS.shape, "f8", **settings).id.write_direct_chunk((0, 0), b"abc")
    with pytest.raises(InputError, match=r"HDF5 filter 511 .* is not installed") as refusal:
        check_sources(path, ROWS)
    assert "corrupt" not in str(refusal.value)
