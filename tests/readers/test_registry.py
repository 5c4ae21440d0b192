"""The table of formats."""

import subprocess
import sys

import numpy as np
import pytest
from reference import assert_result, signal
from source_contract import check_sources

import bigpca
from bigpca.readers import registry
from bigpca.readers.format import FileFormat, ObjectFormat
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Source

WIDTH = 6


class HexSource(Source):
    """A toy format: each line of the file is one row of float64, in hexadecimal."""

    def __init__(self, location):
        self.location = location
        self.schema = Schema.plain(np.float64, WIDTH)
        self.n_rows = location.read().count(b"\n")
        self.step = 1
        self.read_bytes = 3 * location.stat().size

    def blocks(self, start, stop, labels=False):
        lines = self.location.read().decode().splitlines()[start:stop]
        yield Block(np.frombuffer(bytes.fromhex("".join(lines))).reshape(-1, WIDTH))


def open_hex(location, selection):
    return [HexSource(location)]


def write_hex(path, rows):
    path.write_text("".join(f"{row.tobytes().hex()}\n" for row in rows))


@pytest.fixture
def register(monkeypatch):
    return lambda entry: monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, entry])


def test_a_new_file_format_is_one_entry(register, tmp_path, out):
    rows = signal(60, WIDTH).astype(np.float64)
    (folder := tmp_path / "days").mkdir()
    write_hex(folder / "1.hex", rows[:25])
    write_hex(folder / "2.hex", rows[25:])
    with pytest.raises(bigpca.InputError, match="not in a format that bigpca reads"):
        bigpca.run(folder / "1.hex", out, n_components=2)

    register(FileFormat((".hex",), open_hex))
    check_sources(folder, rows)
    bigpca.run(folder, out, n_components=2)
    assert_result(out, rows, 2)


def test_a_new_kind_of_object_is_one_entry(register, out):
    class Box:
        __module__ = "boxes.core"
        rows = signal(60, WIDTH)

    register(ObjectFormat("boxes", lambda box, wanted: registry.open_sources(box.rows, wanted)))
    bigpca.run(Box(), out, n_components=2)
    assert_result(out, Box.rows, 2)


def test_libraries_are_imported_only_for_the_formats_that_need_them(store, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    script = """
import sys
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

heavy = {"anndata", "dask", "h5py", "netCDF4", "pandas", "pyarrow", "scipy", "xarray", "zarr"}
for path, needed in zip(sys.argv[1:], [set(), {"zarr"}]):
    list(open_sources(path, Selection())[0].blocks(0, None))
    assert heavy & set(sys.modules) == needed, heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.npy", store(np.eye(3))], check=True)
