"""Set up .venv in this checkout, then run the tests or a bigpca command in it.

python scripts/bootstrap.py install
python scripts/bootstrap.py test [PYTEST ARGUMENTS]
python scripts/bootstrap.py demo
python scripts/bootstrap.py run data.zarr result.zarr -k 32
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Once for each version of pyproject.toml."""
    mark, project = ENVIRONMENT / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if mark.exists() and mark.read_bytes() == project:
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing bigpca{extras} into {ENVIRONMENT}", file=sys.stderr)
    # Python compiles the few modules that are used, when they are first imported.
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-compile", "--editable"]
    subprocess.run([*pip, f".{extras}"], cwd=ROOT, check=True, stdout=sys.stderr)
    mark.write_bytes(project)


def main(words: list[str]) -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile them again
    if words == ["install"]:
        install("[test]")
        return 0
    if words[:1] == ["test"]:
        install("[test]")
        n_workers = min((os.cpu_count() or 1) + 1, 4)  # one more, since some tests mostly wait
        pytest = [str(PYTHON), "-m", "pytest", "-q", f"--numprocesses={n_workers}"]
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests already fill the cores
        return subprocess.call([*pytest, "--dist=worksteal", *words[1:]], cwd=ROOT)
    install("")
    return subprocess.call([str(PYTHON), "-m", "bigpca", *words])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
