"""Ranges, nearest, loose and fuzzy keys, and pairing, against a loop over every pair."""

import csv
import itertools
import math
import random
import re
import subprocess
import unicodedata
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from copying import duckdb
from pipelines import Pipelines, printed, rows, step

SPILLING = "--memory 64MiB --threads 8 --strategy partitioned --batch-rows 40"
MODES = [
    "",
    "--batch-rows 7 --split-bytes 400 --strategy broadcast --workers 2",
    "--batch-rows 16 --split-bytes 400 --strategy partitioned --workers 3",
    SPILLING,
]
in_every_mode = pytest.mark.parametrize(
    "flags", MODES, ids=["plain", "shipped", "dealt", "spilled"]
)
TYPES = ["inner", "left", "right", "full", "semi", "anti"]

# Each kind of value, made from a small integer and in its order.
KINDS = {
    "int64": lambda n: n,
    "decimal(30,2)": lambda n: Decimal(n) / 4,
    "double": lambda n: {-5: -math.inf, 44: math.inf}.get(n, n / 10),
    "date": lambda n: date(2031, 1, 1) + timedelta(days=n),
    "timestamp": lambda n: datetime(2031, 1, 1) + timedelta(minutes=n),  # noqa: DTZ001
    "string": lambda n: f"a long shared start {n + 100}",
}
ANY, NUMBERS = list(KINDS), ["int64", "decimal(30,2)", "double"]

# A left row u has a and b, a right row v has x and y, and both k and j. A NULL is no match.
CONDITIONS = [
    ("a between x and y", lambda u, v: v["x"] <= u["a"] <= v["y"], ANY),
    ("x > a and x <= b", lambda u, v: u["a"] < v["x"] <= u["b"], ANY),
    ("a < y and x < b", lambda u, v: u["a"] < v["y"] and v["x"] < u["b"], ANY),
    ("not (a <= y or b < x)", lambda u, v: u["a"] > v["y"] and u["b"] >= v["x"], ANY),
    ("a > y", lambda u, v: u["a"] > v["y"], ANY),
    ("a >= x and (y is null or a < y)",
     lambda u, v: u["a"] >= v["x"] and (v["y"] is None or u["a"] < v["y"]), ANY),
    ("j = j_1 and b >= x and a <= y and rid > 9",
     lambda u, v: u["j"] - v["j"] == 0 and u["b"] >= v["x"] and u["a"] <= v["y"]
     and v["id"] > 9, ANY),
    ("a = x or b = y", lambda u, v: any(p is not None and p == q for p, q in
                                        [(u["a"], v["x"]), (u["b"], v["y"])]), ANY),
    ("abs(a - x) <= 1", lambda u, v: abs(u["a"] - v["x"]) <= 1, NUMBERS),
    ("abs(x - a) < 3", lambda u, v: abs((v["x"] - u["a"]).days) < 3, ["date"]),
    ("x - a between 1 and j", lambda u, v: 1 <= v["x"] - u["a"] <= u["j"], NUMBERS[:2]),
    ("abs(a + x - 30) < 2", lambda u, v: abs(u["a"] + v["x"] - 30) < 2, NUMBERS[:2]),
    ("a + 1 = y", lambda u, v: u["a"] + 1 - v["y"] == 0, NUMBERS[:2]),
    ("j > 0 and 60 / j < x", lambda u, v: u["j"] > 0 and v["x"] > 60 // u["j"], ["int64"]),
    ("day(a) = j_1", lambda u, v: u["a"] and u["a"].day - v["j"] == 0, ["date"]),
]  # fmt: skip


@pytest.fixture
def files(tenon, tmp_path) -> Pipelines:
    return Pipelines(tenon, tmp_path, "sqlite:db.sqlite")


def source(files, name, table, types, flags):
    """Rows get an id, and for spilling a load that is carried to the end."""
    load = "x" * (6000 if flags == SPILLING else 1)
    names = [f"{name}id", *types, f"{name}load"]
    with (files.folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        out = csv.writer(file, quoting=csv.QUOTE_NOTNULL)
        out.writerow(names)
        for number, row in enumerate(table):
            row["id"] = number
            out.writerow([number, *(row[column] for column in types), load])
    columns = [
        {"name": n, "type": t}
        for n, t in zip(names, ["int64", *types.values(), "string"], strict=True)
    ]
    return step(name, "read_file", path=f"{name}.csv", columns=columns)


def result(files, flags, *steps, columns=("lid", "rid"), loads=("lload", "rload")):
    """Gives some columns of the last step, as tuples of texts."""
    size = {"name": "size", "expr": f"length(concat({', '.join(loads)}))"}
    done = files.run(
        *steps,
        step("sized", "compute", input=steps[-1]["name"], columns=[size]),
        step("shown", "select", input="sized", columns=[*columns, "size"]),
        printed("shown"),
        flags=flags,
    )
    return [tuple(row[:-1]) for row in csv.reader(done.lines[1:])]


def shown(*values):
    return tuple("" if value is None else str(value) for value in values)


def holds(test, left, right):
    try:
        return bool(test(left, right))
    except TypeError:
        return False


def spans(dice, kind, low, high):
    """Ranges that are empty, short, nested or over all, with NULLs and ties."""
    table = []
    for _ in range(dice.choice([0, 30, 150, 150, 220])):
        start = dice.randrange(-5, 45)
        end = dice.choice([start - 1, start, start + 2, start + 5, 40 - start, 44])
        row = {"k": dice.choice("ppppq"), "j": dice.randrange(5)}
        row |= {low: KINDS[kind](start), high: KINDS[kind](max(min(end, 44), -5))}
        table.append({name: None if dice.random() < 0.06 else cell for name, cell in row.items()})
    return table


def sides(files, dice, kind, flags):
    left, right = spans(dice, kind, "a", "b"), spans(dice, kind, "x", "y")
    keys = {"k": "string", "j": "int64"}
    reads = [source(files, "l", left, keys | {"a": kind, "b": kind}, flags)]
    return left, right, [*reads, source(files, "r", right, keys | {"x": kind, "y": kind}, flags)]


def check_join(files, flags, reads, left, right, pairs, **options):
    kind = options["type"]
    lefts, rights = {u for u, _ in pairs}, {v for _, v in pairs}
    join = step("j", "join", left="l", right="r", **options)
    if kind in ("semi", "anti"):
        want = [shown(u) for u in range(len(left)) if (u in lefts) == (kind == "semi")]
        got = result(files, flags, *reads, join, columns=["lid"], loads=["lload"])
    else:
        want = [shown(*pair) for pair in pairs]
        want += [shown(u, None) for u in set(range(len(left))) - lefts if kind in ("left", "full")]
        want += [
            shown(None, v) for v in set(range(len(right))) - rights if kind in ("right", "full")
        ]
        got = result(files, flags, *reads, join)
    assert Counter(got) == Counter(want), options


def matches(left, right, test, keyed):
    return [
        (u["id"], v["id"])
        for u, v in itertools.product(left, right)
        if (not keyed or (u["k"] is not None and u["k"] == v["k"])) and holds(test, u, v)
    ]


@in_every_mode
@pytest.mark.parametrize("case", range(len(CONDITIONS)))
def test_a_condition_gives_the_pairs_that_meet_it(files, flags, case):
    where, test, kinds = CONDITIONS[case]
    dice = random.Random(f"{case} {flags}")
    for kind in dice.sample(TYPES, 3):
        left, right, reads = sides(files, dice, dice.choice(kinds), flags)
        keys = {"keys": "k"} if dice.random() < 0.3 else {}
        pairs = matches(left, right, test, keys)
        check_join(files, flags, reads, left, right, pairs, type=kind, where=where, **keys)


def random_condition(dice, depth=0):
    def value(names):
        one, other = dice.choice(names), dice.choice(names)
        forms = [f"{one} + 2", f"{one} - {other}", f"coalesce({one}, 3)", f"-{one}", f"{one} * 0.5"]
        return dice.choice([one, one, one, dice.choice(forms)])

    if depth < 2 and dice.random() < 0.65:
        parts = (random_condition(dice, depth + 1) for _ in range(dice.choice([2, 2, 3])))
        return dice.choice(["", "", "not "]) + f"({dice.choice([' and ', ' or ']).join(parts)})"
    left, right = value(["a", "b", "j"]), value(["x", "y", "j_1"])
    one, other = dice.sample([left, right], 2)
    order, bound = dice.choice(["<", "<=", ">", ">=", "="]), dice.choice(["2", "0.3", "j", "y"])
    return dice.choice(
        [
            *[f"{one} {order} {other}"] * 3,
            f"{one} between {other} and {other} + 4",
            f"abs({one} {dice.choice('+-')} ({other})) {order} {bound}",
            f"{bound} {order} {one} - ({other})",
            f"{one} is null",
            f"{one} {order} 3",
        ]
    )


@in_every_mode
@pytest.mark.parametrize("seed", range(2))
def test_random_conditions_give_what_trying_every_pair_does(files, flags, seed):
    dice = random.Random(f"random {seed} {flags}")
    left = spans(dice, own := dice.choice(NUMBERS), "a", "b")
    right = spans(dice, other := dice.choice(NUMBERS), "x", "y")
    steps = [
        source(files, "l", left, {"j": "int64", "a": own, "b": own}, ""),
        source(files, "r", right, {"j": "int64", "x": other, "y": other}, ""),
    ]
    wheres = [random_condition(dice) for _ in range(12)]
    for number, where in enumerate(wheres):
        kind = dice.choice(TYPES)
        # No index sees through a CASE.
        for name, text in (f"i{number}", where), (f"p{number}", f"case when {where} then true end"):
            steps.append(step(name, "join", left="l", right="r", type=kind, where=text))
            steps.append(step(f"{name} out", "write_file", input=name, path=f"{name}.csv"))
    files.run(*steps, flags=flags.replace("--batch-rows 7", "--batch-rows 70"))
    for number, where in enumerate(wheres):
        indexed, paired = ((files.folder / f"{way}{number}.csv").read_text() for way in "ip")
        assert Counter(indexed.splitlines()) == Counter(paired.splitlines()), where


@in_every_mode
@pytest.mark.parametrize("case", [0, 2, 6, 7])
def test_a_cross_join_and_a_filter_after_one_give_the_same(files, flags, case):
    where, test, kinds = CONDITIONS[case]
    dice = random.Random(f"cross {case} {flags}")
    left, right, reads = sides(files, dice, dice.choice(kinds), flags)
    want = Counter(shown(*pair) for pair in matches(left, right, test, keyed=False))
    cross = step("c", "cross_join", inputs=["l", "r"], where=where)
    assert Counter(result(files, flags, *reads, cross)) == want
    after = [
        step("c", "cross_join", inputs=["l", "r"]),
        step("f", "filter", input="c", where=where),
    ]
    assert Counter(result(files, flags, *reads, *after)) == want


@in_every_mode
@pytest.mark.parametrize("kind", TYPES)
def test_pairing_takes_the_preferred_matches_first(files, flags, kind):
    dice = random.Random(f"{kind} {flags}")
    for keyed, ranged, prefers in dice.sample(
        [(1, 0, 0), (1, 0, 1), (1, 1, 1), (0, 1, 0), (0, 1, 1)], 3
    ):
        left, right, reads = sides(files, dice, "int64", flags)
        test = (lambda u, v: abs(u["a"] - v["x"]) <= 3) if ranged else (lambda u, v: True)

        def cost(pair, left=left, right=right):
            ends = left[pair[0]]["b"], right[pair[1]]["y"]
            return math.inf if None in ends else abs(ends[0] - ends[1])

        taken = {}
        for u, v in sorted(matches(left, right, test, keyed), key=cost if prefers else None):
            if u not in taken and v not in taken.values():
                taken[u] = v
        options = {"keys": "k"} if keyed else {}
        options |= {"where": "abs(a - x) <= 3"} if ranged else {}
        options |= {"prefer": "abs(b - y)"} if prefers else {}
        pairs = list(taken.items())
        check_join(files, flags, reads, left, right, pairs, type=kind, pair="one_to_one", **options)


@in_every_mode
@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
def test_as_of_takes_the_closest_row_within_reach(files, flags, direction):
    dice = random.Random(direction + flags)
    reaches = {
        "int64": ("2.5", 2),
        "decimal(30,2)": ("0.5", Decimal("0.5")),
        "date": ("1", timedelta(days=1)),
        "timestamp": ("120 seconds", timedelta(minutes=2)),
    }
    for kind, (within, reach) in reaches.items():
        left, right, reads = sides(files, dice, kind, flags)
        keyed, bounded, wins = dice.random() < 0.4, dice.random() < 0.6, dice.choice([1, -1])

        def near(u, v, bounded=bounded, reach=reach):
            beyond = {"backward": v["x"] > u["a"], "forward": v["x"] < u["a"]}.get(direction)
            return not beyond and (not bounded or abs(u["a"] - v["x"]) <= reach)

        gaps = step("g", "filter", input="r", where="rid % 7 < 5")
        want = []
        for u in left:
            found = [right[v] for _, v in matches([u], right, near, keyed) if v % 7 < 5]
            ranked = sorted((abs(u["a"] - v["x"]), v["x"], wins * v["id"]) for v in found)
            want.append(shown(u["id"], abs(ranked[0][2]) if ranked else None))
        as_of = {"column": "a", "lookup_column": "x", "direction": direction}
        lookup = step(
            "s", "stream_lookup", input="l", lookup="g", fields=["rid", "rload"],
            as_of=as_of | ({"within": within} if bounded else {}),
            on_duplicate="first" if wins == 1 else "last", **({"keys": "k"} if keyed else {}),
        )  # fmt: skip
        assert result(files, flags, *reads, gaps, lookup) == want, (kind, keyed, bounded)


def loosened(text, ignore):
    if "case" in ignore:
        text = text.casefold()
    if "accents" in ignore:
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    if "blanks" in ignore:
        text = " ".join(text.split())
    return re.sub(r"^0+(?=\w)", "", text) if "leading_zeros" in ignore else text


def misspelt(dice):
    word = dice.choice(["7", "70", "0", "José Núñez de la Vega", "Ana", "É b", None])
    for change in dice.sample(
        [str.upper, "0{}".format, " {}\t".format, lambda s: s.replace(" ", "\u00a0 "),
         lambda s: unicodedata.normalize("NFD", s), lambda s: loosened(s, ["accents"])],
        dice.randrange(3),
    ):  # fmt: skip
        word = word and change(word)
    return word


@in_every_mode
@pytest.mark.parametrize("seed", range(3))
def test_loose_keys_match_alike_in_every_transform(files, flags, seed):
    dice = random.Random(f"{seed} {flags}")
    ignore = dice.sample(["case", "blanks", "accents", "leading_zeros"], seed + 2)
    left, right = ([{"k": misspelt(dice)} for _ in range(count)] for count in (160, 40))
    reads = [source(files, n, t, {"k": "string"}, flags) for n, t in (("l", left), ("r", right))]
    lefts, rights = ([row["k"] and loosened(row["k"], ignore) for row in t] for t in (left, right))
    pairs = [(u, v) for u, a in enumerate(lefts) for v, b in enumerate(rights) if a and a == b]
    check_join(files, flags, reads, left, right, pairs, type="full", keys="k", ignore=ignore)

    both = [{"input": "l", "keys": "k"}, {"input": "r"}]
    many = step("m", "multiway_join", inputs=both, ignore=ignore)
    assert Counter(result(files, flags, *reads, many)) == Counter(shown(*pair) for pair in pairs)

    lookup = step("s", "stream_lookup", input="l", lookup="r", keys="k", ignore=ignore)
    want = [shown(u["id"], u["k"], dict(pairs).get(u["id"])) for u in left]
    assert result(files, flags, *reads, lookup, columns=["lid", "k", "rid"]) == want

    firsts = step("d", "deduplicate", input="l", keys="k", ignore=ignore)
    want = [shown(u) for u, key in enumerate(lefts) if lefts.index(key) == u]
    assert result(files, flags, reads[0], firsts, columns=["lid"], loads=["lload"]) == want


def test_loose_keys_in_a_diff_a_table_and_the_commands(files, tenon):
    old = rows("old", "k string; v int64", "AB ,1", "007,2", "gone,3")
    new = rows("new", "k string; v int64", "ab,1", "7,5")
    ignore = ["case", "blanks", "leading_zeros"]
    diff = step("d", "diff", old="old", new="new", keys="k", ignore=ignore)
    lines = files.run(old, new, diff, printed("d")).lines
    assert sorted(lines[1:]) == ["7,5,changed", "ab,1,identical", "gone,3,deleted"]

    (files.folder / "db.sqlite").touch()
    files.run(old, step("w", "write_sql", input="old", table="t"))
    lookup = step("s", "database_lookup", input="new", table="t", keys="k", ignore=ignore)
    assert files.run(new, lookup, printed("s")).lines[1:] == ["ab,1,1", "7,5,2"]

    (files.folder / "a.csv").write_text("k,a\nAb,1\n")
    (files.folder / "b.csv").write_text("k,b\naB,2\n")
    for given, want in ("--keys k --ignore case", "Ab,1,2"), ("--where a<b", "Ab,1,aB,2"):
        command = [tenon, "join", "a.csv", "b.csv", "-q", *given.split()]
        assert subprocess.check_output(command, cwd=files.folder, text=True).split()[1:] == [want]


def trigrams(text):
    padded = (f"  {word} " for word in re.findall(r"[^\W_]+", text.lower()))
    return {word[i : i + 3] for word in padded for i in range(len(word) - 2)}


def scores_of(folder, method, texts):
    """Gives each pair's score. DuckDB counts bytes, so it gets one for each character."""
    if method == "trigram":
        sets = {text: trigrams(text) for text in texts}
        return {
            (a, b): len(sets[a] & sets[b]) / (len(sets[a] | sets[b]) or 1)
            for a, b in itertools.product(texts, texts)
        }
    function = {"damerau": "damerau_levenshtein", "jaro_winkler": "jaro_winkler_similarity"}
    listed = ",".join(f"({i},'{text.replace('é', 'E')}')" for i, text in enumerate(texts))
    query = f"select a.i, b.i, {function.get(method, method)}(a.s, b.s) from t a, t b"
    lines = duckdb(folder, f"with t(i, s) as (values {listed}) {query}")
    return {(texts[int(a)], texts[int(b)]): float(s) for a, b, s in csv.reader(lines)}


@in_every_mode
@pytest.mark.parametrize("method", ["levenshtein", "damerau", "jaro_winkler", "trigram"])
def test_a_fuzzy_lookup_takes_the_best_then_the_first(files, flags, method):
    dice = random.Random(method + flags)
    counts_edits = method in ("levenshtein", "damerau")
    for bound in (0, 2, 5) if counts_edits else (0.3, 0.75, 0.9):
        texts = sorted({"".join(dice.choices("aabcé ", k=dice.randrange(11))) for _ in range(200)})
        left, right = (
            [
                {"k": dice.choice(["p", "p", "q", None]), "t": dice.choice([None, *texts])}
                for _ in range(150)
            ]
            for _ in range(2)
        )
        types = {"k": "string", "t": "string"}
        reads = [source(files, name, t, types, flags) for name, t in (("l", left), ("r", right))]
        scores, sign, keyed = (
            scores_of(files.folder, method, texts),
            1 if counts_edits else -1,
            dice.random() < 0.4,
        )
        want = []
        for u in left:
            found = matches([u], right, lambda u, v: None not in (u["t"], v["t"]), keyed)
            score, best = min(
                ((sign * scores[u["t"], right[v]["t"]], v) for _, v in found), default=(math.inf, 0)
            )
            want.append(
                (u["id"], best, abs(score), abs(score)) if score <= sign * bound else (u["id"],)
            )
        lookup = step(
            "f", "fuzzy_lookup", input="l", lookup="r", column="t", method=method, score="s",
            **{"max_distance" if counts_edits else "min_score": bound},
            **({"keys": "k"} if keyed else {}),
        )  # fmt: skip
        again = step(
            "c", "compute", input="f", columns=[{"name": "e", "expr": f"{method}(t, t_1)"}]
        )
        got = result(files, flags, *reads, lookup, again, columns=["lid", "rid", "s", "e"])
        assert [tuple(float(cell) for cell in row if cell) for row in got] == want, (bound, keyed)


def test_a_fuzzy_lookup_rejects_its_misses_as_they_came(files):
    typed = rows("l", "t string", "ACMÉ", "zzzz")
    lookup = step(
        "f",
        "fuzzy_lookup",
        input="l",
        lookup="r",
        column="t",
        max_distance=0,
        score="s",
        ignore=["case", "accents"],
    )
    done = files.run(typed, rows("r", "t string", "Acme"), lookup, printed("f.rejected"))
    assert done.lines == ["t", "zzzz"]


def test_a_value_that_cannot_be_computed_fails_only_a_pair_that_reaches_it(files):
    left = rows("l", "k string; a string", "p,5", "q,x")

    def run(key, status):
        right = rows("r", "k string; x int64", *(f"{key},{x}" for x in range(20)))
        join = step("j", "join", left="l", right="r", keys="k", where="cast(a as int64) > x")
        return files.run(left, right, join, printed("j"), status=status)

    assert len(run("p", 0).lines) == 6
    assert "'x'" in run("q", 1).errors


def test_a_text_too_long_to_compare_is_refused(files):
    texts = rows("l", "t string", "é" * 1001)
    lookup = step(
        "j", "fuzzy_lookup", input="l", lookup="l", column="t", method="jaro_winkler", min_score=1
    )
    compute = step("j", "compute", input="l", columns=[{"name": "d", "expr": "damerau(t, 'a')"}])
    for each in lookup, compute:
        assert "limit of 1000" in files.run(texts, each, printed("j"), status=1).errors


def test_max_rows_counts_all_tasks(files):
    numbers = step("n", "generate", rows=3000, **{"as": "i"})
    for where in "i < i_1", "(i + i_1) % 2 = 0":
        cross = step("c", "cross_join", inputs=["n", "n"], where=where, max_rows=4_400_000)
        count = step("a", "aggregate", input="c", columns=[{"name": "n", "expr": "count(*)"}])
        done = files.run(
            numbers, cross, count, printed("a"), status=1, flags="--strategy partitioned"
        )
        assert "more than max_rows (4400000)" in done.errors


def test_a_miss_shows_its_time(files):
    as_of = {"column": "at", "within": "1 hour"}
    lookup = step("s", "stream_lookup", input="l", lookup="r", keys="k", as_of=as_of)
    left = rows("l", "k string; at timestamp", "p,2031-01-01 12:00:00")
    done = files.run(
        left, rows("r", "k string; at timestamp", "p,2031-01-01 10:00:00"), lookup, printed("s")
    )
    assert "k = 'p', at = 2031-01-01 12:00:00" in done.errors


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("join", {}, "give a 'where'"),
        ("join", {"where": "n < n_1", "ignore": "case"}, "'ignore' is about 'keys'"),
        ("join", {"keys": "n", "prefer": "n"}, "add 'pair: one_to_one'"),
        ("join", {"keys": "t", "ignore": ["cases"]}, "did you mean 'case'"),
        ("fuzzy_lookup", {"column": "t", "min_score": 0.5}, "give 'max_distance'"),
        ("fuzzy_lookup", {"column": "t", "method": "trigram", "min_score": 80}, "at most 1"),
        ("stream_lookup", {"as_of": {"column": "n", "within": "2 days"}}, "no unit"),
        ("stream_lookup", {"as_of": {"column": "at", "within": "2"}}, "such as '5 minutes'"),
        ("stream_lookup", {"as_of": {"column": "t", "direction": "nearest"}}, "need a distance"),
    ],
)
def test_an_option_that_cannot_work_is_refused(files, kind, options, message):
    inputs = {"left": "l", "right": "l"} if kind == "join" else {"input": "l", "lookup": "l"}
    table = rows("l", "n int64; t string; at timestamp")
    assert (
        message
        in files.run(table, step("j", kind, **inputs, **options), printed("j"), status=2).errors
    )
