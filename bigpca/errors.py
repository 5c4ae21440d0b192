"""Every error that bigpca raises on purpose, with the exit code it stands for."""

import importlib
from types import ModuleType

from bigpca.options.spelling import with_keywords
from bigpca.summaries import GatedSummary


class BigpcaError(Exception):
    """Base class. The message says what was found, where, and what to do."""

    exit_code = 1

    @property
    def message(self) -> str:
        """The message as it was written, which names options by their flags."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


class InputError(BigpcaError, ValueError):
    """A bad call or bad input."""

    exit_code = 2


class NotFoundError(InputError, FileNotFoundError):
    """A path or URL names nothing."""


class OutputExistsError(InputError, FileExistsError):
    """The destination holds something that this call may not replace."""


class BudgetError(InputError):
    """The job cannot run within the memory budget."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class StorageError(BigpcaError, OSError):
    """An object store failed, retries included."""


class ScratchError(StorageError):
    """A job's scratch files are damaged, so that it cannot resume."""


class BusyError(BigpcaError, RuntimeError):
    """Another job holds the destination."""


class ClusterError(BigpcaError, RuntimeError):
    """The dask cluster cannot run the job."""


class AccuracyError(BigpcaError, ArithmeticError):
    """The promised accuracy could not be reached."""


class GateError(BigpcaError):
    """A monitoring gate tripped. `summary` is what the call would have returned."""

    exit_code = 3

    def __init__(self, message: str, summary: GatedSummary) -> None:
        super().__init__(message)
        self.summary = summary

    def __reduce__(self) -> tuple[type, tuple[str, GatedSummary]]:
        return type(self), (self.message, self.summary)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, which is not installed.\n"
            f"Install it with: pip install 'bigpca[{extra}]' (in a checkout: '.[{extra}]')"
        ) from error
