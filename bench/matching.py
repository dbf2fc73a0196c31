"""Measures joins beyond equality, and checks their results against DuckDB's.

fuzzy: misspelt names against a tenth as many, per input row, beside DuckDB's join on a sample.
ranges: how the time of each kind of range join grows with ten times the rows on both sides.
"""

import argparse
import json
import random
import statistics
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from compare import timed
from workloads import duckdb

SAMPLE = 200
SYLLABLES = [a + b + c for a in "bcdfghjklmnprstvw" for b in "aeiou" for c in ["", *"lnrs"]]

# Each with its function in DuckDB, and the option and order that say what is best.
METHODS: dict[str, tuple[str, dict[str, Any], str, str]] = {
    "levenshtein": ("levenshtein", {"max_distance": 2}, "<= 2", "s"),
    "damerau": ("damerau_levenshtein", {"max_distance": 2}, "<= 2", "s"),
    "jaro_winkler": ("jaro_winkler_similarity", {"min_score": 0.92}, ">= 0.92", "-s"),
}

# Points and short ranges in no order. One right range covers all, and the first few hundred nest.
RANGE_DATA = """
    COPY (SELECT i AS l, (hash(i) % ({rows} * 10))::BIGINT AS a, a + 5 AS b
          FROM range({rows}) t(i)) TO 'l.parquet';
    COPY (SELECT i AS r, if(i < 500, i, (hash(-i) % ({rows} * 10))::BIGINT) AS x,
                 CASE WHEN i = 0 THEN {rows} * 10 WHEN i < 500 THEN 1000 - i ELSE x + 9 END AS y
          FROM range({rows}) t(i)) TO 'r.parquet'"""
RANGE_JOINS = {
    "point": ("inner", "a between x and y"),
    "overlap": ("left", "a < y and x < b"),
    "band": ("full", "abs(a - x) <= 3"),
    "inequality": ("semi", "a > y"),
}


def run(args: argparse.Namespace, folder: Path, *steps: dict[str, Any]) -> tuple[float, float]:
    """Gives the median seconds and the peak MiB. The last step's rows go to ours.parquet."""
    write = {"name": "out", "write_file": {"input": steps[-1]["name"], "path": "ours.parquet"}}
    reads = [{"name": side, "read_file": {"path": f"{side}.parquet"}} for side in "lr"]
    (folder / "p.json").write_text(json.dumps({"transforms": [*reads, *steps, write]}))
    command = [str(args.tenon.resolve()), "run", "p.json", "--threads=2", *args.flag]
    runs = [timed(command, folder) for _ in range(args.runs)]
    return statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def ask(folder: Path, query: str) -> str:
    return subprocess.check_output(duckdb(query), cwd=folder, text=True).split()[-1]


def make_names(folder: Path, rows: int) -> None:
    """A few given names are common. Input names have up to three typing errors."""
    dice = random.Random(1)

    def words(count: int) -> list[str]:
        return ["".join(dice.choices(SYLLABLES, k=dice.randint(2, 3))) for _ in range(count)]

    def mistyped(name: str) -> str:
        for _ in range(dice.randrange(4)):
            at, letter = dice.randrange(len(name)), dice.choice(["", *string.ascii_lowercase])
            name = name[:at] + letter + name[at + dice.randrange(2) :]
        return name

    given = dice.choices(words(2000), [1 / rank for rank in range(1, 2001)], k=rows // 10)
    families = words(rows // 50)
    names = [f"{first} {dice.choice(families)}" for first in given]
    for side, texts in ("r", names), ("l", map(mistyped, dice.choices(names, k=rows))):
        lines = (f'{number},"{text}"\n' for number, text in enumerate(texts))
        (folder / "names.csv").write_text(f"{side},{side}name\n" + "".join(lines))
        ask(folder, f"COPY (FROM 'names.csv') TO '{side}.parquet'; SELECT 1")


def fuzzy(args: argparse.Namespace, folder: Path) -> None:
    make_names(folder, args.rows)
    for method, (function, option, bound, order) in METHODS.items():
        lookup = {"input": "l", "lookup": "r", "column": "lname", "lookup_column": "rname"}
        lookup |= {"method": method, "on_miss": "drop", "fields": "r"}
        ours, _ = run(args, folder, {"name": "j", "fuzzy_lookup": lookup | option})
        scored = f"""SELECT l, r, {function}(lname, rname) AS s FROM 'l.parquet', 'cut.parquet'
                     WHERE l < {SAMPLE}"""
        best = f"""SELECT l, first(r ORDER BY {order}, r) AS r FROM ({scored})
                   WHERE s {bound} GROUP BY l"""
        # Small row groups let DuckDB use both threads.
        cut = "COPY (FROM 'r.parquet') TO 'cut.parquet' (ROW_GROUP_SIZE 4096)"
        query = f"SET threads=2; {cut}; COPY ({best}) TO 'theirs.parquet'"
        theirs, _ = timed(duckdb(query), folder)
        listed = "(SELECT list((l, r) ORDER BY l) FROM '{}.parquet' WHERE l < {})"
        same = f"SELECT {listed.format('ours', SAMPLE)} = {listed.format('theirs', SAMPLE)}"
        if ask(folder, same) != "true":
            sys.exit(f"{method}: tenon's matches differ from DuckDB's")
        each, their_each = ours / args.rows * 1e6, theirs / SAMPLE * 1e6
        print(
            f"{method:13} {their_each / each:6.0f}x  {each:.1f} us a row, against {their_each:.0f}"
        )


def ranges(args: argparse.Namespace, folder: Path) -> None:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in RANGE_JOINS}
    for rows in args.rows, 10 * args.rows:
        ask(folder, RANGE_DATA.format(rows=rows) + "; SELECT 1")
        for name, (kind, where) in RANGE_JOINS.items():
            join = {"left": "l", "right": "r", "type": kind, "where": where}
            times[name].append(run(args, folder, {"name": "j", "join": join}))
            if rows > args.rows:
                continue
            sql = where.replace("abs(a - x) <= 3", "a >= x - 3 and a <= x + 3")
            theirs = f"'l.parquet' {kind} JOIN 'r.parquet' ON {sql}"
            sums = "(SELECT (count(*), sum(hash(t))) FROM (FROM {}) t)"
            if (
                ask(folder, f"SELECT {sums.format(theirs)} = {sums.format("'ours.parquet'")}")
                != "true"
            ):
                sys.exit(f"{name}: tenon's result differs from DuckDB's")
    for name, ((small, _), (large, peak)) in times.items():
        print(
            f"{name:13} {large / small:6.1f}x  {small:.2f} s, then {large:.2f} s in {peak:.0f} MiB"
        )


def main() -> None:
    measures = {"fuzzy": fuzzy, "ranges": ranges}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--flag", action="append", default=[], help="as in --flag=--memory=256MiB")
    parser.add_argument("names", nargs="*", choices=measures, help="default: all")
    args = parser.parse_args()
    for name in args.names or measures:
        with tempfile.TemporaryDirectory() as folder:
            measures[name](args, Path(folder))


if __name__ == "__main__":
    main()
