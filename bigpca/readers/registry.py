"""Opening any input, by the tables of formats."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeGuard

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.array_formats import ARRAY_FORMATS
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.cell_formats import CELL_FORMATS, refuse_repeated_samples
from bigpca.readers.decisions.which_files import refuse_repeated_files
from bigpca.readers.format import FileFormat, ObjectFormat
from bigpca.readers.limits import check_size
from bigpca.readers.listing import Lister
from bigpca.readers.selecting.cuts import selected_sources
from bigpca.readers.source import Selection, Source
from bigpca.readers.table_folders import open_members
from bigpca.readers.table_formats import TABLE_FORMATS, reconciled
from bigpca.types import PathLike

# The first entry that fits is used. An object that none fits is taken for a matrix in memory.
FORMATS = [*ARRAY_FORMATS, *TABLE_FORMATS, *CELL_FORMATS]


def open_sources(data: object, selection: Selection) -> Sequence[Source]:
    """The sources, in row order, of a path, URL or glob, an object, or a list of either."""
    sources = selected_sources(reconciled(_open(data, selection), selection), selection.select)
    for source in sources:
        check_size(source.n_rows or 0, source.schema.n_features, source.location or "the input")
    return sources


def _open(data: object, selection: Selection) -> Sequence[Source]:
    if isinstance(data, str | os.PathLike):
        return _open_paths([data], selection)
    if is_path_list(data):
        return _open_paths(data, selection)
    if is_batch_list(data) and not _are_rows_of_the_model(data, selection):
        return _open_batches(data, selection)
    if is_iterator(data):
        raise InputError(
            "the input is an iterator, which can be read only once. Only fit takes one.\n"
            "Pass a list, or its batches one at a time."
        )
    object_format = format_of_object(data)
    if object_format is None:
        return [matrix_source(data, selection.sample_dims)]
    return object_format.open(data, selection)


def has_known_suffix(name: str) -> bool:
    return Lister(FORMATS, Selection()).format_of_name(name) is not None


def is_path_list(data: object) -> TypeGuard[Sequence[PathLike]]:
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(item, str | os.PathLike) for item in data)


def has_reader(data: object) -> bool:
    """Whether it is more than something that numpy makes an array of."""
    if isinstance(data, str | os.PathLike) or is_path_list(data):
        return True
    return is_batch_list(data) or is_iterator(data) or format_of_object(data) is not None


def is_batch(item: object) -> bool:
    """Whether it holds many rows, rather than being one."""
    if hasattr(item, "shape"):
        return len(item.shape) > 1
    return format_of_object(item) is not None


def is_batch_list(data: object) -> TypeGuard[Sequence[object]]:
    if not isinstance(data, list | tuple) or not data:
        return False
    return _list_reader(data) is not None or all(map(is_batch, data))


def is_iterator(data: object) -> TypeGuard[Iterable[object]]:
    """Loaders count too: all that they offer is to be iterated over."""
    if isinstance(data, Iterator):
        return True
    holds_rows = any(hasattr(data, name) for name in ("shape", "__contains__", "__getitem__"))
    return isinstance(data, Iterable) and not holds_rows and format_of_object(data) is None


def format_of_object(data: object) -> ObjectFormat | None:
    """The format whose package defines this object's class, or one of its base classes."""
    modules = [f"{base.__module__}." for base in type(data).__mro__]
    for entry in FORMATS:
        if isinstance(entry, ObjectFormat):
            prefix = f"{entry.package}."
            if any(module.startswith(prefix) for module in modules):
                return entry
    return None


def _list_reader(items: Sequence[object]) -> Callable[..., Sequence[Source]] | None:
    entry = format_of_object(items[0])
    if entry is None or any(format_of_object(item) is not entry for item in items):
        return None
    return entry.open_list


def _are_rows_of_the_model(items: Sequence[object], selection: Selection) -> bool:
    """A model of images takes a list of images for its rows."""
    if selection.model is None or format_of_object(items[0]):
        return False
    row_shape = tuple(selection.model.feature_axes.values())
    return all(getattr(item, "shape", None) == row_shape for item in items)


def _open_batches(items: Sequence[object], selection: Selection) -> Sequence[Source]:
    if open_list := _list_reader(items):
        sources = open_list(items, selection)
    else:
        sources = [source for item in items for source in _open(item, selection)]
    if len({(source.deferred is None, source.location is None) for source in sources}) > 1:
        raise InputError("the list mixes lazy, stored or in-memory batches. Give one kind.")
    return sources


def _open_paths(paths: Sequence[PathLike], selection: Selection) -> list[Source]:
    lister = Lister(FORMATS, selection)
    members = [member for path in paths for member in lister.members(path)]
    locations = [member.location for member in members]
    if len(paths) > 1:
        refuse_repeated_files(locations)
    refuse_repeated_samples(locations)
    kind = members[0].format if members else None
    is_one_format = all(member.format is kind for member in members)
    if is_one_format and isinstance(kind, FileFormat) and kind.open_together:
        return list(kind.open_together(locations, selection))
    named = {str(locate(path, selection.storage_options)) for path in paths}
    return open_members(members, FORMATS, named, selection)
