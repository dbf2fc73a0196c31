"""change_join on random logs, against a naive reference and against the batch join."""

import csv
import itertools
import json
import subprocess

import pytest
from change_logs import COLUMNS, Join, append, cells, random_events, written
from cluster import PATIENCE

JOINS = [
    Join(*options)
    for options in itertools.product(
        ["left", "both"], ["propagate", "ignore"], ["left", "inner"], ["left", "inner"]
    )
]


def run(tenon, pipeline, *flags):
    command = [tenon, "run", pipeline, *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("seed", range(len(JOINS)), ids=[str(join) for join in JOINS])
def test_agrees_with_the_reference_on_any_workers(seed, tenon, tmp_path):
    join, events = JOINS[seed], list(random_events(seed, 1500))
    append(tmp_path / "log.jsonl", events)
    pipeline = join.write(tmp_path, "out.csv")
    # With three workers there are enough epochs for the checkpoint's files to be merged.
    for workers, epoch_bytes in [(1, 1_000_000), (2, 20_000), (3, 10_000)]:
        run(tenon, pipeline, "--workers", workers, "--split-bytes", epoch_bytes)
        assert written(tmp_path / "out.csv") == join.changes(events), f"on {workers} workers"


@pytest.mark.parametrize("kind", ["left", "inner"])
def test_the_final_state_is_the_batch_join(kind, tenon, tmp_path):
    events = list(random_events(100, 3000, keys=40))
    append(tmp_path / "log.jsonl", events)
    run(tenon, Join("both", "propagate", kind, kind).write(tmp_path, "out.csv"), "--workers", 2)
    last = [changes[-1] for changes in written(tmp_path / "out.csv").values()]

    tables = {table: {} for table in COLUMNS}
    for op, table, before, after in events:
        if op == "t":
            tables[table].clear()
        if before:
            del tables[table][before["id"]]
        if after:
            tables[table][after["id"]] = after
    steps = [
        {
            "name": table,
            "rows": {
                "columns": [{"name": name, "type": kind} for name, kind in columns.items()],
                "csv": "".join(",".join(cells(r.values())) + "\n" for r in tables[table].values()),
            },
        }
        for table, columns in COLUMNS.items()
    ]
    for name, left, right, key in [
        ("a", "sales", "customers", "cid"),
        ("b", "a", "regions", "rid"),
    ]:
        join = {"left": left, "right": right, "keys": key, "right_keys": "id", "type": kind}
        steps.append({"name": name, "join": join})
    steps.append({"name": "out", "write_file": {"input": "b", "path": "-"}})
    (tmp_path / "batch.json").write_text(json.dumps({"transforms": steps}))
    _, *want = csv.reader(run(tenon, tmp_path / "batch.json").splitlines())
    assert want
    assert sorted(row[:-1] for row in last if row[-1] != "delete") == sorted(want)


def test_state_that_outgrows_memory_goes_to_disk_and_comes_back(tenon, tmp_path):
    def customer(op, key, name):
        return op, "customers", None, {"id": key, "rid": None, "name": name * 200}

    def sale(key):
        return "c", "sales", None, {"id": key, "cid": key * 997, "amount": 1, "note": None}

    first = [customer("c", key, f"a{key}") for key in range(30_000)] + [*map(sale, range(40))]
    second = [customer("u", key * 997, "b") for key in range(10)] + [*map(sale, range(40, 50))]
    second.append(("t", "sales", None, None))
    pipeline = Join().write(tmp_path, "out.csv", checkpoint={"path": "checkpoint"})
    spill = tmp_path / "spill"
    spill.mkdir()
    for events in [first, second]:
        append(tmp_path / "log.jsonl", events)
        flags = ["--memory", "96MiB", "--threads", 1, "--spill-dir", spill, "--report", "-"]
        report = json.loads(run(tenon, pipeline, *flags))
        spilled = {each["name"]: int(each["spilled_bytes"]) for each in report["transforms"]}
        assert spilled["joined"] > 10_000_000
        assert list(spill.iterdir()) == []
    assert written(tmp_path / "out.csv") == Join().changes(first + second)


def test_state_on_disk_survives_being_rewritten_and_saved_whole(tenon, tmp_path):
    """Long rows are replaced until the disk drops the old ones and the checkpoint is compacted."""
    keys = range(2000)
    events = []
    for turn in range(9):
        for key in keys[:: 1 if turn < 8 else 2]:
            name = f"{turn}.{key} " * (1 if key % 10 == turn else 1500)
            events.append(("u", "customers", None, {"id": key, "rid": None, "name": name}))
    events += [("d", "customers", {"id": key}, None) for key in keys[::7]]
    sales = [
        ("c", "sales", None, {"id": key, "cid": key, "amount": 1, "note": None})
        for key in keys[::9]
    ]
    join = Join(trigger="left")
    pipeline = join.write(tmp_path, "out.csv", checkpoint={"path": "checkpoint"})
    for more in [events + sales[:100], sales[100:]]:
        append(tmp_path / "log.jsonl", more)
        run(tenon, pipeline, "--memory", "96MiB", "--threads", 1, "--spill-dir", tmp_path)
    assert written(tmp_path / "out.csv") == join.changes(events + sales)
    kept = sum(path.stat().st_size for path in (tmp_path / "checkpoint").iterdir())
    assert kept < (tmp_path / "log.jsonl").stat().st_size
