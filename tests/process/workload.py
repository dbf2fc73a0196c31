"""Pipelines that are large enough to spread over workers, with their right answers."""

import random
from dataclasses import dataclass
from pathlib import Path

OLD_OUTPUT = "the old output\n"

JOIN = "join: {left: sales, right: customers, keys: customer, type: full}"
LOOKUP = "stream_lookup: {input: sales, lookup: customers, keys: customer}"


@dataclass(frozen=True)
class Job:
    pipeline: Path
    output: Path
    expected: list[str]
    ordered: bool

    def arguments(self, strategy: str = "partitioned") -> list[str]:
        return [str(self.pipeline), f"--strategy={strategy}", "--split-bytes=64KiB"]

    def files(self) -> list[Path]:
        """The output's files, in row order."""
        return sorted(self.output.glob("part-*.csv")) if self.output.is_dir() else [self.output]

    def check_done(self) -> None:
        """The output is right, and nothing else is beside it."""
        rows: list[str] = []
        for file in self.files():
            header, *lines = file.read_text().splitlines()
            assert header == "sale,customer,name"
            rows += lines
        assert len(rows) == len(self.expected)
        found = rows if self.ordered else sorted(rows)
        assert [pair for pair in zip(found, self.expected, strict=True) if pair[0] != pair[1]] == []
        assert self.output.is_file() or (self.output / "_SUCCESS").exists()
        assert self.leftovers() == []

    def check_untouched(self) -> None:
        assert [file.read_text() for file in self.files()] == [OLD_OUTPUT]
        assert self.leftovers() == []

    def leftovers(self) -> list[Path]:
        own = {self.output, self.output / "_SUCCESS", *self.files()}
        return [path for path in self.output.parent.rglob("*") if path not in own]


class Workload:
    """Sales and their customers. Some of each have no partner."""

    def __init__(self, folder: Path, sales: int, customers: int, name_width: int = 1) -> None:
        self.folder = folder
        draw = random.Random(7)
        keys = range(customers * 11 // 10)
        names = {key: f"name{key}".ljust(name_width, "x") for key in draw.sample(keys, customers)}
        buyers = draw.choices(keys, k=sales)
        (folder / "sales.csv").write_text(
            "sale,customer\n" + "".join(f"{sale},{key}\n" for sale, key in enumerate(buyers))
        )
        (folder / "customers.csv").write_text(
            "customer,name\n" + "".join(f"{key},{name}\n" for key, name in names.items())
        )
        looked_up = [f"{sale},{key},{names.get(key, '')}" for sale, key in enumerate(buyers)]
        idle = [f",{key},{names[key]}" for key in names.keys() - buyers]
        self._expected = {"lookup": looked_up, "join": sorted(looked_up + idle)}

    def job(self, kind: str, folder: Path, *, parts: bool = False) -> Job:
        """Writes a "join" or "lookup" pipeline, and an old file or folder for it to replace."""
        output = folder / f"{kind}-output" / ("out" if parts else "out.csv")
        old_file = output / "part-09999.csv" if parts else output
        old_file.parent.mkdir(parents=True)
        old_file.write_text(OLD_OUTPUT)
        pipeline = folder / f"{kind}.yaml"
        pipeline.write_text(f"""
name: {kind}
transforms:
  - name: sales
    read_file: {{path: "{self.folder}/sales.csv"}}
  - name: customers
    read_file: {{path: "{self.folder}/customers.csv"}}
  - name: matched
    {JOIN if kind == "join" else LOOKUP}
  - name: out
    write_file: {{input: matched, path: "{output}{"/" if parts else ""}", format: csv}}
""")
        return Job(pipeline, output, self._expected[kind], ordered=kind == "lookup")
