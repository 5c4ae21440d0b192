"""From what a user gives for an option, as text or as an object, to its checked value.

A parser refuses a value with a ValueError whose message says what is wanted instead.
"""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import SupportsFloat, cast

from bigpca.types import AUTO_COMPONENTS


def _number(value: object, accepts: Callable[[float], bool], wanted: str) -> float:
    if not isinstance(value, bool | bytes):
        with suppress(TypeError, ValueError, OverflowError):
            if accepts(number := float(cast(SupportsFloat, value))):
                return number
    raise ValueError(wanted)


def count(value: object) -> int:
    return int(_number(value, lambda n: n >= 1 and n.is_integer(), "a whole number of at least 1"))


def row_number(value: object) -> int:
    return int(_number(value, lambda n: n >= 0 and n.is_integer(), "a row number of at least 0"))


def positive(value: object) -> float:
    return _number(value, lambda x: 0 < x < math.inf, "a positive number")


def total(value: object) -> float | str:
    if isinstance(value, str) and value == "median":
        return value
    return _number(value, lambda x: 0 < x < math.inf, "a positive number, or median")


def not_negative(value: object) -> float:
    return _number(value, lambda x: 0 <= x < math.inf, "a number of at least 0")


def fraction(value: object) -> float:
    return _number(value, lambda x: 0 <= x <= 1, "a fraction from 0 to 1")


def probability(value: object) -> float:
    return _number(value, lambda x: 0 < x < 1, "a fraction between 0 and 1")


def finite_numbers(value: object) -> tuple[float, ...]:
    """Each once and in order, so that equal sets compare as equal. NaN and infinity are dropped."""
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    items = [value] if is_single else list(cast(Iterable[object], value))
    distinct = {_number(item, lambda _: True, "a number") for item in items}
    return tuple(sorted(filter(math.isfinite, distinct)))


def components(value: object) -> float:
    if isinstance(value, str) and value == "auto":
        return AUTO_COMPONENTS
    wanted = "a count of at least 1, a fraction between 0 and 1, or auto"
    number = _number(value, lambda k: 0 < k < 1 or (k >= 1 and k.is_integer()), wanted)
    if number < 1:
        return number
    is_written_whole = isinstance(value, numbers.Integral) or value == "1"
    if number == 1 and not is_written_whole:
        raise ValueError(f"{wanted} (1.0 could be either)")
    return int(number)


def byte_count(value: object) -> int:
    from dask.utils import parse_bytes

    text = str(value).strip()
    if text.startswith(tuple(".0123456789")):  # dask would take a bare "MB" for 1 MB
        with suppress(ValueError, OverflowError):
            if (size := parse_bytes(text)) >= 1:
                return size
    raise ValueError("a size such as 500MB or 2GiB")


def boolean(value: object) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def one_of(choices: tuple[str, ...], value: object) -> str:
    name = getattr(value, "__name__", str(value))  # a dtype may be given as a type
    if name not in choices:
        raise ValueError(f"one of {', '.join(choices)}")
    return name


def names(value: object) -> tuple[str, ...]:
    if isinstance(value, str | numbers.Integral):
        listed = tuple(name.strip() for name in str(value).split(",") if name.strip())
        if not listed:  # as from an unset shell variable
            raise ValueError("one or more names")
        return listed
    if hasattr(value, "iloc") and hasattr(value, "index") and getattr(value, "dtype", "") == "bool":
        value = value.index[value]  # a pandas mask, which knows the names
    if not isinstance(value, Iterable):
        raise ValueError("names or positions")
    listed = tuple(str(item) for item in value)
    if len(listed) > 1 and set(listed) <= {"True", "False"}:
        raise ValueError("names or positions, such as numpy.flatnonzero(mask)")
    return listed


def paths(value: object) -> tuple[str, ...]:
    """One or several. A comma is part of a path."""
    items = [value] if not isinstance(value, list | tuple) else value
    listed = tuple(path_or_object(item) for item in items)
    if not listed or not all(isinstance(item, str) and item for item in listed):
        raise ValueError("one or more paths")
    return cast(tuple[str, ...], listed)


def conditions(value: object) -> tuple[str, ...]:
    """Each is NAME=VALUE or NAME=A:B."""
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str) and all(item.partition("=")) for item in items):
        raise ValueError("NAME=VALUE or NAME=A:B")
    return tuple(map(str, items))


def label(value: object) -> str:
    """A row's label as text. A position on several axes is a tuple, or a dict by axis."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not text:
        raise ValueError("a row's time, name or position")
    return text


def key_value_pairs(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(name): str(item) for name, item in value.items()}
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str) and "=" in item for item in items):
        raise ValueError("KEY=VALUE")
    return dict(str(item).split("=", 1) for item in items)


def path_or_object(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
