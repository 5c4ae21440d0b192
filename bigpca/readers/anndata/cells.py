"""Finding an AnnData's cells among the rows of a result.

A cell's name is a barcode, which other samples use too. So where a result was made from several
files, a cell is known by its file and its name together.
"""

import os
from pathlib import PurePath
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas

from bigpca.errors import InputError
from bigpca.readers.anndata.annotations import file_names
from bigpca.readers.row_variables import PATHS
from bigpca.readers.schema import Coordinate

if TYPE_CHECKING:
    from anndata import AnnData


class StoredCells:
    """The labels (n,) of the rows of the result `where`, and their files if there are several."""

    def __init__(self, labels: np.ndarray, files: Coordinate | None, where: object) -> None:
        self._labels, self._where = pandas.Index(labels), where
        self._files: dict[str, np.ndarray] = {}  # the rows of each, by its path
        self._short_names = [] if files is None else file_names(files.attrs)
        if files is not None and PATHS in files.attrs:
            for number, path in enumerate(cast(list[str], files.attrs[PATHS])):
                self._files[path] = np.flatnonzero(files.values == number)

    def rows_of(self, adata: "AnnData", index: str | None) -> np.ndarray | None:
        """The row (n_obs,) of each cell; None if only their order can tell."""
        labels = self._labels
        has_column = index in adata.obs
        wanted = pandas.Index(np.asarray(adata.obs[index])) if has_column else adata.obs_names
        if labels.dtype.kind == "O":
            wanted = wanted.fillna("").astype(str)
        # An --index may be a cell type or a time, which identifies no cell.
        is_foreign = index is not None and not has_column and not labels.isin(wanted).any()
        if is_foreign and not self._files:
            return None

        rows = self._by_stated_files(adata, wanted)
        if rows is None and (labels.is_unique or not self._files):
            rows = self._find(wanted, np.arange(len(labels)))
        if rows is None:
            rows = self._in_one_file(wanted)
        if rows is None:
            rows = self._as_whole_files(wanted)
        if rows is None:
            raise self._unknown_cells()
        return rows

    def _find(self, wanted: pandas.Index, rows: np.ndarray) -> np.ndarray | None:
        """Among these rows; None unless each cell is there once."""
        held = self._labels[rows]
        if held.equals(wanted):
            return rows
        if not held.is_unique or not wanted.is_unique:
            return None
        places = held.get_indexer(wanted)
        return rows[places] if (places >= 0).all() else None

    def _by_stated_files(self, adata: "AnnData", wanted: pandas.Index) -> np.ndarray | None:
        """By the file that backs the AnnData, or by a column of obs that names each cell's."""
        for path, rows in self._files.items():
            if adata.filename and os.path.realpath(adata.filename) == os.path.realpath(path):
                return self._find(wanted, rows)
        spellings = self._spellings()
        for name in adata.obs.columns if spellings else ():
            column = adata.obs[name]
            if column.dtype.kind != "O" or not column.isin(list(spellings)).all():
                continue
            found = np.empty(len(wanted), np.intp)
            for spelling in column.unique():
                is_member = np.asarray(column == spelling)
                names, held = wanted[is_member], spellings[spelling]
                part = self._find(names, held)
                if part is None:  # anndata.concat's index_unique has added the key
                    part = self._find(names.astype(str).str[: -len(spelling) - 1], held)
                if part is None:
                    raise self._unknown_cells()
                found[is_member] = part
            return found
        return None

    def _spellings(self) -> dict[str, np.ndarray]:
        """The rows of each file, by its path, stem, name or folders, where those are its alone."""
        owners: dict[str, list[str]] = {}
        for path, short in zip(self._files, self._short_names, strict=True):
            # Cell Ranger gives every sample's file one name, in a folder of the sample's.
            for spelling in {path, short, PurePath(path).stem, *PurePath(short).parts}:
                owners.setdefault(spelling, []).append(path)
        # anndata.concat numbers its parts, in an order that need not be that of files 0 and 1.
        return {
            spelling: self._files[paths[0]]
            for spelling, paths in owners.items()
            if len(paths) == 1 and not spelling.isdecimal()
        }

    def _in_one_file(self, wanted: pandas.Index) -> np.ndarray | None:
        """If just one file has all of these cells."""
        found = [self._find(wanted, rows) for rows in self._files.values()]
        matches = [rows for rows in found if rows is not None]
        return matches[0] if len(matches) == 1 else None

    def _as_whole_files(self, wanted: pandas.Index) -> np.ndarray | None:
        """If the cells are whole files end to end, and their names leave no doubt which."""
        left = {path: rows for path, rows in self._files.items() if len(rows)}
        parts: list[np.ndarray] = []
        start = 0
        while start < len(wanted):
            fitting = [
                path
                for path, rows in self._files.items()
                if len(rows) and _are_renamed(wanted[start : start + len(rows)], self._labels[rows])
            ]
            if len(fitting) != 1 or fitting[0] not in left:
                return None
            parts.append(left.pop(fitting[0]))
            start += len(parts[-1])
        return np.concatenate(parts) if parts else None

    def _unknown_cells(self) -> InputError:
        message = f"{self._where} lacks some of these cells, or repeats their names."
        if self._files:
            example = self._short_names[0]
            message += (
                f"\nIt holds {len(self._files)} files. Name each cell's file in a column of obs, "
                f"such as obs['file'] = {example!r}, or open one file with backed='r'."
            )
        return InputError(message)


def _are_renamed(names: pandas.Index, originals: pandas.Index) -> bool:
    """Whether each name is its original, perhaps with a suffix that makes it unique."""
    if len(names) != len(originals):
        return False
    return all(
        name == original or str(name).startswith((f"{original}-", f"{original}_"))
        for name, original in zip(names, originals, strict=True)
    )
