"""Times a Hop pipeline of two CSV inputs, two sorts, a Merge Join and a text output against the
native pipeline that gives the same rows in the same order."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import timed
from hop_files import Tags, hpl, step
from workloads import duckdb

KEY = "id3"
TYPES = {"Integer": "int64", "String": "string", "Number": "double"}
KEYS = {"id1": "Integer", "id2": "Integer", "id3": "Integer"}
TEXTS = {"id4": "String", "id5": "String", "id6": "String"}
INPUTS = {"x": KEYS | TEXTS | {"v1": "Number"}, "big": KEYS | TEXTS | {"v2": "Number"}}


def hop_pipeline(data: Path) -> str:
    steps: list[Tags] = []
    for name, fields in INPUTS.items():
        declared = {"field": [{"name": field, "type": kind} for field, kind in fields.items()]}
        layout = {"separator": ",", "enclosure": '"', "header": True, "fields": declared}
        by = {"field": {"name": KEY, "ascending": True, "case_sensitive": True}}
        steps.append(step(name, "CSVInput", filename=data / f"{name}.csv", **layout))
        steps.append(step(f"sort_{name}", "SortRows", fields=by))
    sides = {"transform1": "sort_x", "transform2": "sort_big"}
    keys = {"keys_1": {"key": KEY}, "keys_2": {"key": KEY}}
    steps.append(step("join", "MergeJoin", join_type="INNER", **sides, **keys))
    file = {"name": "hop", "extension": "csv"}
    text = {"separator": ",", "enclosure": '"', "header": True, "format": "UNIX"}
    steps.append(step("out", "TextFileOutput", file=file, **text))
    return hpl(steps, "x>sort_x>join big>sort_big>join>out")


def native_pipeline(data: Path) -> str:
    steps: list[Tags] = []
    for name, fields in INPUTS.items():
        columns = [{"name": field, "type": TYPES[kind]} for field, kind in fields.items()]
        read = {"path": str(data / f"{name}.csv"), "columns": columns}
        steps.append({"name": name, "read_file": read})
    steps += [
        {"name": "join", "join": {"left": "x", "right": "big", "keys": KEY, "keep_keys": True}},
        {"name": "sort", "sort": {"input": "join", "by": KEY}},
        {"name": "out", "write_file": {"input": "sort", "path": "native.csv"}},
    ]
    return json.dumps({"transforms": steps})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="make-data's folder")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp)
        (folder / "p.hpl").write_text(hop_pipeline(args.data.resolve()))
        (folder / "p.json").write_text(native_pipeline(args.data.resolve()))
        seconds: dict[str, list[float]] = {"p.hpl": [], "p.json": []}
        for _ in range(args.runs):
            for file, walls in seconds.items():
                walls.append(timed([str(args.tenon.resolve()), "run", file], folder)[0])
        compared = duckdb(
            "SET preserve_insertion_order=true; SELECT count(*), count_if(h IS DISTINCT FROM n)"
            " FROM 'hop.csv' h POSITIONAL JOIN 'native.csv' n"
        )
        rows, wrong = map(int, subprocess.check_output(compared, cwd=folder).split(b","))
    if wrong > 0:
        sys.exit(f"{wrong} of {rows} rows differ, or are out of order")
    hop, native = map(statistics.median, seconds.values())
    print(f"{rows:,} rows: Hop pipeline {hop:.2f} s, native {native:.2f} s: {hop / native:.2f}x")


if __name__ == "__main__":
    main()
