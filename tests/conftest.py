"""Fixtures for every test that runs the binary."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytest.register_assert_rewrite("case_files")
pytest_plugins = ["servers"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PATH"] = f"{ROOT / '.env/bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def tenon() -> Path:
    """The binary: TENON_BINARY, or else the release build."""
    binary = Path(os.environ.get("TENON_BINARY", ROOT / "build/release/bin/tenon")).resolve()
    if not binary.exists():
        pytest.fail(f"there is no {binary}; run scripts/build")
    return binary
