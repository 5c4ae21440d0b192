"""Hive's partition keys: the values in folder names such as `day=2024-01-31`."""

import re
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np

from bigpca.errors import require
from bigpca.filesystem import Location
from bigpca.readers.tables.arrow_numpy import from_numpy
from bigpca.readers.tables.csv_cells import utc_time

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
INTEGER = re.compile(r"-?\d{1,18}")  # which int64 holds
DATE = re.compile(r"\d{4}-\d\d-\d\d")


def hive_keys(file: Location) -> dict[str, pa.Scalar]:
    """The keys in the unbroken run of such folders above a file, outermost first."""
    keys: dict[str, pa.Scalar] = {}
    folder = file.parent
    while "=" in folder.name.lstrip("="):
        name, _, text = folder.name.partition("=")
        keys.setdefault(unquote(name), _typed(unquote(text)))
        folder = folder.parent
    return dict(reversed(keys.items()))


def _typed(text: str) -> pa.Scalar:
    if text == NULL_KEY:
        return pa.NA
    if INTEGER.fullmatch(text):
        return _scalar(int(text), "int64")
    with suppress(ValueError):
        if DATE.fullmatch(text):
            return _scalar(date.fromisoformat(text), "M8[D]")
        if DATE.match(text):
            return _scalar(utc_time(text), "M8[us]")
    return _scalar(text, "object")


def _scalar(value: object, dtype: str) -> pa.Scalar:
    return from_numpy(np.array([value], dtype))[0]
