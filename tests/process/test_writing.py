"""write_file, and reading Parquet and Arrow, against DuckDB and a real file system."""

import csv
import gzip
import json
import os
import resource
import signal
import subprocess

import pytest
from copying import copy, duckdb, names, numbers

SPLIT = ["--split-bytes", "20000", "--threads", "2"]

FLAT_COLUMNS = """
    i AS n, i % 2 = 0 AS flag, (i % 200 - 100)::TINYINT AS tiny, (i % 7)::INTEGER AS few,
    CASE WHEN i % 3 > 0 THEN hash(i) END AS huge, i / 7 AS ratio, (i / 4)::FLOAT AS single,
    (i * 1.25)::DECIMAL(18, 2) AS price, (i * 1e20)::DECIMAL(38, 4) AS vast,
    CASE i % 5 WHEN 0 THEN NULL WHEN 1 THEN '' WHEN 2 THEN 'é,"' || chr(10) ELSE 'x' END AS label,
    'id' || i || repeat('y', i % 40) AS unique_text, DATE '1960-01-01' + i::INTEGER AS day,
    TIMESTAMP '1969-12-31' + to_microseconds(i * 1234567) AS moment,
    if(i = 9, TIME '24:00:00', TIME '00:00:00' + to_seconds(i)) AS clock,
    md5(i::VARCHAR)::UUID AS id"""
OTHER_COLUMNS = """
    unhex(md5((i % 9)::VARCHAR)) AS bytes, to_timestamp(i)::TIMESTAMPTZ AS instant,
    CASE WHEN i % 4 > 0 THEN [i, NULL] END AS items, {'a': i, 'b': ['x']} AS record,
    MAP {'k': i} AS pairs"""


def make_parquet(folder, columns, rows, options="ROW_GROUP_SIZE 4096"):
    duckdb(folder, f"COPY (SELECT {columns} FROM range({rows}) r(i)) TO 'in.parquet' ({options})")


def column_types(folder, name):
    described = duckdb(folder, f"SELECT column_name, column_type FROM (DESCRIBE '{name}')")
    return dict(csv.reader(described))


def assert_same_rows(folder, query):
    """The query gives the rows of in.parquet, in their order."""
    want, got = (f"SELECT row_number() OVER (), * FROM {rows}" for rows in ("'in.parquet'", query))
    differing = f"({want} EXCEPT {got}) UNION ALL ({got} EXCEPT {want})"
    assert duckdb(folder, f"FROM ({differing}) LIMIT 2") == []


@pytest.mark.parametrize(
    ("theirs", "ours", "flags"),
    [
        ("COMPRESSION snappy", "snappy", SPLIT),
        ("COMPRESSION zstd, PARQUET_VERSION v2", "zstd", [*SPLIT, "--workers", "2"]),
        ("COMPRESSION gzip", "none", ["--batch-rows", "100"]),
        ("COMPRESSION lz4", "gzip", ["--memory", "128MiB", "--threads", "2"]),
    ],
)
def test_parquet_keeps_types_values_and_order(tenon, tmp_path, theirs, ours, flags):
    make_parquet(
        tmp_path, f"{FLAT_COLUMNS}, {OTHER_COLUMNS}", 9000, f"ROW_GROUP_SIZE 4096, {theirs}"
    )
    copy(tenon, tmp_path, "in.parquet", "out.parquet", *flags, options={"compression": ours})
    assert_same_rows(tmp_path, "'out.parquet'")
    assert column_types(tmp_path, "out.parquet") == column_types(tmp_path, "in.parquet")
    codecs = duckdb(tmp_path, "SELECT DISTINCT compression FROM parquet_metadata('out.parquet')")
    assert codecs == [ours.replace("none", "uncompressed").upper()]


def test_parquet_has_statistics_and_dictionaries_where_they_pay(tenon, tmp_path):
    columns = "i AS n, 'k' || i % 50 AS k, CASE WHEN i = 7 THEN 'NaN'::DOUBLE ELSE 1 END AS f"
    make_parquet(tmp_path, columns, 30000, "FORMAT parquet")
    copy(tenon, tmp_path, "in.parquet", "out.parquet")
    facts = "encodings LIKE '%DICTIONARY%', stats_min_value, stats_max_value, stats_null_count"
    assert duckdb(tmp_path, f"SELECT {facts} FROM parquet_metadata('out.parquet')") == [
        "false,0,29999,0",
        "true,k0,k9,0",
        "true,NULL,NULL,0",
    ]


@pytest.mark.parametrize(
    ("name", "compression"), [("a.arrow", "none"), ("a.feather", "lz4"), ("a.arrows", "zstd")]
)
def test_arrow_keeps_types_values_and_order(tenon, tmp_path, name, compression):
    make_parquet(tmp_path, f"{FLAT_COLUMNS}, {OTHER_COLUMNS}", 10000)
    copy(tenon, tmp_path, "in.parquet", name, *SPLIT, options={"compression": compression})
    assert (tmp_path / name).read_bytes().startswith(b"ARROW1") == (name != "a.arrows")
    copy(tenon, tmp_path, name, "out.parquet", *SPLIT)
    assert_same_rows(tmp_path, "'out.parquet'")


@pytest.mark.parametrize(
    "name", ["a.csv", "a.tsv", "a.csv.gz", "a.csv.zst", "a.jsonl", "a.json", "a.json.gz"]
)
def test_duckdb_reads_our_text(tenon, tmp_path, name):
    make_parquet(tmp_path, FLAT_COLUMNS, 10000)
    copy(tenon, tmp_path, "in.parquet", name, *SPLIT)
    types = column_types(tmp_path, "in.parquet")
    if "json" in name:
        # DuckDB reads a JSON number as a double on its way to a decimal.
        columns = {**types, "vast": "DOUBLE"}
        make_parquet(
            tmp_path,
            FLAT_COLUMNS.replace("DECIMAL(38, 4)", "DECIMAL(38, 4)::VARCHAR::DOUBLE"),
            10000,
        )
        assert_same_rows(tmp_path, f"read_json('{name}', columns = {columns})")
    else:
        assert_same_rows(
            tmp_path, f"read_csv('{name}', types = {types}, allow_quoted_nulls = false)"
        )


def test_nested_values_are_json(tenon, tmp_path):
    make_parquet(tmp_path, OTHER_COLUMNS, 2)
    copy(tenon, tmp_path, "in.parquet", "a.json")
    assert json.loads((tmp_path / "a.json").read_text())[1] == {
        "bytes": "\\xc4ca4238a0b923820dcc509a6f75849b",
        "instant": "1970-01-01 00:00:01Z",
        "items": [1, None],
        "record": {"a": 1, "b": ["x"]},
        "pairs": {"k": 1},
    }


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows", "a.csv.zst", "a.parquet/"])
def test_no_rows_still_give_the_columns(tenon, tmp_path, name):
    numbers(tmp_path, 5000)
    copy(tenon, tmp_path, "in.csv", name, *SPLIT, where="n < 0")
    copy(tenon, tmp_path, name, "back/")
    assert (tmp_path / "back/part-00000.csv").read_text() == "n,name\n"


def test_no_rows_give_valid_json(tenon, tmp_path):
    numbers(tmp_path, 3)
    for name in ("a.json.gz", "a.jsonl.gz"):
        copy(tenon, tmp_path, "in.csv", name, where="n < 0")
    assert json.loads(gzip.decompress((tmp_path / "a.json.gz").read_bytes())) == []
    assert gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()) == b""


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]])
def test_a_folder_has_parts_in_order_and_replaces_only_its_own(tenon, tmp_path, flags):
    text = numbers(tmp_path, 20000)
    out = tmp_path / "deep/er"
    copy(tenon, tmp_path, "in.csv", "deep/er/", *SPLIT, *flags, options={"compression": "gzip"})
    parts = [gzip.decompress(part.read_bytes()).decode() for part in sorted(out.glob("part-*.gz"))]
    assert len(parts) > 10
    assert "n,name\n" + "".join(part.removeprefix("n,name\n") for part in parts) == text

    (out / "notes.txt").write_text("mine")
    said = copy(tenon, tmp_path, "in.csv", "deep/er/", *SPLIT, *flags, where="n = 19999")
    assert names(out) == ["_SUCCESS", "notes.txt", "part-00000.csv"]
    assert "notes.txt" in said


@pytest.mark.parametrize("target", ["old.csv", "parts/", "new/folder/a.parquet"])
def test_a_failed_job_changes_nothing(tenon, tmp_path, target):
    text = numbers(tmp_path, 20000)
    copy(tenon, tmp_path, "in.csv", "old.csv")
    copy(tenon, tmp_path, "in.csv", "parts/")
    before = names(tmp_path)
    copy(tenon, tmp_path, "in.csv", target, *SPLIT, where="1 / (n - 19999) < 5", status=1)
    assert names(tmp_path) == before
    assert (tmp_path / "old.csv").read_text() == text
    assert (tmp_path / "parts/part-00000.csv").read_text() == text


def test_running_out_of_room_leaves_the_old_file(tenon, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    numbers(tmp_path, 20000)
    (tmp_path / "out.csv").write_text("old")
    said = copy(tenon, tmp_path, "in.csv", "out.csv", status=1, preexec_fn=limit_file_size)
    assert "out.csv" in said and "File too large" in said
    assert names(tmp_path) == ["in.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"
    assert "the disk is full" in copy(tenon, tmp_path, "in.csv", "/dev/full", status=1)


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("folder", {}, "is a folder"),
        ("in.csv/a.csv", {}, "is a file"),
        ("in.csv/", {}, "is a file"),
        ("a.xls", {}, "set 'format'"),
        ("a.text", {}, "'.txt'"),
        ("a.parquet.gz", {}, "compressed inside"),
        ("a.csv.gz", {"compression": "zstd"}, "contradicts"),
        ("a.csv", {"compression": "snappy"}, "has no compression 'snappy'"),
        ("a.json", {"excel_safe": True}, "excel_safe"),
        ("ftp://host/a.csv", {}, "s3://"),
        ("", {}, "'path' is missing"),
    ],
)
def test_a_bad_target_is_refused_before_any_row_moves(tenon, tmp_path, target, options, words):
    numbers(tmp_path, 3)
    (tmp_path / "folder").mkdir()
    assert words in copy(tenon, tmp_path, "in.csv", target, options=options, status=2)
    assert names(tmp_path) == ["folder", "in.csv"]


def test_links_and_permissions_stay(tenon, tmp_path):
    text = numbers(tmp_path, 3)
    real = tmp_path / "elsewhere/real.csv"
    (tmp_path / "link.csv").symlink_to("elsewhere/real.csv")
    copy(tenon, tmp_path, "in.csv", "link.csv", where="n < 0")
    real.chmod(0o600)
    copy(tenon, tmp_path, "in.csv", "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert real.read_text() == text
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_and_not_replaced(tenon, tmp_path):
    text = numbers(tmp_path, 1000)
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", "pipe"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as cat:
        try:
            copy(tenon, tmp_path, "in.csv", "pipe")
            assert cat.communicate(timeout=60)[0] == text
        finally:
            cat.kill()
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows", "a.csv.gz", "a.csv.zst"])
def test_a_cut_or_foreign_file_is_named(tenon, tmp_path, name):
    numbers(tmp_path, 5000)
    copy(tenon, tmp_path, "in.csv", name)
    whole = (tmp_path / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"n,name\n1,x\n"):
        (tmp_path / name).write_bytes(content)
        assert name in copy(tenon, tmp_path, name, "out.csv", status=(1, 2))
        assert not (tmp_path / "out.csv").exists()


def test_a_decimal_comma_is_only_for_numbers(tenon, tmp_path):
    columns = "1.50 AS a, -2.5::DOUBLE AS b, NULL::DOUBLE AS c, 'v1.2' AS d, TIME '1:2:3.5' AS e"
    make_parquet(tmp_path, columns, 1)
    for layout, line in [
        ({"delimiter": ";"}, "1,50;-2,5;;v1.2;01:02:03.500000"),
        ({}, '"1,50","-2,5",,v1.2,01:02:03.500000'),
    ]:
        copy(tenon, tmp_path, "in.parquet", "out.csv", options={"decimal": ",", **layout})
        assert (tmp_path / "out.csv").read_text().splitlines()[1] == line
    bare = {"decimal": ",", "quoting": "never"}
    assert "would end the cell" in copy(
        tenon, tmp_path, "in.parquet", "out.csv", options=bare, status=2
    )
