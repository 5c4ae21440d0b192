import itertools
import os

import pytest
import zarr
from hypothesis import settings
from places import NO_SHARED_DATA, SHARED_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip(NO_SHARED_DATA)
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
    from bigpca.engine import startup
    from bigpca.engine.planning import schedule

    monkeypatch.setattr(schedule, "TASK_SECONDS", 1e-5)
    monkeypatch.setattr(schedule, "LONGEST_TASK_SECONDS", 1e-5)
    monkeypatch.setattr(schedule, "SMALLEST_TASK_SECONDS", 1e-9)
    monkeypatch.setattr(schedule, "RESULT_BYTES_PER_SECOND", 1e15)
    monkeypatch.setattr(startup, "SMALL_VALUES", 0)


@pytest.fixture(scope="module")
def s3_server():
    from loopback_s3 import loopback_s3

    with loopback_s3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An S3 server on loopback, with nothing in the environment that could lead to another."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment().items():
        monkeypatch.setenv(name, value)
    s3_server.reset()
    return s3_server


def pytest_addoption(parser):
    parser.addoption(
        "--everything-installed",
        action="store_true",
        help="fail a test that skips for lack of anything that .ci/run installs",
    )


def refuse_skip(report, config):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and config.getoption("--everything-installed"):
        reason = report.longrepr[2]
        if not any(allowed in reason for allowed in ("needs a GPU", NO_SHARED_DATA)):
            report.outcome, report.longrepr = "failed", f"{reason}, but that should be installed"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return refuse_skip((yield), collector.config)
