"""No output is lost, mixed or laid open, and no input that is incomplete is read as whole."""

import os
import stat
import struct
import subprocess

import pytest
from copying import copy, duckdb, names, numbers
from racing import await_staged, check_appends, check_replaces, finish, release, start

ACL = "system.posix_acl_access"


def test_an_append_that_is_overtaken_fails_and_loses_nothing(tenon, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("tag\nold\n")
    slow = start(tenon, tmp_path, "a", 1, "log.csv", held=True, append=True)
    await_staged(tmp_path, "a\n")
    with log.open("a") as other:
        other.write("b\n")
    release(tmp_path, "a")
    status, errors = finish(slow)
    assert (status, "another writer has changed" in errors) == (1, True), errors
    assert log.read_text() == "tag\nold\nb\n"


@pytest.mark.parametrize("old", ["tag\n", None], ids=["existing", "new"])
def test_appends_at_once(tenon, tmp_path, old):
    if old:
        (tmp_path / "log.csv").write_text(old)
    check_appends(tenon, tmp_path, "log.csv", (tmp_path / "log.csv").read_text, 50_000)


def test_replaces_of_a_folder_at_once(tenon, tmp_path):
    def read():
        copy(tenon, tmp_path, "parts", "all.csv")
        return (tmp_path / "all.csv").read_text()

    for _ in range(3):
        check_replaces(tenon, tmp_path, "parts/", read)
    assert {name.split("-")[0] for name in names(tmp_path / "parts")} == {"_SUCCESS", "part"}


@pytest.mark.parametrize("target", ["out/a.csv", "out/"])
def test_the_next_run_removes_what_a_killed_one_staged(tenon, tmp_path, target):
    (tmp_path / "out").mkdir()
    killed = start(tenon, tmp_path, "a", 1, target, held=True)
    await_staged(tmp_path / "out", "a\n")
    killed.kill()
    finish(killed)
    assert finish(start(tenon, tmp_path, "b", 1, "out/other.tsv"))[0] == 0
    assert list((tmp_path / "out").glob(".tenon-*"))
    assert finish(start(tenon, tmp_path, "c", 1, str(tmp_path) + "/" + target))[0] == 0
    assert not list((tmp_path / "out").glob(".tenon-*"))


def test_a_commit_that_was_cut_short_is_refused_until_the_next_run_finishes_it(tenon, tmp_path):
    text = numbers(tmp_path, 2000)
    obstacle = tmp_path / "parts/part-00001.csv"
    obstacle.mkdir(parents=True)
    copy(tenon, tmp_path, "in.csv", "parts/", "--split-bytes", "5000", status=1)
    obstacle.rmdir()
    for path in ("parts", "parts/*.csv"):
        assert "cut short" in copy(tenon, tmp_path, path, "out.csv", status=1)

    copy(tenon, tmp_path, "in.csv", "parts/", where="1 / n > 0", status=1)
    copy(tenon, tmp_path, "parts", "out.csv")
    assert (tmp_path / "out.csv").read_text() == text
    assert {name.split("-")[0] for name in names(tmp_path / "parts")} == {"_SUCCESS", "part"}


def test_a_staged_copy_is_no_more_readable_than_its_file(tenon, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("tag\nold\n")
    secret.chmod(0o600)
    run = start(tenon, tmp_path, "a", 1, "secret.csv", held=True, append=True)
    mode = await_staged(tmp_path, "a\n").stat().st_mode
    release(tmp_path, "a")
    assert (finish(run)[0], stat.S_IMODE(mode)) == (0, 0o600)


def test_a_replaced_file_keeps_its_owner_and_group(tenon, tmp_path):
    owner = (
        (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    )
    numbers(tmp_path, 1)
    (out := tmp_path / "out.csv").touch(0o640)
    os.chown(out, *owner)
    copy(tenon, tmp_path, "in.csv", "out.csv")
    assert (out.stat().st_uid, out.stat().st_gid, stat.S_IMODE(out.stat().st_mode)) == (
        *owner,
        0o640,
    )


def test_a_replaced_file_keeps_its_acl(tenon, tmp_path):
    # The owner and user 1234 may write; the group may do nothing.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    numbers(tmp_path, 1)
    (out := tmp_path / "out.csv").touch()
    try:
        os.setxattr(out, ACL, acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    copy(tenon, tmp_path, "in.csv", "out.csv")
    assert os.getxattr(out, ACL) == acl


def test_a_descriptor_is_written_and_not_replaced(tenon, tmp_path):
    text = numbers(tmp_path, 2)
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as opened:
        copy(tenon, tmp_path, "in.csv", f"/dev/fd/{opened.fileno()}", pass_fds=[opened.fileno()])
    assert log.read_text() == "earlier\n" + text


def test_an_append_takes_the_file_s_order_and_line_ends(tenon, tmp_path):
    numbers(tmp_path, 1)
    (log := tmp_path / "log.csv").write_bytes(b'\xef\xbb\xbf"Name";n\r\nold;9')
    copy(tenon, tmp_path, "in.csv", "log.csv", options={"append": True, "delimiter": ";"})
    assert log.read_bytes().endswith(b"old;9\r\nname 0;0\r\n")
    assert "'delimiter'" in copy(
        tenon, tmp_path, "in.csv", "log.csv", options={"append": True}, status=2
    )
    copy(tenon, tmp_path, "in.csv", "log.csv", options={"append": True, "by_position": True})
    assert log.read_bytes().endswith(b"name 0;0\r\n0,name 0\n")


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/0.json", "day=1", "Delta"),
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
    ],
)
def test_a_table_is_not_read_without_its_log(tenon, tmp_path, log, data, kind):
    (tmp_path / "t" / data).mkdir(parents=True)
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).write_text("{}")
    duckdb(tmp_path, f"COPY (SELECT 1 AS id) TO 't/{data}/a.parquet'")
    for path in ("t", "t/**/*.parquet", f"t/{data}"):
        assert kind in copy(tenon, tmp_path, path, "out.csv", status=2)
    copy(tenon, tmp_path, f"t/{data}/a.parquet", "out.csv")


def test_what_links_reach_twice_is_read_once(tenon, tmp_path):
    (tmp_path / "s/day=1").mkdir(parents=True)
    (tmp_path / "s/day=1/x.csv").write_text("a\n7\n")
    (tmp_path / "s/current").symlink_to("day=1")
    (tmp_path / "s/latest.csv").symlink_to("day=1/x.csv")
    for path in ("s", "s/**/*.csv"):
        copy(tenon, tmp_path, path, "out.csv")
        assert (tmp_path / "out.csv").read_text() == "a,day\n7,1\n"


def test_splits_do_not_repeat_the_names_of_columns(tenon, tmp_path):
    """With them, these would pass the limit of a gRPC message."""
    columns = ", ".join(f"1 AS c{i}_{'x' * 50_000}" for i in range(2))
    (tmp_path / "make.sql").write_text(f"COPY (SELECT {columns}) TO 'one.parquet'")
    subprocess.run(["duckdb", "-f", "make.sql"], cwd=tmp_path, check=True)
    (tmp_path / "d").mkdir()
    for i in range(2800):
        os.link(tmp_path / "one.parquet", tmp_path / f"d/{i}.parquet")
    copy(tenon, tmp_path, "d", "out.csv", "--workers", "1")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 2801
