"""Runs that write one target at the same time."""

import json
import os
import subprocess
from pathlib import Path

from cluster import eventually


def start(
    tenon, folder: Path, tag: str, rows: int, target: str, *flags: str, held=False, **options
):
    """Writes so many rows of a tag. One that is `held` waits for `release` to commit."""
    (folder / f"{tag}.in").write_text("tag\n" + f"{tag}\n" * rows)
    steps = [
        {"name": "in", "read_file": {"path": f"{tag}.in", "format": "csv"}},
        {"name": "out", "write_file": {"input": "in", "path": target, **options}},
    ]
    if held:
        os.mkfifo(folder / f"{tag}.pipe")
        pipe = {"input": "in", "path": f"{tag}.pipe", "format": "csv"}
        steps.append({"name": "hold", "write_file": pipe})
    (folder / f"{tag}.json").write_text(json.dumps({"transforms": steps}))
    command = [tenon, "run", f"{tag}.json", "-q", "--threads", "2", *flags]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def release(folder: Path, tag: str) -> None:
    (folder / f"{tag}.pipe").read_text()


def finish(process: subprocess.Popen) -> tuple[int, str]:
    try:
        errors = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    return process.returncode, errors


def await_staged(folder: Path, text: str) -> Path:
    def staged():
        return [path for path in folder.glob(".tenon-*") if path.read_text().endswith(text)]

    return eventually(staged, "a staged file")[0]


def check_appends(tenon, folder: Path, target: str, read, rows: int) -> None:
    """Each of several appends at once is there whole, or has failed."""
    runs = {f"t{i}": start(tenon, folder, f"t{i}", rows, target, append=True) for i in range(6)}
    outcomes = {tag: finish(process) for tag, process in runs.items()}
    won = [tag for tag, (status, _) in outcomes.items() if status == 0]
    assert all("again" in errors for status, errors in outcomes.values() if status != 0), outcomes
    assert won and sorted(read().split()) == sorted(["tag", *won * rows])


def check_replaces(tenon, folder: Path, target: str, read) -> None:
    """A folder that several runs replace at once has the rows of one that succeeded."""
    runs = {
        f"t{i}": start(tenon, folder, f"t{i}", 3000, target, "--split-bytes", str(400 + 300 * i))
        for i in range(4)
    }
    won = [tag for tag, process in runs.items() if finish(process)[0] == 0]
    assert read() in [f"tag\n{f'{tag}\n' * 3000}" for tag in won]
