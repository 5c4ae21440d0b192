"""The laws that let moments be merged in any grouping."""

import functools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.moments import Moments
from bigpca.linalg.scatter import new_accumulator


def moments(rows, weights=None, diagonal=False):
    sums = new_accumulator(rows, Arithmetic(), diagonal)
    sums.add(rows, weights)
    return sums.moments()


@st.composite
def parts(draw, count=None):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    width, offset = draw(st.integers(1, 6)), draw(st.sampled_from([0, 1e3, -1e9]))
    spread = draw(st.sampled_from([1e-5, 1, 1e6]))
    lengths = draw(st.lists(st.integers(1, 40), min_size=count or 2, max_size=count or 7))
    return [offset + spread * random.normal(random.normal(), 1, (n, width)) for n in lengths]


def assert_same(first, second):
    size = np.sqrt(first.diagonal.max()) or 1
    assert (first.weight, first.scatter.shape) == (second.weight, second.scatter.shape)
    gap = (first.origin - second.origin) + (first.offset - second.offset)
    np.testing.assert_allclose(gap, 0, atol=1e-13 * size)
    np.testing.assert_allclose(first.scatter, second.scatter, rtol=0, atol=1e-13 * size**2)


@given(parts(), st.booleans())
def test_merging_any_cut_gives_the_moments_of_the_whole(pieces, diagonal):
    whole = np.concatenate(pieces)
    merged = functools.reduce(Moments.merge, (moments(p, None, diagonal) for p in pieces))
    assert_same(merged, moments(whole, None, diagonal))
    centred = (whole - whole[0]) - (whole - whole[0]).mean(axis=0)
    np.testing.assert_allclose(merged.diagonal, (centred**2).sum(axis=0), rtol=1e-12)


@given(parts(3))
def test_merging_is_commutative_and_associative(pieces):
    a, b, c = map(moments, pieces)
    assert_same(a.merge(b), b.merge(a))
    assert_same(a.merge(b).merge(c), a.merge(b.merge(c)))


@given(parts(2))
def test_merging_changes_neither_part_and_stays_symmetric(pieces):
    a, b = map(moments, pieces)
    before = a.scatter.copy(), b.scatter.copy()
    merged = a.merge(b).scatter
    np.testing.assert_array_equal((a.scatter, b.scatter), before)
    np.testing.assert_array_equal(merged, merged.T)


@given(parts(2), st.booleans())
def test_a_weight_is_a_number_of_repeats(pieces, diagonal):
    rows = np.concatenate(pieces)
    repeats = 1 + np.arange(len(rows)) % 3
    weighted = moments(rows, repeats.astype(float), diagonal)
    assert_same(weighted, moments(np.repeat(rows, repeats, axis=0), None, diagonal))
