import itertools

import pytest
import zarr
from hypothesis import settings
from places import SHARED_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def store(tmp_path):
    """Writes an array as zarr and returns its path."""
    numbers = itertools.count()

    def write(values, chunks=None, name=None, **details):
        path = tmp_path / (name or f"data{next(numbers)}.zarr")
        chunks = chunks or (max(1, len(values) // 7), *values.shape[1:])
        zarr.create_array(path, data=values, chunks=chunks, overwrite=True, **details)
        return str(path)

    return write


@pytest.fixture
def csv(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def out(tmp_path):
    return str(tmp_path / "out.zarr")


@pytest.fixture
def model(tmp_path):
    return str(tmp_path / "model.zarr")


@pytest.fixture
def small_tasks(monkeypatch):
    """Cuts even a small job into many tasks, as a large one is."""
    from bigpca.engine import scheduling
    from bigpca.jobs import job

    monkeypatch.setattr(scheduling, "TASK_SECONDS", 1e-5)
    monkeypatch.setattr(scheduling, "LONGEST_TASK_SECONDS", 1e-5)
    monkeypatch.setattr(scheduling, "SMALLEST_TASK_SECONDS", 1e-9)
    monkeypatch.setattr(scheduling, "RESULT_BYTES_PER_SECOND", 1e15)
    monkeypatch.setattr(job, "SMALL_VALUES", 0)
