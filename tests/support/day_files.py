"""Daily files, and the things that people and programs do to them."""

import gzip
import os
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from reference import signal

import bigpca
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import RowHasher

COLUMNS = ["c", "a", "d", "b"]


def day(seed, height=40, idle=0):
    """Rows that any format holds exactly. The first `idle` ones are the same on every day."""
    rows = signal(height, 4, rank=2, seed=seed).round(3)
    rows[:idle] = signal(idle, 4, rank=2, seed=10**6).round(3)
    return rows


def text(rows, header=True):
    lines = [",".join(f"{value:.3f}" for value in row) for row in rows]
    return "".join(f"{line}\n" for line in [",".join(COLUMNS)] * header + lines).encode()


def write(path, rows):
    """In the format that the name asks for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, rows)
    elif path.suffix == ".parquet":
        pd.DataFrame(rows, columns=COLUMNS).to_parquet(path)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(text(rows)))
    elif path.suffix == ".zst":
        path.write_bytes(pa.compress(text(rows), "zstd", asbytes=True))
    else:
        path.write_bytes(text(rows))
    return path


def fit_without_digests(data, model, **options):
    """A model that knows as little of its files as one of version 0.2.0."""
    with (
        patch.object(RowHasher, "piece", return_value=None),
        patch.object(Checksum, "adding", return_value=Checksum()),
    ):
        bigpca.fit(data, model, **options)


def set_time(path, nanoseconds=1_700_000_000 * 10**9):
    os.utime(path, ns=(nanoseconds, nanoseconds))


def age(path, hours):
    set_time(path, time.time_ns() - int(hours * 3600e9))
