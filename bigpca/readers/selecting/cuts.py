"""What follows from sources that `--select` has cut: which count, and where their cells were."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import Cut
from bigpca.readers.selecting.conditions import NothingSelected, conditions_of
from bigpca.readers.source import Source


def selected_sources(sources: Sequence[Source], select: Sequence[str]) -> Sequence[Source]:
    """Without those that fall wholly outside. It is an error if all do."""
    if not select or not sources:
        return sources
    inside = [source for source in sources if not source.schema.cut.unmet]
    for condition in conditions_of(select):
        name = condition.name
        held = [each.schema.cut.unmet[name] for each in sources if name in each.schema.cut.unmet]
        if len(held) == len(sources):
            is_one_file = len(sources) == 1 and sources[0].location
            raise condition.unmet(held, sources[0].location if is_one_file else "the input")
        lacking = [source for source in inside if name not in source.schema.cut.names]
        if 0 < len(lacking) < len(inside):
            raise InputError(
                f"{lacking[0].location or 'a part of the input'} has no axis with the coordinate "
                f"{name!r} for --select, and the rest has. Leave it out, or give it one."
            )
    if not inside:
        raise nothing_meets_all(select)
    return inside


def nothing_meets_all(select: Sequence[str]) -> NothingSelected:
    listed = " and ".join(map(str, conditions_of(select)))
    return NothingSelected(f"{listed} leave nothing together: every name's must hold.")


def uncut_sizes(cut: Cut, sizes: Mapping[str, int]) -> dict[str, int]:
    return {dim: cut.lengths.get(dim, size) for dim, size in sizes.items()}


def places_before_cut(parts: Sequence[tuple[Cut, Mapping[str, int]]]) -> tuple[np.ndarray, int]:
    """For arrays with these axes, flat and end to end: where each cell was, and among how many."""
    places, total = [], 0
    for cut, sizes in parts:
        shape = tuple(uncut_sizes(cut, sizes).values())
        indices = [cut.indices.get(dim, np.arange(size)) for dim, size in sizes.items()]
        places.append(total + np.ravel(np.ravel_multi_index(np.ix_(*indices), shape)))
        total += math.prod(shape)
    return np.concatenate(places), total
