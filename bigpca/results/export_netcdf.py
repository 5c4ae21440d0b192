"""To be written."""

from collections.abc import Sequence
from pathlib import Path

from bigpca.options import Options
from bigpca.results.result import Result


def write_netcdf(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> Sequence[str]:
    raise NotImplementedError
