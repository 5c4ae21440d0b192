"""Exact PCA for data larger than memory."""

from typing import TYPE_CHECKING

from bigpca.api.applying import explain, reconstruct, transform
from bigpca.api.fitting import fit, plan, run
from bigpca.api.results import demo, export, info, open_result, report, to_anndata
from bigpca.api.updating import calibrate, merge, rollback, update
from bigpca.errors import BigpcaError, GateError, InputError
from bigpca.version import __version__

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
    "open_result",
    "plan",
    "reconstruct",
    "report",
    "rollback",
    "run",
    "to_anndata",
    "transform",
    "update",
]

if TYPE_CHECKING:
    from bigpca.estimator import PCA, load
else:

    def __getattr__(name: str) -> object:
        """The estimator is imported on first use, because scikit-learn takes a second to load."""
        if name not in ("PCA", "load"):
            raise AttributeError(f"module 'bigpca' has no attribute {name!r}")
        from bigpca import estimator

        return getattr(estimator, name)
