"""Measures how tenon scales: beyond memory, with the rows, and with workers. Checks each result."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from compare import timed
from workloads import WORKLOADS, Workload, agree, duckdb, pipeline, query

IN_ORDER = "SET preserve_insertion_order=true;"

# A row of the huge lookup, about 200 bytes, as a function of its key `k`.
HUGE_COLUMNS = ", ".join(
    ["k", "k * 7 AS n", *(f"hash(k, {i})::VARCHAR || ' text' AS t{i}" for i in range(7))]
)
HUGE_ROW_BYTES = 197


def ask(sql: str) -> str:
    return subprocess.run(duckdb(sql), capture_output=True, text=True, check=True).stdout.strip()


def look_up(
    tenon: Path, rows: Path, lookup: Path, key: str, memory: str, folder: Path
) -> tuple[float, float]:
    """Writes `folder`/out.csv. Gives the seconds and the peak MiB, and exits unless it spilled."""
    steps = [
        {"name": "l", "read_file": {"path": str(rows)}},
        {"name": "r", "read_file": {"path": str(lookup)}},
        {"name": "j", "stream_lookup": {"input": "l", "lookup": "r", "keys": [key]}},
        {"name": "out", "write_file": {"input": "j", "path": "out.csv"}},
    ]
    (folder / "p.json").write_text(json.dumps({"transforms": steps}))
    flags = ["--threads", "2", "--memory", memory, "--spill-dir", ".", "--report", "report.json"]
    figures = timed([str(tenon), "run", "p.json", *flags], folder)
    if not int(json.loads((folder / "report.json").read_text())["transforms"][2]["spilled_bytes"]):
        sys.exit(f"the lookup in {lookup} did not spill; use more rows")
    return figures


def ordered_lookup(args: argparse.Namespace, folder: Path) -> None:
    seconds = []
    for data in (args.tenth, args.data):
        rows, lookup, out = data / "x.csv", data / "big.csv", folder / "out.csv"
        wall, peak = look_up(args.tenon, rows, lookup, "id6", "128MiB", folder)
        wrong = ask(
            f"{IN_ORDER} SELECT count(*) FROM (SELECT x.id6, x.v1, o.id6 AS k, o.v1 AS v, o.v2"
            f" FROM '{rows}' x POSITIONAL JOIN '{out}' o) p LEFT JOIN '{lookup}' b USING (id6)"
            " WHERE (p.id6, p.v1, b.v2) IS DISTINCT FROM (p.k, p.v, p.v2)"
        )
        if wrong != "0":
            sys.exit(f"{wrong} rows of the lookup are wrong or out of order")
        size = lookup.stat().st_size / 1e6
        print(f"lookup in {size:.0f} MB under 128 MiB: {wall:.1f} s, {peak:.0f} MiB, in order")
        seconds.append(wall)
    print(f"ten times the rows: {seconds[1] / seconds[0]:.1f}x the time")


def huge_lookup(args: argparse.Namespace, folder: Path) -> None:
    count = int(args.huge_gb * 1e9 / HUGE_ROW_BYTES)
    rows, lookup, out = folder / "rows.csv", folder / "lookup.csv", folder / "out.csv"
    keys = f"SELECT (hash(i) % {count})::BIGINT AS k FROM range({count // 50}) r(i)"
    ask(f"COPY (SELECT {HUGE_COLUMNS} FROM range({count}) r(k)) TO '{lookup}'")
    ask(f"COPY ({keys}) TO '{rows}'")
    wall, peak = look_up(args.tenon, rows, lookup, "k", args.huge_memory, folder)
    wrong = ask(
        f"{IN_ORDER} SELECT count(*) FROM (SELECT {HUGE_COLUMNS} FROM '{rows}') want"
        f" POSITIONAL JOIN '{out}' got WHERE want IS DISTINCT FROM got"
    )
    if wrong != "0":
        sys.exit(f"{wrong} rows of the huge lookup are wrong or out of order")
    size = lookup.stat().st_size / 1e9
    print(f"lookup in {size:.1f} GB under {args.huge_memory}: {wall:.0f} s, {peak:.0f} MiB")


@contextmanager
def server(command: list[str], ready: str, folder: Path) -> Iterator[str]:
    """Runs a process, and gives the first group of the pattern `ready` once it has logged that."""
    with tempfile.NamedTemporaryFile("r", dir=folder) as log, open(log.name, "a") as sink:
        process = subprocess.Popen(command, cwd=folder, stderr=sink)
        try:
            while not (found := re.search(ready, Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(log.read())
                time.sleep(0.02)
            yield found[1]
        finally:
            process.kill()
            process.wait()


@contextmanager
def cluster(tenon: str, workers: int, folder: Path) -> Iterator[list[str]]:
    """Runs one-thread workers, each on its own core. Gives the flags that reach them."""
    with ExitStack() as stack:
        listen = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--state-dir", "state"]
        started = server([tenon, "coordinator", *listen], r"listening on ([\d.:]+\d)", folder)
        address = ["--coordinator", stack.enter_context(started)]
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            worker = ["taskset", "-c", str(core), tenon, "worker", "--threads", "1", *address]
            stack.enter_context(server(worker, r"(joined)", folder))
        yield address


def on_workers(args: argparse.Namespace, workers: int, folder: Path) -> tuple[float, Any]:
    """Submits `folder`/p.json, and gives the median seconds and the last report."""
    tenon = str(args.tenon)
    with cluster(tenon, workers, folder) as address:
        submit = [tenon, "submit", "p.json", "--strategy", "partitioned", *address]
        walls = [timed([*submit, "--report", "report.json"], folder)[0] for _ in range(args.runs)]
    return statistics.median(walls), json.loads((folder / "report.json").read_text())


def two_workers(args: argparse.Namespace, folder: Path) -> None:
    for name in ("q5", "q5-parquet"):
        work = WORKLOADS[name]
        ours, theirs = (folder / f"{who}.{work.rows_to or 'csv'}" for who in ("tenon", "duckdb"))
        (folder / "p.json").write_text(json.dumps(pipeline(work, args.data, ours)))
        one, _ = on_workers(args, 1, folder)
        two, report = on_workers(args, 2, folder)
        ask(f"COPY ({query(work, args.data)}) TO '{theirs}'")
        if not agree(work, ours, theirs):
            sys.exit(f"{name}: tenon's result differs from DuckDB's")
        print(f"{name}: one worker {one:.2f} s, two {two:.2f} s: {one / two:.2f}x as fast")
        for worker in report["workers"]:
            joined, received = int(worker["joined_rows"]), int(worker["bytes_received"]) >> 20
            print(f"  {worker['id']} joined {joined:,} rows and received {received} MiB")


def small_job(args: argparse.Namespace, folder: Path) -> None:
    (folder / "l.csv").write_text("id,a\n1,x\n2,y\n3,z\n")
    (folder / "r.csv").write_text("id,b\n1,p\n2,q\n3,r\n")
    work, out = Workload("l.csv", "r.csv", "id", rows_to="csv"), folder / "out.csv"
    (folder / "p.json").write_text(json.dumps(pipeline(work, folder, out)))
    tenon = str(args.tenon)
    with cluster(tenon, 2, folder) as address:
        for command in (["--version"], ["run", "p.json"], ["submit", "p.json", *address]):
            out.unlink(missing_ok=True)
            wall = statistics.median(timed([tenon, *command], folder)[0] for _ in range(21))
            if "p.json" in command and len(out.read_text().split()) != 4:
                sys.exit(f"tenon {command[0]} did not give three rows")
            print(f"tenon {command[0]}: {wall * 1000:.0f} ms")


MEASURES = {
    "lookup": ordered_lookup,
    "workers": two_workers,
    "huge": huge_lookup,
    "small": small_job,
}


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=absolute, required=True)
    parser.add_argument("--data", type=absolute, required=True, help="make-data's folder")
    parser.add_argument("--tenth", type=absolute, required=True, help="one with a tenth the rows")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--huge-gb", type=float, default=20, help="takes twice as much of TMPDIR")
    parser.add_argument("--huge-memory", default="2GiB")
    parser.add_argument("names", nargs="*", choices=MEASURES, help="default: lookup workers")
    args = parser.parse_args()
    for name in args.names or ["lookup", "workers"]:
        with tempfile.TemporaryDirectory() as folder:
            MEASURES[name](args, Path(folder))


if __name__ == "__main__":
    main()
