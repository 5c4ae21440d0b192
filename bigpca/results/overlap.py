"""An output must not be able to harm an input."""

import os
from collections.abc import Iterable, Iterator

from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.registry import is_path_list


def location_of(path: object, options: Options) -> Location:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"expected a path or URL, not {path!r:.80}.")
    return locate(path, options.storage_option)


def refuse_overlap(output: Location, inputs: Iterable[object], options: Options) -> None:
    """`inputs` are paths, lists of them, locations and data sets. Other objects are passed over."""
    for source in _locations(inputs, options):
        if source.contains(output) or output.contains(source) or source.would_match(output):
            raise InputError(
                f"the output {output} overlaps the input {source}: one is the other, or lies "
                "inside it.\nChoose an output somewhere else."
            )


def _locations(inputs: Iterable[object], options: Options) -> Iterator[Location]:
    for given in inputs:
        if isinstance(given, Location):
            yield given
        elif isinstance(given, str | os.PathLike):
            yield location_of(given, options)
        elif isinstance(given, Dataset):
            yield from (source.location for source in given.sources if source.location)
        elif isinstance(given, list | tuple) and is_path_list(given):
            yield from _locations(given, options)
