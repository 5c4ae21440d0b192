"""Small helpers for sizes and positions."""

from itertools import pairwise

import numpy as np

# 2⁶⁴ over the golden ratio. Its multiples, modulo 2⁶⁴, spread evenly and have no period.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` hold `count` items."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def cut_at_multiples(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    """The pieces (start, stop) of a range that is cut at each multiple of `step`."""
    return list(pairwise([start, *range(round_up(start + 1, step), stop, step), stop]))


def first_true(mask: np.ndarray) -> int:
    """The position of the first True in a mask (n,), or n if there is none."""
    return int(mask.argmax()) if mask.any() else len(mask)
