"""demo: the main job on data that it makes itself."""

import json
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np
import zarr

from bigpca.commands.run import run
from bigpca.errors import OutputExistsError
from bigpca.filesystem import Location
from bigpca.options import Options
from bigpca.results.overlap import location_of
from bigpca.results.result import open_store
from bigpca.summaries import DemoSummary
from bigpca.types import PathLike

ROWS, FEATURES, DIRECTIONS, CHUNK_ROWS = 200_000, 128, 8, 10_000
ODD_ROW = 123_456
STATE = "bigpca_demo"  # an attribute of the data


def _make_data(location: Location) -> None:
    random = np.random.default_rng(0)
    directions = np.linalg.qr(random.normal(size=(FEATURES, DIRECTIONS)))[0].T
    directions *= 10 / np.arange(1, DIRECTIONS + 1)[:, None]
    offsets = random.uniform(-5, 5, FEATURES)
    store, shape = location.zarr_store(read_only=False), (ROWS, FEATURES)
    data = zarr.create_array(
        store,
        shape=shape,
        chunks=(CHUNK_ROWS, FEATURES),
        dtype="float32",
        attributes={STATE: "begun"},
        overwrite=True,
    )
    for top in range(0, ROWS, CHUNK_ROWS):
        signal = random.normal(size=(CHUNK_ROWS, DIRECTIONS)) @ directions + offsets
        noise = 0.1 * random.standard_normal(signal.shape, np.float32)
        data[top : top + CHUNK_ROWS] = signal + noise
    data[ODD_ROW] = offsets + random.normal(size=FEATURES)
    data.attrs[STATE] = "whole"


def _state(location: Location) -> str | None:
    """How far an earlier demo got with its data."""
    if not location.exists():
        return None
    with suppress(ValueError, KeyError, TypeError):
        return json.loads((location / "zarr.json").read() or b"")["attributes"][STATE]
    raise OutputExistsError(f"{location} exists and is not the demo's. Give another folder.")


def demo(output: PathLike | None, options: Options) -> DemoSummary:
    if "n_components" not in options.given:
        options = replace(options, n_components=DIRECTIONS)
    with ExitStack() as stack:
        folder = output or stack.enter_context(tempfile.TemporaryDirectory())
        place = location_of(folder, options)
        data, result = place / "data.zarr", place / "result.zarr"
        if _state(data) != "whole":
            _make_data(data)
        summary = run(str(data), str(result), options)
        worst = int(open_store(str(result), options).read("reconstruction_error").argmax())
    story = (
        f"The made-up data has {DIRECTIONS} directions plus noise, and row {ODD_ROW} was planted "
        f"off them. The row with the largest error is {worst}."
    )
    where = (
        f"The data and the result are in {place}." if output else "Give a folder to keep the files."
    )
    return {
        **summary,
        "command": "demo",
        "worst_row": worst,
        "remarks": [*summary["remarks"], story, where],
    }
