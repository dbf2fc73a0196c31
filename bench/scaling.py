"""Times a partitioned join on one worker and on two, each with one thread on a core of its own.

Prints the median wall time of `tenon submit`, the workers' CPU time and peak memory, and the
speed-up. Exits 1 if the two results differ or the speed-up is under its limit.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from compare import WORKLOADS, agree, pipeline, timed


class Timing(NamedTuple):
    wall: float
    cpu: float
    peak_mib: float


def serve(stack: ExitStack, command: list[str], ready: str) -> tuple[int, str]:
    """Starts a server, and gives its process id and what follows `ready` in its log."""
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.kill)
    for line in server.stderr or []:
        if ready in line:
            return server.pid, line.split(ready)[1].strip()
    sys.exit(f"{' '.join(command)} did not start")


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run(args: argparse.Namespace, cores: list[int], job: Path) -> Timing:
    tenon, report = str(args.tenon.resolve()), job.with_name("report.json")
    with ExitStack() as stack:
        coordinator = [tenon, "coordinator", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
        address = "--coordinator=" + serve(stack, coordinator, "listening on")[1]
        worker = [tenon, "worker", address, "--threads=1", f"--memory={args.memory}"]
        pids = [serve(stack, ["taskset", "-c", str(core), *worker], "joined")[0] for core in cores]
        submit = [tenon, "submit", str(job), address, "--strategy=partitioned"]
        wall, _ = timed([*submit, f"--report={report}"], job.parent)
        cpu = sum(map(cpu_seconds, pids))
    peak = max(int(line["peak_memory_bytes"]) for line in json.loads(report.read_text())["workers"])
    return Timing(wall, cpu, peak / 2**20)


def measure(name: str, args: argparse.Namespace) -> float:
    """Prints one workload's row, and gives its speed-up."""
    work, cores = WORKLOADS[name], sorted(os.sched_getaffinity(0))
    timings: dict[int, list[Timing]] = {1: [], 2: []}
    with tempfile.TemporaryDirectory() as temp:
        job = Path(temp) / "job.json"
        outputs = {count: Path(temp) / f"{count}.{work.rows_to or 'csv'}" for count in timings}
        for count in list(timings) * args.runs:
            job.write_text(json.dumps(pipeline(work, args.data.resolve(), outputs[count])))
            timings[count].append(run(args, cores[:count], job))
        if not agree(work, outputs[1], outputs[2]):
            sys.exit(f"{name}: two workers' result differs from one's")
    one, two = (Timing(*map(statistics.median, zip(*t, strict=True))) for t in timings.values())
    cells = [f"{t.wall:5.2f} s, CPU {t.cpu:5.2f} s, {t.peak_mib:4.0f} MiB" for t in (one, two)]
    print(f"{name:11} {one.wall / two.wall:4.2f}x  one {cells[0]}  two {cells[1]}", flush=True)
    return one.wall / two.wall


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="make-data's folder")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", default="4GiB", help="for each worker")
    parser.add_argument("--min-speed-up", type=float, default=0)
    parser.add_argument("names", nargs="*", choices=WORKLOADS, help="default: q5 and q5-parquet")
    args = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("this needs two cores")
    speed_ups = [measure(name, args) for name in args.names or ["q5", "q5-parquet"]]
    return int(min(speed_ups) < args.min_speed_up)


if __name__ == "__main__":
    sys.exit(main())
