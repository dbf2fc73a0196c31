"""Times database lookups on a PostgreSQL of its own, against prepared statements for each row."""

import argparse
import json
import random
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from servers import ENV, Database, output_of, postgres_server

TARGET_SPEEDUP = 8
TARGET_UPDATE_SPEEDUP = 10
FEW_KEYS = 1000
TARGET_JOIN_RATIO = 2
PEER_SECONDS = 4
PAIRS_PER_TRANSACTION = 100


@dataclass
class Bench:
    tenon: Path
    folder: Path
    database: Database
    rows: int

    def load(self) -> None:
        self.database.sql(f"""
            create table customers as
              select n::int8 as id, 'customer ' || n as name, n % 97 as region
              from generate_series(1, {self.rows}) n;
            alter table customers add primary key (id);
            vacuum analyze customers""")
        keys = random.Random(1).sample(range(1, self.rows + 1), self.rows)
        (self.folder / "keys.csv").write_text("id\n" + "".join(f"{key}\n" for key in keys))

    def per_row_rate(self) -> float:
        """Rows a second, with one connection and one prepared query for each."""
        return self.repeat(
            f"\\set id random(1, {self.rows})\nselect name, region from customers where id = :id;\n"
        )

    def repeat(self, statements: str) -> float:
        """How often a second one connection runs a pgbench script."""
        script = self.folder / "script.sql"
        script.write_text(statements)
        options = ["--no-vacuum", "--protocol=prepared", f"--time={PEER_SECONDS}"]
        printed = output_of([ENV / "bin/pgbench", *options, f"--file={script}", self.database.url])
        return float(re.findall(r"tps = ([\d.]+)", printed)[0])

    def look_up(self, cache: dict[str, bool], *flags: str) -> tuple[float, int]:
        """Looks every key up, from a file to a file. Gives the seconds and the queries."""
        lookup = {"input": "keys", "connection": "db", "table": "customers", "keys": "id"}
        options = lookup | {"cache": cache, "on_miss": "fail"}
        timed = self.run({"name": "found", "database_lookup": options}, *flags)
        lines = (self.folder / "out.csv").read_text().splitlines()[1:]
        keys = (self.folder / "keys.csv").read_text().splitlines()[1:]
        if lines != [f"{key},customer {key},{int(key) % 97}" for key in keys]:
            sys.exit("the lookup gave wrong rows")
        return timed

    def fetch_few(self, by_join: bool) -> float:
        """The median seconds to find FEW_KEYS rows of the large table."""
        keys = random.Random(3).sample(range(1, 10 * self.rows + 1), FEW_KEYS)
        (self.folder / "keys.csv").write_text("id\n" + "".join(f"{key}\n" for key in keys))
        table = {"connection": "db", "table": "orders"}
        found: dict[str, object] = {"database_lookup": table | {"input": "keys", "keys": "id"}}
        sources: list[object] = []
        if by_join:
            found = {"join": {"left": "keys", "right": "orders", "keys": "id"}}
            sources = [{"name": "orders", "read_sql": table}]
        seconds = [self.run({"name": "found"} | found, sources=sources)[0] for _ in range(9)]
        lines = (self.folder / "out.csv").read_text().splitlines()[1:]
        if sorted(lines) != sorted(f"{key},{key % 97}" for key in keys):
            sys.exit("the few keys gave wrong rows")
        return statistics.median(seconds)

    def run(
        self, found: dict[str, object], *flags: str, sources: Sequence[object] = ()
    ) -> tuple[float, int]:
        transforms = [
            *sources,
            {"name": "keys", "read_file": {"path": "keys.csv"}},
            found,
            {"name": "out", "write_file": {"input": "found", "path": "out.csv"}},
        ]
        pipeline, report = self.folder / "pipeline.json", self.folder / "report.json"
        connections = {"db": self.database.url}
        pipeline.write_text(json.dumps({"connections": connections, "transforms": transforms}))
        start = time.monotonic()
        output_of([self.tenon, "run", pipeline, "--report", report, *flags])
        seconds = time.monotonic() - start
        counters = json.loads(report.read_text())["transforms"]
        return seconds, sum(int(transform["queries"]) for transform in counters)

    def load_dimension(self) -> None:
        """Makes a dimension of the even codes, and as many input rows, of which half are new."""
        self.database.sql(f"""
            create table dim as
              select n::int8 as id, 1::int8 as version, timestamp '1900-01-01' as valid_from,
                timestamp '2199-12-31' as valid_to, 2 * n::int8 as code, 'city ' || 2 * n as city
              from generate_series(1, {self.rows}) n;
            alter table dim add primary key (id);
            create index on dim (code);
            vacuum analyze dim""")
        codes = random.Random(2).sample(range(1, 2 * self.rows + 1), self.rows)
        lines = "".join(f"{code},city {code}\n" for code in codes)
        (self.folder / "keys.csv").write_text("code,city\n" + lines)

    def per_row_update_rate(self) -> float:
        """Rows a second, with a select for each and an insert for every second one."""
        select = (
            "select id, version, city from dim where code = :{}"
            " and valid_from <= localtimestamp and localtimestamp < valid_to;\n"
        )
        pair = (
            f"\\set old 2 * random(1, {self.rows})\n\\set new :old - 1\n\\set id :id + 1\n"
            + select.format("old")
            + select.format("new")
            + "insert into dim values (:id, 1, '1900-01-01', '2199-12-31', :new, 'city');\n"
        )
        # One transaction for many rows, which leaves the table as it was.
        script = f"\\set id {self.rows}\nbegin;\n{pair * PAIRS_PER_TRANSACTION}rollback;\n"
        rate = 2 * PAIRS_PER_TRANSACTION * self.repeat(script)
        self.database.sql("vacuum dim")
        return rate

    def update_dimension(self) -> tuple[float, int]:
        options = {"input": "keys", "connection": "db", "table": "dim", "keys": "code"}
        update = options | {"update": True, "attributes": "city"}
        timed = self.run({"name": "found", "dimension_lookup": update})
        highest = self.rows
        for line in (self.folder / "out.csv").read_text().splitlines()[1:]:
            code, _, key = line.split(",")
            highest += int(code) % 2
            if int(key) != (highest if int(code) % 2 else int(code) // 2):
                sys.exit("the dimension gave wrong keys")
        if self.database.sql("select count(*) from dim where id > 0") != [str(highest)]:
            sys.exit("the dimension has wrong rows")
        return timed

    def rows_read(self) -> int:
        """How many of the table's rows the server has read, by its own count."""
        others = "backend_type = 'client backend' and pid <> pg_backend_pid()"
        # A session reports its counts as it ends.
        while self.database.sql(f"select 1 from pg_stat_activity where {others}"):
            time.sleep(0.05)
        table = "pg_stat_user_tables where relname = 'customers'"
        return int(self.database.sql(f"select seq_tup_read + idx_tup_fetch from {table}")[0])


def measure(bench: Bench) -> bool:
    """Prints the figures, and tells whether they meet their targets."""
    bench.load()
    peer = bench.per_row_rate()
    print(f"one prepared query per row, one connection: {peer:,.0f} rows/s")

    seconds, queries = bench.look_up({"enabled": False}, "--threads=1")
    speedup = bench.rows / seconds / peer
    print(
        f"database_lookup, no cache, one connection: {bench.rows / seconds:,.0f} rows/s "
        f"({seconds:.2f} s, {queries} queries), {speedup:.1f}x; the target is {TARGET_SPEEDUP}x"
    )

    before = bench.rows_read()
    seconds, queries = bench.look_up({"load_all": True}, "--workers=3")
    read = bench.rows_read() - before
    print(
        f"database_lookup, load_all, three workers: {seconds:.2f} s, {queries} query; "
        f"the server read {read:,} of the table's {bench.rows:,} rows"
    )
    return speedup >= TARGET_SPEEDUP and read == bench.rows


def measure_update(bench: Bench) -> bool:
    bench.load_dimension()
    peer = bench.per_row_update_rate()
    print(f"a prepared select per row, and an insert if it is new: {peer:,.0f} rows/s")
    seconds, queries = bench.update_dimension()
    speedup = bench.rows / seconds / peer
    print(
        f"dimension_lookup with update: {bench.rows / seconds:,.0f} rows/s ({seconds:.2f} s, "
        f"{queries} queries), {speedup:.1f}x; the target is {TARGET_UPDATE_SPEEDUP}x"
    )
    return speedup >= TARGET_UPDATE_SPEEDUP


def measure_join(bench: Bench) -> bool:
    bench.database.sql(f"""
        create table orders as
          select n::int8 as id, n % 97 as region from generate_series(1, {10 * bench.rows}) n;
        alter table orders add primary key (id);
        analyze orders""")
    lookup, join = bench.fetch_few(by_join=False), bench.fetch_few(by_join=True)
    print(
        f"{FEW_KEYS:,} keys by read_sql and join: {join:.2f} s, {join / lookup:.2f} times as long "
        f"as by database_lookup; the target is {TARGET_JOIN_RATIO}"
    )
    return join / lookup <= TARGET_JOIN_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    with postgres_server() as url, tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.tenon, Path(folder), Database(url), args.rows)
        return 0 if all([measure(bench), measure_update(bench), measure_join(bench)]) else 1


if __name__ == "__main__":
    sys.exit(main())
