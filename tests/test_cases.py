"""Every case in tests/cases/, in every execution mode."""

from pathlib import Path

import pytest
from case_files import MODES, Case, load
from servers import Database

CASES = [
    case for path in sorted(Path(__file__).parent.glob("cases/*.cases")) for case in load(path)
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case: Case, mode: str, tenon: Path, tmp_path: Path) -> None:
    case.check(tenon, mode, tmp_path, Database(f"sqlite:{tmp_path}/db.sqlite"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", [c for c in CASES if c.uses_database], ids=lambda case: case.name)
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_case_on_postgres(
    case: Case, mode: str, tenon: Path, tmp_path: Path, database: Database
) -> None:
    case.check(tenon, mode, tmp_path, database)
