"""read_changes from Kafka and write_kafka, against librdkafka's mock cluster."""

import json
import signal
import subprocess
from contextlib import closing
from itertools import pairwise

import pytest
from change_logs import Join, random_events, written
from cluster import PATIENCE, eventually
from kafka_mock import Kafka
from pipelines import rows, step
from streams import Streams

TOPIC = {"connection": "db", "topic": "t"}
UNKNOWN_TOPIC, TOPIC_FORBIDDEN = 3, 29
PRODUCE, FETCH = 0, 1
UNCHANGED = "__debezium_unavailable_value"


@pytest.fixture
def kafka():
    with closing(Kafka()) as made:
        yield made


@pytest.fixture
def job(tenon, tmp_path, kafka):
    return Streams(tenon, tmp_path, kafka.url)


def event(op, after=None, before=None, table="t"):
    return {"op": op, "source": {"table": table}, "before": before, "after": after}


def to_topic(source, topic="out", **options):
    return step("sink", "write_kafka", input=source, connection="db", topic=topic, **options)


def test_debezium_events_are_read_once_across_runs(job, kafka):
    kafka.send("t", event("r", {"id": 1, "v": "a"}), event("c", {"id": 2, "v": "b"}))
    assert job.catch_up(**TOPIC) == ["1,a,insert", "2,b,insert"]
    assert job.catch_up(**TOPIC) == []
    kafka.send("t", event("u", {"id": 1, "v": "c"}), event("d", before={"id": 2}))
    assert job.catch_up(**TOPIC) == ["1,c,update", "2,b,delete"]
    # The tombstone after a delete says nothing more, even if its key is of other columns.
    kafka.send("t", ({"other": 2}, None), event("t"))
    assert job.catch_up(**TOPIC) == ["1,c,delete"]


def test_an_envelope_gives_the_types_of_values_and_keys(job, kafka):
    day = {"field": "id", "type": "int32", "name": "io.debezium.time.Date"}
    price = {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    fields = [day, price | {"parameters": {"scale": "2"}}]
    value = {
        "schema": {"fields": [{"field": "after", "fields": fields}]},
        "payload": event("c", {"id": 1, "price": "BNI="}),
    }
    key = {"schema": {"fields": [day]}, "payload": {"id": 1}}
    kafka.send("t", (key, value), (key, {"schema": None, "payload": None}))
    assert job.catch_up(**TOPIC) == ["1970-01-02,12.34,insert", "1970-01-02,12.34,delete"]


@pytest.mark.parametrize(
    ("value", "key"),
    [
        (7, {"id": 7}),
        (7, b"7"),
        (7, b'"7"'),
        ("a b", b"a b"),
        ("07", b"07"),
        (7, {"schema": {"type": "int32"}, "payload": 7}),
        ("a b", {"schema": None, "payload": "a b"}),
        ("1970-01-02", {"schema": {"name": "io.debezium.time.Date"}, "payload": 1}),
    ],
)
def test_plain_rows_are_upserts_and_tombstones_delete(value, key, job, kafka):
    first, second = ({"id": value, "v": v} for v in "ab")
    kafka.send("t", (key, None), (key, first), (key, second), (key, None), (key, None))
    want = [f"{value},a,insert", f"{value},b,update", f"{value},b,delete"]
    assert job.catch_up(**TOPIC) == want


def test_later_runs_keep_the_first_runs_columns(job, kafka):
    kafka.send("t", {"id": 1, "v": None})
    assert job.catch_up(**TOPIC) == ["1,,insert"]
    kafka.send("t", {"id": 2, "v": 5, "w": 6})
    assert "'w' is left out" in job.run(*job.steps(**TOPIC), flags="--until-caught-up").errors
    assert job.news() == ["2,5,insert"]
    assert "does not fit" in job.error(**TOPIC, columns=[{"name": "w", "type": "int64"}])


MALFORMED = [
    (b"{broken", "not a valid JSON object"),
    (b"", "the value is empty"),
    (b"\0\0\0\0\1avro", "schema registry"),
    (event("x", {"id": 2}), "its op is"),
    ({"v": 1}, "no value for 'id'"),
    ({"id": "two"}, "'two'"),
    ((None, None), "does not tell which row"),
    (({"other": 1}, None), "no value for 'id'"),
]


@pytest.mark.parametrize(("message", "words"), MALFORMED)
def test_a_malformed_message_stops_every_run(message, words, job, kafka):
    kafka.send("t", {"id": 1, "v": 1})
    job.catch_up(**TOPIC)
    kafka.send("t", message, {"id": 3, "v": 3})
    for _ in range(2):
        error = job.error(**TOPIC)
        assert "topic 't', partition 0, offset 1" in error and words in error
        assert ".rejected" in error
    assert job.news() == []


@pytest.mark.parametrize("flags", ["", "--workers 2 --split-bytes 1"])
def test_malformed_messages_are_rejected_once(flags, job, kafka):
    options = TOPIC | {"columns": [{"name": name, "type": "int64"} for name in ["id", "v"]]}
    kafka.send("t", *(message for message, _ in MALFORMED), {"id": 1, "v": 1})
    for want in [["1,1,insert"], []]:
        changes, rejected = job.rejecting(**options, flags=flags)
        assert changes == want and rejected[0]["text"] == "{broken"
        for offset, (row, (_, words)) in enumerate(zip(rejected, MALFORMED, strict=True)):
            assert row["position"] == f"topic 't', partition 0, offset {offset}"
            assert words in row["error"]
    kafka.send("t", {"id": 1, "v": "many"}, b"\xff")
    changes, rejected = job.rejecting(**options, flags=flags)
    assert changes == ["1,1,delete"] and rejected[-1]["text"] == r"\xff"


def test_a_decimal_that_gains_places_is_not_rounded(job, kafka):
    def priced(scale):
        price = {"field": "v", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
        fields = [{"field": "id", "type": "int32"}, price | {"parameters": {"scale": scale}}]
        return {"schema": {"fields": fields}, "payload": {"id": 1, "v": "BNI="}}

    kafka.send("t", priced("2"), priced("1"))
    assert job.catch_up(**TOPIC) == ["1,12.34,insert", "1,123.40,update"]
    kafka.send("t", priced("3"))
    assert "'1.234' is not a valid decimal(38,2)" in job.error(**TOPIC)


@pytest.mark.parametrize("flags", ["", "--workers 2 --split-bytes 1"])
def test_a_tombstone_after_another_keys_delete_counts(flags, job, kafka):
    kafka.send("t", *(event("c", {"id": key}) for key in range(4)))
    kafka.send("t", ({"id": 0}, event("d", before={"id": 0})), ({"id": 1}, None))
    kafka.send("t", event("d", before={"id": 2}), ({"id": 3}, None))
    assert job.catch_up(**TOPIC, flags=flags)[4:] == [f"{key},delete" for key in range(4)]


@pytest.mark.parametrize(
    ("key", "deletes"),
    [
        ({"schema": {"name": "pg.live.t.Key"}, "payload": {"id": 1}}, True),
        ({"schema": {"name": "pg.live.u.Key"}, "payload": {"id": 1}}, False),
        ({"id": 1, "__dbz__physicalTableIdentifier": "pg.live.t"}, True),
        ({"id": 1, "__dbz__physicalTableIdentifier": "pg.live.u"}, False),
        ({"id": 1}, False),
    ],
)
def test_of_several_tables_a_tombstone_is_for_the_one_that_its_key_names(key, deletes, job, kafka):
    kafka.send("t", event("c", {"id": 1}), (key, None))
    assert job.catch_up(**TOPIC, table="t") == ["1,insert"] + ["1,delete"] * deletes


def change_key(kafka, old, new, partitions, halves="dc"):
    """As Debezium does it, for a row with a large value."""
    source = {"source": {"table": "t", "lsn": new}}
    if "d" in halves:
        delete = ({"id": old}, event("d", before={"id": old}) | source)
        kafka.send("t", delete, partition=old % partitions, header="__debezium.newkey")
        kafka.send("t", ({"id": old}, None), partition=old % partitions)
    if "c" in halves:
        create = ({"id": new}, event("c", {"id": new, "v": UNCHANGED}) | source)
        kafka.send("t", create, partition=new % partitions, header="__debezium.oldkey")


@pytest.mark.parametrize("flags", ["", "--workers 2 --split-bytes 1"])
@pytest.mark.parametrize("partitions", [1, 3])
def test_a_new_key_keeps_an_unchanged_value_whatever_its_partition(partitions, flags, job, kafka):
    kafka.create("t", partitions)
    updates = [event("u", {"id": 2, "v": f"v{n}"}) for n in range(20)]
    kafka.send("t", *updates, partition=2 % partitions)
    keys = [2, 3, 4, 7, 9, 11]
    want = []
    for old, new in pairwise(keys):
        change_key(kafka, old, new, partitions)
        want += [f"{old},v19,delete", f"{new},v19,insert"]
    assert job.catch_up(**TOPIC, flags=flags)[20:] == want


def test_a_partition_that_waits_for_another_loses_nothing_behind(job, kafka):
    # With so many, each may hold little while it waits.
    kafka.create("t", 32)
    kafka.send("t", event("c", {"id": 0, "v": "a"}))
    change_key(kafka, 0, 1, 32, halves="d")
    kafka.send("t", *(event("c", {"id": 32 * n, "v": "x" * 50_000}) for n in range(1, 60)))
    kafka.send("t", *(event("c", {"id": 33, "v": "y" * 50_000}) for _ in range(60)), partition=1)
    change_key(kafka, 0, 1, 32, halves="c")
    changes = job.catch_up(**TOPIC)
    assert changes[61:63] == ["0,a,delete", "1,a,insert"]
    assert [int(change.split(",")[0]) for change in changes[63:]] == list(range(32, 32 * 60, 32))


def test_half_a_change_of_key_waits_for_the_other_but_not_for_ever(job, kafka, cluster):
    kafka.create("t", 3)
    kafka.send("t", event("c", {"id": 0, "v": "a"}))
    run = cluster.spawn("run", job.save(*job.steps(**TOPIC)))
    assert job.news(1) == ["0,a,insert"]
    change_key(kafka, 0, 1, 3, halves="d")
    kafka.send("t", event("c", {"id": 2, "v": "b"}), partition=2)
    assert job.news(1) == ["2,b,insert"]
    change_key(kafka, 0, 1, 3, halves="c")
    assert job.news(2) == ["0,a,delete", "1,a,insert"]
    change_key(kafka, 1, 5, 3, halves="d")
    assert job.news(1) == ["1,a,delete"]
    run.signal(signal.SIGINT)
    assert run.wait() == 130


def test_offsets_lost_to_retention_are_an_error_until_reset(job, kafka):
    kafka.send("t", {"id": 0, "v": "x"})
    job.catch_up(**TOPIC)
    # The mock keeps about 5 MiB.
    kafka.send("t", *({"id": 1, "v": "x" * 100_000} for _ in range(80)), {"id": 2, "v": "y"})
    assert "partition 0 no longer has offset 1" in job.error(**TOPIC)
    subprocess.run([job.tenon, "reset", job.folder / "pipeline.json"], check=True)
    assert job.catch_up(**TOPIC)[-1] == "2,y,insert"


def test_a_missing_forbidden_or_empty_topic_is_explained(job, kafka):
    kafka.create("t")
    assert "declare them in 'columns'" in job.error(2, **TOPIC)
    kafka.fail_topic("t", UNKNOWN_TOPIC)
    assert "no such topic" in job.error(2, **TOPIC)
    kafka.fail_topic("t", TOPIC_FORBIDDEN)
    assert "grant" in job.error(**TOPIC)
    kafka.fail_topic("t", 0)
    assert job.catch_up(**TOPIC, columns=[{"name": "id", "type": "int64"}]) == []


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("?plugin.library.paths=none.so", "loads code"),
        ("?ssl.engine.location=none.so", "loads code"),
        ("?ssl%2Eproviders=none", "loads code"),
        ("?sasl.kerberos.kinit.cmd=true", "runs a command"),
        ("?topic.auto.offset.reset=latest", "checkpoint"),
        ("?acks=0", "could lose messages"),
        ("?no.such=1", "no.such"),
        ("?client.id", "SETTING=VALUE"),
        ("?security.protocol=${secret:pw}", "security.protocol"),
        ("/t", "kafka://HOST:PORT"),
    ],
)
def test_bad_settings_are_refused(query, words, job, kafka):
    steps = [rows("r", "id int64", "1"), to_topic("r")]
    error = job.run(*steps, db=kafka.url + query, secret="hunter2", status=2).errors
    assert words in error and "hunter2" not in error


def test_only_allowed_hosts_and_paths_are_reached(cluster, tmp_path):
    with closing(Kafka(brokers=2)) as kafka:
        first, second = kafka.addresses.split(",")
        for topic, leader in [("near", 1), ("far", 2)]:
            kafka.create(topic)
            kafka.mock("partition_set_leader", topic.encode(), 0, leader)
        cluster.start()
        (tmp_path / "allowed").mkdir()
        cluster.spawn_worker("--allow-host", first, "--allow-path", tmp_path / "allowed").joined()
        job = Streams(cluster.tenon, tmp_path, "")

        def refusal(topic, url):
            pipeline = job.save(rows("r", "id int64", "1"), to_topic("r", topic), db=url)
            done = cluster.client("submit", pipeline)
            assert done.returncode != 0
            return done.stderr

        assert "--allow-host" in refusal("near", f"kafka://{second}")
        assert f"port {second.split(':')[1]}" in refusal("far", f"kafka://{first}")
        assert "--allow-path" in refusal("near", f"kafka://{first}?ssl.ca.location=ca.pem")
        token = f"sasl.oauthbearer.token.endpoint.url=http://{second}/"
        assert "--allow-host" in refusal("near", f"kafka://{first}?{token}")
        assert kafka.messages("near") == kafka.messages("far") == []


@pytest.mark.parametrize("flags", ["", "--workers 2 --split-bytes 3000"])
def test_tables_of_one_partition_join_in_its_order(flags, job, kafka):
    events = list(random_events(3, 600))
    kafka.send("t", *(event(op, after, before, table) for op, table, before, after in events))
    join = Join(trigger="left")
    steps = json.loads(join.write(job.folder, "out/").read_text())["transforms"]
    for source in steps[:3]:
        del source["read_changes"]["path"]
        source["read_changes"] |= TOPIC
    job.run(*steps, flags=f"--until-caught-up {flags}")
    assert written(job.folder / "out") == join.changes(events)


@pytest.mark.parametrize("right_topic", ["t", "right"])
def test_right_snapshots_load_before_any_left_row(right_topic, job, kafka):
    for topic in {"t", right_topic}:
        kafka.create(topic, 3)
    for part in range(2):
        kafka.send("t", event("r", {"id": part, "to": 1 - part}, table="left"), partition=part)
        right = event("r", {"id": part, "v": f"r{part}"}, table="right")
        kafka.send(right_topic, right, partition=part)
    kafka.send("t", event("c", {"id": 2, "to": 1}, table="left"))
    source = TOPIC | {"primary_key": "id"}
    job.run(
        step("left", "read_changes", **source, table="left"),
        step("right", "read_changes", **(source | {"topic": right_topic}), table="right"),
        step("joined", "change_join", left="left", right={"input": "right", "keys": "to"}),
        step("out", "write_file", input="joined", path="out/", format="csv"),
        flags="--until-caught-up",
    )
    assert sorted(job.news()) == ["0,1,1,r1,insert", "1,0,0,r0,insert", "2,1,1,r1,insert"]


def test_a_running_job_waits_for_a_broker_that_restarts(job, kafka, cluster):
    kafka.create("out")
    kafka.send("t", {"id": 1})
    run = cluster.spawn("run", job.save(*job.steps(**TOPIC), to_topic("source")))
    assert job.news(1) == ["1,insert"]
    eventually(lambda: kafka.messages("out"), "the first change is in the topic")
    kafka.mock("broker_set_down", 1)
    run.expect("waiting for the brokers")
    kafka.mock("broker_set_up", 1)
    kafka.send("t", {"id": 2})
    assert job.news(1) == ["2,insert"]
    eventually(lambda: len(kafka.messages("out")) == 2, "both changes are in the topic")
    kafka.mock("broker_set_down", 1)
    run.signal(signal.SIGINT)
    assert run.wait() == 130


def test_a_running_job_waits_for_its_sinks_broker(job, kafka, cluster):
    kafka.send("t", {"id": 1})
    with closing(Kafka()) as other:
        other.create("out")
        sink = step("sink", "write_kafka", input="source", connection="other", topic="out")
        url = other.url + "?message.timeout.ms=2000"
        run = cluster.spawn("run", job.save(*job.steps(**TOPIC), sink, other=url))
        eventually(lambda: other.messages("out"), "the first change is in the topic")
        other.mock("broker_set_down", 1)
        kafka.send("t", {"id": 2})
        run.expect("was not written")
        other.mock("broker_set_up", 1)
        eventually(lambda: other.messages("out")[-1][0] == '{"id":2}', "the second is too")
        assert job.news(2) == ["1,insert", "2,insert"]
        run.signal(signal.SIGINT)
        assert run.wait() == 130


def test_the_report_shows_a_backlog(job, kafka, cluster):
    kafka.send("t", *({"id": i} for i in range(500)))
    cluster.start(1, pause_at="checkpoint:4")
    name = cluster.submit(job.save(*job.steps(**TOPIC)), "--split-bytes", "100")
    cluster.paused()
    stream = cluster.ask("status", name)["stream"]
    assert int(stream["lag_bytes"]) > 3000 and int(stream["lag_ms"]) > 0
    assert not stream["caught_up"]


def test_rows_are_written_as_json_in_order(job, kafka):
    kafka.create("out")
    source = rows("r", "id int64; v string; d date", '1,"a ""b""",2026-01-31', "2,,")
    assert "2 rows would be written" in job.run(source, to_topic("r"), flags="--dry-run").errors
    job.run(source, to_topic("r"))
    job.run(source, to_topic("r", keys=["id", "v"]), flags="--workers 2 --batch-rows 1")
    values = [r'{"id":1,"v":"a \"b\"","d":"2026-01-31"}', '{"id":2,"v":null,"d":null}']
    keys = [None, None, r'{"id":1,"v":"a \"b\""}', '{"id":2,"v":null}']
    assert kafka.messages("out") == list(zip(keys, values * 2, strict=True))


def test_a_key_keeps_its_partition_and_its_order(job, kafka):
    kafka.create("out", 4)
    source = rows("r", "id int64; n int64", *(f"{n % 50},{n}" for n in range(3000)))
    job.run(source, to_topic("r", keys="id"), db=kafka.url + "?queue.buffering.max.messages=500")
    parts = [[json.loads(value) for _, value in part] for part in kafka.partitions("out")]
    assert sorted(row["n"] for part in parts for row in part) == list(range(3000))
    assert sum(len({row["id"] for row in part}) for part in parts) == 50
    assert all(part and part == sorted(part, key=lambda row: row["n"]) for part in parts)


def test_a_message_that_is_not_written_fails_the_job(job, kafka):
    kafka.create("out")
    steps = [rows("r", "id int64; v string", "1," + "x" * 5000), to_topic("r", keys="id")]
    for setting in ["message.max.bytes=1000", "queue.buffering.max.kbytes=1"]:
        error = job.run(*steps, db=f"{kafka.url}?{setting}", status=1).errors
        assert "too large" in error and setting.split("=")[0] in error
    kafka.refuse_next(PRODUCE, TOPIC_FORBIDDEN)
    assert "was not written" in job.run(*steps, status=1).errors
    assert kafka.messages("out") == []


def test_changes_are_written_with_tombstones_and_read_back(job, kafka):
    kafka.create("out")
    first, second = ({"id": 1, "v": v} for v in "ab")
    kafka.send("t", event("c", first), event("u", second), event("d", before={"id": 1}))
    job.run(job.steps(**TOPIC)[0], to_topic("source"), flags="--until-caught-up")
    values = ['{"id":1,"v":"a"}', '{"id":1,"v":"b"}', None]
    assert kafka.messages("out") == [('{"id":1}', value) for value in values]
    subprocess.run([job.tenon, "reset", job.folder / "pipeline.json"], check=True, timeout=PATIENCE)
    assert job.catch_up(connection="db", topic="out") == ["1,a,insert", "1,b,update", "1,b,delete"]
    keyless = step("v", "select", input="source", columns="v")
    assert "'keys'" in job.run(job.steps(**TOPIC)[0], keyless, to_topic("v"), status=2).errors


def serve(job, *sinks, where="true", flags="", **options):
    kept = step("kept", "filter", input="source", where=where)
    steps = [job.steps(**TOPIC)[0], kept, *(sinks or [to_topic("kept")])]
    return job.run(*steps, flags=f"--until-caught-up {flags}", **options).errors


@pytest.mark.parametrize("way", ["reset", "resnapshot"])
def test_a_new_snapshot_brings_a_topic_into_line(way, job, kafka):
    def anew(where, **options):
        if way == "reset":
            subprocess.run([job.tenon, "reset", job.folder / "pipeline.json"], check=True)
        return serve(job, where=where, flags="--resnapshot" * (way != "reset"), **options)

    kafka.create("out", 3)
    kafka.send("t", *({"id": key} for key in range(9)), ({"id": 8}, None))
    serve(job)
    assert "warning" not in anew("id < 3")
    assert kafka.compacted("out") == [{"id": key} for key in range(3)]
    kafka.send("t", {"id": -1})
    serve(job, where="id < 3")
    assert len(kafka.compacted("out")) == 4
    anew("id > 99")
    assert kafka.compacted("out") == []
    # Each tombstone is in its key's partition.
    assert sum(len(dict(part)) for part in kafka.partitions("out")) == 10


def test_it_leaves_other_writers_keys_alone(job, kafka, tenon):
    kafka.create("out")
    kafka.send("t", *({"id": key} for key in range(6)))
    (job.folder / "rival").mkdir()
    serve(Streams(tenon, job.folder / "rival", kafka.url), where="id = 0")
    assert "has 1 key that the result lacks" in serve(job, where="id > 0")
    kafka.send("out", (b'{"id":1}', {"id": 1, "theirs": True}), {"keyless": True})

    # Two sinks of one pipeline are no strangers to each other.
    other = step("other", "filter", input="source", where="id = 4")
    sinks = [to_topic("kept"), other, to_topic("other") | {"name": "second"}]
    assert "has 2 keys" in serve(job, *sinks, where="id = 5", flags="--resnapshot")
    want = [{"id": 0}, {"id": 1, "theirs": True}, {"id": 4}, {"id": 5}, {"keyless": True}]
    assert kafka.compacted("out") == sorted(want, key=json.dumps)


def test_a_topic_that_cannot_be_read_back_stops_the_job_until_it_can(job, kafka):
    kafka.create("out")
    kafka.send("t", {"id": 1}, {"id": 2})
    serve(job)
    with closing(Kafka()) as other:
        other.send("out", (b"k", b"v"))
        other.refuse_next(FETCH, TOPIC_FORBIDDEN)
        sink = step("sink", "write_kafka", input="kept", connection="other", topic="out")
        error = serve(job, sink, flags="--resnapshot", other=other.url, status=1)
        assert "outdated keys" in error and "access to the topic" in error
        serve(job, sink, other=other.url)
        assert len(other.messages("out")) == 3


@pytest.mark.parametrize("point", ["checkpoint:4", "checkpointed:4"])
def test_after_a_crash_files_have_each_change_once_and_a_topic_at_least(point, job, kafka, cluster):
    kafka.create("t", 2)
    kafka.create("out")
    for part in range(2):
        kafka.send("t", *({"id": i} for i in range(part, 200, 2)), partition=part)
    steps = [*job.steps(**TOPIC), to_topic("source")]
    cluster.start(1, pause_at=point)
    cluster.submit(job.save(*steps), "--split-bytes", "100")
    cluster.paused()
    cluster.close()
    job.run(*steps, flags="--until-caught-up")
    assert sorted(job.news()) == sorted(f"{i},insert" for i in range(200))
    assert {json.loads(value)["id"] for _, value in kafka.messages("out")} == set(range(200))
