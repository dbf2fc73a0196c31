"""In one process, many tasks of a diff share its old rows, unless a key of the new ones repeats."""

import json
import random
import subprocess
from collections import Counter, defaultdict, deque

import pytest


def naive_diff(old, new):
    free = defaultdict(deque)
    for key, value in old:
        free[key].append(value)
    for key, value in new:
        if not free[key]:
            yield f"{key},{value},new"
        else:
            yield f"{key},{value},{'identical' if free[key].popleft() == value else 'changed'}"
    for key, values in free.items():
        yield from (f"{key},{value},deleted" for value in values)


@pytest.mark.parametrize("flags", [[], ["--strategy", "partitioned"]])
@pytest.mark.parametrize("repeats", ["none", "old", "new", "hot"])
def test_rows_pair_up_in_input_order(tenon, tmp_path, repeats, flags):
    dice = random.Random(repeats)
    keys = {side: dice.sample(range(3000), 2000) for side in ("old", "new")}
    if repeats == "hot":
        keys["new"] += [keys["old"][0]] * 20000
    elif repeats != "none":
        keys[repeats] += keys[repeats][:500]
    rows = {side: [(key, dice.randrange(3)) for key in keys[side]] for side in keys}
    for side in rows:
        (tmp_path / f"{side}.csv").write_text(
            "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows[side])
        )
    command = [tenon, "diff", "old.csv", "new.csv", "--keys", "k", "--threads", "4", *flags]
    command += ["--split-bytes", "1000", "--report", "report.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert sorted(done.stdout.splitlines()[1:]) == sorted(naive_diff(rows["old"], rows["new"]))
    report = json.loads((tmp_path / "report.json").read_text())
    [strategy] = [each["strategy"] for each in report["transforms"] if each["strategy"]]
    assert strategy == ("broadcast" if repeats in ("none", "old") and not flags else "partitioned")


def run_after_diff(tenon, folder, *steps):
    """Diffs rows that come again with other values, last key first, in a task of their own."""
    keys = range(5000)
    (folder / "same.csv").write_text("k,v\n" + "".join(f"{k},1\n" for k in keys))
    (folder / "again.csv").write_text("k,v\n" + "".join(f"{k},2\n" for k in reversed(keys)))
    transforms = [
        {"name": "old", "read_file": {"path": "same.csv"}},
        {"name": "same", "read_file": {"path": "same.csv"}},
        {"name": "again", "read_file": {"path": "again.csv"}},
        {"name": "d", "diff": {"old": "old", "new": ["same", "again"], "keys": "k"}},
        *steps,
    ]
    (folder / "p.json").write_text(json.dumps({"transforms": transforms}))
    command = [tenon, "run", "p.json", "--threads", "2", "--batch-rows", "1"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("flag", "status"), [("changed", 0), ("new", 1)])
def test_a_later_step_fails_only_on_a_true_flag(tenon, tmp_path, flag, status):
    ratio = {"name": "ratio", "expr": f"1 / case when flag = '{flag}' then 0 else 1 end"}
    done = run_after_diff(
        tenon,
        tmp_path,
        {"name": "c", "compute": {"input": "d", "columns": [ratio]}},
        {"name": "out", "write_file": {"input": "c", "path": "out.csv"}},
    )
    assert done.returncode == status, done.stderr
    assert ("compute 'c'" in done.stderr) == (status == 1)
    assert "survey" not in done.stderr


def test_a_later_step_with_an_effect_sees_each_row_once(tenon, tmp_path):
    done = run_after_diff(tenon, tmp_path, {"name": "seen", "log_rows": {"input": "d"}})
    assert done.returncode == 0, done.stderr
    logged = [line for line in done.stderr.splitlines() if line.startswith("seen: ")]
    assert Counter(line.split("'")[-2] for line in logged) == {"identical": 5000, "new": 5000}
