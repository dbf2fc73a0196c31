"""Prometheus metrics and JSON logs, from real processes."""

import json
import re
import signal
from datetime import datetime

from cluster import eventually, http
from pipelines import Pipelines, rows, step

SAMPLE = re.compile(r'(tenon_\w+(?:\{(?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+\})?) (\S+)')


def scrape(process):
    """Gives each series' value, having checked that it is well formed and described."""
    status, text = http(process.http_address, "/metrics")
    assert status == 200
    families = re.findall(r"^# HELP (\w+) .+\n# TYPE \1 \w+$", text, re.MULTILINE)
    assert len(families) == len(set(families))
    values = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            series, value = SAMPLE.fullmatch(line).groups()
            assert series.startswith(tuple(families))
            assert series not in values
            values[series] = float(value)
    return values


def save(cluster, *steps):
    return Pipelines(cluster.tenon, cluster.folder, "sqlite:unused.db").save(*steps)


def small_job(cluster, expr="k"):
    return save(
        cluster,
        rows("in", "k int64", "1", "2", "0"),
        step("sum", "compute", input="in", columns=[{"name": "k", "expr": expr}]),
        step("out", "write_file", input="sum", path="out.csv"),
    )


def test_a_job_that_waits_for_a_worker_counts_until_one_has_run_it(cluster):
    cluster.start()
    assert scrape(cluster.coordinator)["tenon_tasks_waiting"] == 0
    job = cluster.submit(small_job(cluster))
    waiting = scrape(cluster.coordinator)
    assert (waiting["tenon_tasks_waiting"], waiting['tenon_jobs{state="queued"}']) == (1, 1)
    assert (waiting["tenon_tasks_running"], waiting['tenon_workers{state="ready"}']) == (0, 0)

    worker = cluster.spawn_worker("--http=127.0.0.1:0")
    cluster.finish(job)
    assert cluster.client("submit", small_job(cluster, "1 / k")).returncode == 1
    done = scrape(cluster.coordinator)
    assert (done["tenon_tasks_waiting"], done["tenon_task_slots"]) == (0, 1)
    for state, jobs in {"succeeded": 1, "failed": 1, "cancelled": 0}.items():
        assert done[f'tenon_jobs_ended_total{{state="{state}"}}'] == jobs
    assert done['tenon_job_duration_seconds_bucket{le="+Inf"}'] == 2

    own = scrape(worker)
    assert (own["tenon_worker_ready"], own["tenon_worker_tasks_running"]) == (1, 0)
    assert own['tenon_worker_tasks_total{outcome="failed"}'] == 1
    assert own['tenon_worker_tasks_total{outcome="finished"}'] >= 2
    assert own["tenon_worker_rows_total"] == 3
    assert own["tenon_resident_memory_bytes"] > 1 << 20


def test_a_started_job_waits_again_when_its_last_worker_is_lost(cluster):
    cluster.start(1, pause_at="commit")
    cluster.submit(small_job(cluster))
    worker = cluster.paused()
    assert scrape(cluster.coordinator)["tenon_tasks_running"] == 1
    worker.kill()
    eventually(lambda: scrape(cluster.coordinator)["tenon_tasks_waiting"] == 1, "the commit waits")


def test_a_running_job_has_series_of_its_own(cluster):
    cluster.start(1, pause_at="commit")
    events = [{"op": "c", "source": {"table": "t"}, "after": {"id": key}} for key in range(4)]
    (cluster.folder / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    name = 'a "b"\\\n'
    pipeline = save(
        cluster,
        step("t", "read_changes", path="log.jsonl", table="t", primary_key="id"),
        rows("known", "id int64", "1"),
        step(name, "change_join", left="t", right=[{"input": "known", "keys": "id"}]),
        step("out", "write_file", input=name, path="out/", format="csv"),
    )
    job = cluster.submit(pipeline)
    cluster.paused()
    series = scrape(cluster.coordinator)
    labels = f'job_id="{job}",pipeline="{cluster.ask("status", job)["name"]}"'
    assert series[f"tenon_stream_lag_bytes{{{labels}}}"] == 0
    assert series[f'tenon_transform_rows_total{{{labels},transform="t"}}'] == 4
    assert series[f"tenon_transform_match_ratio{{{labels},transform={json.dumps(name)}}}"] == 0.25


def test_every_line_of_a_json_log_is_json(cluster):
    flags = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--log-format=json"]
    coordinator = cluster.spawn("coordinator", *flags)
    cluster.address = coordinator.expect(r'listening on ([^"]+)')
    worker = cluster.spawn_worker("--log-format=json")
    assert cluster.client("submit", small_job(cluster, '"a\\b""\nc"')).returncode == 2
    taken = cluster.spawn("coordinator", *flags, f"--listen={cluster.address}", "--log-level=off")
    assert taken.wait() == 1
    for process in (worker, coordinator):
        process.signal(signal.SIGTERM)
        assert process.wait() == 0

    lines = [json.loads(line) for line in coordinator.log + worker.log + taken.log]
    assert {line["level"] for line in lines} == {"info", "warning", "error"}
    assert all(datetime.fromisoformat(line["time"]).tzname() == "UTC" for line in lines)
    assert any('a\\b"' in line["message"] for line in lines)


def test_an_unknown_log_format_is_refused(cluster):
    coordinator = cluster.spawn("coordinator", "--log-format=xml")
    assert coordinator.wait() == 2
    assert coordinator.logged("give text or json")
