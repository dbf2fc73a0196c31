"""Runs clang-tidy on every source file of a finished build, but for generated ones.

A file is skipped if it passed before with the same text, headers, flags and settings.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon/tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """Every file that the compiler read for each source file, as Ninja recorded it."""
    resolve = cache(lambda name: (build / name).resolve())
    inputs = {}
    for record in output_of("ninja", "-C", str(build), "-t", "deps").split("\n\n"):
        paths = [resolve(line.strip()) for line in record.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = paths
    return inputs


def mark_of(settings: str, command: str, inputs: list[Path]) -> Path:
    """The file whose presence says that this exact check has passed, in any checkout."""
    parts = [settings, command.replace(str(ROOT), ""), *map(digest, inputs)]
    return PASSED / hashlib.sha256("\n".join(parts).encode()).hexdigest()


def tidy(build: Path, source: Path, mark: Path | None) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(build), str(source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
    elif mark:
        mark.touch()
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    settings = output_of("clang-tidy", "--version") + digest(ROOT / ".clang-tidy")
    inputs = inputs_by_source(build)
    marks = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(build):
            read = inputs.get(source)  # Unknown for a file that is not part of the default build.
            marks[source] = mark_of(settings, entry["command"], read) if read else None
    due = {source: mark for source, mark in marks.items() if not (mark and mark.exists())}
    print(f"{len(due)} files to check, {len(marks) - len(due)} unchanged", flush=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        passed = list(pool.map(partial(tidy, build), due, due.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
