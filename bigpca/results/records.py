"""A journal's values as JSON, for checkpoints; and plain values, for the past that a model keeps.

They are not pickled, so loading a checkpoint runs no code that it names. Unlike a result, a
checkpoint is only ever read by the version that wrote it, and so only it may hold records.
"""

import dataclasses
import importlib
from collections.abc import Callable, Mapping

import numpy as np

from bigpca.matrices import is_sparse
from bigpca.types import Json

SEQUENCES = {"tuple": tuple, "list": list, "frozenset": frozenset}


def encode(value: object, place: Callable[[np.ndarray], Json]) -> Json:
    """`place` stores a numeric array, and says where."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype):
        return {"dtype": value.str}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"texts": [str(item) for item in value.ravel()], "shape": value.shape}
        return {"array": place(value)}
    if is_sparse(value):
        return {
            "csr": encode((value.data, value.indices, value.indptr), place),
            "shape": value.shape,
        }
    if isinstance(value, Mapping):
        return {"items": {name: encode(item, place) for name, item in value.items()}}
    if isinstance(value, tuple | list | frozenset) and type(value).__name__ in SEQUENCES:
        return {"sequence": type(value).__name__, "of": [encode(item, place) for item in value]}
    kind = type(value)
    fields = {name: encode(getattr(value, name), place) for name in _field_names(kind)}
    return {"record": [kind.__module__, kind.__name__], "fields": fields}


def decode(document: object, fetch: Callable[[object], np.ndarray]) -> object:
    match document:
        case {"array": entry}:
            return fetch(entry)
        case {"dtype": str(name)}:
            return np.dtype(name)
        case {"texts": texts, "shape": [*shape]}:
            return np.array(texts, object).reshape(np.array(shape, int))
        case {"csr": parts, "shape": [*shape]}:
            from scipy.sparse import csr_array

            return csr_array(decode(parts, fetch), shape=tuple(shape), copy=True)
        case {"items": {**items}}:
            return {name: decode(item, fetch) for name, item in items.items()}
        case {"sequence": str(kind), "of": [*elements]}:
            return SEQUENCES[kind](decode(element, fetch) for element in elements)
        case {"record": [str(module), str(name)], "fields": {**fields}}:
            values = {str(field): decode(item, fetch) for field, item in fields.items()}
            return _record_type(module, name)(**values)
    return document


def _field_names(kind: type) -> tuple[str, ...]:
    """Of a dataclass or a named tuple; none for any other class."""
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", ())  # public, despite its name


def _record_type(module: str, name: str) -> type:
    is_ours = module.startswith("bigpca.") and "__" not in module
    kind = getattr(importlib.import_module(module), name, None) if is_ours else None
    if not isinstance(kind, type) or not _field_names(kind):
        raise ValueError(f"{module}.{name} is not a record")
    return kind
