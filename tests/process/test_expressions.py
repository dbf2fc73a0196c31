"""Expressions over seeded random values agree with plain Python."""

import csv
import json
import math
import random
import re
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest


def compute(
    tenon: Path, folder: Path, types: list[str], rows: list[tuple[str, str]], expressions: list[str]
) -> list[list[str]]:
    """Gives the expressions' values for each row of columns a and b."""
    with (folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("a", "b"), *rows])
    declared = [{"name": name, "type": kind} for name, kind in zip("ab", types, strict=True)]
    computed = [{"name": f"e{i}", "expr": sql} for i, sql in enumerate(expressions)]
    transforms = [
        {"name": "in", "read_file": {"path": "in.csv", "header": True, "columns": declared}},
        {"name": "more", "compute": {"input": "in", "columns": computed}},
        {"name": "out", "write_file": {"input": "more", "path": "-"}},
    ]
    (folder / "p.json").write_text(json.dumps({"transforms": transforms}))
    done = subprocess.run(
        [tenon, "run", "p.json"], cwd=folder, capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == 0, done.stderr
    return [row[2:] for row in csv.reader(done.stdout.splitlines()[1:])]


def rounded(value: Fraction, places: int) -> Fraction:
    size = Fraction(math.floor(abs(value) * 10**places + Fraction(1, 2)), 10**places)
    return -size if value < 0 else size


def random_decimal(rng: random.Random, precision: int, scale: int) -> str:
    digits = str(rng.randrange(1, 10 ** rng.randint(1, precision))).zfill(scale + 1)
    point = len(digits) - scale
    return rng.choice(["", "-"]) + digits[:point] + ("." + digits[point:] if scale else "")


# Each operation's result, and its places by the rules in docs/expressions.md.
DECIMAL_OPERATIONS = {
    "a + b": lambda a, b, places: (a + b, places),
    "a - b": lambda a, b, places: (a - b, places),
    "a % b": lambda a, b, places: (a - math.trunc(a / b) * b, places),
    "a / b": lambda a, b, places: (a / b, max(places, 16)),
    "round(a, 1)": lambda a, b, places: (rounded(a, 1), places),
}


@pytest.mark.parametrize(
    ("left", "right", "product_places"),
    [
        ((10, 2), (6, 3), 5),
        ((38, 18), (38, 18), 18),
        ((38, 1), (20, 19), 19),
        ((38, 37), (38, 0), 37),
    ],
)
def test_decimals(left, right, product_places, tenon: Path, tmp_path: Path) -> None:
    rng = random.Random(1)
    operations = {**DECIMAL_OPERATIONS, "a * b": lambda a, b, _: (a * b, product_places)}
    rows, wanted = [], []
    for _ in range(3000):
        row = random_decimal(rng, *left), random_decimal(rng, *right)
        a, b = map(Fraction, row)
        results = [operate(a, b, max(left[1], right[1])) for operate in operations.values()]
        if all(abs(rounded(value, places)) < 10 ** (38 - places) for value, places in results):
            rows.append(row)
            wanted.append([*(rounded(*result) for result in results), a < b])
    assert len(rows) > 50
    types = [f"decimal({precision},{scale})" for precision, scale in (left, right)]
    got = compute(tenon, tmp_path, types, rows, [*operations, "cast(a < b as int32)"])
    assert [list(map(Fraction, row)) for row in got] == wanted


def test_like(tenon: Path, tmp_path: Path) -> None:
    rng = random.Random(2)
    regexes = {"a": "a", "é": "é", "%": ".*", "_": ".", "\\%": "%"}
    rows, wanted = [], []
    for _ in range(5000):
        text = "".join(rng.choices("aé%", k=rng.randint(0, 6)))
        parts = rng.choices(list(regexes), k=rng.randint(0, 5))
        rows.append((text, "".join(parts)))
        wanted.append(["true" if re.fullmatch("".join(map(regexes.get, parts)), text) else "false"])
    assert compute(tenon, tmp_path, ["string", "string"], rows, ["a like b"]) == wanted
