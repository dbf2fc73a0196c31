"""s3:// paths, against a MinIO server on loopback."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest
from change_logs import Join, append, random_events, written
from cluster import http
from copying import copy, duckdb, numbers
from ports import reserved_port
from servers import serving

SECRET = "not-to-be-shown"
SPLIT = ["--split-bytes", "50000", "--threads", "2"]


def is_ready(address):
    with suppress(OSError):
        return http(address, "/minio/health/cluster")[0] == 200
    return False


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """Gives the server's URL, and the folder of its one bucket, in which objects are folders."""
    home = tmp_path_factory.mktemp("minio")
    bucket = home / "data/bucket"
    bucket.mkdir(parents=True)
    settings = [f"MINIO_{name}=off" for name in ("UPDATE", "CALLHOME_ENABLE", "BROWSER")]
    settings += ["MINIO_ROOT_USER=tenon", f"MINIO_ROOT_PASSWORD={SECRET}"]
    with reserved_port() as port:
        address = f"127.0.0.1:{port}"
        server = ["minio", "server", "--address", address, "--certs-dir", "certs", "data"]
        with serving(["env", *settings, *server], lambda: is_ready(address), home, signal.SIGKILL):
            yield f"http://{address}", bucket


@pytest.fixture
def objects(minio, monkeypatch):
    """Points tenon at the server. Gives a function that lists the objects under a prefix."""
    url, bucket = minio
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tenon")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return lambda prefix: sorted(meta.parent.name for meta in (bucket / prefix).rglob("xl.meta"))


@pytest.mark.parametrize("name", ["a.csv", "a b+c.csv.gz", "a.parquet", "a.arrow", "a.jsonl"])
def test_a_file_comes_back(tenon, tmp_path, objects, request, name):
    text = numbers(tmp_path, 20000)
    prefix = f"file-{request.node.callspec.indices['name']}"
    copy(tenon, tmp_path, "in.csv", f"s3://bucket/{prefix}/{name}", *SPLIT)
    assert objects(prefix) == [name]
    copy(tenon, tmp_path, f"s3://bucket/{prefix}/{name}", "out.csv", *SPLIT)
    assert (tmp_path / "out.csv").read_text() == text


def test_buckets_are_confined(tenon, tmp_path, objects, minio):
    numbers(tmp_path, 3)
    paths = ["--allow-path", ".,s3://bucket/open/", "--allow-host", "none"]
    copy(tenon, tmp_path, "in.csv", "s3://bucket/open/a.csv", *paths)
    for target in ("s3://bucket/opener/a.csv", "s3://bucket/open/../opener/a.csv"):
        assert "--allow-path" in copy(tenon, tmp_path, "in.csv", target, *paths, status=2)
    assert (objects("open"), objects("opener")) == (["a.csv"], [])

    there = ["s3://bucket/open/a.csv", "out.csv", "--allow-host"]
    assert "--allow-host" in copy(tenon, tmp_path, *there, "none", status=2)
    copy(tenon, tmp_path, *there, minio[0].removeprefix("http://"))


def test_a_large_file_is_uploaded_in_parts(tenon, tmp_path, objects):
    duckdb(tmp_path, "COPY (SELECT hash(i) AS h FROM range(3000000) r(i)) TO 'in.parquet'")
    copy(tenon, tmp_path, "in.parquet", "s3://bucket/large.parquet")
    copy(tenon, tmp_path, "s3://bucket/large.parquet", "out.parquet")
    sums = [duckdb(tmp_path, f"SELECT sum(h) FROM '{name}.parquet'") for name in ("in", "out")]
    assert sums[0] == sums[1]


def test_a_folder_is_written_replaced_and_matched_by_workers(tenon, tmp_path, objects):
    text = numbers(tmp_path, 20000)
    flags = [*SPLIT, "--workers", "2"]
    copy(tenon, tmp_path, "in.csv", "s3://bucket/parts/", *flags, options={"format": "parquet"})
    assert len(objects("parts")) > 3
    for source in ("s3://bucket/parts", "s3://bucket/parts/", "s3://bucket/par*/*.parquet"):
        copy(tenon, tmp_path, source, "out.csv", *flags)
        assert (tmp_path / "out.csv").read_text() == text

    copy(tenon, tmp_path, "in.csv", "s3://bucket/parts/", where="n = 1")
    assert objects("parts") == ["_SUCCESS", "part-00000.csv"]
    failing = "1 / (n - 19999) < 5"
    copy(tenon, tmp_path, "in.csv", "s3://bucket/parts/", *SPLIT, where=failing, status=1)
    assert objects("parts") == ["_SUCCESS", "part-00000.csv"]


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("s3://bucket/absent.csv", "out.csv", "s3://bucket/absent.csv"),
        ("s3://no-bucket/*.csv", "out.csv", "s3://no-bucket"),
        ("in.csv", "s3://no-bucket/a.csv", "'no-bucket' does not exist"),
        ("in.csv", f"s3://tenon:{SECRET}@bucket/a.csv", "AWS_SECRET_ACCESS_KEY"),
        (f"s3://tenon:{SECRET}@bucket/a.csv", "out.csv", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_wrong_path_is_explained(tenon, tmp_path, objects, source, target, words):
    numbers(tmp_path, 3)
    said = copy(tenon, tmp_path, source, target, status=(1, 2))
    assert words in said and SECRET not in said


def test_a_wrong_key_or_endpoint_is_explained(
    tenon, tmp_path, objects, closed_address, monkeypatch
):
    numbers(tmp_path, 3)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"wrong-{SECRET}")
    said = copy(tenon, tmp_path, "in.csv", "s3://bucket/refused/a.csv", status=1)
    assert "AWS_SECRET_ACCESS_KEY" in said and SECRET not in said
    assert objects("refused") == []

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{closed_address}")
    assert "AWS_ENDPOINT_URL" in copy(tenon, tmp_path, "s3://bucket/a.csv", "o.csv", status=1)


def test_a_stream_resumes_from_a_checkpoint_on_s3(tenon, objects, tmp_path):
    def call(command, *flags):
        subprocess.run([tenon, command, pipeline, *flags], check=True, timeout=120)

    events = list(random_events(1, 600))
    pipeline = Join().write(tmp_path, "out.csv", checkpoint="s3://bucket/checkpoint")
    for half, workers in [(events[:300], "2"), (events[300:], "1")]:
        append(tmp_path / "log.jsonl", half)
        call("run", "--workers", workers, "--split-bytes", "15000")
    assert written(tmp_path / "out.csv") == Join().changes(events)
    assert objects("checkpoint")
    call("reset")
    assert not objects("checkpoint")
