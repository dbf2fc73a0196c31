"""Times change_join from a file log, against tenon's batch join of the same rows from JSON Lines.

Prints the left changes a second on one core. Then it joins a right side ten times --memory, and
prints the peak. Exits 1 if a result is wrong or the peak is over the limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from workloads import duckdb

WIDE_ROW_BYTES = 512
DIGEST = "SELECT count(*), sum(hash(s.id, cents, name, city)::HUGEINT) FROM"


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mib: float


def sql(statements: str, folder: Path) -> str:
    return subprocess.run(
        duckdb(statements), cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


class Tables(NamedTuple):
    """The rows, as DuckDB's queries."""

    left: int
    right: int
    padding: int = 0

    def customers(self, ids: str = "") -> str:
        notes = "".join(f" || md5((i * 99 + {part})::TEXT)" for part in range(self.padding // 32))
        return (
            f"SELECT i AS id, 'customer ' || i{notes} AS name, 'city ' || i % 1000 AS city"
            f" FROM ({ids or f'FROM range({self.right})'}) t(i)"
        )

    def sales(self) -> str:
        return (
            f"SELECT i AS id, (hash(i) % {self.right})::BIGINT AS customer_id,"
            f" (hash(i + 1) % 100000)::BIGINT AS cents FROM range({self.left}) t(i)"
        )

    def write_log(self, folder: Path) -> None:
        """A snapshot of customers, and then new sales."""
        events = " UNION ALL ".join(
            f"SELECT '{op}' AS op, {{'table': '{table}'}} AS source, NULL AS before,"
            f" to_json(t) AS after FROM ({rows}) t"
            for op, table, rows in [
                ("r", "customers", self.customers()),
                ("c", "sales", self.sales()),
            ]
        )
        write(events, folder / "log.jsonl")

    def digest(self, folder: Path) -> str:
        wanted = self.customers(f"SELECT DISTINCT customer_id FROM ({self.sales()})")
        return sql(f"{DIGEST} ({self.sales()}) s JOIN ({wanted}) c ON customer_id = c.id", folder)


def write(rows: str, path: Path) -> None:
    """The file goes to disk now, or the timed run would wait for it."""
    sql(f"COPY ({rows}) TO '{path.name}'", path.parent)
    with path.open("rb") as file:
        os.fsync(file.fileno())


def run(tenon: Path, folder: Path, want: str, streaming: bool, flags: list[str]) -> Cost:
    """Joins on one core, checkpoint and all, and checks the rows against DuckDB's."""
    steps: list[dict[str, Any]] = [
        {"name": table, "read_changes": {"path": "log.jsonl", "table": table, "primary_key": "id"}}
        if streaming
        else {"name": table, "read_file": f"{table}.jsonl"}
        for table in ("sales", "customers")
    ]
    right = {"input": "customers", "keys": "customer_id"}
    batch = {"right": "customers", "keys": "customer_id", "right_keys": "id", "type": "left"}
    steps.append(
        {"name": "joined", "change_join": {"left": "sales", "right": right}}
        if streaming
        else {"name": "joined", "join": {"left": "sales", **batch}}
    )
    steps.append(
        {"name": "out", "write_file": {"input": "joined", "path": "out/", "format": "csv"}}
    )
    checkpoint = {"checkpoint": "checkpoint"} if streaming else {}
    (folder / "p.json").write_text(json.dumps({"transforms": steps, **checkpoint}))

    start = time.perf_counter()
    child = subprocess.Popen([str(tenon), "run", "p.json", "-q", "--threads=1", *flags], cwd=folder)
    os.sched_setaffinity(child.pid, [min(os.sched_getaffinity(0))])
    _, status, usage = os.wait4(child.pid, 0)
    cost = Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )

    if status or sql(f"{DIGEST} 'out/*.csv' s", folder) != want:
        sys.exit("tenon failed, or its result differs from DuckDB's")
    return cost


def speed(args: argparse.Namespace, folder: Path) -> bool:
    tables = Tables(args.left, args.right)
    tables.write_log(folder)
    write(tables.customers(), folder / "customers.jsonl")
    write(tables.sales(), folder / "sales.jsonl")
    want = tables.digest(folder)
    stream, batch = (run(args.tenon, folder, want, streaming, []) for streaming in (True, False))
    print(f"{args.left:,} left changes after {args.right:,} right rows:")
    for clock, ours, theirs in [("wall", stream.wall, batch.wall), ("CPU", stream.cpu, batch.cpu)]:
        print(
            f"  {clock:4} {ours:6.2f} s, {args.left / ours:,.0f} left changes a second,"
            f" {theirs / ours:.2f} of the batch join's speed"
        )
    return True


def memory(args: argparse.Namespace, folder: Path) -> bool:
    rows = args.times * args.memory_mib * 2**20 // WIDE_ROW_BYTES
    tables = Tables(rows // 10, rows, WIDE_ROW_BYTES)
    tables.write_log(folder)
    cost = run(args.tenon, folder, tables.digest(folder), True, [f"--memory={args.memory_mib}MiB"])
    print(
        f"{rows // 10:,} left changes after {rows:,} right rows, {args.times} times"
        f" --memory {args.memory_mib}MiB: {cost.wall:.1f} s ({cost.cpu:.1f} s of CPU),"
        f" peak {cost.peak_mib:.0f} MiB"
    )
    return bool(cost.peak_mib <= args.memory_mib)


def main() -> int:
    parts = {"speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--left", type=int, default=3_000_000)
    parser.add_argument("--right", type=int, default=1_000_000)
    parser.add_argument("--memory-mib", type=int, default=128)
    parser.add_argument("--times", type=int, default=10, help="the right side's size over --memory")
    parser.add_argument("names", nargs="*", choices=parts, help="default: both")
    args = parser.parse_args()
    passed = True
    for name in args.names or parts:
        with tempfile.TemporaryDirectory() as folder:
            passed &= parts[name](args, Path(folder))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
