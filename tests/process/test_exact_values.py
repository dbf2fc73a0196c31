"""Values that are only carried keep their digits, and what a sample hides is still found."""

import csv
import io
import json
import random
import subprocess
from decimal import Decimal, localcontext

import pytest
from copying import duckdb
from file_jobs import Job
from pipelines import printed, step

FLAGS = [[], ["--workers", "2", "--strategy", "partitioned", "--split-bytes", "300"]]


@pytest.fixture
def job(tenon, tmp_path):
    return Job(tenon, tmp_path)


def run(job, *steps, flags=(), status=0):
    job.write("p.json", json.dumps({"transforms": steps}))
    return command(job, "run", "p.json", *flags, status=status)


def command(job, *arguments, status=0):
    done = subprocess.run(
        [job.tenon, *arguments], cwd=job.folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def digits(draw, most):
    return str(draw.randrange(10 ** draw.randint(1, most)))


def fraction(draw, whole, places):
    tail = "".join(draw.choices("0000123456789", k=draw.randint(1, places)))
    return f"{draw.choice(['', '-'])}{digits(draw, whole)}.{tail}"


def real(draw):
    return draw.uniform(-1, 1) * 10 ** draw.choice([0, 3, -7, 22, 300, -300])


# Each is valid in JSON too.
NUMBERS = [
    lambda draw: digits(draw, 4),
    lambda draw: digits(draw, 40),
    lambda draw: fraction(draw, 3, 3),
    lambda draw: fraction(draw, 22, 22),
    lambda draw: repr(real(draw)),
    lambda draw: f"{real(draw):.17g}",
    lambda draw: f"{real(draw):.18e}",
    lambda draw: f"{real(draw):.3E}",
    lambda draw: draw.choice(["0", "-0", "-0.00", "0e0", "1E5", "12e+003", "1.0e999"]),
]
TEXTS = [
    lambda draw: "00" + digits(draw, 3),
    lambda draw: "+" + digits(draw, 9),
    lambda draw: ".".join(str(draw.randint(100, 255)) for _ in range(4)),
    lambda draw: f"{draw.randint(10, 28)}-{draw.randint(10, 12)}-{draw.randint(3000, 9000)}",
    lambda draw: f"{draw.randint(0, 23)}:{draw.randint(10, 59)}",
    lambda draw: f"{draw.randint(1, 999)} {draw.randint(100, 999)}",
    lambda draw: draw.choice(["n/a", "on request", "NaN", "-Infinity", "5."]),
]


def as_json(make):
    return lambda draw: json.dumps(make(draw))


def nested(draw):
    number = draw.choice(NUMBERS)(draw)
    return draw.choice([f"[{number},null]", f'{{"a":{{"b":{number}}},"c":"{number}"}}'])


def random_table(draw, makers):
    kinds = [draw.sample(makers, draw.choice([1, 1, 2, 3])) for _ in range(25)]
    return [
        [str(key), *(draw.choice(kind)(draw) if draw.random() < 0.9 else None for kind in kinds)]
        for key in range(draw.randint(1, 30))
    ]


@pytest.mark.parametrize("seed", range(24))
def test_a_carried_table_keeps_every_digit(job, seed):
    draw = random.Random(seed)
    is_json = seed % 4 < 2
    makers = NUMBERS + ([*map(as_json, TEXTS + NUMBERS), nested] if is_json else TEXTS)
    table = random_table(draw, makers)
    names = ["k", *(f"c{i}" for i in range(1, len(table[0])))]
    if is_json:
        pairs = [zip(names, row, strict=True) for row in table]
        want = ["{" + ",".join(f'"{k}":{v or "null"}' for k, v in row) + "}" for row in pairs]
        source, delimiter = job.write("t.jsonl", "\n".join(want)), ","
    else:
        delimiter = draw.choice(",;\t")
        want = [",".join(cell or "" for cell in row) for row in [names, *table]]
        source = job.write("t.csv", "\n".join(want).replace(",", delimiter))
    job.write("keys.csv", "k\n" + "".join(f"{row[0]}\n" for row in table))
    out = "out.jsonl" if is_json else "out.csv"
    sides = draw.sample([source, "keys.csv"], 2)
    kind = draw.choice(["inner", "left", "full"])
    command(job, "join", *sides, "--keys", "k", "--type", kind, "-o", out, *FLAGS[seed % 2])
    assert sorted((job.folder / out).read_text().splitlines()) == sorted(want)


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_and_order_are_python_s_decimals(job, seed):
    draw = random.Random(seed)
    pairs = [(fraction(draw, 7, 7), fraction(draw, 7, 7)) for _ in range(500)]
    job.write("t.csv", "a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    sums = [{"name": name, "expr": f"a {name} b"} for name in "+-*<"]
    source = step("t", "read_file", path="t.csv")
    computed = step("c", "compute", input="t", columns=sums)
    text = run(job, source, computed, step("s", "sort", input="c", by="a"), printed("s"))
    total = step("g", "aggregate", input="t", columns={"name": "n", "expr": "sum(a * b)"})
    summed = run(job, source, total, printed("g"), flags=FLAGS[seed % 2])

    with localcontext(prec=60):
        exact = sorted(((Decimal(a), Decimal(b)) for a, b in pairs), key=lambda pair: pair[0])
        want = [
            [f"{a:f}", f"{b:f}", *(f"{n + 0:f}" for n in (a + b, a - b, a * b)), str(a < b).lower()]
            for a, b in exact
        ]
        assert summed == f"n\n{sum(a * b for a, b in exact):f}\n"
    assert list(csv.reader(io.StringIO(text)))[1:] == want


def long_file(first, last):
    """Its sample has only the first row."""
    return "k;v\n" + f"{first};x\n" * 300_000 + f"{last};y\n"


@pytest.mark.parametrize(
    ("first", "last", "columns", "use", "words"),
    [
        ("4.1", "4.10", [], ("deduplicate", {"keys": "k"}), "'4.1' and '4.10'"),
        ("700", "1.234", [], ("sort", {"by": "k"}), "thousands"),
        ("700", "2.000", {"name": "k", "type": "int64"}, ("sort", {"by": "k"}), "thousands"),
        ("007", "n/a", [], ("sort", {"by": "k"}), "'n/a'"),
    ],
)
def test_a_doubt_past_the_sample_stops_the_run(job, first, last, columns, use, words):
    source = step(
        "t", "read_file", path=job.write("t.csv", long_file(first, last)), columns=columns
    )
    assert words in run(job, source, step("u", use[0], input="t", **use[1]), printed("u"), status=2)


def test_a_word_past_the_sample_makes_codes_text(job):
    source = step("t", "read_file", path=job.write("t.csv", long_file("007", "A1")))
    least = step("u", "aggregate", input="t", columns={"name": "k", "expr": "min(k)"})
    assert run(job, source, least, printed("u")) == "k\n007\n"


def test_a_total_at_the_end_of_a_compressed_file_is_found(job):
    job.write("t.csv", long_file("1", "2") + "Total;3\n")
    subprocess.run(["gzip", "t.csv"], cwd=job.folder, check=True)
    source = step("t", "read_file", path="t.csv.gz")
    count = step("u", "aggregate", input="t", columns={"name": "n", "expr": "count(*)"})
    assert "skip_footer" in run(job, source, count, printed("u"), status=2)


def test_a_number_past_a_sample_of_strings_stays_a_number(job):
    text = '{"v":"7"}\n' * 150_000 + '{"v":7}\n'
    assert job.run(job.write("t.jsonl", text), to="out.jsonl").returncode == 0
    assert (job.folder / "out.jsonl").read_text() == text


def test_parquet_gets_doubles_unless_they_would_lose_digits(job):
    name = job.write("t.csv", "price,long\n19.90,0.12345678901234567891\n")
    assert job.run(name, to="out.parquet").returncode == 0
    query = "SELECT typeof(price), typeof(long), * FROM 'out.parquet'"
    assert duckdb(job.folder, query) == ["DOUBLE,VARCHAR,19.9,0.12345678901234567891"]

    job.write("t.csv", "id\n9007199254740993\n")
    computed = step("c", "compute", input="t", columns={"name": "id", "expr": "id + zero"})
    zero = step("z", "rows", columns=["zero"], csv="0.0\n")
    steps = [step("f", "read_file", path="t.csv"), zero, step("t", "cross_join", inputs=["f", "z"])]
    sink = step("w", "write_file", input="c", path="out.parquet")
    assert "would round" in run(job, *steps, computed, sink, status=1)


def test_a_new_table_gets_doubles_and_a_decimal_column_every_digit(pipelines, database):
    database.sql("create table exact (price decimal(15,12))")
    source = step("t", "rows", columns=["price"], csv="19.90\n0.123456789012\n")
    made = step("made", "write_sql", input="t", table="made")
    pipelines.run(source, made, step("exact", "write_sql", input="t", table="exact"))
    for table, first in [("made", "19.9"), ("exact", "19.900000000000")]:
        rows = pipelines.run(step("r", "read_sql", table=table), printed("r")).lines
        assert sorted(rows) == ["0.123456789012", first, "price"]


@pytest.mark.parametrize("flags", FLAGS, ids=["local", "workers"])
def test_parquet_s_logical_types_survive_a_join(job, flags):
    """One annotation is changed from UTF8 to ENUM, as parquet-avro writes it."""
    columns = """1 AS k, 'PAID' AS status, INTERVAL 3 DAY AS span, '10:00:00+00'::TIMETZ AS clock,
        '{"a":1}'::JSON AS doc, 'POINT (1 2)'::GEOMETRY AS place, [INTERVAL 1 DAY] AS spans"""
    job.duckdb(f"SELECT {columns}", "in.parquet", "(GEOPARQUET_VERSION 'NONE')")
    stored = (job.folder / "in.parquet").read_bytes()
    assert stored.count(b"status\x25\x00") == 1
    job.write("in.parquet", stored.replace(b"status\x25\x00", b"status\x25\x08"))
    job.write("r.csv", "status\nPAID\n")
    command(job, "join", "in.parquet", "r.csv", "--keys", "status", "-o", "out.parquet", *flags)
    for query in ("FROM '{}'", "SELECT column_type FROM (DESCRIBE '{}')"):
        want, got = (duckdb(job.folder, query.format(f"{name}.parquet")) for name in ("in", "out"))
        assert got == want and got


def test_type_of_settles_a_key_in_both_files(job):
    job.write("l.csv", "clause,due\n4.1,03/02/2031\n4.10,04/02/2031\n")
    job.write("r.csv", "clause,title\n4.10,Packaging\n")
    files = ["join", "l.csv", "r.csv", "--keys", "clause"]
    assert "'4.10'" in command(job, *files, status=2)
    types = ["--type-of", "clause=string", "--type-of", "due=date:%d/%m/%Y"]
    assert command(job, *files, *types) == "clause,due,title\n4.10,2031-02-04,Packaging\n"
    assert "'clause'" in command(job, *files, "--type-of", "claus=string", status=2)
    changed = command(job, "diff", "l.csv", "r.csv", "--keys", "clause", *types, "--excel-safe")
    assert "4.1,2031-02-03,,deleted\n" in changed


@pytest.mark.parametrize("day", ["31.01.2026", "2026-01-31"], ids=["sample", "capture"])
def test_inject_keeps_a_column_s_format_and_pattern(job, day):
    columns = [
        {"name": "day", "type": "date", "format": "%d.%m.%Y"},
        {"name": "total", "type": "decimal(8,2)", "pattern": "#,##0.00 €"},
    ]
    job.write("other.csv", f'day,total\n{day},"1,200.50 €"\n')
    rows = job.rows("absent.csv", "--inject", "t=other.csv", columns=columns)
    assert rows == "day,total\n2026-01-31,1200.50\n"
