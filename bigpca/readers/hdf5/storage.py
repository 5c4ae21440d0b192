"""Where a dataset's values are kept, and which of them were ever written.

HDF5 reads whatever it does not find as the fill value, without a word: a chunk or a whole dataset
that was never allocated, the missing source of a virtual dataset, the end of a short raw file.
"""

import itertools
import math
import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.arrays.regions import Indices, chunk_counts
from bigpca.readers.damage import damaged
from bigpca.readers.decisions.which_rows import uncovered, unwritten
from bigpca.readers.hdf5.chunks import is_stored
from bigpca.readers.hdf5.selections import (
    as_ranges,
    places_among,
    ranges_at,
    selected_ranges,
    total,
)
from bigpca.readers.limits import MOST_CHUNKS, check_limit
from bigpca.readers.source import Absence

if TYPE_CHECKING:
    import h5py
    from h5py._hl.vds import VDSmap

DEEPEST_NESTING = 16  # of virtual datasets, which may even be their own sources


def absence_of(
    dataset: "h5py.Dataset", axis: int, name: str, depth: int = 0, wanted: Indices | None = None
) -> Absence:
    """As `Grid.absence`. Each missing source of a virtual dataset counts as one chunk."""
    if not dataset.size:
        return Absence()
    if dataset.is_virtual:
        return _virtual_absence(dataset, axis, name, depth)
    if dataset.external:
        _refuse_short_raw_files(dataset, name)
        return Absence()
    if not dataset.id.get_storage_size():
        n_chunks = math.prod(chunk_counts(dataset.shape, dataset.chunks or dataset.shape))
        return Absence([(0, dataset.shape[axis])], n_chunks)
    if dataset.chunks is None:
        return Absence()
    n_chunks = math.prod(chunk_counts(dataset.shape, dataset.chunks))
    check_limit(n_chunks, MOST_CHUNKS, "chunks", name)
    if dataset.id.get_num_chunks() >= n_chunks:
        return Absence()
    corners = array("q")
    if dataset.maxshape.count(None) == 1 and dataset.maxshape[0] is not None:
        corners.extend(itertools.chain.from_iterable(_probed_corners(dataset)))
    else:
        dataset.id.chunk_iter(lambda chunk: corners.extend(chunk.chunk_offset))
    stored = np.array(corners).reshape(-1, dataset.ndim) // dataset.chunks
    return unwritten(stored, dataset.shape, dataset.chunks, axis, wanted or {})


def _probed_corners(dataset: "h5py.Dataset") -> Iterator[tuple[int, ...]]:
    """The stored chunks of a dataset that grows along a later axis. HDF5 lists those wrongly."""
    growing = dataset.maxshape.index(None)
    pairs = zip(dataset.shape, dataset.chunks, strict=True)
    by_axis = [range(0, size, chunk) for size, chunk in pairs]
    corners = (
        corner
        for start in by_axis[growing]
        for corner in itertools.product(*by_axis[:growing], [start], *by_axis[growing + 1 :])
    )
    stored = (corner for corner in corners if is_stored(dataset, corner))
    return itertools.islice(stored, dataset.id.get_num_chunks())


def files_behind(dataset: "h5py.Dataset", depth: int = 0) -> set[str]:
    """The paths of the files that hold its values, its own among them."""
    paths = {dataset.file.filename}
    paths.update(_raw_path(dataset, name) for name, _, _ in dataset.external or ())
    if dataset.is_virtual and depth < DEEPEST_NESTING:
        for mapping in dataset.virtual_sources():
            with _source_of(dataset, mapping) as source:
                if source is not None:
                    paths |= files_behind(source, depth + 1)
    return paths


def _raw_path(dataset: "h5py.Dataset", name: str) -> str:
    prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    return os.path.join(prefix, name)


def _refuse_short_raw_files(dataset: "h5py.Dataset", name: str) -> None:
    remaining = dataset.size * dataset.id.get_type().get_size()
    for file_name, offset, size in dataset.external:
        path, needed = _raw_path(dataset, file_name), min(size, remaining)
        if needed and not os.path.isfile(path):
            raise damaged(name, f"its values lie in {os.path.abspath(path)}, which does not exist")
        if needed and os.path.getsize(path) < offset + needed:
            raise damaged(
                name, f"its values lie in {path}, which ends before byte {offset + needed:,}"
            )
        remaining -= needed


def _virtual_absence(dataset: "h5py.Dataset", axis: int, name: str, depth: int) -> Absence:
    """Rows are absent if nothing is mapped to them, or if any of their sources is not there."""
    if depth >= DEEPEST_NESTING:
        raise damaged(name, "it is a virtual dataset that is its own source")
    length = dataset.shape[axis]
    mapped, lacking = [as_ranges([])], [as_ranges([])]
    n_absent = 0
    known: dict[tuple[str, str, int], Absence] = {}  # many mappings may share a source

    def gaps_of(source: "h5py.Dataset", source_axis: int) -> np.ndarray:
        key = (source.file.filename, source.name, source_axis)
        if key not in known:
            known[key] = absence_of(source, source_axis, name, depth + 1)
        return as_ranges(known[key].rows)

    for mapping in dataset.virtual_sources():
        rows = selected_ranges(mapping.vspace, axis, length, name)
        mapped.append(rows)
        if "%b" in mapping.file_name + mapping.dset_name:
            continue  # a numbered series, which HDF5 ends at the first one that is missing
        with _source_of(dataset, mapping) as source:
            if source is None:
                absent = rows
            else:
                absent = _absent_in_source(source, mapping, rows, axis, name, gaps_of)
        lacking.append(absent)
        n_absent += bool(len(absent))
    unmapped = uncovered(np.concatenate(mapped), length)
    present = uncovered(np.concatenate([*lacking, as_ranges(unmapped)]), length)
    return Absence(uncovered(as_ranges(present), length), n_absent + len(unmapped))


def _absent_in_source(
    source: "h5py.Dataset",
    mapping: "VDSmap",
    rows: np.ndarray,
    axis: int,
    name: str,
    gaps_of: Callable[["h5py.Dataset", int], np.ndarray],
) -> np.ndarray:
    """Those of the ranges `rows` (n, 2) whose values this source lacks."""
    if not source.ndim:
        return rows[:0]
    # A source may lack leading axes, as a frame of a stack does.
    source_axis = max(0, axis - (len(mapping.vspace.shape) - source.ndim))
    held, n_rows = source.shape[source_axis], total(rows)
    gaps = gaps_of(source, source_axis)
    has_same_axis = source.ndim >= len(mapping.vspace.shape) - axis
    if not has_same_axis:
        return rows if len(gaps) or not source.size else rows[:0]
    if mapping.src_space.get_select_type() == require("h5py", "xarray").h5s.SEL_ALL:
        wanted = as_ranges([(0, held)])
    else:
        wanted = selected_ranges(mapping.src_space, source_axis, None, name, most=n_rows)
    gaps = np.append(gaps, [[held, max(held, wanted.max(initial=0))]], axis=0)
    absent_places = places_among(wanted, gaps)
    absent_places = absent_places[absent_places[:, 0] < absent_places[:, 1]]
    if total(wanted) != n_rows:  # the mapping also reshapes
        return rows if len(absent_places) or not source.size else rows[:0]
    return ranges_at(rows, absent_places)


@contextmanager
def _source_of(dataset: "h5py.Dataset", mapping: "VDSmap") -> Iterator["h5py.Dataset | None"]:
    """The dataset that a mapping names; None if HDF5 would not find it."""
    h5py = require("h5py", "xarray")
    with ExitStack() as stack:
        file = dataset.file
        if mapping.file_name != ".":
            path = _source_path(dataset, mapping.file_name.replace("%%", "%"))
            file = stack.enter_context(h5py.File(path, "r")) if path else {}
        source = file.get(mapping.dset_name.replace("%%", "%"))
        yield source if isinstance(source, h5py.Dataset) else None


def _source_path(dataset: "h5py.Dataset", name: str) -> str | None:
    """The first of the places where HDF5 looks, as H5Pset_virtual documents them."""
    folder = os.path.dirname(dataset.file.filename)
    candidates = [name] if os.path.isabs(name) else []
    relative = os.path.basename(name) if candidates else name
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder)
    folders = [*filter(None, prefixes.split(os.pathsep)), folder, ""]
    folders.append(os.path.dirname(os.path.realpath(dataset.file.filename)))
    candidates += [os.path.join(place, relative) for place in folders]
    return next(filter(os.path.isfile, candidates), None)
