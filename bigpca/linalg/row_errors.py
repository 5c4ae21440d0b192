"""Two formulas for a row's reconstruction error, and how small an error each resolves.

For an analysed row x with scores z = Wᵀx:

- by residual, ‖x - Wz‖², which costs a second product;
- by difference, ‖x‖² - ‖z‖², which is nearly free but cancels when the error is small.

They can be mixed: the leading components by residual, and the rest by difference.
"""

from types import ModuleType

import numpy as np

from bigpca.counting import first_true
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import SMALLEST_ROW_ERROR

# The smallest error, as a share of ‖x‖², that a formula gives to the promised relative accuracy:
# 1e-4 in float32, and 1e-9 in float64.
# The difference is off by up to 2e-6 of ‖x‖² (empirical), which is 7e-5 of such an error.
FLOAT32_BY_DIFFERENCE = 3e-2
# Each rounding moves the residual by 6e-8 of ‖x‖, so its square by 2 × 6e-8 / √1e-4 = 1.2e-5.
FLOAT32_BY_RESIDUAL = 1e-4
# 1e-9 of such an error is 1e-13 of ‖x‖², or 450 times float64's epsilon.
FLOAT64_BY_DIFFERENCE = 1e-4

# Empirical margins.
RESIDUAL_MARGIN = 2  # on the smallest error by residual, in the check of each row
DIFFERENCE_MARGIN = 4  # of the usual error over the smallest, so that few rows are done again

# Variances that float32, which spans 1e-38 to 3e38, can work with. The 18 powers of ten below are
# for small errors and their digits; the 13 above are for sums over rows, and for outliers.
SMALLEST_FLOAT32_VARIANCE = 1e-20
LARGEST_FLOAT32_VARIANCE = 1e25
# A smaller error may have lost terms to underflow.
SMALLEST_FLOAT32_ERROR = SMALLEST_FLOAT32_VARIANCE * SMALLEST_ROW_ERROR

VECDOT_FROM = 48  # columns; on shorter rows one matrix product is faster (empirical)


def usual_error(model: Model) -> float:
    """The discarded variance; with nothing discarded, the smallest variance that is kept."""
    return model.variance[-1] if model.is_complete else model.discarded[model.n_components]


def smallest_by_difference(arithmetic: Arithmetic) -> float:
    """As a share of ‖x‖²."""
    return FLOAT32_BY_DIFFERENCE if arithmetic.float32 else FLOAT64_BY_DIFFERENCE


def count_by_residual(model: Model, arithmetic: Arithmetic) -> int:
    """The fewest components to subtract from a usual row, so that the rest can go by difference."""
    k = model.n_components
    smallest_errors = DIFFERENCE_MARGIN * smallest_by_difference(arithmetic) * model.discarded[:k]
    count = first_true(usual_error(model) > smallest_errors)
    if count == 1 and k > 1:
        return 2  # numpy is slow on an outer product
    return count


def resolution(by_difference: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """Factors (k,) such that z² @ factors is the smallest error that is resolved in a row.

    `by_difference` (k,) says which formula each component takes.
    """
    # In float64 the residual is the best formula that there is, so it is always accepted.
    by_residual = RESIDUAL_MARGIN * FLOAT32_BY_RESIDUAL if arithmetic.float32 else 0.0
    return np.where(by_difference, smallest_by_difference(arithmetic), by_residual)


def squared_norms(rows: np.ndarray, out: np.ndarray, xp: ModuleType = np) -> np.ndarray:
    """out (n,) = ‖row‖² for rows (n, d), which may be overwritten."""
    if xp is np and rows.shape[1] >= VECDOT_FROM and rows.flags.c_contiguous:
        return np.vecdot(rows, rows, out=out)
    return xp.matmul(xp.square(rows, out=rows), xp.ones(rows.shape[1], rows.dtype), out=out)
