"""Joins whose keys or results are larger than the memory that they are given."""

import json
import subprocess

import pytest
from copying import duckdb
from pipelines import Pipelines, step


def summarise(tenon, folder, join, sums, *flags):
    """Join l.csv and r.csv on k, and give the aggregates and the join's line of the report."""
    columns = [{"name": f"c{i}", "expr": expr} for i, expr in enumerate(sums)]
    steps = [
        {"name": "l", "read_file": {"path": "l.csv"}},
        {"name": "r", "read_file": {"path": "r.csv"}},
        {"name": "j", "join": {"left": "l", "right": "r", "keys": "k", **join}},
        {"name": "a", "aggregate": {"input": "j", "columns": columns}},
        {"name": "out", "write_file": {"input": "a", "path": "out.csv"}},
    ]
    (folder / "p.json").write_text(json.dumps({"transforms": steps}))
    command = [tenon, "run", "p.json", "--threads", "2", "--report", "report.json", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    values = (folder / "out.csv").read_text().splitlines()[1].split(",")
    return list(map(int, values)), json.loads((folder / "report.json").read_text())["transforms"][2]


def test_a_join_multiplies_one_column_past_two_gib(tenon, tmp_path):
    (tmp_path / "l.csv").write_text("k\n" + "1\n" * 9000)
    (tmp_path / "r.csv").write_text(f"k,text\n1,{'x' * 250_000}\n")
    got, _ = summarise(tenon, tmp_path, {}, ["count(text)"], "--memory", "128MiB")
    assert got == [9000]


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["local", "workers"])
def test_one_key_is_larger_than_memory_on_both_sides(tenon, tmp_path, flags):
    rows, padding = 900, "p" * 1000
    (tmp_path / "l.csv").write_text("k,a,x\n" + "".join(f"7,{i},{padding}\n" for i in range(rows)))
    lines = (f"7,{i + rows // 3},{padding}\n" for i in range(rows))
    (tmp_path / "r.csv").write_text("k,b,y\n" + "".join(lines))
    join = {"type": "full", "where": "a = b"}
    sums = ["count(*)", "count(x)", "count(y)", "sum(a + b)"]
    got, line = summarise(tenon, tmp_path, join, sums, "--memory", "2MiB", *flags)
    assert got == [rows * 4 // 3, rows, rows, 2 * sum(range(rows // 3, rows))]
    assert int(line["unmatched_rows"]) == rows * 2 // 3
    assert int(line["spilled_bytes"]) > 2 * rows * len(padding)


def test_rows_of_very_many_columns_survive_exchanges_and_spilled_sorts(tenon, tmp_path):
    kinds = ["(i * {n})::bigint", "'t' || i * {n}", "i * {n} / 8", "i % {n} = 0", "[i, {n}]"]
    kinds += ["(i * {n} * 0.01)::decimal(12,2)", "date '2031-01-01' + (i % {n})::int"]
    columns = [
        f"if((i + {n}) % 9 > 0, {kinds[n % 7].format(n=n)}, null) c{n}" for n in range(1, 400)
    ]
    duckdb(tmp_path, f"copy (select i, {','.join(columns)} from range(3000) t(i)) to 'in.parquet'")
    done = Pipelines(tenon, tmp_path, "sqlite:unused.db").run(
        step("in", "read_file", path="in.parquet"),
        step("both", "join", left="in", right="in", keys="i", type="semi"),
        step("sorted", "sort", input="both", by=[{"name": "i", "descending": True}]),
        step("out", "write_file", input="sorted", path="out.parquet"),
        flags="--memory 64MiB --threads 4 --strategy partitioned",
    )
    assert done.counter("sorted", "spilled_bytes") > 0
    assert duckdb(tmp_path, "from 'out.parquet'") == duckdb(
        tmp_path, "from 'in.parquet' order by -i"
    )
