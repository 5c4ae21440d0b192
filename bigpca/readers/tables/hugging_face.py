"""The folders that Hugging Face's `save_to_disk` writes. Reading them needs only pyarrow."""

import json
from collections.abc import Callable, Sequence
from functools import partial

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.format import ListedFiles
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables.columns import quoted_names
from bigpca.readers.tables.ipc_files import open_ipc


def saved_files(folder: Location, selection: Selection) -> ListedFiles:
    """A data set's shards in order. Other files beside them are caches of `map` and `filter`."""
    state = _read_json(folder / "state.json")
    if state.get("_indices_data_files"):
        raise InputError(
            f"{folder} picks its rows through an indices mapping, which bigpca does not read. "
            "Load it, call `flatten_indices`, and save it again."
        )
    shards = [folder / entry["filename"] for entry in state.get("_data_files", ())]
    return {str(shard): partial(open_ipc, shard, selection) for shard in shards}


def open_splits(folder: Location, selection: Selection) -> Sequence[Source]:
    """The chosen splits of a `DatasetDict`."""

    def open_split(split: str) -> Sequence[Source]:
        files = saved_files(folder / split, selection)
        return [source for open_file in files.values() for source in open_file()]

    splits = _read_json(folder / "dataset_dict.json").get("splits", [])
    return sources_of_splits(splits, open_split, selection, str(folder))


def sources_of_splits(
    splits: Sequence[str],
    open_split: Callable[[str], Sequence[Source]],
    selection: Selection,
    name: str,
) -> Sequence[Source]:
    """The rows of the splits that --variable names, or of the only one."""
    chosen = selection.variable or splits
    if not set(chosen) <= set(splits) or (len(splits) > 1 and not selection.variable):
        raise InputError(
            f"{name} holds the splits {quoted_names(splits)}. Choose among them with --variable."
        )
    sources = [source for split in dict.fromkeys(chosen) for source in open_split(split)]
    for source in sources:
        source.selects_variable = True
    return sources


def _read_json(file: Location) -> dict:
    try:
        return dict(json.loads(file.read() or b""))
    except (ValueError, TypeError):
        raise InputError(f"{file} is absent or damaged. Save the data set again.") from None
