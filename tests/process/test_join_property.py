"""Every join type and lookup agrees with a nested loop, under every strategy and in any memory."""

import csv
import json
import random
import subprocess
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

import pytest

TYPES = ["inner", "left", "right", "full", "semi", "anti"]
SMALL = ["--split-bytes", "300"]
MODES = {
    "auto": [],
    "broadcast": ["--strategy", "broadcast", "--batch-rows", "7", *SMALL],
    "partitioned": ["--strategy", "partitioned", "--batch-rows", "7", *SMALL],
    "spilled": ["--strategy", "partitioned", "--memory", "1MiB", "--threads", "16", *SMALL],
    "shipped": ["--workers", "2", "--strategy", "broadcast", *SMALL],
    "exchanged": ["--workers", "2", "--strategy", "partitioned", *SMALL],
}

LONG = "a key that is too long to stand in a slot "
SPELLINGS = {
    "int32": ["0", "1", "2", "-3", "10", "2147483647"],
    "int64": ["0", "1", "2", "-3", "10", "9007199254740992", "9007199254740993"],
    "double": ["0.0", "-0.0", "1.0", "2.5", "0.1", "10", "NaN", "9007199254740992", "1e300"],
    "decimal(6,1)": ["0.0", "1.0", "2.5", "0.1", "-3.0", "10.0"],
    "decimal(30,3)": ["0", "1", "2.5", "0.1", "2.501", "9007199254740993", "1" + "0" * 25],
    "string": ["", "1", "01", "2", "-3", "elevenbytes", "twelve bytes", LONG + "1", LONG + "2"],
    "date": ["2030-01-01", "2030-01-02", "1969-12-31"],
    "timestamp": ["2030-01-01 00:00:00", "2030-01-01 00:00:01", "1969-12-31 00:00:00"],
}
NUMBERS = ["int32", "int64", "double", "decimal(6,1)", "decimal(30,3)"]
PAIRS = [
    *((a, b) for a in NUMBERS for b in NUMBERS),
    *[("string", "string"), ("int64", "string"), ("string", "int32")] * 3,
    *[("date", "date"), ("date", "timestamp"), ("timestamp", "date")],
]


def meaning(text, kind, other):
    """What a key stands for when it meets one of another type."""
    if text is None or "string" in (kind, other) or text == "NaN":
        return text
    if kind in ("date", "timestamp"):
        return datetime.fromisoformat(text)
    rounds = kind == "double" or (other == "double" and Fraction(text).denominator > 1)
    return Fraction(float(text) if rounds else text)


@dataclass
class Row:
    number: int
    key: tuple
    weight: int | None


def make_side(rng, path, prefix, kinds, others):
    """Write one input. Half of its rows may share a hot key."""

    def draw():
        return [None if rng.random() < 0.1 else rng.choice(SPELLINGS[kind]) for kind in kinds]

    hot, heat = [SPELLINGS[kind][1] for kind in kinds], rng.choice([0, 0.5])
    rows = []
    with path.open("w", newline="") as file:
        out = csv.writer(file, quoting=csv.QUOTE_NOTNULL)
        out.writerow([prefix, f"{prefix}w", *(f"{prefix}{i}" for i in range(len(kinds)))])
        for number in range(rng.choice([0, 1, 9, 60, 60, 150, 150])):
            texts, weight = hot if rng.random() < heat else draw(), rng.choice([None, 1, 2, 3])
            out.writerow([number, weight, *texts])
            rows.append(Row(number, tuple(map(meaning, texts, kinds, others)), weight))
    names = [prefix, f"{prefix}w", *(f"{prefix}{i}" for i in range(len(kinds)))]
    columns = [{"name": n, "type": t} for n, t in zip(names, ["int64"] * 2 + kinds, strict=True)]
    return rows, {"name": prefix, "read_file": {"path": path.name, "columns": columns}}, names[2:]


def meet(a, b, nulls_equal):
    return a.key == b.key and (nulls_equal or None not in a.key)


def nested_loop(kind, left, right, matches):
    pairs = [(a.number, b.number) for a in left for b in right if matches(a, b)]
    met_left, met_right = {a for a, _ in pairs}, {b for _, b in pairs}
    if kind in ("semi", "anti"):
        return [(a.number,) for a in left if (a.number in met_left) == (kind == "semi")]
    if kind in ("left", "full"):
        pairs += [(a.number, None) for a in left if a.number not in met_left]
    if kind in ("right", "full"):
        pairs += [(None, b.number) for b in right if b.number not in met_right]
    return pairs


def look_up(left, right, nulls_equal, last, as_of):
    for a in left:
        found = [b for b in right if meet(a, b, nulls_equal)]
        if as_of:
            found = [b for b in found if a.weight and b.weight and b.weight <= a.weight]
            found = [b for b in found if b.weight == max(c.weight for c in found)]
        yield a.number, found[-1 if last else 0].number if found else None


def read(path):
    rows = list(csv.reader(path.open()))[1:]
    return [tuple(int(cell) if cell else None for cell in row) for row in rows]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(16))
def test_joins_and_lookups_agree_with_a_nested_loop(tenon, tmp_path, seed, mode):
    rng = random.Random(seed)
    kinds = [list(side) for side in zip(*rng.choices(PAIRS, k=rng.choice([1, 1, 2])), strict=True)]
    left, read_left, keys = make_side(rng, tmp_path / "l.csv", "l", kinds[0], kinds[1])
    right, read_right, right_keys = make_side(rng, tmp_path / "r.csv", "r", kinds[1], kinds[0])
    nulls_equal = rng.random() < 0.4
    steps, unordered, ordered = [read_left, read_right], {}, {}

    def add(name, step, columns):
        steps.append({"name": name, **step})
        steps.append({"name": f"{name}-s", "select": {"input": name, "columns": columns}})
        sink = {"input": f"{name}-s", "path": f"{name}.csv"}
        steps.append({"name": f"{name}-w", "write_file": sink})

    def lighter(a, b):
        return meet(a, b, nulls_equal) and a.weight and b.weight and a.weight < b.weight

    shared = {"keys": keys, "nulls_equal": nulls_equal}
    for kind in TYPES:
        for where, matches in [("", lambda a, b: meet(a, b, nulls_equal)), ("lw < rw", lighter)]:
            name = f"{kind}-{'where' if where else 'plain'}"
            join = {"left": "l", "right": "r", "right_keys": right_keys, "type": kind, **shared}
            columns = ["l"] if kind in ("semi", "anti") else ["l", "r"]
            add(name, {"join": {**join, "where": where}}, columns)
            unordered[name] = Counter(nested_loop(kind, left, right, matches))
    for pick in ("first", "last"):
        for as_of in ({}, {"as_of": {"column": "lw", "lookup_column": "rw"}}):
            name = f"{pick}-{'as-of' if as_of else 'plain'}"
            lookup = {"input": "l", "lookup": "r", "lookup_keys": right_keys, **shared, **as_of}
            add(name, {"stream_lookup": {**lookup, "on_duplicate": pick}}, ["l", "r"])
            ordered[name] = list(look_up(left, right, nulls_equal, pick == "last", as_of))

    (tmp_path / "p.json").write_text(json.dumps({"transforms": steps}))
    command = [tenon, "run", "p.json", "--report", "report.json", *MODES[mode]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for name, want in unordered.items():
        assert Counter(read(tmp_path / f"{name}.csv")) == want, (name, kinds)
    for name, want in ordered.items():
        assert read(tmp_path / f"{name}.csv") == want, (name, kinds)

    report = {
        t["name"]: t for t in json.loads((tmp_path / "report.json").read_text())["transforms"]
    }
    assert int(report["left-plain"]["unmatched_rows"]) == unordered["anti-plain"].total()
    if mode != "auto":
        assert report["inner-plain"]["strategy"] == MODES[mode][MODES[mode].index("--strategy") + 1]
    if mode == "spilled" and len(right) > 100:
        assert int(report["last-plain"]["spilled_bytes"]) > 0
