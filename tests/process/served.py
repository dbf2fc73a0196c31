"""Orders and customers on a server, and a pipeline that serves their join to a table there."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cluster import PATIENCE, eventually
from pipelines import step
from servers import Database

TABLES = """
    create table customers (id int primary key, name varchar(40), unused varchar(40));
    create table orders (id int primary key, ref varchar(9), cid int, n varchar(9));
    insert into customers values (1, 'ann', null), (2, 'bob', null);
    insert into orders values (1, 'A', 1, '1'), (2, 'B', 2, '2'), (3, 'C', 1, '3')"""
JOINED = "from orders o left join customers c on c.id = o.cid"


@dataclass
class Served:
    tenon: Path
    folder: Path
    database: Database

    def __post_init__(self):
        self.path = self.folder / "shop.json"
        self.sql = self.database.sql
        self.sql(TABLES)
        self.edit()

    def edit(self, *more, expr="n", where="true", keys="id", prefix="", columns=("x",), **sink):
        """`prefix` renames the steps, and turns the order of the sources' names round."""
        o, c, j, f, k, s = (prefix + name for name in ("abjfks" if prefix else "ocjfks"))
        options = {"connection": "db", "table": "served", "mode": "upsert", "keys": keys} | sink
        steps = [
            step(o, "read_changes", connection="db", table="orders", primary_key="id"),
            step(c, "read_changes", connection="db", table="customers", primary_key="id"),
            step(j, "change_join", left=o, right={"input": c, "keys": "cid"}, trigger="both"),
            step(f, "filter", input=j, where=where),
            step(k, "compute", input=f, columns=[{"name": "x", "expr": expr}]),
            step(s, "select", input=k, columns=["id", "ref", "name", *columns]),
            step(prefix + "out", "write_sql", input=s, **options),
            *more,
        ]
        self.where = where
        pipeline = {"connections": {"db": self.database.url}, "transforms": steps}
        self.path.write_text(json.dumps(pipeline))

    def call(self, command, *flags, status=0):
        arguments = [self.tenon, command, self.path, *flags]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=3 * PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stderr

    def run(self, *flags, status=0):
        return self.call("run", "--until-caught-up", *flags, status=status)

    def rows(self):
        return self.sql("select id, ref, name from served order by id")

    def result(self, also="true"):
        where = f"({self.where}) and {also}"
        return self.sql(f"select o.id, ref, name {JOINED} where {where} order by o.id")

    def catch_up(self, *flags):
        said = self.run(*flags)
        assert self.rows() == self.result()
        return said

    def settle(self):
        def is_right():
            return "served" in self.database.tables() and self.rows() == self.result()

        eventually(is_right, "the table is right")


def keep(rejected, table, keys="id"):
    """A step that writes what another rejects."""
    options = {"connection": "db", "table": table, "mode": "upsert", "keys": keys}
    return step(table, "write_sql", input=rejected + ".rejected", **options)
