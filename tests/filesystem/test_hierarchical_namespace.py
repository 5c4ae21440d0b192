"""ADLS Gen2, whose folders are objects of their own, by a mock of its rules."""

import obstore.store
import pytest
from obstore.exceptions import AlreadyExistsError
from reference import signal

import bigpca
from bigpca.filesystem import remote


class DataLake:
    """Writing makes folders. They are listed while empty, and can be deleted only then."""

    def __init__(self):
        self.store, self.folders = obstore.store.MemoryStore(), set()

    def __getattr__(self, name):
        return getattr(self.store, name)

    def _make_folders(self, key):
        while key := key.rpartition("/")[0]:
            self.folders.add(key)

    def put(self, key, *rest, **details):
        self._make_folders(key)
        return self.store.put(key, *rest, **details)

    def copy(self, source, target):
        self._make_folders(target)
        self.store.copy(source, target)

    def list_with_delimiter(self, prefix):
        inside = [key for key in self.folders.copy() if key.rpartition("/")[0] == prefix]
        return {**self.store.list_with_delimiter(prefix), "common_prefixes": inside}

    def delete(self, keys):
        for key in keys:
            if key in self.folders and any(self.list_with_delimiter(key).values()):
                raise AlreadyExistsError("409 Conflict: DirectoryIsNotEmpty")
            self.folders.discard(key)
            self.store.delete(key)


@pytest.mark.parametrize("root", ["az://box", "abfss://box@me.dfs.core.windows.net"])
def test_a_result_is_written_and_replaced_without_litter(monkeypatch, root):
    lake, out = DataLake(), f"{root}/out.zarr"
    monkeypatch.setattr(remote, "connect", lambda *_: lake)
    bigpca.run(signal(50, 6), out, n_components=2)
    for rows in (60, 70):  # a bare model has no scores, whose folder must not pass for foreign
        bigpca.fit(signal(rows, 6), out, n_components=2, overwrite=True)
        assert bigpca.info(out)["n_samples"] == rows
    assert {folder.partition("/")[0] for folder in lake.folders} == {"out.zarr"}
    assert "out.zarr/scores" not in lake.folders
