"""Fixtures for the tests that start a cluster."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "workload")

from cluster import Cluster, eventually  # noqa: E402
from servers import Database, empty_database  # noqa: E402
from workload import Workload  # noqa: E402


@pytest.fixture
def cluster(tenon: Path, tmp_path: Path) -> Iterator[Cluster]:
    """Nothing runs until it is started. However its processes end, they must leave no spill."""
    made = Cluster(tenon, tmp_path)
    yield made
    made.close()
    # But for a stream's state, which the next process to need such a folder removes.
    assert [path for path in made.spill_dir.iterdir() if "tenon-state-" not in path.name] == []


@pytest.fixture
def logged(postgres: str) -> Iterator[Database]:
    """An empty PostgreSQL database to follow. Name it before `cluster`, whose jobs end first."""
    with empty_database(postgres) as database:
        yield database
        active = "select 1 from pg_replication_slots where active"
        eventually(lambda: not database.sql(active), "no slot is in use")


@pytest.fixture(scope="session")
def workload(tmp_path_factory: pytest.TempPathFactory) -> Workload:
    return Workload(tmp_path_factory.mktemp("workload"), sales=60_000, customers=30_000)
