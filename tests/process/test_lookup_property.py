"""No cache setting, worker count or killed worker changes what a database lookup gives.

Each seed draws a table, probes and options. Every setting must agree with a nested loop.
"""

import operator
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from cluster import Cluster
from pipelines import Pipelines, Step, step
from servers import Database

type Row = dict[str, int | str | None]

OPERATORS = {
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
CACHES = [
    {"enabled": False},
    {},
    {"size": 1},
    {"size": 20},
    {"ttl_ms": 2},
    {"preload": True},
    {"preload": True, "size": 7},
    {"load_all": True},
]
FLAGS = [
    "--batch-rows 13",
    "--batch-rows 5 --split-bytes 300 --strategy partitioned --workers 2",
    "--split-bytes 300 --strategy broadcast --workers 3",
]


def cells(*values: object) -> str:
    return ",".join("" if value is None else str(value) for value in values)


@dataclass
class Trial:
    table: list[Row]
    probes: list[Row]
    keys: list[str]
    conditions: list[tuple[str, str]]
    descending: bool

    @classmethod
    def draw(cls, seed: int) -> "Trial":
        dice = random.Random(seed)

        def row(number: int) -> Row:
            values: Row = {
                "n": dice.randrange(6),
                "s": dice.choice(["a", "A", "b", "ä", "long " * 5 + "x"]),
                "x": dice.randrange(40),
                "y": dice.randrange(40),
                "o": dice.randrange(4),
            }
            return {"id": number} | {
                k: None if dice.random() < 0.08 else v for k, v in values.items()
            }

        keys = [["n", "s"], ["s"], ["n"], []][seed % 4]
        tested = ["x", "y"][: dice.randint(0 if keys else 1, 2)]
        return cls(
            [row(number) for number in dice.sample(range(999), dice.choice([20, 300]))],
            [row(number) for number in range(150)],
            keys,
            [(column, dice.choice(list(OPERATORS))) for column in tested],
            dice.random() < 0.5,
        )

    def matches(self, probe: Row) -> list[Row]:
        tests = [(key, operator.eq) for key in self.keys]
        tests += [(column, OPERATORS[op]) for column, op in self.conditions]
        return [
            row
            for row in self.table
            if all(None not in (row[c], probe[c]) and test(row[c], probe[c]) for c, test in tests)
        ]

    def expected(self) -> list[str]:
        def place(row: Row) -> tuple[object, ...]:
            return row["o"] is None, int(row["o"] or 0) * (-1 if self.descending else 1), row["id"]

        lines = []
        for probe in self.probes:
            first = min(self.matches(probe), key=place, default={"id": None})["id"]
            same = [r["id"] for r in self.table if None is not probe["n"] == r["n"]]
            for joined in sorted(same, key=lambda id: int(id or 0))[:2] or [None]:
                lines.append(cells(probe["id"], *[first] * len(CACHES), *[joined] * 2))
        return lines

    def prepare(self, database: Database, folder: Path) -> list[Step]:
        values = ", ".join(str(tuple(row.values())).replace("None", "null") for row in self.table)
        text = "text collate nocase" if database.kind == "sqlite" else "varchar(40)"
        database.sql(
            f"create table t (id int primary key, n int, s {text}, x int, y int, o int);\n"
            f"insert into t values {values}"
        )
        lines = [cells(*self.probes[0]), *(cells(*probe.values()) for probe in self.probes)]
        (folder / "probes.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        steps = [step("probes", "read_file", path="probes.csv")]
        for i, cache in enumerate(CACHES):
            lookup = {
                "table": "t",
                "keys": self.keys,
                "conditions": [
                    {"lookup_column": c, "op": op, "column": c} for c, op in self.conditions
                ],
                "order_by": {"name": "o", "descending": self.descending},
                "fields": {"name": "id", "as": f"found{i}"},
            }
            source = steps[-1]["name"]
            steps.append(step(f"l{i}", "database_lookup", input=source, cache=cache, **lookup))
        # The second join sees each row of the first, so it finds that row again by its id.
        for name, where, parameter in [("first", "n", "n"), ("second", "id", "first_id")]:
            join = {
                "sql": f"select id as {name}_id from t where {where} = ? order by id",
                "parameters": parameter,
                "cache": CACHES[len(self.keys) + (name == "second")],
            }
            source = steps[-1]["name"]
            steps.append(step(name, "database_join", input=source, type="left", limit=2, **join))
        steps.append(step("found", "select", input="second", drop=list("nsxyo")))
        return [*steps, step("out", "write_file", input="found", path="out.csv")]


def result(folder: Path) -> list[str]:
    return (folder / "out.csv").read_text(encoding="utf-8").splitlines()[1:]


@pytest.mark.parametrize("seed", range(4))
def test_no_setting_changes_a_result(
    seed: int, tenon: Path, tmp_path: Path, database: Database
) -> None:
    trial = Trial.draw(seed + 4 * len(database.kind))  # Each database gets seeds of its own.
    steps = trial.prepare(database, tmp_path)
    for flags in [FLAGS[0], FLAGS[1 + seed % 2]]:
        Pipelines(tenon, tmp_path, database.url).run(*steps, flags=flags)
        assert result(tmp_path) == trial.expected(), flags


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    ("moment", "strategy"),
    [("scan", "broadcast"), ("probe", "broadcast"), ("exchange", "partitioned")],
)
def test_no_killed_worker_changes_a_result(
    moment: str, strategy: str, cluster: Cluster, tmp_path: Path, database: Database
) -> None:
    trial = Trial.draw(len(moment) * 4)
    path = Pipelines(cluster.tenon, tmp_path, database.url).save(*trial.prepare(database, tmp_path))
    cluster.start(3, pause_at=moment)
    job = cluster.submit(path, "--split-bytes=300", f"--strategy={strategy}")
    cluster.paused().kill()
    cluster.finish(job)
    assert result(tmp_path) == trial.expected()
