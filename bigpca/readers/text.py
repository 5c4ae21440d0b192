"""Labels and names as Python strings."""

import re
from collections.abc import Sequence

import numpy as np

NAMES_SHOWN = 8


def as_str(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_text(values: np.ndarray) -> np.ndarray:
    """An object array of str, in the same shape."""
    if values.dtype.kind in "UT":  # numpy's two kinds of string
        return values.astype(object)
    strings = [as_str(value) for value in values.ravel().tolist()]
    return np.array(strings, object).reshape(values.shape)


def with_padded_numbers(text: str) -> str:
    """A key that sorts "part 9" before "part 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), text)


def some_of(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    shown = ", ".join(map(repr, names[:NAMES_SHOWN]))
    if len(names) > NAMES_SHOWN:
        return f"{shown} and {len(names) - NAMES_SHOWN} more"
    return shown
