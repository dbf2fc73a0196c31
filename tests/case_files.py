"""Runs the data-file cases in tests/cases/. docs/contributing.md describes their format."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers import Database

SMALL_SPLITS = ["--split-bytes", "16"]
MODES = {
    "local": [],
    "tiny": ["--strategy", "partitioned", "--batch-rows", "1", *SMALL_SPLITS],
    "partitioned": ["--workers", "2", "--strategy", "partitioned", *SMALL_SPLITS],
    "broadcast": ["--workers", "3", "--strategy", "broadcast", *SMALL_SPLITS],
}
TIMEOUT_SECONDS = 120
FILE_NAME = r"[\w/]+\.\w+"
SECTION_NAME = rf"{FILE_NAME}|transforms|want( in order| exit| stderr| select .+)?"


def records(text: str) -> list[str]:
    """Splits CSV into records, keeping their quotes so that NULL and "" differ."""
    found: list[str] = re.findall(r'((?:"[^"]*"|[^"\n])*)\n', text)
    assert "".join(f"{record}\n" for record in found) == text, "an open quote or no last line end"
    return found


@dataclass
class Case:
    name: str
    sections: dict[str, str]

    @property
    def uses_database(self) -> bool:
        return "setup.sql" in self.sections

    def check(self, tenon: Path, mode: str, folder: Path, database: Database) -> None:
        for name, text in self.sections.items():
            if name == "setup.sql":
                database.sql(text)
            elif re.fullmatch(FILE_NAME, name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
        (folder / "pipeline.yaml").write_text(self.pipeline(database.url), encoding="utf-8")
        done = subprocess.run(
            [str(tenon), "run", "pipeline.yaml", *MODES[mode]],
            cwd=folder,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        assert done.returncode == int(self.sections.get("want exit", "0")), done.stderr
        for words in self.sections.get("want stderr", "").splitlines():
            assert words.lower() in done.stderr.lower()
        out = folder / "out.csv"
        if done.returncode != 0 and "out.csv" not in self.sections:
            assert not out.exists(), "a failed run left its output"
        self._check_rows(records(out.read_bytes().decode()) if out.exists() else [], database)

    def pipeline(self, url: str) -> str:
        """Adds a reader for each input that the transforms do not name, and a writer."""
        body = self.sections["transforms"]
        lines = [f'connections: {{db: "{url}"}}'] if self.uses_database else []
        lines.append("transforms:")
        named = {"out.csv", *re.findall(FILE_NAME, body)}
        for name in self.sections:
            if re.fullmatch(r"\w+\.csv", name) and name not in named:
                lines.append(f"- {{name: {Path(name).stem}, read_file: {{path: {name}}}}}")
        if re.search(r"name: result\b", body):
            lines.append("- {name: out, write_file: {input: result, path: out.csv}}")
        return "\n".join([*lines, body])

    def _check_rows(self, got: list[str], database: Database) -> None:
        for name, text in self.sections.items():
            if name == "want":
                want = records(text)
                assert got[:1] + sorted(got[1:]) == want[:1] + sorted(want[1:])
            elif name == "want in order":
                assert got == records(text)
            elif name.startswith("want select"):
                assert database.sql(name.removeprefix("want ")) == text.splitlines(), name


def load(path: Path) -> Iterator[Case]:
    blocks = re.split(r"^=== (\S+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    for name, block in zip(blocks[1::2], blocks[2::2], strict=True):
        parts = re.split(r"^-- (.+) --\n", block.rstrip("\n") + "\n", flags=re.MULTILINE)
        titles = parts[1::2]
        for title in titles:
            if not re.fullmatch(SECTION_NAME, title) or titles.count(title) > 1:
                raise ValueError(f"{path}: {name}: unknown or repeated section {title!r}")
        yield Case(f"{path.stem}/{name}", dict(zip(titles, parts[2::2], strict=True)))
