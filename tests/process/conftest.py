"""Fixtures for the tests that start a cluster."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "workload")

from cluster import Cluster  # noqa: E402
from workload import Workload  # noqa: E402


@pytest.fixture
def cluster(tenon: Path, tmp_path: Path) -> Iterator[Cluster]:
    """Nothing runs until it is started. However its processes end, they must leave no spill."""
    made = Cluster(tenon, tmp_path)
    yield made
    made.close()
    assert list(made.spill_dir.iterdir()) == []


@pytest.fixture(scope="session")
def workload(tmp_path_factory: pytest.TempPathFactory) -> Workload:
    return Workload(tmp_path_factory.mktemp("workload"), sales=60_000, customers=30_000)
