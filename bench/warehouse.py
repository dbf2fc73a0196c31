"""Times whole pipelines against DuckDB on make-warehouse's files, and checks that they agree.

Prints tenon's wall time over DuckDB's (the median of the pairs) for each, then the geometric mean.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import timed
from workloads import duckdb

BLOCKS = re.split(r"^=== (\S+)\n", Path(__file__).with_suffix(".work").read_text(), flags=re.M)
PIPELINES = dict(zip(BLOCKS[1::2], BLOCKS[2::2], strict=True))
SAME_ROWS = """SELECT count(*) > 0 AND count(*) = (SELECT count(*) FROM 'ours.parquet')
    AND NOT EXISTS (FROM 'ours.parquet' EXCEPT ALL FROM 'theirs.parquet') FROM 'theirs.parquet'"""


def measure(name: str, args: argparse.Namespace, folder: Path) -> float:
    transforms, query = PIPELINES[name].split("-- sql --\n")
    tables = [
        path for path in args.data.resolve().iterdir() if re.search(rf"\b{path.stem}\b", query)
    ]
    reads = "".join(f"- {{name: {path.stem}, read_file: {{path: '{path}'}}}}\n" for path in tables)
    write = "- {name: out, write_file: {input: result, path: ours.parquet}}\n"
    (folder / "p.yaml").write_text(f"transforms:\n{reads}{transforms}{write}")
    globs = {path.stem: path / "*/*.parquet" if path.is_dir() else path for path in tables}
    views = ", ".join(f"{table} AS NOT MATERIALIZED (FROM '{globs[table]}')" for table in globs)
    theirs = duckdb(f"SET threads=2; COPY (WITH {views} {query}) TO 'theirs.parquet'")
    ours = [str(args.tenon.resolve()), "run", "p.yaml"]
    ours += ["--workers=2", "--threads=1"] if args.cluster else ["--threads=2"]
    ours += ["--as-drawn"] if args.as_drawn else []
    pairs = [(timed(ours, folder)[0], timed(theirs, folder)[0]) for _ in range(args.runs)]
    if subprocess.check_output(duckdb(SAME_ROWS), cwd=folder, text=True).split()[-1] != "true":
        sys.exit(f"{name}: tenon's result differs from DuckDB's")
    ratio = statistics.median(a / b for a, b in pairs)
    a, b = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"{name:13} {ratio:5.2f}x  tenon {a:6.2f} s  duckdb {b:6.2f} s", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="make-warehouse's folder")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cluster", action="store_true", help="two workers of one thread")
    parser.add_argument("--as-drawn", action="store_true", help="with no rewriting")
    parser.add_argument("names", nargs="*", choices=PIPELINES, help="default: all")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ratios = [measure(name, args, Path(folder)) for name in args.names or PIPELINES]
    print(
        f"tenon / DuckDB: mean {statistics.geometric_mean(ratios):.2f}x, worst {max(ratios):.2f}x"
    )


if __name__ == "__main__":
    main()
