import re
import sys

import pytest
from places import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
for module in ("ipykernel", "matplotlib", "jinja2", "distributed"):
    pytest.importorskip(module)

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def draws(cells):
    kinds = {kind for cell in cells for output in cell.outputs for kind in output.get("data", ())}
    return bool(kinds & {"image/svg+xml", "image/png"})


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert draws(cells)  # as it is stored
    assert not re.search(r"[\s'\"]/(tmp|home|work|root|Users)/", nbformat.writes(notebook))

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    client = nbclient.NotebookClient(notebook, timeout=240)
    # A user's own "python3" kernel may be another interpreter.
    spec = client.create_kernel_manager().kernel_spec
    spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    client.execute(cwd=str(tmp_path))

    assert draws(cells)
