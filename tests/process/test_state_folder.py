"""What a coordinator keeps in --state-dir, and what it refuses to."""

import sqlite3
from contextlib import closing

PIPELINE = """
name: three-rows
connections:
  dw: postgresql://etl:${secret:dw}@127.0.0.1:1/dw
transforms:
  - name: numbers
    rows: {columns: [{name: n, type: int64}], csv: "1\\n2\\n3\\n"}
  - name: out
    write_file: {input: numbers, path: out.csv}
"""


def write_pipeline(folder):
    (folder / "pipeline.yaml").write_text(PIPELINE)
    return folder / "pipeline.yaml"


def refusal(cluster):
    """Gives what another coordinator says of the cluster's state folder as it gives up."""
    state = cluster.folder / "state"
    other = cluster.spawn(
        "coordinator", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", f"--state-dir={state}"
    )
    assert other.wait() == 1
    return "".join(other.log)


def test_jobs_outlive_a_killed_coordinator(cluster, tmp_path):
    (worker,) = cluster.start(workers=1)
    pipeline = write_pipeline(tmp_path)
    done = cluster.submit(pipeline)
    report = cluster.finish(done)
    worker.kill()
    cluster.coordinator.expect("left: its connection ended")
    (tmp_path / "out.csv").unlink()
    cancelled, queued = cluster.submit(pipeline), cluster.submit(pipeline)
    cluster.output("cancel", cancelled)

    cluster.coordinator.kill()
    cluster.start_coordinator()
    assert cluster.ask("status", done) == report
    assert [(job["job_id"], job["state"]) for job in cluster.ask("jobs")] == [
        (done, "JOB_STATE_SUCCEEDED"),
        (cancelled, "JOB_STATE_CANCELLED"),
        (queued, "JOB_STATE_QUEUED"),
    ]
    cluster.spawn_worker()
    cluster.finish(queued)
    assert (tmp_path / "out.csv").read_text() == "n\n1\n2\n3\n"


def test_a_secret_is_stored_by_name_only(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SECRET_DW", "correct-horse")
    cluster.start()
    cluster.submit(write_pipeline(tmp_path))
    cluster.coordinator.kill()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "state").iterdir())
    assert b"${secret:dw}" in stored
    assert b"correct-horse" not in stored


def test_a_folder_in_use_or_of_a_newer_release_is_refused(cluster, tmp_path):
    cluster.start()
    assert "in use by another coordinator" in refusal(cluster)
    cluster.coordinator.kill()
    with closing(sqlite3.connect(tmp_path / "state" / "jobs.db")) as store:
        store.execute("PRAGMA user_version = 99")
    assert "format version 99" in refusal(cluster)
