"""The benchmark runs, and tenon agrees with DuckDB on every workload. Times are not judged."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[1] / "bench"


@pytest.mark.parametrize("workloads", [[], ["sparse", "long_text", "nullable", "repeated"]])
def test_every_workload_agrees_with_duckdb(tenon, tmp_path, workloads):
    subprocess.run([BENCH / "make-data", tmp_path, "20000"], check=True)
    options = ["--tenon", tenon, "--data", tmp_path, "--runs", "1", *workloads]
    done = subprocess.run(
        [sys.executable, BENCH / "compare.py", *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "tenon / DuckDB: mean" in done.stdout


def test_every_whole_pipeline_agrees_with_duckdb(tenon, tmp_path):
    subprocess.run([BENCH / "make-warehouse", tmp_path, "1", "7"], check=True)
    options = ["--tenon", tenon, "--data", tmp_path, "--runs", "1"]
    subprocess.run([sys.executable, BENCH / "warehouse.py", *options], check=True)


def test_windows_agree_with_duckdb(tenon: Path) -> None:
    options = ["--tenon", tenon, "--rows", "20000", "--runs", "1"]
    subprocess.run([sys.executable, BENCH / "windows.py", *options], check=True)


def test_streams_agree_with_duckdb(tenon: Path) -> None:
    options = ["--tenon", tenon, "--left", "20000", "--right", "5000", "speed", "aggregate"]
    subprocess.run([sys.executable, BENCH / "changes.py", *options], check=True)


def test_the_hop_pipeline_agrees_with_the_native_one(tenon: Path, tmp_path: Path) -> None:
    subprocess.run([BENCH / "make-data", tmp_path, "5000"], check=True)
    options = ["--tenon", tenon, "--data", tmp_path, "--runs", "1"]
    path = {"PYTHONPATH": str(BENCH.parent / "tests/process")}
    subprocess.run([sys.executable, BENCH / "hop.py", *options], check=True, env=os.environ | path)


def test_the_hop_load_agrees_with_the_native_one(tenon: Path) -> None:
    command = [sys.executable, BENCH / "hop_load.py", "--tenon", tenon, "--rows=2000", "--runs=1"]
    path = {"PYTHONPATH": f"{BENCH.parent}/tests:{BENCH.parent}/tests/process"}
    subprocess.run(command, check=True, env=os.environ | path)


def test_fuzzy_lookups_and_range_joins_agree_with_duckdb(tenon: Path) -> None:
    options = ["--tenon", tenon, "--rows", "20000"]
    subprocess.run([sys.executable, BENCH / "matching.py", *options], check=True)


def test_the_rows_of_the_large_xml_file_are_right(tenon: Path) -> None:
    options = ["--tenon", tenon, "--megabytes", "3"]
    subprocess.run([sys.executable, BENCH / "large_xml.py", *options], check=True)
