"""Runs clang-tidy on every source file of a finished build, but for generated ones.

A file is skipped if it passed before with the same text, headers, flags and settings, or if
nothing that it reads has changed since a commit that passed. That commit is TENON_LINT_BASE, or
else the one where this branch leaves its upstream. With neither, every file is checked.

Files are read in groups, for speed. A group that fails is halved, until the files at fault
stand alone.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path

from tidy_groups import Unit, groups_of

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon/tidy"
SETTINGS = r"\.clang-tidy|environment\.yml|CMake.*|cmake/.*|scripts/tidy.*"


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def changed_files() -> set[Path] | None:
    """What differs from the base commit. None if that is unknown, or could affect any file."""
    base = os.environ.get("TENON_LINT_BASE")
    merge_base = ["git", "merge-base", "HEAD", base or "@{upstream}"]
    found = subprocess.run(merge_base, capture_output=True, text=True, check=bool(base))
    if found.returncode != 0:
        return None
    names = output_of("git", "diff", "--name-only", found.stdout.strip()).splitlines()
    names += output_of("git", "ls-files", "--others", "--exclude-standard").splitlines()
    # With no difference, it is the base itself that is being checked.
    if not names or any(re.fullmatch(SETTINGS, name) for name in names):
        return None
    return {ROOT / name for name in names}


def is_affected(inputs: list[Path], changed: set[Path], build: Path) -> bool:
    protos = {path.stem for path in changed if path.suffix == ".proto"}
    return any(
        path in changed or (path.is_relative_to(build) and path.name.split(".")[0] in protos)
        for path in inputs
    )


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_object(build: Path) -> dict[Path, list[Path]]:
    """Every file that the compiler read for each object file, as Ninja recorded it."""
    resolve = cache(lambda name: (build / name).resolve())
    inputs = {}
    for record in output_of("ninja", "-C", str(build), "-t", "deps").strip().split("\n\n"):
        title, *names = record.splitlines()
        # The precompiled headers are listed one by one as well.
        read = [resolve(name.strip()) for name in names if "cmake_pch." not in name]
        inputs[resolve(title.partition(":")[0])] = read
    return inputs


@cache
def is_own_header(path: Path) -> bool:
    outside = any(path.is_relative_to(ROOT / folder) for folder in (".env", "build"))
    return path.suffix == ".h" and path.is_relative_to(ROOT) and not outside


def mark_of(settings: str, command: str, inputs: list[Path]) -> Path:
    """The file whose presence says that this exact check has passed, in any checkout."""
    parts = [settings, command.replace(str(ROOT), ""), *map(digest, inputs)]
    return PASSED / hashlib.sha256("\n".join(parts).encode()).hexdigest()


def run_tidy(build: Path, command: str, source: Path) -> str:
    """What clang-tidy has against the file. Empty if it passes."""
    with tempfile.TemporaryDirectory() as database:
        compile_it = f"{command} -c {shlex.quote(str(source))}"
        entry = {"directory": str(build), "command": compile_it, "file": str(source)}
        Path(database, "compile_commands.json").write_text(json.dumps([entry]), encoding="utf-8")
        flags = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", database]
        done = subprocess.run(["clang-tidy", *flags, source], capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    return done.stdout or done.stderr or f"{source}: clang-tidy ended with {done.returncode}"


def findings_together(build: Path, group: list[Unit]) -> str:
    # Copied rather than included, since some checks look only at the main file.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".cc") as joined:
        joined.write("\n".join(unit.text for unit in group))
        joined.flush()
        return run_tidy(build, group[0].command, Path(joined.name))


def passing(build: Path, group: list[Unit]) -> list[Unit]:
    """The units that pass. Prints the findings of the others."""
    if len(group) == 1:
        if findings := run_tidy(build, group[0].command, group[0].source):
            print(findings, flush=True)
        return [] if findings else group
    if not findings_together(build, group):
        return group
    half = len(group) // 2
    return passing(build, group[:half]) + passing(build, group[half:])


def units_due(build: Path) -> dict[Unit, Path | None]:
    """The files to check, each with the mark to leave if it passes."""
    settings = output_of("clang-tidy", "--version") + digest(ROOT / ".clang-tidy")
    inputs = inputs_by_object(build)
    changed = changed_files()
    due = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        source = Path(entry["file"]).resolve()
        read = inputs.get(build / entry["output"], [])  # Unknown outside the default build.
        if source.is_relative_to(build) or (
            read and changed is not None and not is_affected(read, changed, build)
        ):
            continue
        mark = mark_of(settings, entry["command"], read) if read else None
        if not (mark and mark.exists()):
            command = entry["command"].rpartition(" -o ")[0]
            headers = frozenset(filter(is_own_header, read))
            due[Unit(source, source.read_text(encoding="utf-8"), command, headers)] = mark
    return due


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    due = units_due(build)
    groups = groups_of(list(due))
    print(f"{len(due)} files to check, in {len(groups)} groups", flush=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for unit in chain.from_iterable(pool.map(partial(passing, build), groups)):
            if mark := due.pop(unit):
                mark.touch()
    return 1 if due else 0


if __name__ == "__main__":
    sys.exit(main())
