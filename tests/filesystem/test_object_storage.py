"""A real S3 server and a web server on loopback. No test knows any other host."""

import base64
import collections
import io
import json
import os
import signal
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake
from forked import Command
from kill_test import readable
from loopback_s3 import KEY, SECRET, zarr_files
from reference import assert_result, svd
from reference import signal as rows_of

import bigpca
from bigpca.errors import BusyError, InputError, NotFoundError, OutputExistsError, StorageError
from bigpca.filesystem import clients, locate
from bigpca.options import DEFAULTS
from bigpca.results.checkpoint import Checkpoint
from bigpca.results.scores import SCORING_PASS
from bigpca.results.transaction import OutputTransaction

ROWS = rows_of(600, 10)
SIGNATURE = "dummy-signature-42"


@pytest.fixture(autouse=True)
def s3(s3, monkeypatch):
    """With short pauses between retries."""
    pause = timedelta(milliseconds=1)
    backoff = {"init_backoff": pause, "max_backoff": 2 * pause, "base": 2}
    monkeypatch.setitem(clients.RETRIES, "backoff", backoff)
    return s3


@pytest.fixture
def bucket(s3):
    return s3.bucket()


@pytest.fixture
def data(s3, bucket):
    return s3.upload(f"{bucket}/data.zarr", zarr_files(ROWS, 150))


def assert_stored(s3, url, rows, k=3):
    found, reference = readable(s3.download(url)), svd(rows)
    np.testing.assert_allclose(found["explained_variance"], reference.values[:k], rtol=1e-9)
    np.testing.assert_allclose(found["components"], reference.vectors[:k], atol=1e-8)
    if "scores" in found:
        np.testing.assert_allclose(found["scores"], reference.scores(k), atol=1e-8)


def test_run_in_few_round_trips_and_without_litter(s3, bucket, data):
    s3.latency = 0.03
    bigpca.run(data, f"{bucket}/out.zarr", n_components=3)
    assert len(s3.serial_trips()) <= 28
    assert_stored(s3, f"{bucket}/out.zarr", ROWS)
    assert {key.partition("/")[0] for key in s3.keys(bucket)} == {"data.zarr", "out.zarr"}
    assert bigpca.run(data, f"{bucket}/out.zarr", n_components=3)["rows_read"] == 0


def table(rows):
    return pd.DataFrame(rows, columns=list("abcdefghij"))


def npy(rows):
    np.save(file := io.BytesIO(), rows)
    return file.getvalue()


def feather(rows):
    table(rows).to_feather(file := io.BytesIO(), chunksize=100)
    return file.getvalue()


def delta_files(rows):
    """Of a table whose first version was overwritten."""
    with tempfile.TemporaryDirectory() as folder:
        for values in (2 * rows, rows):
            write_deltalake(folder, table(values), mode="overwrite")
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


FORMATS = {
    "sharded.zarr": lambda rows: zarr_files(rows, 50, shards=(200, 10)),
    "v2.zarr": lambda rows: zarr_files(rows, 100, zarr_format=2),
    "fortran.zarr": lambda rows: zarr_files(rows, 100, zarr_format=2, order="F"),
    "table.parquet": lambda rows: {"": table(rows).to_parquet(row_group_size=100)},
    "table.arrow": lambda rows: {"": feather(rows)},
    "table.delta": lambda rows: delta_files(rows),
    "table.csv": lambda rows: {"": table(rows).to_csv(index=False).encode()},
    "rows.npy": lambda rows: {"": npy(rows)},
}


def put(s3, bucket, name, files):
    s3.upload(bucket, {f"{name}/{key}".strip("/"): content for key, content in files.items()})


@pytest.mark.parametrize("name", FORMATS)
def test_inputs_under_a_glob(s3, bucket, out, name):
    for number, rows in enumerate((ROWS[:250], ROWS[250:])):
        put(s3, bucket, f"day {number}/{name}", FORMATS[name](rows))
    bigpca.run(f"{bucket}/day*/{name}", out, n_components=3)
    assert_result(out, ROWS, 3)


@pytest.mark.parametrize("folder", ["run#3", "t=00%3A00", "50% a+b&é", "why?", "[1]~{x}"])
def test_any_character_in_a_key(s3, bucket, folder):
    root, out = locate(f"{bucket}/{folder}"), f"{bucket}/{folder}/out.zarr"
    for name, rows in (("fortran.zarr", ROWS[:300]), ("sharded.zarr", ROWS[300:])):
        for key, content in FORMATS[name](rows).items():
            (root / f"in/{name}/{key}").write(content)
    bigpca.fit(f"{bucket}/{folder}/in/*.zarr", out, n_components=3)
    np.testing.assert_allclose(bigpca.load(out).explained_variance_, svd(ROWS).values[:3])
    for key, content in FORMATS["table.delta"](ROWS).items():
        (root / f"table/{key}").write(content)
    assert bigpca.PCA(3).fit(f"{bucket}/{folder}/table").n_samples_ == len(ROWS)
    assert {key.partition("/")[0] for key in s3.keys(bucket)} == {folder}


def test_models_update_calibrate_merge_and_export(s3, bucket):
    first, second, both = (f"{bucket}/{name}.zarr" for name in ("first", "second", "both"))
    scores = f"{bucket}/scores.zarr"
    for day, top in enumerate((0, 200)):
        s3.upload(f"{bucket}/days/{day}.zarr", zarr_files(ROWS[top : top + 200], 200))
        summary = bigpca.update(f"{bucket}/days/*.zarr", first, n_components=3)
        assert summary["rows_read"] == 200
    rest = s3.upload(f"{bucket}/rest.zarr", zarr_files(ROWS[400:], 200))
    bigpca.fit(rest, second, n_components=3)
    bigpca.merge(first, second, both)
    limit = bigpca.calibrate(rest, both, alpha=0.1)["q_limit"]
    assert_stored(s3, both, ROWS)
    assert bigpca.transform(rest, scores, model=both)["q_limit"] == limit
    bigpca.export(scores, f"{bucket}/tables/scores.parquet")
    frame = pd.read_parquet(io.BytesIO(s3.download(f"{bucket}/tables")["scores.parquet"]))
    np.testing.assert_allclose(frame["reconstruction_error"], svd(ROWS).errors(3)[400:])
    assert 0.07 < (frame["reconstruction_error"] > limit).mean() <= 0.1


def test_gates_decisions_and_rollback(s3, bucket):
    days, model = f"{bucket}/days/*.zarr", f"{bucket}/model.zarr"
    spoiled = ROWS[400:].copy()
    spoiled[7, 2] = -9999
    for day, rows in enumerate((ROWS[:200], ROWS[200:400])):
        s3.upload(f"{bucket}/days/{day}.zarr", zarr_files(rows, 200))
        bigpca.update(days, model, n_components=3, max_outliers=0.2)
    s3.upload(f"{bucket}/days/2.zarr", zarr_files(spoiled, 200))
    with pytest.raises(bigpca.GateError, match="began at row 7 of"):
        bigpca.update(days, model)
    assert bigpca.info(model)["hold"]["files"] == [f"{bucket}/days/2.zarr"]
    bigpca.update(days, model, accept=True)
    assert bigpca.rollback(model, updates=2)["n_samples"] == 200
    bigpca.update(days, model, skip=True, only="2.zarr")
    assert_stored(s3, model, ROWS[:400])
    assert not [key for key in s3.keys(bucket) if key.startswith(".")]


def test_nothing_foreign_is_replaced(s3, bucket, data):
    s3.upload(bucket, {"file": b"mine"})
    for output in (data, f"{bucket}/file"):
        with pytest.raises(OutputExistsError):
            bigpca.run(ROWS, output, overwrite=True)
    assert s3.download(bucket).keys() == {
        "file",
        *(f"data.zarr/{k}" for k in zarr_files(ROWS, 150)),
    }


def test_listings_beyond_one_page(s3, bucket, out, monkeypatch):
    forward = s3.forward

    def short_pages(method, path, *rest):
        return forward(method, path + "&max-keys=3" * ("list-type" in path), *rest)

    monkeypatch.setattr(s3, "forward", short_pages)
    for number in range(5):
        s3.upload(f"{bucket}/{number}.zarr", zarr_files(ROWS[120 * number :][:120], 30))
    bigpca.run(f"{bucket}/*.zarr", out, n_components=3)
    assert_result(out, ROWS, 3)
    assert sum("continuation-token" in exchange.path for exchange in s3.log) >= 6


@pytest.mark.parametrize("fault", [503, "drop"])
def test_every_request_fails_once(s3, bucket, fault):
    put(s3, bucket, "data/0.zarr", zarr_files(ROWS[:300], 150))
    put(s3, bucket, "data/1.zarr", zarr_files(ROWS[300:], 50, shards=(150, 10)))
    counts = collections.Counter()

    def every_other(method, path):
        counts[method, path] += 1
        return fault if counts[method, path] % 2 else None

    s3.fault = every_other
    out = f"{bucket}/out.zarr"
    bigpca.run(f"{bucket}/data/*.zarr", out, n_components=3, absent_chunks="fill")
    assert_stored(s3, out, ROWS)
    assert not [key for key in s3.keys(bucket) if key.startswith(".")]


@pytest.mark.parametrize("fault", [503, 403, "drop"])
@pytest.mark.parametrize(("name", "key"), [("v2.zarr", "2.0"), ("fortran.zarr", "2.0")])
def test_a_lasting_failure_is_never_an_absent_chunk(s3, bucket, out, name, key, fault):
    put(s3, bucket, name, FORMATS[name](ROWS))
    s3.fault = lambda method, path: fault if path.endswith(f"/{key}") else None
    with pytest.raises(StorageError, match=name):
        bigpca.run(f"{bucket}/{name}", out, n_components=3, absent_chunks="fill")
    assert not os.path.exists(out)


def test_a_missing_bucket_or_object(bucket, out):
    for data in ("s3://absent/data.zarr", "s3://absent/*.csv", "s3://absent/table.csv"):
        with pytest.raises(NotFoundError, match="bucket s3://absent"):
            bigpca.run(data, out)
    with pytest.raises(NotFoundError, match="bucket s3://absent"):
        bigpca.run(ROWS, "s3://absent/out.zarr")
    with pytest.raises(NotFoundError, match=r"typo\.zarr"):
        bigpca.run(f"{bucket}/typo.zarr", out)


def test_credentials_from_options_or_environment_stay_secret(s3, bucket, data, monkeypatch):
    hidden = {"secret": "dummy-other-secret", "token": "dummy-session-token"}
    options = {"key": "other-key-id", "endpoint_url": s3.endpoint, **hidden}
    words = ["run", data, f"{bucket}/out.zarr", "-k", 3]
    given = [*words, *(f"--storage-option={name}={value}" for name, value in options.items())]
    outcomes = [Command(given).wait()]
    assert outcomes[0].summary["n_samples"] == len(ROWS)
    assert all("Credential=other-key-id/" in exchange.authorization for exchange in s3.log)
    s3.reset()
    s3.fault = lambda method, path: 403
    outcomes += [Command(words).wait()]
    assert all(f"Credential={KEY}/" in exchange.authorization for exchange in s3.log)
    outcomes += [Command(given).wait(), Command([*given, "--storage-option=typo=1"]).wait()]
    outcomes += [Command([*words, "--storage-option", SECRET]).wait()]
    assert [outcome.code for outcome in outcomes] == [0, 1, 1, 2, 2]
    everything = repr([outcomes, s3.download(bucket)])
    assert not [text for text in (SECRET, "Traceback", *hidden.values()) if text in everything]


def test_fresh_keys_in_the_environment_are_used(s3, data, monkeypatch):
    for key in ("first-key", "second-key"):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        assert locate(data).children() == ["c", "zarr.json"]
        assert f"Credential={key}/" in s3.log[-1].authorization


def test_a_profile(s3, data, tmp_path, monkeypatch):
    file = tmp_path / "credentials"
    file.write_text(f"[mine]\naws_access_key_id = profile-key\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    assert locate(data, {"profile": "mine"}).children() == ["c", "zarr.json"]
    assert "Credential=profile-key/" in s3.log[-1].authorization
    with pytest.raises(InputError, match="typo"):
        locate(data, {"profile": "typo"}).children()


@pytest.fixture
def web(s3, monkeypatch):
    """Makes the proxy a plain web server that wants a signed query."""
    forward = s3.forward

    def signed(method, path, body, headers):
        if not path.endswith(f"?sig={SIGNATURE}"):
            return 403, {"Content-Length": "0"}, b""
        key = f"AWS4-HMAC-SHA256 Credential={KEY}/20240101/us-east-1/s3/aws4_request"
        return forward(method, path.partition("?")[0], body, {**headers, "Authorization": key})

    monkeypatch.setattr(s3, "forward", signed)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "table.delta"])  # no listing
def test_a_signed_web_address_is_read_and_stays_secret(s3, bucket, web, out, name):
    put(s3, bucket, name, FORMATS[name](ROWS))
    url = f"{s3.endpoint}/{bucket.removeprefix('s3://')}/{name}?sig={SIGNATURE}"
    said = [bigpca.run(url, out, n_components=3)]
    assert_result(out, ROWS, 3)
    with pytest.raises((InputError, StorageError)) as absent:
        bigpca.fit(url.replace(name, f"typo-{name}"), out, overwrite=True)
    with pytest.raises(InputError, match="inputs only") as output:
        bigpca.fit(ROWS, url)
    s3.fault = lambda method, path: 500
    with pytest.raises(StorageError) as failed:
        bigpca.fit(url, out, overwrite=True)
    said += [(locate(out) / key).read() for key in locate(out).walk()]
    assert SIGNATURE not in repr([said, absent.value, output.value, failed.value])


def test_a_name_holds_no_password_or_token():
    for userinfo in ("me:hidden", "hidden"):
        location = locate(f"https://{userinfo}@127.0.0.1/data.zarr?sig=hidden")
        assert str(location) == "https://127.0.0.1/data.zarr" and "hidden" not in repr(location)


def test_google_and_azure_addresses_reach_their_endpoints(s3, monkeypatch):
    headers = {
        "Content-Length": "2",
        "ETag": '"1"',
        "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT",
    }
    monkeypatch.setattr(s3, "forward", lambda *_: (200, headers, b"ok"))
    account = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    account |= {"gcs_base_url": s3.endpoint, "disable_oauth": True}
    assert locate("gs://box/file", {"service_account_key": json.dumps(account)}).read() == b"ok"
    assert s3.log[-1].path == "/box/file"
    azure = {"account_name": "me", "account_key": base64.b64encode(SECRET.encode()).decode()}
    assert locate("az://box/file", {**azure, "endpoint": s3.endpoint}).read() == b"ok"
    assert s3.log[-1].path == "/box/file" and s3.log[-1].authorization.startswith("SharedKey me:")


def test_a_second_job_stops(s3, bucket, data, monkeypatch):
    monkeypatch.setenv("BIGPCA_LEASE_SECONDS", "3")
    with OutputTransaction(locate(f"{bucket}/out.zarr")):
        outcome = Command(["run", data, f"{bucket}/out.zarr"]).wait()
    assert outcome.code == 1
    assert f"another bigpca job (process {os.getpid()} on " in outcome.stderr
    assert all(key.startswith("data.zarr/") for key in s3.keys(bucket))


def die_while_scoring():
    save = Checkpoint.save_if_due

    def saved(checkpoint):
        save(checkpoint)
        if SCORING_PASS in checkpoint:
            os.kill(os.getpid(), signal.SIGKILL)

    Checkpoint.save_if_due = saved


def test_a_dead_job_is_taken_up_without_help(s3, bucket, data):
    words = ["run", data, f"{bucket}/out.zarr", "-k", 3]
    start = partial(Command, words, BIGPCA_LEASE_SECONDS="0.3", BIGPCA_CHECKPOINT_SECONDS="0")
    assert start(die_while_scoring).wait().code == -9
    assert ".out.zarr.bigpca/lock" in s3.keys(bucket)
    assert start().wait().summary["rows_read"] == 450
    assert_stored(s3, f"{bucket}/out.zarr", ROWS)


def test_a_stalled_job_leaves_its_successor_alone(s3, bucket, monkeypatch):
    monkeypatch.setenv("BIGPCA_LEASE_SECONDS", "0.2")
    monkeypatch.setattr("bigpca.results.locks.Lease._keep", lambda lease: None)
    location = locate(f"{bucket}/out.zarr")
    stalled = OutputTransaction(location).__enter__()
    stalled.begin("first", DEFAULTS)
    with OutputTransaction(location) as successor:
        job = successor.begin("second", DEFAULTS).folder.name
        with pytest.raises(BusyError, match="stalled") as caught:
            stalled.publish({"consolidated_metadata": {"metadata": {}}})
        stalled.__exit__(BusyError, caught.value, None)
        assert s3.keys(bucket) == [f".out.zarr.bigpca/{job}/begun", ".out.zarr.bigpca/lock"]
