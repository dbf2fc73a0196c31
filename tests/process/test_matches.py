"""Match diagnostics: rates, samples of keys, and near misses whose fixes really work."""

import json
import random
import re
import subprocess
import unicodedata

import pytest
from pipelines import Pipelines, rows, step

MODES = {
    "local": "",
    "tiny": "--batch-rows 1",
    "partitioned": "--workers 2 --strategy partitioned --split-bytes 100",
    "broadcast": "--workers 2 --strategy broadcast --split-bytes 100",
}
in_every_mode = pytest.mark.parametrize("flags", MODES.values(), ids=MODES)

NAMES = ["McDonald", "Zoë", "de Vries", "Müller", "O'Neil", "Åsa"]

# How the left and the right spell the same keys.
SPELLINGS = {
    "case": (["case"], [name.upper() for name in NAMES], NAMES),
    "spaces": (["blanks"], NAMES, [f"{name:<12}" for name in NAMES]),
    "tabs": (["blanks"], [f"\t{name}\u00a0" for name in NAMES], NAMES),
    "zeros": (["leading zeros"], ["007", "0042", "00"], ["07", "042", "000"]),
    "numbers": (["leading zeros"], [7, 42, 100], ["00007", "00042", "00100"]),
    "form": (["Unicode form"], NAMES, [unicodedata.normalize("NFD", name) for name in NAMES]),
    "both": (["case", "blanks"], [f" {name.lower()}" for name in NAMES], NAMES),
}


@pytest.fixture
def pipelines(tenon, tmp_path):
    return Pipelines(tenon, tmp_path, "sqlite:unused.db")


def table(pipelines, name, keys):
    """Gives a step that reads a row for each key, in the column `k`."""
    lines = (json.dumps({"k": key, name: number}) + "\n" for number, key in enumerate(keys))
    (pipelines.folder / f"{name}.jsonl").write_text("".join(lines))
    return step(name, "read_file", path=f"{name}.jsonl")


def matches(pipelines, *steps, flags=""):
    """Runs the steps, and gives each one's match report by name."""
    ends = [each["name"] for each in steps if re.search("join|lookup|diff", list(each)[1])]
    sinks = [step(f"{end} out", "write_file", input=end, path=f"{end}.out.csv") for end in ends]
    pipelines.outcome = pipelines.run(*steps, *sinks, flags=flags)
    return {line["name"]: line.get("match") for line in pipelines.outcome.report["transforms"]}


def side(match, name):
    return next(each for each in match["sides"] if each["name"] == name)


def counts(match, name):
    return int(side(match, name)["checked_rows"]), int(side(match, name)["unmatched_rows"])


def differences(match):
    return [miss["differences"] for miss in match["near_misses"]]


@in_every_mode
def test_each_kind_of_near_miss_is_named_and_its_fix_works(pipelines, flags):
    sources, joins, mended = [], [], []
    for name, (_, left, right) in SPELLINGS.items():
        sources += [
            table(pipelines, f"{name}_left", left),
            table(pipelines, f"{name}_right", right),
        ]
        inputs = {"left": f"{name}_left", "right": f"{name}_right"}
        joins.append(step(name, "join", **inputs, keys="k", type="left"))
    found = matches(pipelines, *sources, *joins, flags=flags)

    for name, (expected, _, _) in SPELLINGS.items():
        assert differences(found[name]) == [expected], name
        assert found[name]["match_rate"] < 1
        fix = found[name]["near_misses"][0]["fix"]
        ignore = re.fullmatch(r"set ignore: \[(.*)\]", fix)[1].split(", ")
        inputs = {"left": f"{name}_left", "right": f"{name}_right"}
        mended.append(step(name, "join", **inputs, keys="k", type="left", ignore=ignore))
    found = matches(pipelines, *sources, *mended)
    assert {name: (found[name]["match_rate"], differences(found[name])) for name in SPELLINGS} == {
        name: (1, []) for name in SPELLINGS
    }


@in_every_mode
def test_every_join_and_lookup_counts_and_explains(pipelines, flags):
    pair = {"left": "l", "right": "r", "keys": "k"}
    kinds = ["left", "right", "full", "semi", "anti"]
    inputs = [{"input": name, "keys": "k"} for name in "lrs"]
    found = matches(
        pipelines,
        table(pipelines, "l", ["a", "b", "b", "C", "x", None]),
        table(pipelines, "r", ["a", "b", "c", "y"]),
        table(pipelines, "s", ["a", "b", "C", "x"]),
        *(step(kind, "join", **pair, type=kind) for kind in kinds),
        step("lookup", "stream_lookup", input="l", lookup="r", keys="k"),
        step("multiway", "multiway_join", inputs=inputs, type="left"),
        step("diff", "diff", old="r", new="l", keys="k"),
        flags=flags,
    )
    firsts = {kind: "left" for kind in kinds if kind != "right"}
    for name, first in (firsts | {"lookup": "input", "multiway": "input 'l'"}).items():
        assert (counts(found[name], first), found[name]["match_rate"]) == ((6, 3), 0.5), name
        keys = side(found[name], first)["unmatched_keys"]
        assert sorted(keys) == ["k = 'C'", "k = 'x'", "k = NULL"], name
    assert counts(found["right"], "right") == counts(found["full"], "right") == (4, 2)
    assert (counts(found["diff"], "old"), counts(found["diff"], "new")) == ((4, 2), (6, 4))
    assert found.pop("l") is None
    for name in [*kinds, "lookup", "multiway", "diff"]:
        [miss] = found[name]["near_misses"]
        assert {miss["key"], miss["other_key"]} == {"k = 'C'", "k = 'c'"}, name
        assert (miss["differences"], miss["sampled_keys"]) == (["case"], 1)
        assert "explosion" not in found[name]


@pytest.mark.parametrize(
    "flags",
    [
        "--strategy broadcast",
        "--strategy partitioned --workers 2",
        "--strategy partitioned --memory 2MiB --threads 1",
    ],
    ids=["broadcast", "partitioned", "spilled"],
)
def test_near_misses_are_found_among_far_more_keys_than_are_sampled(pipelines, flags):
    size = 60_000
    numbers = random.Random(1).sample(range(size), size)
    codes = [f"SKU-{number}" for number in range(size)]
    found = matches(
        pipelines,
        table(pipelines, "codes", codes),
        table(pipelines, "lower", [f"sku-{n}" if n % 10 == 0 else f"SKU-{n}" for n in numbers]),
        table(pipelines, "few", [f"SKU-{number} " for number in numbers[:500]]),
        table(pipelines, "others", [f"item-{number}" for number in numbers]),
        table(pipelines, "padded", [f"{number:08}" for number in range(size)]),
        table(pipelines, "numbers", numbers),
        step("case", "join", left="lower", right="codes", keys="k", type="left"),
        step("small", "join", left="few", right="codes", keys="k"),
        step("zeros", "stream_lookup", input="numbers", lookup="padded", keys="k"),
        step("unrelated", "join", left="others", right="codes", keys="k", type="left"),
        flags=flags,
    )
    assert counts(found["case"], "left") == (size, size // 10)
    assert differences(found["case"]) == [["case"]]
    assert differences(found["small"]) == [["blanks"]]
    assert differences(found["zeros"]) == [["leading zeros"]]
    assert (found["unrelated"]["match_rate"], differences(found["unrelated"])) == (0, [])
    assert (pipelines.outcome.counter("case", "spilled_bytes") > 0) == ("--memory" in flags)


@pytest.mark.parametrize("flags", ["", "--strategy partitioned --workers 2"])
def test_a_hot_key_is_estimated_wherever_its_rows_are(pipelines, flags):
    spread = [-1 if number % 4 == 0 else number for number in range(100_000)]
    found = matches(
        pipelines,
        table(pipelines, "spread", spread),
        table(pipelines, "late", sorted(spread, reverse=True)),
        table(pipelines, "ids", range(100_000)),
        step("a", "join", left="spread", right="ids", keys="k", type="left"),
        step("b", "join", left="late", right="ids", keys="k", type="left"),
        flags=flags,
    )
    for name in "ab":
        [hot] = side(found[name], "left")["hot_keys"]
        assert (hot["key"], hot["estimated"]) == ("k = -1", True)
        assert int(hot["rows"]) == pytest.approx(25_000, rel=0.3)
        assert side(found[name], "left")["unmatched_keys"] == ["k = -1"]
        assert side(found[name], "right")["hot_keys"] == []


@in_every_mode
def test_only_keys_that_repeat_on_both_sides_are_an_explosion(pipelines, flags):
    found = matches(
        pipelines,
        table(pipelines, "many", [7] * 30 + [8]),
        table(pipelines, "more", [7] * 20 + [8]),
        table(pipelines, "one", [7, 8]),
        step("blown", "join", left="many", right="more", keys="k"),
        step("fanned", "join", left="one", right="many", keys="k"),
        step("semi", "join", left="many", right="more", keys="k", type="semi"),
        flags=flags,
    )
    explosion = found["blown"]["explosion"]
    assert (explosion["matches"], explosion["factor"]) == ("601", pytest.approx(601 / 31))
    hottest = [side(found["blown"], name)["hot_keys"][0] for name in ("left", "right")]
    assert [hot["key"] for hot in hottest] == ["k = 7"] * 2
    assert [int(hot["rows"]) for hot in hottest] == [pytest.approx(30, abs=3), 20]
    assert "explosion" not in found["fanned"] | found["semi"]
    assert "rows multiplied 19.4 times, to 601 matches" in pipelines.outcome.errors


def test_a_key_of_several_columns_is_mended_only_where_it_differs(pipelines):
    found = matches(
        pipelines,
        rows("l", "day date; code string; unit string", "2026-01-31,ab,kg", "2026-01-30,cd,kg"),
        rows("r", "day date; code string; unit string", "2026-01-31,AB,kg", "2026-01-31,CD,kg"),
        step("j", "join", left="l", right="r", keys=["day", "code", "unit"], type="left"),
    )
    [miss] = found["j"]["near_misses"]
    assert (miss["key"], miss["sampled_keys"]) == ("day = 2026-01-31, code = 'ab', unit = 'kg'", 1)
    assert miss["fix"] == "set ignore: [case]"


@in_every_mode
def test_a_row_that_a_condition_rejects_is_no_near_miss(pipelines, flags):
    found = matches(
        pipelines,
        table(pipelines, "l", ["a"]),
        table(pipelines, "r", ["a", "A"]),
        step("j", "join", left="l", right="r", keys="k", type="left", where="l > r"),
        flags=flags,
    )
    assert counts(found["j"], "left") == (1, 1)
    assert all(miss["side"] == "right" for miss in found["j"]["near_misses"])


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("cache", [{}, {"load_all": True}], ids=["asked", "loaded"])
def test_database_lookups_find_near_misses_in_their_tables(tenon, tmp_path, database, cache):
    database.sql(
        "create table t (id int primary key, k varchar(9));\n"
        "insert into t values (1, 'AB'), (2, 'CD'), (3, '00042')"
    )
    pipelines = Pipelines(tenon, tmp_path, database.url)
    options = {"input": "l", "table": "t", "keys": "k", "cache": cache}
    found = matches(
        pipelines,
        table(pipelines, "l", ["ab", "CD", "42", "zz"]),
        step("lookup", "database_lookup", **options),
        step("combination", "combination_lookup", **options),
        step(
            "query", "database_join", input="l", sql="select id from t where k = ?", parameters="k"
        ),
    )
    for name in ("lookup", "combination", "query"):
        assert counts(found[name], "input") == (4, 3)
        assert side(found[name], "input")["unmatched_keys"] == ["k = 'ab'", "k = '42'", "k = 'zz'"]
    for name in ("lookup", "combination"):
        assert differences(found[name]) == [["case", "leading zeros"]]
    assert pipelines.outcome.counter("lookup", "queries") == (1 if cache else 2)
    assert pipelines.outcome.counter("query", "queries") == 4


def test_hide_keys_leaves_only_the_counts(pipelines):
    found = matches(
        pipelines,
        table(pipelines, "l", ["ann@x", "ann@x", "bob@x"]),
        table(pipelines, "r", ["ANN@X", "bob@x", "bob@x"]),
        step("j", "join", left="l", right="r", keys="k", type="full"),
        flags="--hide-keys --workers 1",
    )
    assert counts(found["j"], "left") == (3, 2)
    assert "@" not in json.dumps(pipelines.outcome.report) + pipelines.outcome.errors


def test_join_and_diff_say_it_briefly(tenon, tmp_path):
    (tmp_path / "a.csv").write_text("code,x\nab,1\nCD,2\nEF,3\n")
    (tmp_path / "b.csv").write_text("code,x\nAB,1\nCD,2\nEF,4\n")

    def said(*words):
        command = [tenon, *words, "a.csv", "b.csv", "--keys", "code"]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr

    joined = said("join")
    assert "66.6% of left matched, 1 row unmatched" in joined
    assert "unmatched in left, such as code = 'ab'\n" in joined
    assert (
        "would match but for case, such as code = 'ab' in left and code = 'AB' in right" in joined
    )
    assert "66.6% of old and 66.6% of new matched" in said("diff")
    assert said("join", "--quiet") == ""
