"""Runs small pipelines against a database, as connection `db`."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

type Step = dict[str, Any]


def step(name: str, kind: str, after: Any = (), **options: Any) -> Step:
    uses_database = kind.endswith("_sql") or kind.startswith(
        ("database_", "dimension_", "combination_")
    )
    made = {"name": name, kind: ({"connection": "db"} if uses_database else {}) | options}
    return made | ({"after": after} if after else {})


def printed(source: str) -> Step:
    return step("print", "write_file", input=source, path="-")


def rows(name: str, columns: str, *lines: str) -> Step:
    """`columns` is such as "k int64; price decimal(8,2)"."""
    pairs = [column.strip().rpartition(" ") for column in columns.split(";")]
    declared = [{"name": column, "type": kind} for column, _, kind in pairs]
    return step(name, "rows", columns=declared, csv="".join(f"{line}\n" for line in lines))


@dataclass
class Outcome:
    status: int
    lines: list[str]
    errors: str
    report: Any

    def counter(self, transform: str, name: str) -> int:
        return next(int(t[name]) for t in self.report["transforms"] if t["name"] == transform)

    def effects(self, transform: str) -> dict[str, int]:
        """The counts of rows that are not 0."""
        kinds = ["inserted", "versioned", "updated", "closed", "deleted"]
        kinds += ["new", "changed", "identical", "rejected"]
        return {kind: n for kind in kinds if (n := self.counter(transform, f"{kind}_rows"))}


@dataclass
class Pipelines:
    tenon: Path
    folder: Path
    url: str

    def save(self, *steps: Step, **connections: str) -> Path:
        path = self.folder / "pipeline.json"
        pipeline = {"connections": {"db": self.url} | connections, "transforms": steps}
        path.write_text(json.dumps(pipeline, ensure_ascii=False), encoding="utf-8")
        return path

    def run(
        self, *steps: Step, flags: str = "", status: int = 0, secret: str = "", **connections: str
    ) -> Outcome:
        """Checks the exit status. `secret` is ${secret:pw}."""
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        done = subprocess.run(
            [
                self.tenon,
                "run",
                self.save(*steps, **connections),
                "--report",
                report,
                *flags.split(),
            ],
            env=os.environ | {"TENON_SECRET_PW": secret},
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        reported = json.loads(report.read_text()) if report.exists() else None
        return Outcome(done.returncode, done.stdout.splitlines(), done.stderr, reported)
