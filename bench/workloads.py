"""The joins that the benchmarks run, as pipelines and as SQL, and how results are compared."""

import math
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

SETUP = "SET autoinstall_known_extensions=false; SET preserve_insertion_order=false;"
SUMS = {"n": "count(*)", "s1": "sum(v1)", "s2": "sum(v2)"}
DIFF_COLUMNS = ["id1", "id2", "id4", "id5", "id6", "v2"]


class Workload(NamedTuple):
    left: str
    right: str
    key: str
    kind: str = "inner"  # A join type, or "diff".
    rows_to: str = ""  # The format that all rows are written in; empty for sums only.


WORKLOADS = {
    "q1": Workload("x.parquet", "small.parquet", "id1"),
    "q2": Workload("x.parquet", "medium.parquet", "id2"),
    "q3": Workload("x.parquet", "medium.parquet", "id2", "left"),
    "q4": Workload("x.parquet", "medium.parquet", "id5"),
    "q5": Workload("x.parquet", "big.parquet", "id3"),
    "text-key": Workload("x.parquet", "big.parquet", "id6"),
    "skewed": Workload("skewed.parquet", "big.parquet", "id3"),
    "diff": Workload("big.parquet", "big_next.parquet", "id3", "diff"),
    "q2-parquet": Workload("x.parquet", "medium.parquet", "id2", rows_to="parquet"),
    "q5-parquet": Workload("x.parquet", "big.parquet", "id3", rows_to="parquet"),
    "q2-csv": Workload("x.csv", "medium.csv", "id2", rows_to="csv"),
    "q5-csv": Workload("x.csv", "big.csv", "id3", rows_to="csv"),
}

# Keys that are harder than the standard twelve's. They run only when named.
HARD_KEYS = {
    key: Workload("x_hard.parquet", "big_hard.parquet", key)
    for key in ("sparse", "long_text", "nullable", "repeated")
}
ALL = WORKLOADS | HARD_KEYS


def pipeline(work: Workload, data: Path, out: Path) -> dict[str, Any]:
    steps: list[dict[str, Any]] = [
        {"name": "l", "read_file": {"path": str(data / work.left)}},
        {"name": "r", "read_file": {"path": str(data / work.right)}},
    ]
    if work.kind == "diff":
        steps.append({"name": "j", "diff": {"old": "l", "new": "r", "keys": [work.key]}})
        count = {"name": "n", "expr": "count(*)"}
        steps.append({"name": "a", "aggregate": {"input": "j", "by": ["flag"], "columns": [count]}})
    else:
        join = {"left": "l", "right": "r", "keys": [work.key], "type": work.kind}
        steps.append({"name": "j", "join": join})
        if not work.rows_to:
            columns = [{"name": name, "expr": expr} for name, expr in SUMS.items()]
            steps.append({"name": "a", "aggregate": {"input": "j", "columns": columns}})
    steps.append({"name": "out", "write_file": {"input": steps[-1]["name"], "path": str(out)}})
    return {"transforms": steps}


def query(work: Workload, data: Path) -> str:
    left, right, key = f"'{data / work.left}' l", f"'{data / work.right}' r", work.key
    if work.kind == "diff":
        differs = " OR ".join(f"l.{name} IS DISTINCT FROM r.{name}" for name in DIFF_COLUMNS)
        return (
            f"SELECT CASE WHEN l.{key} IS NULL THEN 'new' WHEN r.{key} IS NULL THEN 'deleted' "
            f"WHEN {differs} THEN 'changed' ELSE 'identical' END AS flag, count(*) AS n "
            f"FROM {left} FULL JOIN {right} ON l.{key} = r.{key} GROUP BY flag"
        )
    columns = "*" if work.rows_to else ", ".join(f"{expr} AS {name}" for name, expr in SUMS.items())
    return f"SELECT {columns} FROM {left} {work.kind} JOIN {right} USING ({key})"


def duckdb(sql: str) -> list[str]:
    return [
        "duckdb",
        "-init",
        os.devnull,
        "-batch",
        "-bail",
        "-csv",
        "-noheader",
        "-c",
        SETUP + sql,
    ]


def fingerprint(work: Workload, path: Path) -> list[str]:
    """Summarises a result, whatever its row order: every cell of every row counts."""
    if work.rows_to:
        sql = f"SELECT count(*), sum(hash(*COLUMNS(*))::HUGEINT) FROM '{path}'"
    elif work.kind == "diff":
        sql = f"SELECT * FROM '{path}' ORDER BY flag"
    else:
        sql = f"SELECT n, s1, s2 FROM '{path}'"
    done = subprocess.run(duckdb(sql), capture_output=True, text=True, check=False)
    return done.stdout.replace(",", " ").split()


def agree(work: Workload, ours: Path, theirs: Path) -> bool:
    got, want = fingerprint(work, ours), fingerprint(work, theirs)
    if work.rows_to or work.kind == "diff":
        return bool(want) and got == want
    return len(got) == len(want) == 3 and all(
        math.isclose(float(a), float(b), rel_tol=1e-10) for a, b in zip(got, want, strict=True)
    )
