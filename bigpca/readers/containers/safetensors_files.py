"""safetensors files. Their library checks the header; the values are read as ranges of bytes.

The library itself would map the whole file into memory, and only from a local disk.
"""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.arrays.narrow_floats import BFLOAT16_BITS
from bigpca.readers.arrays.raw_grid import RawGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.damage import reading
from bigpca.readers.source import Selection, Source

LENGTH_BYTES = 8  # a file begins with the length of its header, which is JSON
LONGEST_HEADER_BYTES = 10**8  # by the format's specification
SHARD_NAME = re.compile(r"(?P<model>.+)-[0-9]+-of-[0-9]+\.safetensors")
DTYPES = {
    "BOOL": np.dtype(bool),
    "BF16": BFLOAT16_BITS,
    "C64": np.dtype("<c8"),
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"I{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}
FLOAT8_NAMES = {  # in ml_dtypes
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def open_safetensors(location: Location, selection: Selection) -> Sequence[Source]:
    with reading(location):
        header = _checked_header(location)
    tensors = json.loads(header[LENGTH_BYTES:])
    tensors.pop("__metadata__", None)
    lacks_them = bool(selection.variable) and tensors.keys().isdisjoint(selection.variable)
    if lacks_them and _lie_in_another_shard(location, selection.variable):
        return []
    named = {*selection.variable, selection.index, selection.sample_weights}
    variables = {}
    for name, tensor in sorted(tensors.items()):
        dtype = np.dtype(np.uint8)  # stands in for that of a tensor which will not be read
        if name in named or not selection.variable or tensor["dtype"] in DTYPES:
            dtype = _dtype(tensor["dtype"], f"{name!r} in {location}")
        offset = len(header) + tensor["data_offsets"][0]
        grid = RawGrid(location, offset=offset, shape=tuple(tensor["shape"]), dtype=dtype)
        variables[name] = CfVariable(grid, dims=None)
    return [labelled_source(Catalogue(location, variables), selection, location)]


def _checked_header(location: Location) -> bytes:
    """All the bytes before the values, once the library has seen that they fit the file."""
    safetensors = require("safetensors", "tensors")
    with location.open() as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        file_bytes = file.seek(0, os.SEEK_END)
        if length > min(LONGEST_HEADER_BYTES, file_bytes - LENGTH_BYTES):
            raise ValueError(f"it claims a header of {length:,} bytes")
        file.seek(0)
        header = file.read(LENGTH_BYTES + length)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(str(location))
        if location.is_remote:  # the library gets a copy that is a hole after its header
            path = Path(folder, "header.safetensors")
            path.write_bytes(header)
            os.truncate(path, file_bytes)
        with safetensors.safe_open(path, framework="numpy"):
            return header


def _dtype(code: str, name: str) -> np.dtype:
    if code in FLOAT8_NAMES:
        return np.dtype(getattr(require("ml_dtypes", "tensors"), FLOAT8_NAMES[code]))
    if code not in DTYPES:
        raise InputError(f"{name} has the type {code}. Save it as F32, F16 or BF16.")
    return DTYPES[code]


def _lie_in_another_shard(location: Location, names: Sequence[str]) -> bool:
    """A model's shards each hold other tensors, and an index beside them says which."""
    shard = SHARD_NAME.fullmatch(location.name)
    if shard is None:
        return False
    index = location.parent / f"{shard['model']}.safetensors.index.json"
    with reading(index):
        shard_of = json.loads(index.read() or "{}").get("weight_map", {})
    return all(name in shard_of for name in names)
