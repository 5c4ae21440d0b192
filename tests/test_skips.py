"""CI fails on a test that skips for lack of something that it installs."""

import shutil
import subprocess
import sys

import pytest
from places import ROOT

SKIPS = {
    "a module": 'pytest.importorskip("absent")\ndef test_it(): pass',
    "a program": '@pytest.mark.skip("chromium is not on PATH")\ndef test_it(): pass',
    "a GPU": '@pytest.mark.skip("needs a GPU")\ndef test_it(): pass',
}


@pytest.mark.parametrize("lacking", SKIPS)
def test_only_some_skips_are_allowed(lacking, tmp_path):
    for file in ("conftest.py", "support/places.py"):
        shutil.copy(ROOT / "tests" / file, tmp_path)
    (tmp_path / "test_one.py").write_text(f"import pytest\n{SKIPS[lacking]}\n")
    words = [sys.executable, "-m", "pytest", "--everything-installed"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert ("should be installed" in done.stdout) == (done.returncode != 0) == (lacking != "a GPU")
