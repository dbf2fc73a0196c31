"""Editing, resetting, verifying and repairing a pipeline that serves a table."""

import json
import signal
import threading

import pytest
from cluster import eventually, http
from served import JOINED, Served, keep

CAST = "cast(n as int32)"


@pytest.fixture
def shop(tenon, tmp_path, logged):
    return Served(tenon, tmp_path, logged)


def has_snapshot(said):
    return "3 rows written" in said


def test_steps_are_renamed_and_unused_columns_change(shop):
    assert has_snapshot(shop.catch_up())
    shop.edit(prefix="new_")
    for change in ["rename unused to idle", "add extra int", "drop idle"]:
        shop.sql(
            f"alter table customers {change}; update customers set name = name || 'x' where id = 2"
        )
        assert "fits the pipeline" in shop.call("check")
        assert "1 row written" in shop.catch_up()


@pytest.mark.parametrize(
    ("alter", "columns"),
    [("add cid int", ["x", "cid"]), ("rename x to y", [{"name": "x", "as": "y"}])],
)
def test_a_served_column_is_added_or_renamed(shop, alter, columns):
    shop.catch_up()
    shop.sql(f"alter table served {alter}")
    shop.edit(columns=columns)
    assert "--resnapshot" in shop.call("check", status=2)
    shop.catch_up("--resnapshot")
    whole = f"select o.id, ref, name, n{', cid' * ('cid' in columns)} {JOINED} order by o.id"
    assert shop.sql("table served order by id") == shop.sql(whole)


def test_an_edit_takes_a_new_snapshot(shop):
    shop.catch_up()
    shop.edit(where="cid = 1")
    for command in ["check", "run"]:
        said = shop.call(command, status=2 if command == "check" else 1)
        assert "the options of 'f' have changed" in said and "--resnapshot" in said
    shop.call("check", "--resnapshot")
    shop.catch_up("--resnapshot")
    assert len(shop.rows()) == 2
    shop.sql("update orders set cid = 1")
    shop.catch_up()


def test_rows_that_go_around_a_reset_leave_the_table(shop):
    shop.catch_up()
    shop.call("reset")
    shop.sql("delete from orders where id = 2")
    shop.catch_up()


def test_a_bad_value_names_its_row_and_has_two_ways_on(shop):
    shop.edit(expr=CAST)
    shop.catch_up()
    shop.sql("update orders set n = 'oops' where id = 2; update orders set n = '2' where id = 2")
    said = shop.run(status=1)
    assert "compute 'k': the row with id = 2" in said and "--resnapshot" in said
    shop.catch_up("--resnapshot")

    shop.edit(keep("k", "bad"), expr=CAST)
    shop.catch_up("--resnapshot")
    shop.sql("update orders set n = 'oops' where id = 2")
    shop.run()
    assert shop.rows() == shop.result("o.id <> 2")
    assert shop.sql("select id, n, error like '%oops%' from bad") == ["2,oops,t"]
    shop.sql("update orders set n = '7' where id = 2")
    shop.catch_up()
    assert shop.sql("select id from bad") == []


@pytest.mark.parametrize("workers", [[], ["--workers=2"]])
def test_what_a_table_refuses_goes_on(shop, workers):
    shop.sql("create table served (id int primary key, ref text, name varchar(5), x text)")
    shop.edit(keep("out", "bad"))
    shop.catch_up(*workers)
    shop.sql("update customers set name = 'much too long' where id = 1")
    shop.run(*workers)
    assert shop.rows() == ["2,B,bob"]
    assert shop.sql("select id, error like '%too long%' from bad order by id") == ["1,t", "3,t"]
    shop.sql("delete from bad; update customers set name = 'anne' where id = 1")
    shop.catch_up(*workers)
    assert shop.sql("select id from bad") == []


def test_a_value_that_the_table_refuses_is_mended_at_its_source(shop):
    shop.sql("create table served (id int primary key, ref text, name varchar(5), x text)")
    shop.catch_up()
    shop.sql("update customers set name = 'much too long' where id = 1")
    said = shop.run(status=1)
    assert "write_sql 'out'" in said and "id = 1" in said and "--resnapshot" in said
    shop.sql("update customers set name = 'anne' where id = 1")
    shop.catch_up("--resnapshot")


def test_a_sinks_keys_may_be_swapped_but_not_shared(shop):
    shop.edit(keys="ref")
    shop.catch_up()
    shop.sql("update orders set ref = case ref when 'A' then 'B' when 'B' then 'C' else 'A' end")
    shop.catch_up()
    before = shop.rows()
    shop.sql("update orders set ref = 'A' where id = 1")
    assert "several rows have ref = 'A'" in shop.run(status=1)
    assert shop.rows() == before


def test_verify_finds_what_differs_and_repair_mends_it(shop):
    assert "run it first" in shop.call("verify", status=1)
    shop.catch_up()
    shop.sql("update customers set name = 'late' where id = 2")
    assert "out: 3 rows right\n" in shop.call("verify")
    shop.sql("""update served set name = 'mine' where id = 1; delete from served where id = 2;
        insert into served (id) values (8), (9)""")
    before = shop.rows()
    assert "1 row right, 1 wrong, 1 missing, 2 extra" in shop.call("verify", status=1)
    assert shop.rows() == before
    assert "repaired" in shop.call("verify", "--repair")
    assert shop.rows() == shop.result()
    shop.call("verify")
    assert (
        len(shop.sql("select 1 from pg_replication_slots where database = current_database()")) == 1
    )
    assert list(shop.folder.glob(".tenon-checkpoints/*/verify-*")) == []


def test_a_running_job_is_verified_and_repaired_but_not_reset(shop, cluster):
    job = cluster.spawn("run", shop.path, "--spill-dir", shop.folder)
    shop.settle()
    assert "a job is running" in shop.call("reset", status=1)
    done = threading.Event()

    def write():
        while not done.is_set():
            shop.sql("update customers set name = md5(name) where id = 1;" * 50)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert "3 rows right\n" in shop.call("verify")
        shop.sql("delete from served where id = 2")
        assert "2 rows right, 0 wrong, 1 missing" in shop.call("verify", "--repair")
    finally:
        done.set()
        writer.join()
    shop.settle()
    job.signal(signal.SIGINT)
    assert job.wait() == 130
    shop.call("reset")


def test_a_job_hands_over_only_to_one_that_can_go_on(shop, cluster):
    def state(job):
        return cluster.ask("status", job)["state"].removeprefix("JOB_STATE_")

    def is_up():
        metrics = http(cluster.coordinator.http_address, "/metrics")[1]
        return {"1": True, "0": False}[metrics.split('stream_up{pipeline="shop"} ')[1][0]]

    cluster.start(1)
    old = cluster.submit(shop.path)
    shop.settle()
    shop.edit(where="cid = 1", expr=f"{CAST}::string")
    assert cluster.client("submit", shop.path, "--replace", old).returncode == 1
    assert state(old) == "RUNNING" and is_up()
    new = cluster.submit(shop.path, "--replace", old, "--resnapshot")
    shop.settle()
    eventually(lambda: state(old) == "CANCELLED", "the old job is cancelled")
    assert state(new) == "RUNNING" and is_up()
    shop.sql("update orders set n = 'oops'")
    eventually(lambda: state(new) == "FAILED", "the job fails")
    assert not is_up()


def test_lag_counts_to_the_sinks_commit_and_is_unknown_with_no_worker(shop, cluster):
    [worker] = cluster.start(1)
    job = cluster.submit(shop.path)
    shop.settle()
    shop.sql("""create function stall() returns trigger language plpgsql as
            'begin perform pg_sleep(4); return new; end';
        create trigger stall before update on served for each row execute function stall();
        update orders set ref = 'Z' where id = 1""")
    eventually(lambda: int(cluster.ask("status", job)["stream"]["lag_ms"]) > 1000, "it lags")
    worker.kill()
    eventually(lambda: "stream" not in cluster.ask("status", job), "its lag is unknown")
    assert "lag" not in json.dumps(cluster.ask("status", job))
