"""The accuracy that is promised for an input, and when float32 may be used to reach it."""

import numpy as np

from bigpca.engine.planning.sizes import ProblemSize
from bigpca.linalg.arithmetic import Arithmetic, float_type
from bigpca.linalg.model import Model
from bigpca.linalg.projection import float32_suffices
from bigpca.linalg.spectrum import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE
from bigpca.options import Options
from bigpca.readers.dataset import Dataset


def promised_tolerance(dtype: np.dtype) -> float:
    return FLOAT32_TOLERANCE if float_type(dtype) == np.float32 else FLOAT64_TOLERANCE


def allows_float32(dtype: np.dtype, options: Options) -> bool:
    # A GPU's float64 outruns the decoding, and its long float32 sums would fail the check.
    on_cpu = options.device == "cpu"
    return on_cpu and options.precision == "auto" and float_type(dtype) == np.float32


def projection_arithmetic(dataset: Dataset, model: Model, options: Options) -> Arithmetic:
    may_use_float32 = allows_float32(dataset.schema.dtype, options) and options.dtype != "float64"
    is_sparse = dataset.schema.density is not None
    return Arithmetic(
        float32=may_use_float32 and float32_suffices(model),
        device=options.device,
        compiled=is_sparse and ProblemSize.of(dataset, model.components.shape[1]).uses_numba,
    )
