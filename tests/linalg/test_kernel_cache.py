"""The compiled kernels of an install that cannot be written to."""

import os
import shutil
import subprocess
import sys

import pytest

from bigpca.linalg import sparse_kernels

SCRIPT = """
import numpy as np, sparse_kernels
upper = np.array([[1.0, 2], [0, 3]])
sparse_kernels.mirror(upper)
print(upper[1, 0], len(sparse_kernels.mirror.stats.cache_hits))
"""


@pytest.fixture
def use_kernel(tmp_path):
    """Returns a value that a new process computes, and how many kernels it loaded from disk."""
    shutil.copy(sparse_kernels.__file__, tmp_path)
    (tmp_path / "__pycache__").touch()  # unlike permissions, a file in the way stops root too
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    line = [sys.executable, "-c", SCRIPT]
    return lambda: subprocess.check_output(line, cwd=tmp_path, env=env, text=True).split()


def test_kernels_are_kept_in_the_users_cache(use_kernel):
    use_kernel()
    assert use_kernel() == ["2.0", "1"]


def test_kernels_work_with_nowhere_to_keep_them(use_kernel, tmp_path):
    (tmp_path / "home").touch()
    assert use_kernel() == ["2.0", "0"]
