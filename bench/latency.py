"""Times changes from their commit in PostgreSQL to the commit of their join in a served table.

Each change is a transaction of its own, and both times are the server's commit timestamps.
Exits 1 if the served table is wrong, the rate is not reached, or the 99th percentile is over the
target.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from servers import ENV, Database, output_of, postgres_server

TARGET_MS = 250
PATIENCE_SECONDS = 120
JOIN = "select * from sales s left join customers c on c.id = s.customer_id"
LATENCIES = """
    select count(*) / extract(epoch from max(made) - min(made)),
      percentile_disc(array[0.5, 0.99, 1]) within group
        (order by (extract(epoch from pg_xact_commit_timestamp(served.xmin) - made) * 1000)::int)
    from served join (select id, pg_xact_commit_timestamp(xmin) as made from sales) s using (id)
    where id > 0"""


def write_pipeline(folder: Path, url: str) -> Path:
    steps: list[object] = [
        {"name": table, "read_changes": {"connection": "db", "table": table, "primary_key": "id"}}
        for table in ("sales", "customers")
    ]
    right = {"input": "customers", "keys": "customer_id"}
    sink = {"input": "joined", "connection": "db", "table": "served", "mode": "upsert"}
    steps += [
        {"name": "joined", "change_join": {"left": "sales", "right": right, "trigger": "both"}},
        {"name": "served", "write_sql": sink | {"keys": "id"}},
    ]
    path = folder / "pipeline.json"
    path.write_text(json.dumps({"connections": {"db": url}, "transforms": steps}))
    return path


def await_served(database: Database, job: subprocess.Popen[bytes]) -> None:
    [last] = database.sql("select max(id) from sales")
    counts = "select (select count(*) from served) = (select count(*) from sales)"
    deadline = time.monotonic() + PATIENCE_SECONDS
    while "served" not in database.tables() or database.sql(counts) != ["t"]:
        if job.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"sale {last} was not served")
        time.sleep(0.5)


def measure(args: argparse.Namespace, folder: Path, database: Database) -> bool:
    database.sql(f"""
        create table customers (id int8 primary key, name text, city text);
        insert into customers
          select n, 'customer ' || n, 'city ' || n % 1000 from generate_series(1, {args.right}) n;
        create table sales (id bigserial primary key, customer_id int8, cents int8);
        insert into sales values (0, 1, 0)""")
    script = folder / "script.sql"
    script.write_text(
        f"\\set customer random(1, {args.right})\n\\set cents random(1, 100000)\n"
        "insert into sales (customer_id, cents) values (:customer, :cents);\n"
    )
    load = [f"--rate={args.rate}", f"--time={args.seconds}", "--client=4", f"--file={script}"]
    workers = [f"--workers={args.workers}"] if args.workers else []
    pipeline = write_pipeline(folder, database.url)
    with subprocess.Popen([args.tenon, "run", pipeline, "--quiet", *workers]) as job:
        try:
            await_served(database, job)
            output_of([ENV / "bin/pgbench", "-n", "--protocol=prepared", *load, database.url])
            await_served(database, job)
        finally:
            job.send_signal(signal.SIGINT)
    if database.sql(f"{JOIN} except table served"):
        sys.exit("the served table differs from the SQL join")
    [figures] = database.sql(LATENCIES)
    rate, median, tail, most = (float(part.strip("{}")) for part in figures.split(","))
    print(
        f"{rate:,.0f} changes a second for {args.seconds} s against {args.right:,} right rows:"
        f" median {median:.0f} ms, 99th percentile {tail:.0f} ms, longest {most:.0f} ms"
    )
    return bool(tail < TARGET_MS and rate >= 0.98 * args.rate)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--rate", type=int, default=5000, help="changes a second")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--right", type=int, default=100_000, help="the number of customers")
    parser.add_argument("--workers", type=int, default=0, help="default: in one process")
    args = parser.parse_args()
    with (
        postgres_server("--wal_level=logical", "--track_commit_timestamp=on") as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        return int(not measure(args, Path(folder), Database(url)))


if __name__ == "__main__":
    sys.exit(main())
