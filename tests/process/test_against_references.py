"""Seeded property tests: keyed transforms agree with naive references, also when they spill."""

import csv
import itertools
import json
import random
import subprocess
from collections import Counter, defaultdict

import pytest

# With this limit a task may hold under 1 MiB, which one hot key alone exceeds.
TIGHT = ["--memory", "16MiB", "--threads", "2"]
SETTINGS = {
    "roomy": (400, ["--batch-rows", "7", "--split-bytes", "2000"]),
    "tight": (40_000, [*TIGHT, "--split-bytes", "500000"]),
    "cluster": (40_000, [*TIGHT, "--workers", "2", "--split-bytes", "500000"]),
}


class Job:
    """Writes inputs, runs a pipeline over them, and reads its outputs back as text."""

    def __init__(self, tenon, folder, setting):
        self.tenon, self.folder = tenon, folder
        self.size, self.flags = SETTINGS[setting]
        self.tight = setting != "roomy"
        self.random = random.Random(setting)
        self.transforms = []

    def key(self, hot=0.4, null=0.05):
        """One hot key, NULLs, and many rare keys, some too long to be held inline."""
        draw = self.random.random()
        if draw < hot + null:
            return "hot" if draw < hot else None
        number = self.random.randrange(self.size // 3)
        return f"k{number}" + "-long-enough" * (number % 2)

    def add(self, name, **transform):
        self.transforms.append({"name": name, **transform})

    def table(self, name, header, rows):
        with (self.folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        self.add(name, read_file={"path": f"{name}.csv"})
        return rows

    def run(self, *outputs):
        for i, name in enumerate(outputs):
            self.add(f"out{i}", write_file={"input": name, "path": f"out{i}.csv"})
        (self.folder / "p.json").write_text(json.dumps({"transforms": self.transforms}))
        command = [self.tenon, "run", "p.json", "--report", "report.json", *self.flags]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, done.stderr
        return [self._read(f"out{i}.csv") for i in range(len(outputs))]

    def assert_spills_if_tight(self, name):
        report = json.loads((self.folder / "report.json").read_text())
        spilled = {line["name"]: int(line["spilled_bytes"]) for line in report["transforms"]}
        assert (spilled[name] > 0) == self.tight

    def _read(self, name):
        with (self.folder / name).open(newline="") as file:
            return [tuple(row) for row in csv.reader(file)][1:]


def as_text(rows):
    return [tuple("" if cell is None else str(cell) for cell in row) for row in rows]


def by_key(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row[0]].append(row)
    return groups


def padded(number):
    return f"row {number} ".ljust(60, ".")


@pytest.fixture(params=SETTINGS)
def job(request, tenon, tmp_path):
    return Job(tenon, tmp_path, request.param)


def test_sort(job):
    rows = [(job.key(0.7), job.random.randrange(-2, 3), padded(i)) for i in range(job.size)]
    job.table("t", ["k", "n", "v"], rows)
    job.add("s", sort={"input": "t", "by": ["k", {"name": "n", "descending": True}]})
    want = sorted(rows, key=lambda row: (row[0] is None, row[0] or "", -row[1]))
    assert job.run("s") == [as_text(want)]
    job.assert_spills_if_tight("s")


def test_aggregate(job):
    def number():
        return job.random.choice([None, job.random.randrange(-(10**12), 10**12)])

    rows = [(job.key(0.1), number(), padded(number())) for _ in range(3 * job.size)]
    job.table("t", ["k", "n", "v"], rows)
    calls = ["count(*)", "count(n)", "sum(n)", "min(n)", "max(v)"]
    columns = [{"name": call, "expr": call} for call in calls]
    job.add("groups", aggregate={"input": "t", "by": "k", "columns": columns})
    job.add("all", aggregate={"input": "t", "columns": columns})

    def reduce(group):
        numbers = [n for _, n, _ in group if n is not None]
        total, lowest = (sum(numbers), min(numbers)) if numbers else (None, None)
        return len(group), len(numbers), total, lowest, max(v for _, _, v in group)

    groups, everything = job.run("groups", "all")
    want = [(key, *reduce(group)) for key, group in by_key(rows).items()]
    assert Counter(groups) == Counter(as_text(want))
    assert everything == as_text([reduce(rows)])


def test_aggregate_of_keys_that_repeat_only_late(tenon, tmp_path):
    """The first rows do not reduce, so later ones reach the exchange ungrouped."""
    job = Job(tenon, tmp_path, "roomy")
    job.flags = ["--split-bytes", "100000000"]
    job.table("t", ["k", "n"], [(i % 200_000, i) for i in range(250_000)])
    columns = [{"name": "s", "expr": "sum(n)"}, {"name": "m", "expr": "max(n)"}]
    job.add("groups", aggregate={"input": "t", "by": "k", "columns": columns})
    want = [(k, 2 * k + 200_000, k + 200_000) if k < 50_000 else (k, k, k) for k in range(200_000)]
    assert Counter(job.run("groups")[0]) == Counter(as_text(want))


@pytest.mark.parametrize("keep", ["first", "last"])
def test_deduplicate(job, keep):
    rows = job.table("t", ["k", "v"], [(job.key(), padded(i)) for i in range(job.size)])
    job.add("d", deduplicate={"input": "t", "keys": "k", "keep": keep})
    kept = {group[0 if keep == "first" else -1] for group in by_key(rows).values()}
    assert job.run("d", "d.rejected") == [
        as_text(row for row in rows if row in kept),
        as_text(row for row in rows if row not in kept),
    ]
    job.assert_spills_if_tight("d")


@pytest.mark.parametrize("new_share", [0.5, 1.5])
def test_diff(job, new_share):
    def rows(count):
        pick = job.random.choice
        return [(job.key(), pick([None, 1, 2]), pick([None, padded(1)])) for _ in range(count)]

    old = by_key(job.table("a", ["k", "n", "v"], rows(job.size)))
    new = by_key(job.table("b", ["k", "n", "v"], rows(int(job.size * new_share))))
    job.add("d", diff={"old": "a", "new": "b", "keys": "k", "changes": "c", "old_columns": True})
    want = []
    for key in {*old, *new}:
        for before, after in itertools.zip_longest(old[key], new[key]):
            if before is None:
                want.append((*after, "new", None, None, None))
            elif after is None:
                want.append((*before, "deleted", None, *before[1:]))
            else:
                names = ",".join(n for n, x, y in zip("knv", before, after, strict=True) if x != y)
                want.append((*after, "changed" if names else "identical", names, *before[1:]))
    assert Counter(job.run("d")[0]) == Counter(as_text(want))
    job.assert_spills_if_tight("d")


@pytest.mark.parametrize("kind", ["inner", "left", "full"])
def test_multiway_join(job, kind):
    sides = []
    for name, hot, null, rare_hot in [("a", 0, 0.05, 2), ("b", 0.4, 0.05, 0), ("c", 0, 0.4, 1)]:
        keys = [job.key(hot, null) for _ in range(job.size // 2)] + ["hot"] * rare_hot
        rows = [(key, padded(i)) for i, key in enumerate(keys)]
        sides.append(by_key(job.table(name, ["k", "v"], rows)))
    inputs = [{"input": name, "keys": "k"} for name in "abc"]
    job.add("j", multiway_join={"inputs": inputs, "type": kind})
    meetings = [[side[key] for side in sides] for key in set().union(*sides) - {None}]
    meetings += [[side[None] if side is alone else [] for side in sides] for alone in sides]
    required = {"inner": 3, "left": 1, "full": 0}[kind]
    want = [
        (next(row[0] for row in rows if row), *(row and row[1] for row in rows))
        for groups in meetings
        if any(groups) and all(groups[:required])
        for rows in itertools.product(*(group or [None] for group in groups))
    ]
    assert Counter(job.run("j")[0]) == Counter(as_text(want))
    job.assert_spills_if_tight("j")


def test_cross_join(job):
    few = job.table("a", ["n"], [(n,) for n in range(3)])
    many = job.table("b", ["m", "v"], [(i % 7, padded(i)) for i in range(job.size)])
    job.add("some", cross_join={"inputs": ["a", "b", "a"], "where": "n + n_1 = m + 3"})
    job.add("all", cross_join={"inputs": ["a", "b"], "max_rows": 3 * job.size})
    some, everything = job.run("some", "all")
    want = [a + b + c for a, b, c in itertools.product(few, many, few) if a[0] + c[0] == b[0] + 3]
    assert Counter(some) == Counter(as_text(want))
    assert Counter(everything) == Counter(as_text(a + b for b in many for a in few))
    job.assert_spills_if_tight("some")
    job.assert_spills_if_tight("all")


def test_xml_join(job):
    lines = [(job.key(null=0), f"<l>{padded(i)}</l>") for i in range(job.size)]
    orders = list(by_key(lines).items())
    job.table("lines", ["k", "x"], lines)
    job.table("orders", ["k", "x"], [(key, "<o/>") for key, _ in orders])
    heads = "".join(f'<o id="{key}"/>' for key, _ in orders)
    job.table("whole", ["x"], [(f"<all>{heads}</all>",)])
    options = {"source": "lines", "source_column": "x", "target_column": "x", "key": "k"}
    options["omit_declaration"] = True
    job.add("each", xml_join={**options, "target": "orders", "target_key": "k", "xpath": "/o"})
    job.add("one", xml_join={**options, "target": "whole", "xpath": "//o[@id=$key]"})
    csv.field_size_limit(1 << 30)
    each, one = job.run("each", "one")
    bodies = {key: "".join(xml for _, xml in group) for key, group in orders}
    assert each == [(key, "<o/>", f"<o>{body}</o>") for key, body in bodies.items()]
    nested = "".join(f'<o id="{key}">{body}</o>' for key, body in bodies.items())
    assert [row[1] for row in one] == [f"<all>{nested}</all>"]
    job.assert_spills_if_tight("one")
