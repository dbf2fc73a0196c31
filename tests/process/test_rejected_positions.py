"""What compute and write_sql reject in a stream says where in the log its cause is."""

import json
import re
from contextlib import closing

import pytest
from change_logs import append
from kafka_mock import Kafka
from pipelines import step
from served import Served, keep
from servers import empty_database
from sites import Answer
from streams import Streams, await_idle_slots

MODES = ["", "--batch-rows 1", "--workers 2 --split-bytes 300"]


def ratio(source, expr="10 / n"):
    return [
        step("ratio", "compute", input=source, columns=[{"name": "q", "expr": expr}]),
        step("bad", "write_file", input="ratio.rejected", path="bad/", format="jsonl"),
    ]


def from_file(table):
    return step(table, "read_changes", path="log.jsonl", table=table, primary_key="id")


def rejected(job):
    parts = sorted((job.folder / "bad").glob("part-*"))
    return [json.loads(line) for part in parts for line in part.read_text().splitlines()]


@pytest.fixture
def job(tenon, tmp_path):
    return Streams(tenon, tmp_path, "sqlite:unused")


@pytest.mark.parametrize("flags", MODES)
def test_after_a_join_it_is_that_of_either_side(flags, job):
    events = [("c", "r", None, {"id": key, "n": key}) for key in range(2)]
    events += [("c", "l", None, {"id": key, "rid": int(key % 7 > 0)}) for key in range(3, 30)]
    events += [("u", "r", None, {"id": 0, "n": 5})]
    append(job.folder / "log.jsonl", events)
    joined = step("joined", "join", left="l", right="r", keys="rid", right_keys="id")
    job.run(from_file("l"), from_file("r"), joined, *ratio("joined"), flags=flags)
    got = [(row["__op"], row["id"], int(row["position"].split()[-1])) for row in rejected(job)]
    want = [("insert", key, key) for key in range(7, 30, 7)]
    assert sorted(got) == [("delete", key, 30) for _, key, _ in want] + want


def test_a_group_has_the_last_of_its_checkpoint(job):
    append(job.folder / "log.jsonl", [("c", "t", None, {"id": n, "n": n}) for n in (1, 2, -3)])
    total = step("total", "aggregate", input="t", columns=[{"name": "n", "expr": "sum(n)"}])
    job.run(from_file("t"), total, *ratio("total"))
    assert [row["position"].split("log.jsonl")[1] for row in rejected(job)] == ["': line 3"]


def test_in_a_topic_it_is_a_partition_and_an_offset(job):
    with closing(Kafka()) as kafka:
        kafka.create("t", 2)
        kafka.send("t", {"id": 1, "n": 1}, b"junk", {"id": 2, "n": 0}, partition=1)
        source = step("t", "read_changes", connection="bus", topic="t", primary_key="id")
        unread = step("unread", "write_file", input="t.rejected", path="unread/")
        job.run(source, unread, *ratio("t"), flags="--until-caught-up", bus=kafka.url)
    assert [row["position"] for row in rejected(job)] == ["topic 't', partition 1, offset 2"]


def test_in_a_listing_it_is_a_record_or_the_end(job, site):
    for records in [[{"id": 1, "n": 1}, {"id": 2, "n": 0}], [{"id": 1, "n": 1}]]:
        source = step("t", "read_changes", url=site.serve("/", Answer(records)), primary_key="id")
        job.run(source, *ratio("t"), flags="--until-caught-up")
    listed, gone = (row["position"] for row in rejected(job))
    assert listed.endswith(": record 2") and gone == "the end of the listing, after record 1"


@pytest.mark.parametrize(
    ("server", "snapshot", "change"),
    [
        ("postgres", "the snapshot", r"change 2 at \w+/\w+"),
        ("mysql", r"row \d at \S+:\d+", r"row 4 at \S+:\d+"),
    ],
)
def test_in_a_database_it_is_a_place_in_its_log(server, snapshot, change, request, tenon, tmp_path):
    with empty_database(request.getfixturevalue(server)) as database:
        shop = Served(tenon, tmp_path, database)
        shop.sql("""update orders set n = 'x' where id = 3; create table served
            (id int primary key, ref varchar(1), name varchar(9), x int)""")
        shop.edit(keep("k", "uncomputed"), keep("out", "unwritten"), expr="cast(n as int32)")
        shop.run()
        [position] = shop.sql("select position from uncomputed")
        assert re.fullmatch(snapshot, position)
        shop.sql("update orders set ref = case id when 1 then 'Z' else 'long' end where id < 3")
        shop.run()
        [position] = shop.sql("select position from unwritten")
        assert re.fullmatch(change, position)

        assert "1 row right" in shop.call("verify", status=1)
        shop.run("--resnapshot")
        assert shop.rows() == ["1,Z,ann"]
        [position] = shop.sql("select position from unwritten")
        assert re.fullmatch(snapshot, position)
        if server == "postgres":
            await_idle_slots(database)
