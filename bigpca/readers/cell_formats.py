"""Cell Ranger's Matrix Market files. Its .h5 files are told from other HDF5 by what they hold."""

from collections.abc import Sequence

from bigpca.filesystem import Location
from bigpca.readers.decisions.which_files import in_row_order, is_hidden
from bigpca.readers.format import FileFormat, FolderFormat, Format
from bigpca.readers.source import Selection, Source


def _mtx_file(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cell_ranger.mtx_folders import mtx_source  # which loads pyarrow and scipy

    return [mtx_source(location, selection)]


def _matrices(names: Sequence[str]) -> list[str]:
    """A matrix that was unpacked beside its archive counts once."""
    visible = [name for name in names if not is_hidden(name)]
    plain = [name for name in visible if name.endswith("matrix.mtx")]
    packed = [name for name in visible if name.endswith("matrix.mtx.gz")]
    return plain + [name for name in packed if name.removesuffix(".gz") not in plain]


def _mtx_folder(folder: Location, selection: Selection) -> Sequence[Source]:
    files = [folder / name for name in _matrices(folder.children())]
    ordered = in_row_order(files, selection.alphabetical_files)
    return [source for file in ordered for source in _mtx_file(file, selection)]


CELL_FORMATS: list[Format] = [
    FileFormat((".mtx",), _mtx_file),
    FolderFormat(lambda folder, names: bool(_matrices(names)), _mtx_folder),
]
