"""Every case in tests/cases/, in every execution mode."""

import subprocess
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from case_files import MODES, Case, Database, load, sqlite_database

CASES = [
    case for path in sorted(Path(__file__).parent.glob("cases/*.cases")) for case in load(path)
]


def psql(url: str, sql: str) -> list[str]:
    command = ["psql", "-XqAt", "-F,", "-v", "ON_ERROR_STOP=1", url, "-c", sql]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()


@pytest.fixture
def empty_postgres(postgres: str) -> Iterator[Database]:
    name = f"case_{uuid.uuid4().hex}"
    url = urlsplit(postgres)._replace(path=f"/{name}").geturl()
    psql(postgres, f"create database {name}")
    yield Database(url, partial(psql, url))
    psql(postgres, f"drop database {name} with (force)")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case: Case, mode: str, tenon: Path, tmp_path: Path) -> None:
    case.check(tenon, mode, tmp_path, sqlite_database(tmp_path / "db.sqlite"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", [c for c in CASES if c.uses_database], ids=lambda case: case.name)
def test_case_on_postgres(
    case: Case, mode: str, tenon: Path, tmp_path: Path, empty_postgres: Database
) -> None:
    case.check(tenon, mode, tmp_path, empty_postgres)
