"""The peak memory of a bigpca command."""

import subprocess
import sys

# A small parent, because a child's peak starts from that of the process that made it.
MEASURED = """
import os, subprocess, sys
child = subprocess.Popen([sys.executable, "-m", "bigpca", *sys.argv[1:]], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
os._exit(bool(status))
"""


def peak(*words: object) -> int:
    """In bytes. It is an error if the command fails."""
    return int(subprocess.check_output([sys.executable, "-c", MEASURED, *map(str, words)]))
