"""Exact PCA for data larger than memory."""

import importlib
from typing import TYPE_CHECKING, Any

from bigpca.api import (
    calibrate,
    demo,
    explain,
    export,
    fit,
    info,
    merge,
    plan,
    reconstruct,
    report,
    run,
    transform,
    update,
)
from bigpca.errors import BigpcaError, GateError, InputError
from bigpca.version import __version__

if TYPE_CHECKING:
    from bigpca.estimator import PCA, load
    from bigpca.jobs.anndata_slots import to_anndata

__all__ = [
    "PCA",
    "BigpcaError",
    "GateError",
    "InputError",
    "__version__",
    "calibrate",
    "demo",
    "explain",
    "export",
    "fit",
    "info",
    "load",
    "merge",
    "plan",
    "reconstruct",
    "report",
    "run",
    "to_anndata",
    "transform",
    "update",
]

_ON_FIRST_USE = {"PCA": "estimator", "load": "estimator", "to_anndata": "jobs.anndata_slots"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'bigpca' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bigpca.{_ON_FIRST_USE[name]}"), name)
