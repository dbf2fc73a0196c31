"""Connections that drop and workers that die, around a job's reads and its commit."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cluster import Cluster, eventually
from pipelines import Pipelines, printed, rows, step
from servers import Database

on_servers = pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)

WRITES = [
    rows("r", "k int64", "1", "2"),
    step("old", "write_sql", input="r", table="t"),
    step("new", "write_sql", input="r", table="fresh"),
]


@pytest.fixture
def pipelines(tenon: Path, tmp_path: Path, database: Database) -> Pipelines:
    database.sql("create table t (k integer)")
    return Pipelines(tenon, tmp_path, database.url)


def assert_written_once(database: Database) -> None:
    assert database.tables() == ["fresh", "t", "tenon_commits"]
    for table in ["t", "fresh"]:
        assert database.sql(f"select k from {table} order by k") == ["1", "2"]


def sessions(database: Database, *, asleep: bool = False) -> list[str]:
    """The other connections to the database, or only those that are in a call of sleep()."""
    if database.kind == "mysql":
        query = """select id from information_schema.processlist
            where db = database() and id <> connection_id()"""
        return database.sql(query + (" and state = 'User sleep'" if asleep else ""))
    query = """select pid from pg_stat_activity
        where datname = current_database() and pid <> pg_backend_pid()"""
    return database.sql(query + (" and wait_event = 'PgSleep'" if asleep else ""))


def drop_sessions(database: Database) -> None:
    dropped = set(sessions(database))
    for session in dropped:
        mysql = database.kind == "mysql"
        with suppress(RuntimeError):  # It may have ended by itself.
            database.sql(f"kill {session}" if mysql else f"select pg_terminate_backend({session})")
    eventually(lambda: dropped.isdisjoint(sessions(database)), "the sessions have ended")


@contextmanager
def losing_commit(url: str, delivered: bool) -> Iterator[str]:
    """Gives the URL of a relay that breaks the first connection to commit what it wrote."""
    server = urlsplit(url)
    first = threading.Lock()

    def relay(source: socket.socket, target: socket.socket) -> None:
        wrote = False
        with suppress(OSError):
            while data := source.recv(65536):
                wrote = wrote or b"INSERT INTO" in data
                commits = wrote and b"COMMIT" in data.replace(b"COMMITTED", b"").replace(
                    b"ON COMMIT", b""
                )
                if commits and first.acquire(blocking=False):
                    source.shutdown(socket.SHUT_RDWR)
                    if delivered:
                        target.sendall(data)
                    return  # The server is not told that its client has gone.
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve() -> None:
        with suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))]
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=relay, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        plain = "?ssl_mode=disabled" if server.scheme == "mysql" else ""
        yield url.replace(f":{server.port}/", f":{listener.getsockname()[1]}/") + plain
        listener.shutdown(socket.SHUT_RDWR)
    assert first.locked()


@pytest.mark.parametrize("moment", ["commit", "committed"])
def test_a_worker_killed_around_the_commit(
    moment: str, cluster: Cluster, pipelines: Pipelines, database: Database
) -> None:
    cluster.start(2, pause_at=moment)
    job = cluster.submit(pipelines.save(*WRITES))
    cluster.paused().kill()
    cluster.finish(job)
    assert_written_once(database)


@on_servers
def test_a_frozen_worker_cannot_commit_later(
    cluster: Cluster, pipelines: Pipelines, database: Database
) -> None:
    cluster.start(2, lease_ms=3000, pause_at="commit")
    job = cluster.submit(pipelines.save(*WRITES))
    frozen = cluster.paused()
    cluster.finish(job)
    frozen.resume()
    frozen.joined(2)
    assert_written_once(database)


@on_servers
@pytest.mark.parametrize("delivered", [True, False])
def test_a_commit_without_a_reply(
    delivered: bool, pipelines: Pipelines, database: Database
) -> None:
    with losing_commit(database.url, delivered) as pipelines.url:
        pipelines.run(*WRITES)
    assert_written_once(database)


@on_servers
def test_a_connection_dropped_before_the_commit(
    cluster: Cluster, pipelines: Pipelines, database: Database
) -> None:
    cluster.start(1, pause_at="commit")
    job = cluster.submit(pipelines.save(*WRITES))
    worker = cluster.paused()
    drop_sessions(database)
    worker.resume()
    done = cluster.client("wait", job)
    assert done.returncode == 1 and "connection was lost" in done.stderr
    assert database.tables() == ["t"] and database.sql("select k from t") == []


@on_servers
@pytest.mark.parametrize("cancelled", [True, False])
@pytest.mark.parametrize("kind", ["read_sql", "database_join"])
def test_a_slow_query_is_cut_short(
    kind: str, cancelled: bool, cluster: Cluster, pipelines: Pipelines, database: Database
) -> None:
    sleep = "sleep" if database.kind == "mysql" else "pg_sleep"
    slow = step("q", kind, sql=f"select {sleep}(600) as z")
    if kind == "database_join":
        slow = step("q", kind, input="r", sql=f"select {sleep}(?) as z", parameters="k")
    path = pipelines.save(rows("r", "k int64", "600"), slow, printed("q"))
    run = cluster.spawn("run", path)
    eventually(lambda: sessions(database, asleep=True), "the query runs")
    if cancelled:
        run.signal(signal.SIGINT)
    else:
        drop_sessions(database)
    assert run.wait() == (130 if cancelled else 1)
    assert cancelled or run.logged("connection 'db': the connection was lost")
    eventually(lambda: not sessions(database, asleep=True), "the server stops the query")


def test_jobs_that_create_and_upsert_at_once(
    cluster: Cluster, pipelines: Pipelines, database: Database
) -> None:
    upsert = step("w", "write_sql", input="r", table="fresh", mode="upsert", keys="k")
    path = pipelines.save(WRITES[0], upsert)
    runs = [cluster.spawn("run", path) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert database.sql("select k from fresh order by k") == ["1", "2"]
