"""The digests of a source's rows depend on nothing but its values and their order."""

import numpy as np
import pytest
import scipy.sparse
import zarr
from reference import signal

import bigpca
from bigpca.nightly.hashed_rows import HashedRows
from bigpca.options import Options
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import Content
from bigpca.readers.dataset import Dataset
from bigpca.readers.row_hashes import RowHashes
from bigpca.readers.source import Selection
from bigpca.results.result import open_store

COUNTS = np.random.default_rng(0).poisson(0.7, (700, 6))


def opened(data):
    return Dataset.open(data, Selection())


def content_of(values):
    schema = opened(np.zeros((1, values.shape[1]))).schema
    return Content("", 0, "", None, 0, 0).covering(RowHashes.of(values, schema))


@pytest.mark.parametrize(
    "stored",
    [
        COUNTS.astype("u1"),
        COUNTS.astype(">f8"),
        np.asfortranarray(COUNTS, "f4"),
        COUNTS.astype("f2"),
        np.where(COUNTS, COUNTS, -0.0),
        scipy.sparse.csr_array(COUNTS),
    ],
)
def test_any_dtype_or_layout(stored):
    assert content_of(stored) == content_of(COUNTS)


@pytest.mark.parametrize(
    "stored",
    [COUNTS.astype("u1"), COUNTS.astype(">f4"), COUNTS[:, ::-1], scipy.sparse.csr_array(COUNTS)],
)
def test_a_checksum_in_any_dtype_layout_or_pieces(stored):
    assert Checksum().adding(stored[:300]).adding(stored[300:]) == Checksum().adding(COUNTS * 1.0)
    assert Checksum().adding(stored) != Checksum().adding(COUNTS + np.eye(700, 6) * 1e-3)


def test_any_nan():
    values = np.where(COUNTS, COUNTS, np.nan)
    assert content_of(values) == content_of(np.where(COUNTS, COUNTS, -np.nan).astype("f4"))


def test_no_two_edits_give_the_same_digest():
    """Round numbers, signs and swaps are what a weak sum of bits would miss."""
    random, edited = np.random.default_rng(1), {}
    for _ in range(3000):
        values = COUNTS[:20] + 1.0
        rows, columns = random.integers(20, size=2), random.integers(6, size=2)
        match random.integers(4):
            case 0:
                values[rows[0], columns] *= -1
            case 1:
                values[rows, columns] = values[rows[::-1], columns[::-1]]
            case 2:
                values[rows] = values[rows[::-1]]
            case 3:
                values[rows, columns] = np.nextafter(values[rows, columns], [0, 9])
        edited[values.tobytes()] = content_of(values).exact
    assert len(set(edited.values())) == len(edited) > 1500


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("n_first", [700, 250])
def test_passes_find_in_pieces_what_one_reading_does(n_first, store, model):
    rows = signal(700, 6)
    data = store(rows[:n_first], (50, 6))
    bigpca.fit(data, model, k=2)
    zarr.open_array(data).append(rows[n_first:])
    bigpca.update(data, model)
    [snapshot] = open_store(model, Options()).fitted(with_moments=True).ledger.sources.values()
    whole = HashedRows.of(opened(data), 0)
    assert snapshot.content._replace(marks="") == whole.whole._replace(marks="")
    assert snapshot.checksum == Checksum().adding(rows)
    marks = {mark for half in snapshot.content.marks_by_half for mark in half}
    assert len(marks) == 24
    assert whole.among(list(marks)) == marks
