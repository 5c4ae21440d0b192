"""Small helpers for sizes and positions."""

import numpy as np


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` hold `count` items."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def first_true(mask: np.ndarray) -> int:
    """The position of the first True in a mask (n,), or n if there is none."""
    return int(mask.argmax()) if mask.any() else len(mask)
