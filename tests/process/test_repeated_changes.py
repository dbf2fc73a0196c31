"""Logs that give changes again, as a connector does after a crash."""

import csv
import json
import os
import random
from contextlib import closing

import pytest
from kafka_mock import Kafka
from pipelines import step
from streams import Streams

SEEDS = int(os.environ.get("TENON_SEEDS", "1"))
UNCHANGED = "__debezium_unavailable_value"
NEW_KEY, OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
KEYS = 6
COLUMNS = [{"name": "id", "type": "int64"}, {"name": "v", "type": "string"}]


def history(rng, first, twins, early_inserts=False):
    """Gives the changes (op, before, after) of a few keys, and the rows that they leave."""
    keys = range(first, first + KEYS)
    rows, changes = {}, []

    def value():
        return rng.choice(["a", None]) if twins else f"v{len(changes)}"

    for _ in range(12):
        key, luck = rng.choice(keys), rng.random()
        if key not in rows:
            rows[key] = value()
            changes.append(("c", None, (key, rows[key])))
        elif luck < 0.15:
            changes.append(("d", (key, rows.pop(key)), None))
        elif luck < 0.3:
            old, rows[key] = rows[key], value()
            changes.append(("u", (key, old), (key, rows[key])))
        elif luck < 0.5 and early_inserts:
            # A new row takes the key before the old one leaves it.
            old, rows[key] = rows[key], value()
            changes.append(("c", None, (key, rows[key])))
            if free := [each for each in keys if each not in rows]:
                rows[free[0]] = old
            changes.append(("u", (key, old), (free[0], old)) if free else ("d", (key, old), None))
        else:
            # One statement, under a deferrable key.
            moving = rng.sample(sorted(rows), rng.randint(1, len(rows)))
            free = [each for each in keys if each in moving or each not in rows]
            moves = list(zip(moving, rng.sample(free, len(moving)), strict=True))
            moves = [(old, new, rows[old]) for old, new in moves if old != new]
            changes += [("u", (old, v), (new, v)) for old, new, v in moves]
            rows = {k: v for k, v in rows.items() if k not in [old for old, *_ in moves]}
            rows |= {new: v for _, new, v in moves}
    return changes, rows


def with_repeats(rng, count):
    """Gives places among so many changes, with how often the connector has restarted by then."""
    place = restarts = 0
    while place < count:
        yield place, restarts
        place += 1
        if restarts < 3 and rng.random() < 0.15:
            place = max(0, place - rng.choice([1, 1, 2, 3, 5, count]))
            restarts += 1


def event(op, before, after, **source):
    before, after = (row and {"id": row[0], "v": row[1]} for row in (before, after))
    return {"op": op, "source": {"table": "t"} | source, "before": before, "after": after}


def halves(whole):
    """Gives Debezium's messages: a change of key is a delete, its tombstone and a create."""
    before, after = whole["before"], whole["after"]
    moves = before and after and before["id"] != after["id"]
    if moves or not after:
        yield {"id": before["id"]}, whole | {"op": "d", "after": None}, moves and NEW_KEY
        yield {"id": before["id"]}, None, None
    if moves:
        yield {"id": after["id"]}, whole | {"op": "c", "before": None}, OLD_KEY
    elif after:
        yield {"id": after["id"]}, whole, None


def result_of(changes):
    rows = {}
    for key, *values, op in csv.reader(changes):
        rows[int(key)] = None if op == "delete" else values
    return {key: values for key, values in rows.items() if values is not None}


def write(folder, events):
    (folder / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    return {"path": "log.jsonl", "table": "t", "columns": COLUMNS}


@pytest.fixture
def job(tenon, tmp_path):
    with closing(Kafka()) as kafka:
        made = Streams(tenon, tmp_path, kafka.url)
        made.kafka = kafka
        yield made


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("flags", ["", "--workers 2 --split-bytes 20000"])
@pytest.mark.parametrize("form", ["bare", "placed", "halves", "kafka"])
def test_keys_that_shift_end_right_whatever_is_repeated(form, flags, seed, job):
    rng = random.Random(f"{form} {flags} {seed}")
    events, want = [], {}
    for first in range(0, 200 * KEYS, KEYS):
        changes, rows = history(rng, first, twins=form != "bare" and rng.random() < 0.5)
        want |= {key: [v or ""] for key, v in rows.items()}
        for place, restarts in with_repeats(rng, len(changes)):
            source = {} if form == "bare" else {"version": restarts, "lsn": 100 * first + place}
            events.append(event(*changes[place], **source))
    messages = [message for each in events for message in halves(each)]
    if form == "kafka":
        job.kafka.send("t", *messages)
        log = {"connection": "db", "topic": "t", "columns": COLUMNS}
    else:
        log = write(job.folder, [value for _, value, _ in messages] if form == "halves" else events)
    assert result_of(job.catch_up(**log, flags=flags)) == want


@pytest.mark.parametrize("halved", [False, True])
def test_an_insert_may_take_a_key_before_its_row_leaves(halved, job):
    rng = random.Random(halved)
    events, want = [], {}
    for first in range(0, 200 * KEYS, KEYS):
        changes, rows = history(rng, first, twins=False, early_inserts=True)
        want |= {key: [v] for key, v in rows.items()}
        events += [event(*change, lsn=100 * first + i) for i, change in enumerate(changes)]
    if halved:
        events = [value for each in events for _, value, _ in halves(each)]
    assert result_of(job.catch_up(**write(job.folder, events))) == want


def test_a_repeat_is_known_in_a_later_run(job):
    def catch_up(*events):
        job.kafka.send("t", *events)
        return job.catch_up(connection="db", topic="t")

    move = event("u", (1, "a"), (2, "a"))
    catch_up(event("r", None, (1, "a")), move)
    assert catch_up(move) == ["1,a,delete"]
    assert catch_up(event("u", (2, "a"), (3, "a"))) == ["2,a,delete", "3,a,insert"]


def test_a_half_that_came_alone_is_known_when_both_come(job):
    first, second = (event("u", (key, "a"), (key + 1, "a"), lsn=key) for key in (1, 2))
    *_, create = halves(first)
    job.kafka.send("t", event("r", None, (1, "a")), create, *halves(first), *halves(second))
    assert result_of(job.catch_up(connection="db", topic="t")) == {3: ["a"]}


def test_keys_shift_though_nothing_else_is_used(job):
    events = [event("r", None, (key, f"v{key}")) for key in range(3)]
    events += [event("u", (key, f"v{key}"), (key + 1, f"v{key}")) for key in range(3)]
    source, out = job.steps(**write(job.folder, events))
    job.run(source | {"name": "all"}, step("source", "select", input="all", columns=["id"]), out)
    assert result_of(job.news()) == {1: [], 2: [], 3: []}


@pytest.mark.parametrize("flags", ["", "--split-bytes 1"])
@pytest.mark.parametrize("reused", [False, True])
def test_a_repeated_change_of_key_keeps_its_own_unchanged_value(reused, flags, job):
    again = [event("d", (1, None), None, lsn=2), event("c", None, (2, UNCHANGED), lsn=2)]
    again += [event("c", None, (1, "other"), lsn=3)] * reused
    again += [event("u", None, (2, UNCHANGED), lsn=4)]
    log = write(job.folder, [event("c", None, (1, "large"), lsn=1), *again, *again])
    want = {2: ["large"]} | ({1: ["other"]} if reused else {})
    assert result_of(job.catch_up(**log, flags=flags)) == want
