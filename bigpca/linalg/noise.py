"""The rule of `-k auto`: which eigenvalues stand above the noise.

Going down from the largest, an eigenvalue is kept if noise could not have made it. The noise is
the variance that the larger ones leave, spread evenly over the rows and features that they leave.
Its largest eigenvalue is then the upper edge of the Marchenko-Pastur law. The rule needs only the
leading eigenvalues and the trace, which every route has.
"""

import numpy as np

from bigpca.counting import first_true

# Over the edge. Noise of 30 rows by 10 features passes it about once in a hundred times (by the
# Tracy-Widom law), and larger noise hardly ever.
EDGE_MARGIN = 1.2
SMALLEST_SIGNAL = 1e-9  # of the largest eigenvalue; any less is taken for rounding


def noise_edges(values: np.ndarray, total: float, shape: tuple[int, int]) -> np.ndarray:
    """What the next eigenvalue must exceed (m + 1,), after 0, 1, ..., m of the descending (m,)."""
    kept = np.arange(len(values) + 1)
    rows, features = (np.maximum(size - kept, 1) for size in shape)
    left = total - np.append(0, np.cumsum(values))
    edges = EDGE_MARGIN * left * (rows**-0.5 + features**-0.5) ** 2
    return np.maximum(edges, SMALLEST_SIGNAL * values[0])


def count_above_noise(values: np.ndarray, total: float, shape: tuple[int, int]) -> int:
    """How many of the leading eigenvalues (m,), which may be none or all."""
    return first_true(values <= noise_edges(values, total, shape)[:-1])
