"""Rounds of 200 small jobs from 20 clients at once, on a coordinator and two workers."""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster

from tenon_client import Client

CLIENTS = 20
JOBS_EACH = 10

# The coordinator gives free memory back once a second.
REST_SECONDS = 2

PIPELINE = """
params: {out: null}
transforms:
  - {name: sales, read_file: {path: rows.csv}}
  - {name: names, read_file: {path: rows.csv}}
  - {name: named, join: {left: sales, right: names, keys: id}}
  - {name: out, write_file: {input: named, path: "${out}"}}
"""


def heap_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


def run_jobs(cluster: Cluster, number: int) -> None:
    with Client(cluster.address) as client:
        jobs = [
            client.submit_text(PIPELINE, folder=cluster.folder, params={"out": f"{number}-{n}.csv"})
            for n in range(JOBS_EACH)
        ]
        for job in jobs:
            client.wait(job.job_id)


def measure(cluster: Cluster, rounds: int) -> None:
    (cluster.folder / "rows.csv").write_text("id,n\n" + "".join(f"{n},{n}\n" for n in range(100)))
    worker, _ = cluster.start(2)
    headings = "| Round | Jobs a second | Coordinator, MiB | After a rest | A worker, MiB |"
    print(headings, "|---|---|---|---|---|", sep="\n", file=sys.__stdout__)
    for number in range(1, rounds + 1):
        started = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(run_jobs, [cluster] * CLIENTS, range(CLIENTS)))
        pace = CLIENTS * JOBS_EACH / (time.monotonic() - started)
        at_once = heap_mib(cluster.coordinator.pid)
        time.sleep(REST_SECONDS)
        rested = [heap_mib(each.pid) for each in (cluster.coordinator, worker)]
        sizes = " | ".join(f"{size:.1f}" for size in (at_once, *rested))
        print(f"| {number} | {pace:.0f} | {sizes} |", file=sys.__stdout__, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="tenon-load-") as folder,
        contextlib.redirect_stdout(io.StringIO()),  # The processes' logs go there.
        contextlib.closing(Cluster(arguments.tenon, Path(folder))) as cluster,
    ):
        measure(cluster, arguments.rounds)


if __name__ == "__main__":
    main()
