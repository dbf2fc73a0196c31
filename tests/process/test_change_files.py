"""read_changes from files that outgrow their sample, or change between runs."""

import gzip
import json

import pytest
from streams import Streams

FILE = {"path": "log.jsonl", "table": "t"}


def lines(*rows):
    events = [{"op": "c", "source": {"table": "t"}, "after": row} for row in rows]
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.fixture
def streams(tenon, tmp_path):
    return Streams(tenon, tmp_path, "sqlite:unused")


def test_a_late_value_widens_its_column_and_a_late_key_adds_one(streams, tmp_path):
    rows = [{"id": key, "v": 1} for key in range(30_000)] + [{"id": -1, "v": 0.5, "w": "x" * 10**6}]
    (tmp_path / "log.gz").write_bytes(gzip.compress(lines(*rows).encode()))
    written = streams.catch_up(path="log.gz", table="t", flags="--split-bytes 300000")
    assert written == [f"{key},1,,insert" for key in range(30_000)] + [
        f"-1,0.5,{'x' * 10**6},insert"
    ]


def test_a_file_may_grow_but_not_be_replaced(streams, cluster, tmp_path):
    pipeline = streams.save(*streams.steps(**FILE))
    pipeline.write_text(json.dumps(json.loads(pipeline.read_text()) | {"checkpoint": "saved"}))
    for keys, status in [([1], 0), ([1, 2], 0), ([1], 1), ([7, 2, 3], 1)]:
        (tmp_path / "log.jsonl").write_text(lines(*({"id": key} for key in keys)).strip())
        job = cluster.spawn("run", pipeline)
        assert job.wait() == status
        assert len(job.logged("no longer starts with the 2 lines")) == status
    assert streams.written() == ["1,insert", "2,insert"]
