"""Rows are dropped early only where that changes no result, and the report says so."""

import json
import random
import subprocess

import pytest
from copying import duckdb
from pipelines import Outcome, Pipelines, printed, rows, step

TABLES = """
    copy (select i as id, case when i % 13 > 0 then i * 7 % 500 end as k, (i % 40)::int as g,
            (i * 0.01)::decimal(12,2) as price, (i * 1000.5)::decimal(30,2) as wide,
            date '2024-01-01' + (i // 100)::int as day, 'code' || i * 7 % 500 as code,
            case when i % 5 > 0 then 'tag' || i % 3 end as tag, 'n' || i + 10000 as note
          from range(20480) t(i)) to 'facts.parquet' (row_group_size 2048);
    copy (select *, id // 5120 as quarter from 'facts.parquet') to 'parts'
        (format parquet, partition_by quarter);
    copy (select case when i % 31 > 0 then i % 90 end as k, 'code' || i % 90 as code, i % 7 as kind,
            i % 9 as r from range(100) t(i)) to 'dims.parquet';
    copy (select i as r, 'area' || i % 3 as area from range(7) t(i)) to 'areas.csv'"""
FACTS = step("facts", "read_file", path="facts.parquet")
DIMS = step("dims", "read_file", path="dims.parquet")
SMALL_BATCHES = "--batch-rows 256"


@pytest.fixture
def files(tenon, tmp_path) -> Pipelines:
    duckdb(tmp_path, TABLES)
    return Pipelines(tenon, tmp_path, "sqlite:unused.db")


def run_both(pipelines: Pipelines, *steps, status: int = 0, flags: str = SMALL_BATCHES) -> Outcome:
    """Gives the rewritten run, having checked it against the one as drawn."""
    steps = (*steps, printed(steps[-1]["name"]))
    drawn = pipelines.run(*steps, flags=f"{flags} --as-drawn", status=status)
    rewritten = pipelines.run(*steps, flags=flags, status=status)
    assert sorted(rewritten.lines) == sorted(drawn.lines)
    assert all(line["skipped_rows"] == "0" for line in drawn.report["transforms"])
    return rewritten


def where(source: str, condition: str):
    return step("kept", "filter", input=source, where=condition)


def line_of(outcome: Outcome, name: str):
    return next(line for line in outcome.report["transforms"] if line["name"] == name)


@pytest.mark.parametrize(
    ("condition", "passing", "groups"),
    [
        ("id < 2048", 2048, 1),
        ("id <= 2048", 2049, 2),
        ("2047 >= id", 2048, 1),
        ("id in (5, 7)", 2, 1),
        ("id = 5 or id > 20478", 2, 2),
        ("price between 20.48 and 20.5", 3, 1),
        ("wide < 1000.51", 2, 1),
        ("day >= '2024-07-23'", 80, 1),
        ("note = 'n10001'", 1, 1),
        ("id < 0", 0, 0),
        ("price < 0.015", 2, 10),
        ("not id >= 3", 3, 10),
        ("tag is null and k is null", 316, 10),
    ],
)
def test_row_groups_are_skipped_by_their_statistics(files, condition, passing, groups):
    outcome = run_both(files, FACTS, where("facts", condition))
    assert outcome.counter("facts", "rows_out") == len(outcome.lines) - 1 == passing
    assert outcome.counter("facts", "skipped_rows") == 20480 - passing
    read, skipped = (outcome.counter("facts", f"{what}_bytes") for what in ("read", "skipped"))
    assert round(10 * read / (read + skipped)) == groups


def test_folders_are_skipped_through_a_lookup(files):
    parts = step("parts", "read_file", path="parts")
    found = step("found", "stream_lookup", input="parts", lookup="dims", keys="k", fields="kind")
    outcome = run_both(files, parts, DIMS, found, where("found", "quarter = 2"))
    assert [outcome.counter("parts", f"{what}_files") for what in ("read", "skipped")] == [1, 3]
    assert outcome.counter("parts", "skipped_rows") == 15360
    assert line_of(outcome, "found")["match"]["partial"]
    assert "of the rows that were not skipped early" in outcome.errors


@pytest.mark.parametrize("key", ["k", "code"])
@pytest.mark.parametrize("flags", ["", "--workers 2", "--strategy partitioned"])
def test_keys_reach_a_scan_through_other_joins(files, key, flags):
    areas = step("areas", "read_file", path="areas.csv")
    first = step("a", "join", left="facts", right="dims", keys=key)
    second = step("b", "join", left="a", right="areas", keys="r")
    steps = [FACTS, DIMS, areas, first, second, where("b", "area = 'area1' and r < 2")]
    outcome = run_both(files, *steps, flags=f"{SMALL_BATCHES} {flags}")
    assert outcome.counter("facts", "skipped_rows") > 19_000
    assert outcome.counter("a", "unmatched_rows") == 0


def test_a_filter_on_a_looked_up_column_reaches_the_scan(files):
    found = step("found", "stream_lookup", input="facts", lookup="dims", keys="k", fields="kind")
    for condition, skips in [("kind = 3", True), ("kind = 3 or kind is null", False)]:
        outcome = run_both(files, FACTS, DIMS, found, where("found", condition))
        assert (outcome.counter("facts", "skipped_rows") > 0) == skips


def test_a_key_filter_that_drops_little_leaves_the_match_rate_whole(files):
    most = step("most", "generate", rows=450, **{"as": "k"})
    joined = step("j", "join", left="facts", right="most", keys="k")
    line = line_of(run_both(files, FACTS, most, joined), "j")
    assert not line["match"]["partial"] and int(line["unmatched_rows"]) > 3000


@pytest.mark.parametrize(
    "between",
    [
        step("s", "compute", input="facts", columns={"name": "g", "expr": "1 / (id - 9000)"}),
        step("s", "filter", input="facts", where="1 / (id - 9000) < 5"),
        step("s", "abort", input="facts", max_rows=100),
        step(
            "s", "join", left="facts", right="areas", keys="g", right_keys="r", expect="one_to_many"
        ),
        step("s", "stream_lookup", input="facts", lookup="ten", keys="id", on_miss="fail"),
        step(
            "s",
            "aggregate",
            input="facts",
            by="id",
            columns={"name": "n", "expr": "1 / (min(id) - 9)"},
        ),
        step(
            "s",
            "read_file",
            path="facts.parquet",
            columns={"name": "price", "type": "decimal(3,2)"},
        ),
    ],
    ids=lambda between: [*between][-1],
)
def test_a_row_that_fails_the_run_still_does(files, between):
    ten = step("ten", "generate", rows=10, **{"as": "id"})
    areas = step("areas", "read_file", path="areas.csv")
    outcome = run_both(files, FACTS, ten, areas, between, where("s", "id < 5"), status=1)
    assert " 's': " in outcome.errors


def test_a_guarded_division_stays_guarded(files):
    guard = step("guard", "filter", input="facts", where="g <> 0")
    assert len(run_both(files, FACTS, guard, where("guard", "12 / g > 6")).lines) == 513


def test_other_readers_see_every_row(files):
    first = step("first", "filter", input="facts", where="g < 20")
    rest = step("rest", "write_file", input="first.rejected", path="rest.csv")
    flags = f"--capture first={files.folder / 'first.csv'}"
    outcome = run_both(files, FACTS, first, rest, where("first", "id < 3"), flags=flags)
    assert outcome.counter("rest", "rows_out") == outcome.counter("first", "rows_out") == 10240


def test_a_shared_source_is_scanned_for_each_reader(files):
    low = step("low", "filter", input="facts", where="id < 100")
    high = step("high", "filter", input="facts", where="id >= 20000")
    pairs = step("pairs", "join", left="low", right="high", keys="g")
    facts = line_of(run_both(files, FACTS, low, high, pairs), "facts")
    assert int(facts["rows_out"]) + int(facts["skipped_rows"]) == 20480
    assert int(facts["rows_out"]) <= 480
    assert facts["read_files"] == "2"


def test_the_parts_before_one_that_could_fail_move(files):
    facts = line_of(run_both(files, FACTS, where("facts", "k < 3 and 6 / (k - 400) < g")), "facts")
    assert int(facts["skipped_rows"]) > 20000
    run_both(files, FACTS, where("facts", "6 / (k - 400) < g and k < 3"), status=1)


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("by", [["day"], [{"name": "tag", "descending": True}, "g"]])
def test_only_the_rows_that_a_deduplicate_keeps_are_sorted(files, keep, by):
    ordered = step("ordered", "sort", input="facts", by=by)
    latest = step("latest", "deduplicate", input="ordered", keys="k", keep=keep)
    placed = step("placed", "number_rows", input="latest", **{"as": "place"})
    outcome = run_both(files, FACTS, ordered, latest, placed)
    assert outcome.counter("ordered", "rows_in") == outcome.counter("latest", "rows_out") == 501


def test_explain_shows_what_moved(files):
    joined = step("j", "join", left="facts", right="dims", keys="k")
    condition = "k > 3 and (g = 1 and kind = 2 or g in (2, 3) and kind = 4)"
    path = files.save(FACTS, DIMS, joined, where("j", condition), printed("kept"))

    def moved(*flags):
        command = [files.tenon, "explain", path, "--format=json", "--batch-rows=256", *flags]
        transforms = json.loads(subprocess.check_output(command))["transforms"]
        return {line["name"]: line["moved_here"] for line in transforms if line["moved_here"]}

    assert moved() == {
        "facts": [
            "k > 3, from filter kept",
            "g = 1 or g in (2, 3), from filter kept",
            "k is a key of dims, from join j",
        ],
        "dims": ["k > 3, from filter kept", "kind = 2 or kind = 4, from filter kept"],
    }
    assert moved("--as-drawn") == {}


def test_the_profile_has_every_transform(files):
    outcome = files.run(FACTS, where("facts", "id < 9"), printed("kept"), flags="--profile -q")
    table = [line.split() for line in outcome.errors.splitlines()]
    assert [line[0] for line in table] == ["PROFILE", "facts", "kept", "print"]
    assert table[1][5:7] == ["9", "20,471"] and table[1][-3:] == ["1", "of", "1"]
    assert line_of(outcome, "facts")["busy_seconds"] > 0


FACT_TESTS = ["id < 3000", "id >= 19000", "k in (1, 8, 15)", "k is null", "tag = 'tag1'", "g > 30"]
FACT_TESTS += ["tag is null", "code like '%e1%'", "price * 2 > 300", "day = '2024-02-01'", "false"]
DIM_TESTS = ["kind = 3", "kind is null", "r < 2", "coalesce(r, 0) = 0", "k < kind"]


class Star:
    """Facts that go through random steps and joins, with a filter at the end."""

    def __init__(self, seed: int) -> None:
        self.rng, self.tests = random.Random(seed), [*FACT_TESTS]
        self.steps = [DIMS, step("areas", "read_file", path="areas.csv")]
        self.add("read_file", path=self.rng.choice(["facts.parquet", "parts"]))
        self.join("dims", self.rng.choice(["k", "code"]), DIM_TESTS)
        self.join("areas", "r", ["area = 'area1'", "area is null"])
        if self.rng.random() < 0.3:
            by = ["id", "k", "tag", "g", "code", "price", "day", "kind", "r", "area"]
            self.add("aggregate", input=self.last, by=by, columns={"name": "n", "expr": "count(*)"})
        self.add("filter", input=self.last, where=self.condition())

    def add(self, kind: str, **options) -> None:
        self.last = f"s{len(self.steps)}"
        self.steps.append(step(self.last, kind, **options))

    def condition(self, depth: int = 0) -> str:
        if depth == 2 or self.rng.random() < 0.5:
            return self.rng.choice(self.tests)
        word = self.rng.choice([" and ", " or "])
        return f"({word.join(self.condition(depth + 1) for _ in range(2))})"

    def vary(self) -> None:
        last, pick = self.last, self.rng.choice
        match self.rng.randrange(7):
            case 0:
                self.add("filter", input=last, where=self.condition())
            case 1:
                self.add("compute", input=last, columns={"name": "g", "expr": "coalesce(k, 3)"})
            case 2:
                self.add("sort", input=last, by="id")
            case 3:
                self.add("generate", rows=pick([1, 30]), **{"as": "g"})
                self.add("join", left=last, right=self.last, keys="g", type=pick(["semi", "anti"]))

    def join(self, other: str, key: str, tests: list[str]) -> None:
        self.vary()
        pick = self.rng.choice
        equal = {"keys": key, "nulls_equal": self.rng.random() < 0.3}
        match self.rng.randrange(4):
            case 0:
                miss = pick(["keep", "drop"])
                self.add("stream_lookup", input=self.last, lookup=other, on_miss=miss, **equal)
            case 1:
                inputs = [{"input": self.last, "keys": key}, other]
                self.add("multiway_join", inputs=inputs, type=pick(["inner", "left"]))
            case _:
                left, right = self.rng.sample([self.last, other], 2)
                how = pick(["inner", "inner", "left", "right", "full"])
                self.add("join", left=left, right=right, type=how, **equal)
        self.tests += tests * 3
        self.vary()


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in (0, 20, 40)], ids=str)
def test_random_stars_give_the_rows_that_they_do_as_drawn(files, seeds):
    skipped = 0
    for seed in seeds:
        flags = ["", "--workers 2", "--strategy partitioned"][seed % 3]
        outcome = run_both(files, *Star(seed).steps, flags=f"{SMALL_BATCHES} {flags}")
        skipped += outcome.counter("s2", "skipped_rows") > 0
    assert skipped >= len(seeds) / 3


@pytest.fixture
def table(pipelines, database) -> Pipelines:
    values = ", ".join(f"({i}, 'Name{i}', {i / 4}, '2024-01-{1 + i % 28:02}')" for i in range(2000))
    database.sql(f"""create table t (id integer, name varchar(20), price decimal(8,2), day date);
        insert into t values {values}""")
    if database.kind == "mysql":
        database.sql("analyze table t")
    return pipelines


@pytest.mark.parametrize(
    ("condition", "passing"),
    [
        ("id between 5 and 9", 5),
        ("id in (1, 3) and price > 0.5", 1),
        ("name = 'Name7' and day < '2024-01-09'", 1),
        ("name in ('name7', 'Name8 ', 'it''s')", 0),
    ],
)
def test_a_condition_goes_to_the_database(table, condition, passing):
    outcome = run_both(table, step("t", "read_sql", table="t"), where("t", condition))
    assert len(outcome.lines) - 1 == passing
    assert outcome.counter("t", "narrowed_queries") == 1
    assert outcome.counter("t", "skipped_rows") <= 2


@pytest.mark.parametrize(
    "keys", [("id int64", "3", "5", "99999999999"), ("name string", "Name3", "Name5", "name6")]
)
def test_a_few_keys_fetch_only_their_rows(table, keys):
    joined = step("j", "join", left="t", right="few", keys=keys[0].split()[0])
    source = step("t", "read_sql", table="t", partition_column="id")
    outcome = run_both(table, source, rows("few", *keys), joined, flags="--batch-rows 16")
    assert len(outcome.lines) == 3
    assert outcome.counter("t", "rows_out") + outcome.counter("t", "skipped_rows") <= 3
