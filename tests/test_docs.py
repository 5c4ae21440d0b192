"""The examples in the README and the docs run, each page from top to bottom."""

import pkgutil
import re
import shlex
import sys

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from places import ROOT
from raster_samples import cube, write_tiff
from reference import signal

from bigpca import cli
from bigpca.engine import host

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def write_cube(name):
    coords = {
        "time": pd.date_range("2020", periods=48, freq="MS"),
        "lat": ("lat", np.linspace(-60, 60, 7), {"units": "degrees_north"}),
        "lon": np.arange(0.0, 360, 45),
    }
    sst = xr.DataArray(signal(48, 56).reshape(48, 7, 8), dims=list(coords)).assign_coords(coords)
    sst.where(sst.lon > 0).to_dataset(name="sst").to_netcdf(name, engine="scipy")


def write_cells(name):
    counts = scipy.sparse.csr_matrix(np.random.default_rng(0).poisson(0.5, (200, 60)), dtype="f4")
    cells = anndata.AnnData(counts)
    cells.var["highly_variable"] = np.arange(60) % 2 == 0
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(name)


def write_sensors(name):
    times = pd.date_range("2026", periods=500, freq="min", name="time")
    pd.DataFrame(signal(500, 6), times, list("abcdef")).to_csv(name)


def write_embeddings(name):
    vectors = list(signal(300, 32, dtype=np.float16))
    ids = [f"doc{i}" for i in range(300)]
    pd.DataFrame({"id": ids, "text": "some words", "embedding": vectors}).to_parquet(name)


FILES = {
    "data.zarr": lambda name: zarr.create_array(name, data=signal(1000, 40), chunks=(100, 40)),
    "new.zarr": lambda name: zarr.create_array(name, data=signal(300, 40, seed=1)),
    "cube.npy": lambda name: np.save(name, signal(120, 9).reshape(10, 12, 9)),
    "scene.tif": lambda name: write_tiff(name, cube(12), wavelengths=range(400, 1000, 50)),
    "later.tif": lambda name: write_tiff(name, cube(12, seed=1)),
    "sst.nc": write_cube,
    "cells.h5ad": write_cells,
    "sensors.csv": write_sensors,
    "embeddings.parquet": write_embeddings,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(host, "owns_process", False)
    monkeypatch.setattr(host, "resident_bytes", lambda: 80_000_000)  # as in a process of its own
    for name, write in FILES.items():
        if any(name in code for _, code in examples(page)):
            write(name)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "bigpca":
                with pytest.raises(SystemExit) as stopped:
                    cli.main(words)
                assert stopped.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_command_line_reference_is_current(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "scripts"), *sys.path])
    import cli_reference

    assert cli_reference.PAGE.read_text("utf-8") == cli_reference.current_page()


def test_the_architecture_names_what_exists():
    text = "".join(
        (ROOT / name).read_text("utf-8") for name in ("docs/architecture.md", "CONTRIBUTING.md")
    )
    for path in re.findall(r"`([\w/]+(?:\.py|/))`", text):
        assert (ROOT / "bigpca" / path).exists() or (ROOT / path).exists(), path
    places = re.findall(r"\| `([\w.]+)` \| `([\w/]+)\.py` \|", text)
    assert len(places) > 15
    for name, path in places:
        assert pkgutil.resolve_name(f"bigpca.{path.replace('/', '.')}:{name}")
