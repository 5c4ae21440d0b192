"""The group `past_models/`: a model as it stood before each of its latest updates.

Each such point is one packed array, and its scatter matrices. Those are never written again: they
are handed on from one result to the next, and shared where a window still holds them.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from bigpca.filesystem import Location
from bigpca.pca.fitted import FittedModel
from bigpca.results import records
from bigpca.results.amend import hand_on
from bigpca.results.arrays import ArraySpec, StoredArray, to_json
from bigpca.results.format import METADATA, Node, UndoneRows, UndoPoint, nodes_of
from bigpca.results.ledger_format import scatter_name
from bigpca.results.model_format import model_from_state, model_state
from bigpca.results.result import Result
from bigpca.types import Json

GROUP = "past_models"
# What `rollback` promises: so many updates, as far as these bytes allow, and always one.
MOST_UPDATES = 7
MOST_BYTES = 200_000_000
LENGTH_BYTES = 8  # with which a packed array begins: those of its JSON header


def points_of(model: Result) -> list[UndoPoint]:
    """The latest first."""
    nightly = model.attrs.get("nightly")
    return nightly["undo"] if nightly else []


def stage_points(
    model: Result, old: FittedModel, new: FittedModel, rows: UndoneRows, stage: Location
) -> tuple[list[UndoPoint], dict[str, Node]]:
    """The points and arrays for the result that is to replace `model`, which holds `old`."""
    points, nodes = points_of(model), dict(nodes_of(model.root))
    before, after = _scatters(old), _scatters(new)
    places = {name: kept for name in before for kept in after if before[name] is after[kept]}
    is_same_model = len(places) == len(before) == len(after) and (
        (old.model.count, old.model.n_components) == (new.model.count, new.model.n_components)
    )
    fresh: dict[str, Node] = {}
    if is_same_model and not rows["has_changed_rows"] and rows["rows"] == rows["skipped"]:
        points = [_also_covering(points[0], rows), *points[1:]] if points else []
    else:
        number = points[0]["number"] + 1 if points else 0
        places = {name: f"{GROUP}/{number}_{name.rpartition('/')[2]}" for name in before} | places
        point = UndoPoint(
            number=number,
            scatters={name: name for name in before},
            history_until=old.history[-1].time if old.history else 0.0,
            undone=rows,
        )
        fresh = _write(_state_name(point), _packed(old), stage)
        points = [point, *points]
    nodes |= fresh | {place: nodes[name] for name, place in places.items()}
    points = _within_budget([_relocated(point, places) for point in points], nodes)
    return points, fresh | _hand_on(model, points, places, stage, done=fresh)


def stage_rollback(
    model: Result, current: FittedModel, count: int, stage: Location
) -> tuple[FittedModel, list[UndoPoint], dict[str, Node]]:
    """The model before the latest `count` updates, and the points and arrays that it keeps."""
    point, *earlier = points_of(model)[count - 1 :]
    attributes, arrays = _unpacked(model.read(_state_name(point)))
    for name, place in point["scatters"].items():
        arrays[name] = (arrays[name][0], model.read(place), {})
    history = tuple(update for update in current.history if update.time <= point["history_until"])
    restored = replace(model_from_state((attributes, arrays)), history=history)
    places = {place: name for name, place in point["scatters"].items()}
    earlier = [_relocated(each, places) for each in earlier]
    return restored, earlier, _hand_on(model, earlier, places, stage, done={})


def _scatters(fitted: FittedModel) -> dict[str, np.ndarray]:
    segments = enumerate(fitted.ledger.segments if fitted.ledger else ())
    return {scatter_name(i): segment.moments.scatter for i, segment in segments if segment.moments}


def _also_covering(point: UndoPoint, rows: UndoneRows) -> UndoPoint:
    """A skip is no update to undo. But the model before it has to know which rows to leave out."""
    undone = point["undone"]
    return {
        **point,
        "undone": {
            **undone,
            "rows": [*undone["rows"], *rows["rows"]],
            "skipped": [*undone["skipped"], *rows["skipped"]],
            "stamps": {**undone["stamps"], **rows["stamps"]},
        },
    }


def _state_name(point: UndoPoint) -> str:
    return f"{GROUP}/{point['number']}"


def _own_scatters(point: UndoPoint) -> set[str]:
    return {place for place in point["scatters"].values() if place.startswith(f"{GROUP}/")}


def _relocated(point: UndoPoint, places: Mapping[str, str]) -> UndoPoint:
    scatters = {name: places.get(place, place) for name, place in point["scatters"].items()}
    return {**point, "scatters": scatters}


def _within_budget(points: Sequence[UndoPoint], nodes: Mapping[str, Node]) -> list[UndoPoint]:
    """A model without moments is charged for its components instead."""
    charged: set[str] = set()
    for count, point in enumerate(points[:MOST_UPDATES]):
        charged |= _own_scatters(point) if point["scatters"] else {_state_name(point)}
        sizes = (
            math.prod(nodes[name]["shape"]) * np.dtype(nodes[name]["data_type"]).itemsize
            for name in charged
        )
        if count and sum(sizes) > MOST_BYTES:
            return list(points[:count])
    return list(points[:MOST_UPDATES])


def _hand_on(
    model: Result,
    points: Sequence[UndoPoint],
    places: Mapping[str, str],
    stage: Location,
    done: Mapping[str, Node],
) -> dict[str, Node]:
    """Stage the arrays that the points need. `places` are the new names of those that get one."""
    nodes, origins = nodes_of(model.root), {place: name for name, place in places.items()}
    needed = {name for point in points for name in (_state_name(point), *_own_scatters(point))}
    sources = {name: origins.get(name, name) for name in sorted(needed - done.keys())}
    files = {
        f"{source}/{key}": f"{name}/{key}"
        for name, source in sources.items()
        for key in _keys(nodes[source])
    }
    hand_on(model.location, stage, files)
    return {name: nodes[source] for name, source in sources.items()}


def _keys(node: Node) -> list[str]:
    """Of an array's files. It is chunked along its first axis alone."""
    shape, chunks = node["shape"], node["chunk_grid"]["configuration"]["chunk_shape"]
    later_axes = ".0" * (len(shape) - 1)
    return [METADATA, *(f"c.{i}{later_axes}" for i in range(math.ceil(shape[0] / chunks[0])))]


def _write(name: str, values: np.ndarray, stage: Location) -> dict[str, Node]:
    spec = ArraySpec.of(StoredArray((name.replace("/", "_"),), values))
    files = {METADATA: (to_json(spec.metadata()),), **dict(spec.encode_all(values))}
    stage.each(lambda key: (stage / name / key).write(*files[key]), files)
    return {name: spec.metadata()}


def _packed(fitted: FittedModel) -> np.ndarray:
    """The model's stored form as bytes, less its history and the values of its scatter matrices."""
    attributes, arrays = cast(
        tuple[Json, dict[str, tuple]], model_state(replace(fitted, history=()))
    )
    for name in _scatters(fitted):
        arrays[name] = (arrays[name][0], None, {})
    parts: list[np.ndarray] = []

    def place(values: np.ndarray) -> Json:
        start = sum(map(len, parts))
        parts.append(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        return [start, values.nbytes, values.dtype.str, list(values.shape)]

    header = json.dumps(
        {"attributes": attributes, "arrays": records.encode(arrays, place)}
    ).encode()
    front = len(header).to_bytes(LENGTH_BYTES, "little") + header
    return np.concatenate([np.frombuffer(front, np.uint8), *parts])


def _unpacked(packed: np.ndarray) -> tuple[Json, dict[str, tuple]]:
    end = LENGTH_BYTES + int.from_bytes(packed[:LENGTH_BYTES].tobytes(), "little")
    header = json.loads(packed[LENGTH_BYTES:end].tobytes())

    def fetch(entry: object) -> np.ndarray:
        start, size, dtype, shape = cast(tuple[int, int, str, list[int]], entry)
        return packed[end + start : end + start + size].copy().view(dtype).reshape(shape)

    return header["attributes"], cast(dict[str, tuple], records.decode(header["arrays"], fetch))
