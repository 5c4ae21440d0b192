"""Cell Ranger's Matrix Market files. Its .h5 files are told from other HDF5 by what they hold."""

import re
from collections.abc import Sequence

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.decisions.which_files import in_row_order, is_hidden
from bigpca.readers.format import FileFormat, FolderFormat, Format
from bigpca.readers.source import Selection, Source

# Cell Ranger writes each sample four times: raw and filtered, as a file and as a folder.
SAMPLE_OUTPUT = re.compile(
    r"(?P<sample>.*)(?P<form>(raw|filtered)_(feature_bc_matrix|gene_bc_matrices)(_h5)?(\.h5)?)"
    r"([/\\].*)?"
)


def refuse_repeated_samples(locations: Sequence[Location]) -> None:
    """A folder or a glob easily reaches one sample in several of its forms."""
    first_seen: dict[str, tuple[str, Location]] = {}
    for location in locations:
        if match := SAMPLE_OUTPUT.fullmatch(str(location)):
            form, first = first_seen.setdefault(match["sample"], (match["form"], location))
            if form != match["form"]:
                raise InputError(
                    f"{first} and {location} are Cell Ranger's outputs of one sample, whose cells "
                    "would be counted twice.\n"
                    "Choose one kind with a glob, such as 'runs/*/outs/filtered*.h5'."
                )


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
