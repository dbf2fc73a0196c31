"""Writes Hop pipelines from Python values, and runs them."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

type Tags = Mapping[str, object]


def xml(tag: str, value: object) -> str:
    """A mapping gives child elements, a list repeats the tag, and a bool is Y or N."""
    if isinstance(value, list):
        return "".join(xml(tag, item) for item in value)
    if isinstance(value, Mapping):
        inner = "\n" + "".join(xml(key, child) for key, child in value.items())
    elif isinstance(value, bool):
        inner = "Y" if value else "N"
    else:
        inner = "" if value is None else escape(str(value))
    return f"<{tag}>{inner}</{tag}>\n"


def step(name: str, kind: str, /, **tags: object) -> Tags:
    return {"name": name, "type": kind, **tags}


def grid(name: str, fields: str, *rows: Sequence[object], **tags: object) -> Tags:
    """A Data Grid. `fields` is such as "id:Integer name"; a field with no type is a String."""
    declared = [dict(zip(("name", "type"), f.split(":"), strict=False)) for f in fields.split()]
    lines = [{"item": list(row)} for row in rows]
    return step(name, "DataGrid", fields={"field": declared}, data={"line": lines}, **tags)


def hpl(transforms: Iterable[Tags], hops: str, **tags: object) -> str:
    """`hops` is such as "a>b>c d>c"; with ! in place of > a hop is disabled."""
    listed = []
    for chain in hops.split():
        names = chain.replace("!", ">").split(">")
        marks = [c for c in chain if c in "!>"]
        for source, mark, target in zip(names, marks, names[1:], strict=False):
            listed.append({"from": source, "to": target, "enabled": mark == ">"})
    return xml("pipeline", {"order": {"hop": listed}, "transform": list(transforms), **tags})


def hwf(actions: Iterable[Tags], hops: str, **tags: object) -> str:
    """In `hops`, > is for a success, ! for a failure and = for either. The first is "start"."""
    listed = []
    for chain in hops.split():
        parts = re.split("([>!=])", chain)
        for source, mark, target in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            when = {"evaluation": mark != "!", "unconditional": mark == "="}
            listed.append({"from": source, "to": target, "enabled": True, **when})
    every = [step("start", "SPECIAL"), *actions]
    return xml("workflow", {"actions": {"action": every}, "hops": {"hop": listed}, **tags})


@dataclass(frozen=True)
class Hop:
    """Runs the pipeline p.hpl in a folder."""

    tenon: Path
    folder: Path

    def write(self, transforms: Iterable[Tags], hops: str = "", **tags: object) -> None:
        (self.folder / "p.hpl").write_text(hpl(transforms, hops, **tags), encoding="utf-8")

    def call(self, *words: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = [str(self.tenon), *words]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == status, done.stderr
        return done

    def rows(self, transform: str, *flags: str, file: str = "p.hpl") -> list[str]:
        """Gives a transform's rows as lines of CSV, the header first."""
        return self.call("run", file, "--capture", f"{transform}=-", *flags).stdout.splitlines()

    def error(self, *flags: str, status: int = 2, command: str = "run") -> str:
        return self.call(command, "p.hpl", *flags, status=status).stderr
