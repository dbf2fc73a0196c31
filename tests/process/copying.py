"""Copies rows from file to file with tenon, and looks at files with DuckDB."""

import json
import os
import subprocess
from pathlib import Path

TIMEOUT_SECONDS = 120


def duckdb(folder: Path, sql: str) -> list[str]:
    """Gives the lines of a query's result, as CSV with no header."""
    setup = "SET autoinstall_known_extensions=false; SET threads=1;"
    done = subprocess.run(
        ["duckdb", "-init", os.devnull, "-batch", "-bail", "-csv", "-noheader", "-c", setup + sql],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def copy(tenon, folder, source, target, *flags, where=None, status=0, options=None, **process):
    """Runs read_file, a filter if there is a `where`, and write_file. Gives standard error."""
    steps = [{"name": "in", "read_file": {"path": source}}]
    if where:
        steps.append({"name": "kept", "filter": {"input": "in", "where": where}})
    sink = {"input": steps[-1]["name"], "path": target, **(options or {})}
    steps.append({"name": "out", "write_file": sink})
    (folder / "copy.json").write_text(json.dumps({"transforms": steps}))
    done = subprocess.run(
        [tenon, "run", "copy.json", *flags],
        cwd=folder,
        stderr=subprocess.PIPE,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        check=False,
        **process,
    )
    (folder / "copy.json").unlink()
    assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
    return done.stderr


def numbers(folder: Path, rows: int) -> str:
    """Writes in.csv, and gives its text."""
    text = "n,name\n" + "".join(f"{n},name {n * 7919 % 1009}\n" for n in range(rows))
    (folder / "in.csv").write_text(text)
    return text


def names(folder: Path) -> list[str]:
    """Everything under a folder, hidden or not."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
