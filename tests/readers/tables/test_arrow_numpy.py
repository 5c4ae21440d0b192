"""Arrow's buffers are read as pyarrow's own conversions read them."""

import sys

import numpy as np
import pyarrow as pa
import pytest

from bigpca.readers.tables.arrow_numpy import from_numpy, is_valid, reader_of, to_numbers

DTYPES = ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "M8[D]", "M8[s]", "M8[ns]"]


def values_of(dtype):
    return (np.random.default_rng(0).integers(-3, 4, 40) * 7).astype(dtype)


@pytest.mark.parametrize("nulls", [0, 0.3, 1])
@pytest.mark.parametrize("dtype", DTYPES)
def test_slices_and_chunks(dtype, nulls):
    values = values_of(dtype)
    is_null = np.random.default_rng(1).random(len(values)) < nulls
    array = pa.array(values, mask=is_null)
    expected = np.where(is_null, np.array("NaT", dtype) if "M" in dtype else np.nan, values)
    for part in [slice(0, 40), slice(3, 12), slice(17, 40), slice(40, 40)]:
        np.testing.assert_array_equal(to_numbers(array[part]), expected[part])
        np.testing.assert_array_equal(is_valid(array[part]), ~is_null[part])
    chunked = pa.chunked_array([array[:9], array[9:9], array[9:]])
    np.testing.assert_array_equal(to_numbers(chunked), expected)
    assert len(to_numbers(pa.chunked_array([], array.type))) == 0
    assert to_numbers(pa.array(values)).dtype == values.dtype


@pytest.mark.parametrize("kind", [pa.date64(), pa.timestamp("ms", "Asia/Tokyo")], ids=str)
def test_times_are_in_utc(kind):
    expected = np.array(["1970-01-02", "NaT"], "M8[ms]")
    np.testing.assert_array_equal(to_numbers(pa.array([86_400_000, None], kind)), expected)


@pytest.mark.parametrize("dtype", [*DTYPES, "text"])
def test_from_numpy(dtype):
    values = np.array(["a", "b", "", "c", "é"], object) if dtype == "text" else values_of(dtype)
    array = from_numpy(values[::2])
    array.validate(full=True)
    assert array.equals(pa.array(values[::2]))


def test_arrows_threads_are_given_nothing_of_pythons():
    text = bytes(range(200))
    references = sys.getrefcount(text)
    reader = reader_of(text)
    assert (sys.getrefcount(text), reader.read()) == (references, text)
