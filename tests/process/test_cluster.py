"""A cluster in good health: its commands, its probes and how it shares work."""

import signal
import socket

import pytest
from cluster import PATIENCE, eventually, http
from pipelines import Pipelines, step


def test_a_job_waits_for_its_first_worker(cluster, workload, tmp_path):
    cluster.start()
    job = workload.job("join", tmp_path)
    job_id = cluster.submit(*job.arguments())
    assert cluster.ask("workers") == []
    assert cluster.ask("status", job_id)["state"] == "JOB_STATE_QUEUED"

    worker = cluster.spawn_worker("--threads=2")
    report = cluster.finish(job_id)
    job.check_done()
    assert report["state"] == "JOB_STATE_SUCCEEDED"
    assert report["retried_tasks"] == 0
    assert cluster.ask("status", job_id)["transforms"] == report["transforms"]
    assert [(j["job_id"], j["name"]) for j in cluster.ask("jobs")] == [(job_id, "join")]
    assert job_id in cluster.output("jobs")
    [listed] = cluster.ask("workers")
    assert (listed["id"], listed["address"]) == (worker.joined(), worker.address)
    assert (listed["threads"], listed["running_tasks"]) == (2, 0)


@pytest.mark.parametrize("kind", ["join", "lookup"])
def test_both_workers_receive_partitions_and_join_rows(cluster, workload, tmp_path, kind):
    workers = cluster.start(2)
    job = workload.job(kind, tmp_path)
    report = cluster.finish(cluster.submit(*job.arguments()))
    job.check_done()
    [matched] = [line for line in report["transforms"] if line["name"] == "matched"]
    assert matched["strategy"] == "partitioned"
    assert int(matched["rows_out"]) == len(job.expected)
    assert {line["id"] for line in report["workers"]} == {worker.joined() for worker in workers}

    def figures(name):
        return [int(line[name]) for line in report["workers"]]

    for name in ["tasks", "rows", "joined_rows", "bytes_received", "peak_memory_bytes"]:
        assert min(figures(name)) > 0, name
    assert sum(figures("joined_rows")) == len(job.expected)
    assert sum(figures("bytes_sent")) == sum(figures("bytes_received"))


def test_a_cache_is_shipped_once_to_each_worker(cluster, workload, tmp_path):
    cluster.start()
    workers = [cluster.spawn_worker("--threads=2") for _ in range(2)]
    for worker in workers:
        worker.joined()
    job = workload.job("lookup", tmp_path)
    report = cluster.finish(cluster.submit(*job.arguments("broadcast")))
    job.check_done()
    assert all(int(line["joined_rows"]) > 0 for line in report["workers"])
    for worker in workers:
        worker.kill()
        assert len(worker.logged("building cache")) == 1


def test_a_late_worker_gets_the_cache_from_a_peer(cluster, workload, tmp_path):
    # Its third probe is assigned only once the coordinator knows that it has the cache.
    [first] = cluster.start(1, pause_at="probe:3")
    job = workload.job("lookup", tmp_path)
    job_id = cluster.submit(*job.arguments("broadcast"))
    cluster.paused()
    late = cluster.spawn_worker()
    assert late.expect(r"building cache \S+ from (.*)") == f"worker {first.joined()}"
    first.resume()
    report = cluster.finish(job_id)
    job.check_done()
    assert [int(line["joined_rows"]) > 0 for line in report["workers"]] == [True, True]


def test_two_jobs_share_the_workers(cluster, workload, tmp_path):
    cluster.start()
    jobs = [workload.job(kind, tmp_path) for kind in ["join", "lookup"]]
    ids = [cluster.submit(*job.arguments()) for job in jobs]
    cluster.spawn_worker(pause_at="probe")
    worker = cluster.paused()
    assert [job["state"] for job in cluster.ask("jobs")] == ["JOB_STATE_RUNNING"] * 2
    cluster.spawn_worker().joined()
    worker.resume()
    for job, job_id in zip(jobs, ids, strict=True):
        cluster.finish(job_id)
        job.check_done()


def test_jobs_take_turns_on_one_thread(cluster, workload, tmp_path):
    cluster.start(1)
    many_tasks = Pipelines(cluster.tenon, tmp_path, "sqlite:unused.db").save(
        step("many", "generate", rows=10**9, **{"as": "n"}),
        step("none", "filter", input="many", where="cast(n as string) like '%x%'"),
        step("out", "write_file", input="none", path="none.csv"),
    )
    long = cluster.submit(many_tasks)
    eventually(lambda: cluster.ask("status", long)["finished_tasks"], "the long job runs")
    short = workload.job("lookup", tmp_path)
    cluster.finish(cluster.submit(short.pipeline))
    short.check_done()
    assert cluster.ask("status", long)["state"] == "JOB_STATE_RUNNING"


def test_a_job_key_reruns_only_what_failed_or_was_cancelled(cluster, workload, tmp_path):
    cluster.start()
    job = workload.job("lookup", tmp_path)
    keyed = [*job.arguments(), "--job-key=daily"]
    cancelled = cluster.submit(*keyed)
    assert cluster.submit(*keyed) == cancelled
    cluster.output("cancel", cancelled)
    assert cluster.client("wait", cancelled).returncode == 1
    assert cluster.ask("status", cancelled)["state"] == "JOB_STATE_CANCELLED"

    cluster.spawn_worker()
    succeeded = cluster.submit(*keyed)
    assert succeeded != cancelled
    cluster.finish(succeeded)
    job.check_done()

    job.output.unlink()
    cluster.coordinator.kill()
    cluster.start_coordinator()
    cluster.output("submit", *keyed)
    assert cluster.submit(*keyed) == succeeded
    assert not job.output.exists()


def test_an_invalid_pipeline_and_an_unknown_job_are_named(cluster, workload, tmp_path):
    cluster.start(1)
    job = workload.job("join", tmp_path)
    job.pipeline.write_text(job.pipeline.read_text().replace("keys: customer", "keys: custommer"))
    invalid = cluster.client("submit", job.pipeline)
    assert (invalid.returncode, "did you mean 'customer'" in invalid.stderr) == (2, True)
    job.check_untouched()
    for command in ["status", "wait", "cancel"]:
        unknown = cluster.client(command, "no-such-job")
        assert (unknown.returncode, "no-such-job" in unknown.stderr) == (2, True)


def test_a_worker_is_ready_only_while_it_is_a_member(cluster):
    cluster.start()
    for path in ["/healthz", "/readyz"]:
        assert http(cluster.coordinator.http_address, path)[0] == 200
    cluster.coordinator.kill()

    worker = cluster.spawn_worker("--http=127.0.0.1:0")
    worker.expect(f"waiting for the coordinator at {cluster.address}")
    assert http(worker.http_address, "/healthz") == (200, "ok\n")
    assert http(worker.http_address, "/readyz") == (503, "not ready\n")

    cluster.start_coordinator()
    worker.joined()
    assert http(worker.http_address, "/readyz?probe=1") == (200, "ready\n")

    cluster.coordinator.freeze()
    worker.signal(signal.SIGTERM)
    worker.expect("draining")
    assert http(worker.http_address, "/readyz")[0] == 503
    cluster.coordinator.resume()
    assert worker.wait() == 0
    assert cluster.ask("workers") == []


def test_a_worker_with_no_coordinator_leaves_on_sigterm(cluster):
    cluster.start()
    cluster.coordinator.kill()
    worker = cluster.spawn_worker()
    worker.expect("waiting for the coordinator")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0


def test_http_outlasts_bad_requests(cluster):
    cluster.start()
    address = cluster.coordinator.http_address
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), PATIENCE):  # It never says a word.
        with socket.create_connection((host, int(port)), PATIENCE) as garbled:
            garbled.sendall(b"\x00 nonsense\r\n\r\n")
            assert garbled.recv(12) == b"HTTP/1.1 400"
        assert http(address, "/elsewhere")[0] == 404
        assert http(address, "/healthz", "DELETE")[0] == 405
        assert http(address, "/healthz", "HEAD") == (200, "")


def test_a_bad_address_is_refused_with_its_fix(cluster):
    cluster.start()
    for flag, status, message in [
        (f"--listen={cluster.address}", 1, "the port is in use"),
        (f"--http={cluster.coordinator.http_address}", 1, "choose another address with --http"),
        ("--listen=0.0.0.0:0", 2, "--insecure"),
        ("--http=0.0.0.0:0", 2, "--insecure"),
        ("--listen=7070", 2, "write HOST:PORT"),
        ("--advertise=0.0.0.0:7071", 2, "other workers cannot dial"),
    ]:
        worker = cluster.spawn_worker(flag)
        assert (worker.wait(), bool(worker.logged(message))) == (status, True), flag
