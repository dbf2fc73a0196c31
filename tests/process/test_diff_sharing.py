"""In one process, many tasks of a diff share its old rows, unless a key of the new ones repeats."""

import json
import random
import subprocess
from collections import defaultdict, deque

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
