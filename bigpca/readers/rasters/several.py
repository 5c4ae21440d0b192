"""Several rasters as one input: the bands of one scene, or scenes and tiles with the same bands."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.decisions.alignment import feature_coordinates
from bigpca.readers.decisions.labels import CELL_SHARE
from bigpca.readers.rasters.scene import GRID_MAPPING, PIXEL_DIMS, Scene
from bigpca.readers.rasters.values import StackedBands
from bigpca.readers.source import Block, Relayout, Selection, Source

FLAT_DIM = "pixel"


def sources_of(scenes: Sequence[Scene], selection: Selection) -> Sequence[Source]:
    first, counts = scenes[0], {len(scene.bands) for scene in scenes}
    if len(scenes) > 1 and counts == {1}:
        scenes = [_as_bands(scenes)]
    elif len(scenes) > 1 and 1 in counts:
        other = next(scene for scene in scenes if len(scene.bands) != len(first.bands))
        raise InputError(
            f"{other.name} has {len(other.bands)} bands, but {first.name} has {len(first.bands)}.\n"
            "Give files of one band each, or files that each have all the bands."
        )
    sources = [scene.source(selection) for scene in scenes]
    selected = [source for source in sources if not source.schema.cut.unmet]
    has_several_widths = len({source.schema.sample_shape for source in selected}) > 1
    if has_several_widths and sources[0].schema.sample_dims == PIXEL_DIMS:
        return [_FlatPixels(source) for source in sources]
    return sources


def _as_bands(scenes: Sequence[Scene]) -> Scene:
    first = scenes[0]
    for scene in scenes[1:]:
        if not _are_on_one_grid(first, scene):
            raise InputError(
                f"the files have one band each, and so would be the bands of one scene. But "
                f"{scene.name} ({_grid(scene)}) is not on the grid of {first.name} "
                f"({_grid(first)}).\nChoose the files of one scene and resolution with a narrower "
                'glob, or put them on one grid with "rio warp --like".'
            )
    files = [scene.location for scene in scenes if scene.location]
    bands = [scene.bands[0] for scene in scenes]
    is_stored = len(files) == len(scenes)
    if is_stored and len({band.name for band in bands} - {""}) < len(bands):
        names = _differing_parts(files)
        bands = [replace(band, name=name) for band, name in zip(bands, names, strict=True)]
    grid = StackedBands([scene.grid for scene in scenes], files)
    return replace(first, grid=grid, bands=bands, location=first.location if is_stored else None)


def _are_on_one_grid(first: Scene, second: Scene) -> bool:
    if first.grid.shape != second.grid.shape or first.crs != second.crs:
        return False
    _, height, width = first.grid.shape
    corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
    ours, theirs = (np.reshape(scene.transform, (3, 3)) for scene in (first, second))
    pixel_size = np.sqrt(abs(first.transform.determinant))
    return bool(np.abs((ours - theirs) @ corners).max() <= CELL_SHARE * pixel_size)


def _grid(scene: Scene) -> str:
    (_, height, width), transform = scene.grid.shape, scene.transform
    return f"{height:,}×{width:,} pixels of {transform.a:g} from {transform.c}, {transform.f}"


def _differing_parts(files: Sequence[Location]) -> list[str]:
    """Such as B02 for T33UUP_20240601_B02_10m.tif. Another date's files then get the same names."""
    words = [re.split(r"[_./\\-]", os.path.splitext(str(file))[0]) for file in files]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            for each in words:
                del each[end]
    return ["_".join(each) for each in words]


class _FlatPixels(Source):
    """A scene's pixels along one axis. Scenes of different widths have no other in common."""

    def __init__(self, scene: Source) -> None:
        self.scene = scene
        coords = feature_coordinates(scene.schema)
        del coords[GRID_MAPPING]
        field = replace(scene.schema.fields[0], stored_dims=())
        self.schema = replace(
            scene.schema, fields=(field,), sample_dims=(FLAT_DIM,), sample_shape=(), coords=coords
        )
        self.n_rows = scene.n_rows
        self.step = scene.step
        self.read_bytes = scene.read_bytes
        self.relayout_bytes = scene.relayout_bytes
        self.location = scene.location
        self.revision = scene.revision
        self.is_portable = scene.is_portable

    @property
    def slab_rows(self) -> int:
        return self.scene.slab_rows

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        return self.scene.blocks(start, stop, labels)

    def relayout(self, scratch: Location) -> Relayout:
        steps, copy = self.scene.relayout(scratch)
        return Relayout(steps, _FlatPixels(copy))
