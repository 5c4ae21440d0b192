"""What every source must do. Each format's tests call `check_sources`."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection


def dense(values):
    return values.toarray() if hasattr(values, "toarray") else np.array(values)


def read(source, start=0, stop=None):
    parts = [dense(block.values) for block in source.blocks(start, stop)]
    return np.concatenate(parts) if parts else np.empty((0, source.schema.n_features))


def readable(source):
    copy = pickle.loads(pickle.dumps(source))
    return copy if source.deferred is None else copy.bind(source.deferred.compute())


def check_sources(data, expected, **selection):
    """Assert that `data` reads as the matrix `expected`, however it is cut. Returns its sources."""
    sources = open_sources(data, Selection(**selection))
    top = 0
    for source in sources:
        reader = readable(source)
        rows = read(reader)
        assert source.schema.n_features == expected.shape[1]
        assert source.n_rows in (None, len(rows))
        assert source.read_bytes > 0
        np.testing.assert_array_equal(rows, expected[top : top + len(rows)])
        cuts = [*source.cuts(), None]
        with ThreadPoolExecutor(2) as pool:
            pieces = list(pool.map(read, [reader] * len(cuts), cuts[:-1], cuts[1:]))
        np.testing.assert_array_equal(np.concatenate(pieces), rows)
        start, stop = len(rows) // 3, len(rows) - len(rows) // 4
        np.testing.assert_array_equal(read(reader, start, stop), rows[start:stop])
        if source.location is not None:
            stamp = json.loads(json.dumps(source.stamp(source.n_rows)))
            assert source.unchanged(stamp, len(rows))
        top += len(rows)
    assert top == len(expected)
    return sources
