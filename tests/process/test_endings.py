"""A job that is cancelled or runs out of disk says so, keeps the old output and leaves no files."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import PATIENCE, eventually
from workload import Workload


@pytest.fixture(scope="module")
def bulky(tmp_path_factory):
    """More than a worker with --memory=32MiB can hold."""
    return Workload(tmp_path_factory.mktemp("bulky"), 60_000, 60_000, name_width=500)


def add_an_endless_branch(job):
    """The job then stages a file at once, and goes on for hours."""
    with job.pipeline.open("a") as pipeline:
        pipeline.write(f"""
  - name: copy
    write_file: {{input: sales, path: "{job.output.parent}/copy/"}}
  - name: triples
    cross_join: {{inputs: [sales, sales, sales], max_rows: 1000000000000000000}}
  - name: total
    aggregate: {{input: triples, columns: [{{name: n, expr: "max(sale + sale_1 + sale_2)"}}]}}
  - name: total_out
    write_file: {{input: total, path: "{job.output.parent}/total.csv"}}
""")


def open_spill_files(worker, cluster):
    links = [link.resolve() for link in Path(f"/proc/{worker.pid}/fd").iterdir()]
    return [link for link in links if link.is_relative_to(cluster.spill_dir)]


@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
def test_cancelling_stops_running_tasks_and_frees_the_workers(cluster, workload, tmp_path, how):
    cluster.start(2)
    job = workload.job("join", tmp_path)
    add_an_endless_branch(job)
    client = cluster.follow(*job.arguments())
    eventually(job.leftovers, "a file is staged")
    if how == "ctrl-c":
        client.signal(signal.SIGINT)
    else:
        cluster.output("cancel", cluster.ask("jobs")[0]["job_id"])
    assert client.wait() == (130 if how == "ctrl-c" else 1)
    assert client.logged("the job was cancelled")
    job.check_untouched()
    assert [worker["running_tasks"] for worker in cluster.ask("workers")] == [0, 0]

    next_job = workload.job("lookup", tmp_path)
    cluster.finish(cluster.submit(*next_job.arguments()))
    next_job.check_done()


def test_what_a_dead_cluster_staged_is_discarded_by_the_next(cluster, workload, tmp_path):
    workers = cluster.start(2)
    job = workload.job("join", tmp_path)
    add_an_endless_branch(job)
    job_id = cluster.submit(*job.arguments())
    eventually(job.leftovers, "a file is staged")
    for process in [cluster.coordinator, *workers]:
        process.kill()
    cluster.start_coordinator()
    cluster.output("cancel", job_id)
    cluster.spawn_worker()
    eventually(lambda: not job.leftovers(), "the staged files are gone")
    job.check_untouched()


def test_spilled_rows_reach_peers_and_their_files_go_with_the_job(cluster, bulky, tmp_path):
    cluster.start()
    workers = [cluster.spawn_worker("--memory=32MiB") for _ in range(2)]
    for worker in workers:
        worker.joined()
    job = bulky.job("lookup", tmp_path)
    report = cluster.finish(cluster.submit(job.pipeline))
    job.check_done()
    assert sum(int(line["spilled_bytes"]) for line in report["transforms"]) > 0
    for worker in workers:
        eventually(lambda w=worker: not open_spill_files(w, cluster), "its spill files are closed")


def test_a_worker_killed_while_it_has_spill_files_leaves_none(cluster, bulky, tmp_path):
    cluster.start()
    cluster.spawn_worker("--memory=32MiB", pause_at="probe")
    cluster.submit(bulky.job("join", tmp_path).pipeline)
    worker = cluster.paused()
    assert open_spill_files(worker, cluster)
    worker.kill()
    assert list(cluster.spill_dir.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "largest_file", "words"),
    [
        (["--memory=32MiB", "--spill-quota=64KiB"], resource.RLIM_INFINITY, ["--spill-quota"]),
        (["--memory=32MiB"], 10_000, ["File too large", "--spill-dir"]),
        ([], 10_000, ["File too large", "write_file 'out'", "out.csv"]),
    ],
    ids=["quota", "spill-disk", "output-disk"],
)
def test_a_full_disk_fails_the_job_but_not_the_worker(
    cluster, bulky, tmp_path, flags, largest_file, words
):
    cluster.start()
    worker = cluster.spawn_worker(*flags)
    worker.joined()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (largest_file, resource.RLIM_INFINITY))
    job = bulky.job("join", tmp_path)
    failed = cluster.client("submit", job.pipeline)
    assert failed.returncode == 1
    assert [word for word in words if word not in failed.stderr] == [], failed.stderr
    job.check_untouched()
    assert cluster.ask("jobs")[0]["retried_tasks"] == 0
    assert [line["id"] for line in cluster.ask("workers")] == [worker.joined()]
    eventually(lambda: not open_spill_files(worker, cluster), "its spill files are closed")


@pytest.mark.parametrize("locked", ["output", "spill"])
def test_an_unwritable_folder_is_named(tenon, bulky, tmp_path, locked):
    job = bulky.job("join", tmp_path)
    folders = {"output": job.output.parent, "spill": tmp_path / "spill"}
    folders["spill"].mkdir()
    folders[locked].chmod(0o555)
    command = [tenon, "run", job.pipeline, "--memory=32MiB", "--spill-dir", folders["spill"]]
    if os.geteuid() == 0:  # Root heeds permissions only once it has given this right up.
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *command]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    folders[locked].chmod(0o755)
    assert failed.returncode in (1, 2)
    assert "Permission denied" in failed.stderr
    assert folders[locked].name in failed.stderr
    job.check_untouched()
