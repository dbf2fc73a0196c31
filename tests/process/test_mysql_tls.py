"""No password goes to a MySQL server before ssl_mode is satisfied."""

import pytest
from pipelines import Pipelines, printed, step
from servers import Database, mariadb_server

ASK = [step("t", "read_sql", sql="select 1 as n"), printed("t")]


def logins(admin):
    """How many passwords the server has turned down."""
    return admin.sql("show global status like 'Access_denied_errors'")


def with_user(server, password):
    Database(server).sql("create user if not exists u@localhost identified by 'right'")
    return server.replace("root@", f"u:{password}@").removesuffix("mysql")


def test_required_is_checked_before_the_password_is_sent(tenon, tmp_path, mariadb):
    pipelines, admin = Pipelines(tenon, tmp_path, ""), Database(mariadb)
    url = with_user(mariadb, "wrong")
    before = logins(admin)
    assert "SSL is required" in pipelines.run(*ASK, db=f"{url}?ssl_mode=required", status=1).errors
    assert logins(admin) == before
    assert "Access denied" in pipelines.run(*ASK, db=url, status=1).errors
    assert logins(admin) != before


@pytest.mark.parametrize(("names", "fits"), [("IP:127.0.0.1", True), ("DNS:db.example.com", False)])
def test_verify_verifies_on_loopback_too(tenon, tmp_path, credentials, names, fits):
    cert, key = credentials.issue("mariadb", names)
    pipelines = Pipelines(tenon, tmp_path, "")
    with mariadb_server(f"--ssl-cert={cert}", f"--ssl-key={key}") as server:
        url = with_user(server, "right")
        pipelines.run(*ASK, db=f"{url}?ssl_mode=required")
        untrusted = pipelines.run(*ASK, db=f"{url}?ssl_mode=verify", status=1)
        assert "fails verification" in untrusted.errors
        done = pipelines.run(*ASK, db=f"{url}?ssl_ca={credentials.ca}", status=0 if fits else 1)
        assert fits or "another host" in done.errors
