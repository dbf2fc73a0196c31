"""What happens to a PostgreSQL table that its log does not show."""

import re
import shutil
import subprocess

import pytest
from cluster import eventually
from followed import Followed
from pipelines import step
from servers import Database, postgres_folder
from streams import await_idle_slots

PLAIN = """create type mood as enum ('glad');
    create table t (id int primary key, v text, m mood, unused int);
    insert into t values (1, 'a', 'glad'), (11, 'b', null);"""
PARTS = """create table low partition of t for values from (0) to (10);
    create table high partition of t for values from (10) to (20);
    create table later partition of t for values from (90) to (99);"""
PARTED = PLAIN.replace("unused int);", f"unused int) partition by range (id); {PARTS}")
KEYLESS = PARTED.replace(" primary key", "") + "".join(
    f"alter table {table} replica identity full;" for table in ["t", "low", "high", "later"]
)
LEAVES = f"{PARTED} create publication p for table t;"
ROOTED = f"{PARTED} create publication p for table t with (publish_via_partition_root);"
RETYPE = "alter table t alter unused type text;"
ALL = f"{PLAIN} create publication p for all tables;"
SCHEMA = f"{PLAIN} create schema s; create publication p for tables in schema public;"
ROW = "insert into t values (2, 'c');"
LOOSE = "create table new (like t including all);"
ATTACH = "alter table t attach partition new for values from (20) to (30);"
CREATE = "create table new partition of t for values from (20) to (30);"


class Mirror(Followed):
    """Serves t, but for one column, as table copy."""

    def steps(self, **options):
        source, _ = super().steps(**({"publication": "p"} | options))
        return [
            source,
            step("used", "select", input="source", columns=["id", "v", "m"]),
            step("copy", "write_sql", input="used", table="copy", mode="upsert", keys="id"),
        ]

    def start(self, cluster):
        job = self.spawn(cluster, self.save(*self.steps()))
        streaming = "select 1 from pg_replication_slots where active and plugin = 'pgoutput'"
        eventually(lambda: Database(self.url).sql(streaming), "the job streams")
        return job

    def is_level(self):
        sql = Database(self.url).sql
        return sql("table copy order by id") == sql("select id, v, m from t order by id")


@pytest.fixture
def mirror(tenon, tmp_path, logged):
    logged.sql("create table copy (id int primary key, v text, m text)")
    return Mirror(tenon, tmp_path, logged.url)


HARMFUL = {
    "column-replaced": (
        PLAIN,
        """begin; alter table t add w mood; update t set w = 'glad';
        alter table t drop m; alter table t rename w to m; commit""",
        "column 'm' of table 'public.t' was replaced",
    ),
    "values-rewritten": (PLAIN, "alter table t alter v type text using upper(v)", "rewritten"),
    "values-cut": (PARTED, "alter table t alter v type varchar(1) using 'x'", "rewritten"),
    "enum-renamed": (PLAIN, "alter type mood rename value 'glad' to 'sad'", "enum was renamed"),
    "table-swapped": (
        PLAIN,
        f"begin; {LOOSE} alter table t rename to old; alter table new rename to t; commit",
        "replaced",
    ),
    "unpublished": (
        PLAIN,
        f"begin; alter publication p drop table t; {ROW} alter publication p add table t; commit",
        "was taken out of the publication 'p' and put back",
    ),
    "filtered": (
        PLAIN,
        f"""begin; alter publication p set table t where (id > 5); {ROW}
        alter publication p set table t; commit""",
        "put back",
    ),
    "inserts-left-out": (
        PLAIN,
        f"""begin; alter publication p set (publish = 'update'); {ROW}
        alter publication p set (publish = 'insert, update, delete, truncate'); commit""",
        "the publication 'p' was altered",
    ),
    "out-of-the-schema": (
        SCHEMA,
        """begin; alter table t set schema s; delete from s.t;
        alter table s.t set schema public; commit""",
        "put back",
    ),
    "table-unlogged": (
        ALL,
        f"begin; alter table t set unlogged; {ROW} alter table t set logged; commit",
        "unlogged",
    ),
    "partition-unlogged": (
        PARTED,
        f"begin; alter table low set unlogged; {ROW} alter table low set logged; commit",
        "partition 'low' of table 'public.t' was truncated, rewritten or unlogged",
    ),
    "unlogged-beside-a-truncate": (
        PARTED,
        f"""begin; truncate later; commit;
        begin; alter table low set unlogged; {ROW} alter table low set logged; commit""",
        "partition 'low' .* unlogged",
    ),
    "truncated": (ROOTED, f"truncate low; {ROW}", "partition 'low' .* was truncated"),
    "truncated-in-the-log": (PARTED, f"truncate low; {ROW}", "partition 'low' .* was truncated"),
    **{
        f"{name}-{publication}": (setup, f"begin; {change} commit", "'low' .* was truncated")
        for publication, setup in {"own": PARTED, "rooted": ROOTED}.items()
        for name, change in {
            "rewritten-and-truncated": f"{RETYPE} truncate low; {ROW}",
            "truncated-and-rewritten": f"truncate low; {ROW} {RETYPE}",
        }.items()
    },
    "filled-and-truncated": (
        PARTED,
        f"{CREATE} insert into t values (21); truncate new",
        "partition 'new' .* was truncated",
    ),
    "attached": (PARTED, f"{LOOSE} insert into new values (21); {ATTACH}", "had rows before"),
    "attached-at-once": (
        PARTED,
        f"begin; {LOOSE} insert into new values (21); {ATTACH} commit",
        "had rows before",
    ),
    "detached": (PARTED, "alter table t detach partition low", "detached or dropped"),
    "filled-and-dropped": (
        ROOTED,
        "begin; insert into t values (91); drop table later; commit",
        "detached or dropped",
    ),
    "detached-for-a-while": (
        PARTED,
        """begin; alter table t detach partition low; delete from low;
        alter table t attach partition low for values from (0) to (10); commit""",
        "detached for a while",
    ),
}


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize(("setup", "change", "words"), HARMFUL.values(), ids=HARMFUL)
def test_a_change_that_is_not_logged_stops_the_job(
    setup, change, words, running, logged, mirror, cluster
):
    logged.sql(setup)
    mirror.catch_up()
    await_idle_slots(logged)
    job = running and mirror.start(cluster)
    logged.sql(change)
    if job:
        assert job.wait() == 1
        assert job.logged(f"{words}.*--resnapshot")
    assert re.search(f"{words}.*--resnapshot", mirror.error())
    mirror.catch_up(flags="--resnapshot")
    assert mirror.is_level()


HARMLESS = {
    "vacuum": (PLAIN, "alter table t alter v set not null; vacuum full t"),
    "vacuum-of-partitions": (PARTED, "vacuum full t; cluster low using low_pkey"),
    "truncate": (ALL, "truncate t"),
    "truncate-of-all-partitions": (PARTED, "truncate t; insert into t values (12); truncate t"),
    "truncate-of-all-leaves": (LEAVES, "truncate t"),
    "truncate-of-the-root": (ROOTED, "truncate t; insert into t values (12); truncate t"),
    "truncate-of-a-keyless-table": (KEYLESS, "truncate t"),
    "empty-partition": (PARTED, "truncate later; drop table later"),
    "new-partition": (PARTED, f"begin; {CREATE} insert into t values (21); commit"),
    "new-partition-of-the-root": (ROOTED, f"begin; {CREATE} insert into t values (21); commit"),
    "attached-empty": (PARTED, f"{LOOSE} {ATTACH} insert into t values (21)"),
    "row-moves": (KEYLESS, "update t set id = 91 where id = 1"),
    "unused-retyped": (PARTED, RETYPE),
    "unused-added": (PARTED, "alter table t add luck float8 default random()"),
    "unused-renamed": (PLAIN, "alter table t rename unused to idle"),
    "unused-dropped": (PLAIN, "alter table t drop unused"),
    "enum-extended": (PLAIN, "alter type mood add value 'sad'; update t set m = 'sad'"),
    "other-table": (
        PLAIN,
        f"{LOOSE} alter publication p add table new; insert into new values (1)",
    ),
}


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize(("setup", "change"), HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_one_does_not(setup, change, running, logged, mirror, cluster):
    logged.sql(setup)
    mirror.catch_up()
    await_idle_slots(logged)
    job = running and mirror.start(cluster)
    logged.sql(f"{change}; {ROW}")
    if job:
        eventually(mirror.is_level, "the changes are served")
        job.kill()
    for _ in range(2):
        mirror.catch_up()
        assert mirror.is_level()


def test_a_partition_that_is_filled_and_dropped_unseen_leaves_no_rows(logged, mirror):
    logged.sql(PARTED)
    mirror.catch_up()
    logged.sql(f"insert into t values (91); {ROW} drop table later")
    mirror.catch_up()
    assert mirror.is_level()


def test_the_truncate_of_the_only_partition_with_rows_is_followed(logged, mirror):
    logged.sql(f"{PARTED} delete from high; vacuum high")
    mirror.catch_up()
    logged.sql(f"truncate low; {ROW}")
    mirror.catch_up()
    assert mirror.is_level()


def test_a_rewrite_does_not_pass_for_a_logged_truncate(logged, mirror):
    logged.sql(ROOTED)
    mirror.catch_up()
    for change in [f"truncate t; {ROW}", "truncate low; insert into t values (3)", RETYPE]:
        logged.sql(change)
    assert "partition 'low' of table 'public.t' was truncated" in mirror.error()


def test_a_logged_truncate_excuses_no_later_one(logged, mirror):
    logged.sql(ROOTED)
    mirror.catch_up()
    logged.sql(f"truncate t; {ROW}")
    mirror.catch_up()
    logged.sql("truncate low")
    assert "partition 'low' of table 'public.t' was truncated" in mirror.error()


def test_a_publication_may_leave_out_a_column_that_nothing_uses(logged, mirror):
    logged.sql(f"{PLAIN} create publication p for table t (id, v, m)")
    mirror.catch_up()
    logged.sql(ROW)
    mirror.catch_up()
    assert mirror.is_level()


def test_a_new_partition_is_published_only_once_it_has_an_identity(logged, mirror, cluster):
    logged.sql(KEYLESS)
    mirror.catch_up()
    await_idle_slots(logged)
    job = mirror.start(cluster)
    logged.sql(f"{CREATE} update t set v = 'x'; alter table new replica identity full")
    published = "select 1 from pg_publication_tables where tablename = 'new'"
    eventually(lambda: logged.sql(published), "the partition is published")
    logged.sql("insert into t values (21); update t set v = 'y'")
    eventually(mirror.is_level, "the changes are served")

    logged.sql("""create table rest partition of t default; insert into t values (50), (51);
        update t set v = 'z'; delete from t where id = 50""")
    assert job.wait() == 1
    assert job.logged("does not have partition 'rest' .* which has rows")


def test_a_table_that_loses_its_key_can_still_be_updated(logged, mirror, cluster):
    logged.sql(PLAIN)
    mirror.catch_up()
    await_idle_slots(logged)
    job = mirror.start(cluster)
    logged.sql("alter table t drop constraint t_pkey")
    assert job.wait() == 1
    assert job.logged("has no replica identity")
    assert logged.sql("update t set v = 'x' returning v") == ["x", "x"]


def test_a_server_that_was_restored_is_noticed(tenon, tmp_path):
    """The copy has the slot, and its log grows past the checkpoint before the job is back."""
    with postgres_folder() as server:
        sql = Database(server.url).sql
        stream = Followed(tenon, tmp_path, server.url)
        data, copy = server.data, server.data.with_name("copy")
        with server.serving("--wal_level=logical"):
            sql(PLAIN)
            stream.catch_up()
        subprocess.run(["cp", "-a", data, copy], check=True)
        with server.serving("--wal_level=logical"):
            sql(ROW)
            assert stream.catch_up() == ["2,c,,,insert"]
        shutil.rmtree(data)
        copy.rename(data)
        with server.serving("--wal_level=logical"):
            sql("create table other as select generate_series(1, 99999)")
            for _ in range(2):
                assert "the server was restored" in stream.error()

        (data / "standby.signal").touch()
        with server.serving("--wal_level=logical"):
            assert "the server is a standby" in stream.error()
