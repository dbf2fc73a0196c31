"""MySQL and MariaDB as they are really set up: late errors, settings, TLS, and odd types."""

import subprocess
from contextlib import contextmanager

import pytest
from cluster import eventually
from pipelines import printed, rows, step
from servers import mysql_client, output_of

pytestmark = pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)

READ = step("t", "read_sql", table="t")
NINE = rows("r", "id int64", "9")
REPLACE = step("w", "write_sql", input="r", table="t", mode="replace")


def script(*statements, **options):
    return step("x", "execute_sql", input="r", sql=statements, **options)


def is_mariadb(database):
    return "MariaDB" in database.sql("select version()")[0]


@pytest.fixture
def one_row(database):
    database.sql("create table t (id int primary key); insert into t values (1)")
    routines = """create procedure bad(x int) begin select 'a'; signal sqlstate '45000'; end//
        create procedure good(x int) begin select 'a'; select 'b'; end//
        create procedure commits() begin truncate t; end//
        create function checks() returns int reads sql data
        begin signal sqlstate '45000'; return 1; end//"""
    output_of([*mysql_client(database.url), "--delimiter=//"], routines)
    return database


@contextmanager
def globally(database, **settings):
    """Each test process has its own server."""
    old = {name: database.sql(f"select @@global.{name}")[0] for name in settings}

    def put(values):
        for name, value in values.items():
            shown = value if str(value).isdigit() else f"'{value}'"
            database.sql(f"set global {name} = {shown}")

    put(settings)
    try:
        yield
    finally:
        put(old)


def test_every_result_is_read(pipelines, one_row):
    for failing in [
        script("select checks()"),
        script("call bad(1)"),
        script("call bad(?)", parameters="id"),
    ]:
        pipelines.run(NINE, REPLACE, failing, status=1)
        assert one_row.sql("select * from t") == ["1"]
    pipelines.run(
        NINE, REPLACE, script("call good(1)", "call good(?)", "call good(2)", parameters="id")
    )
    assert one_row.sql("select * from t") == ["9"]


def test_a_deadlock_fails_the_job(pipelines, one_row):
    values = ", ".join(f"({id}, 0)" for id in range(50))
    one_row.sql(f"create table gate (id int primary key, n int); insert into gate values {values}")
    client = [*mysql_client(one_row.url), "--unbuffered"]
    with subprocess.Popen(
        client, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        print("begin; update gate set n = 1; select 'locked';", file=other.stdin, flush=True)
        assert other.stdout.readline() == "locked\n"
        append = step("w", "write_sql", input="r", table="t")
        path = pipelines.save(NINE, append, script("select n from gate for update"))
        with subprocess.Popen(
            [pipelines.tenon, "run", path], stderr=subprocess.PIPE, text=True
        ) as job:
            waiting = (
                "select 1 from information_schema.processlist where info like 'select n from%'"
            )
            eventually(lambda: one_row.sql(waiting), "the job's wait")
            other.communicate("select id from t for update; commit;")
            assert "Deadlock" in job.communicate()[1] and job.returncode == 1
    assert one_row.sql("select * from t") == ["1"]


@pytest.mark.parametrize(
    "statement",
    [
        "analyze table t",
        "optimize table t",
        "create index i on t (id)",
        "rename table t to u",
        "lock tables t write",
        "create table u (id int)",
        "call commits()",
        "/* why */ truncate t",
    ],
)
def test_no_statement_publishes_a_job_that_then_fails(pipelines, one_row, statement):
    pipelines.run(NINE, REPLACE, script(statement, "insert into missing values (1)"), status=1)
    assert one_row.sql("select * from t") == ["1"] and one_row.tables() == ["t"]


def test_statements_that_commit_run_before_or_after_the_job(pipelines, one_row):
    ahead = step(
        "ahead",
        "execute_sql",
        input="r",
        sql=["set @a = 1", "truncate t", "create table u (id int)"],
    )
    append = step("w", "write_sql", after="ahead", input="r", table="t")
    done = pipelines.run(
        NINE,
        ahead,
        append,
        script("analyze table t", "create index i on t (id)", "create index j on t (none)"),
    )
    assert "the job is committed, but 'create index j" in done.errors
    assert one_row.sql("select * from t force index (i)") == ["9"] and "u" in one_row.tables()


def test_no_setting_changes_a_value(pipelines, database):
    database.sql("""create table t (id int primary key, c char(4), s text);
        insert into t values (1, 'a', ''), (2, 'b', ''), (3, 'c', ''); create table copy like t""")
    modes = "PAD_CHAR_TO_FULL_LENGTH" + (",EMPTY_STRING_IS_NULL" if is_mariadb(database) else "")
    query = """with recursive n (i) as (select 1 union all select i + 1 from n where i < 5)
        select group_concat(c order by id separator '--') as g, 1 / 3 as q,
          (select count(*) from n) as n, monthname('2030-01-01') as m from t"""
    settings = {"sql_select_limit": 2, "sql_mode": modes, "group_concat_max_len": 4}
    settings |= {"div_precision_increment": 0, "lc_time_names": "de_DE", "sql_safe_updates": 1}
    settings |= {"max_recursive_iterations": 2} if is_mariadb(database) else {}
    with globally(database, **settings):
        copy = step("w", "write_sql", input="t", table="copy", mode="replace")
        assert pipelines.run(READ, copy, printed("t")).lines[1:] == ['1,a,""', '2,b,""', '3,c,""']
        got = pipelines.run(step("t", "read_sql", sql=query), printed("t")).lines[1:]
    assert got == ["a--b--c,0.3333,5,January"]
    assert database.sql("select count(s) from copy") == ["3"]


def test_a_server_that_wants_primary_keys(pipelines, database):
    rule = "innodb_force_primary_key" if is_mariadb(database) else "sql_require_primary_key"
    upsert = step("w", "write_sql", input="r", table="t", mode="upsert", keys="id")
    with globally(database, **{rule: 1}):
        for _ in range(2):
            pipelines.run(NINE, upsert, step("a", "write_sql", input="r", table="u"))
    assert database.sql("select * from t; select * from u") == ["9", "9", "9"]


def test_rows_fit_the_servers_packets(pipelines, database):
    def write(size, count, status=0):
        (pipelines.folder / "in.csv").write_text("v\n" + ("x" * size + "\n") * count)
        return pipelines.run(step("r", "read_file", path="in.csv"), REPLACE, status=status)

    with globally(database, max_allowed_packet=1 << 18):
        write(1000, 2000)
        assert "max_allowed_packet" in write(1 << 19, 1, status=1).errors
    assert database.sql("select count(*) from t") == ["2000"]


def test_a_tinyint_may_hold_any_number(pipelines, database):
    database.sql("create table t (id int, status tinyint(1), flag boolean)")
    source = rows("r", "id int64; status int64; flag boolean", "1,2,true", "2,0,false")
    pipelines.run(source, REPLACE)
    assert pipelines.run(READ, printed("t")).lines[1:] == ["1,2,true", "2,0,false"]
    two = step("f", "filter", input="t", where="status = 2")
    assert pipelines.run(READ, two, printed("f")).lines[1:] == ["1,2,true"]
    lookup = step("l", "database_lookup", input="r", table="t", keys="id", fields="status")
    join = step(
        "l", "database_join", input="r", sql="select status from t where id = ?", parameters="id"
    )
    for asking in [lookup, join]:
        assert pipelines.run(rows("r", "id int64", "1"), asking, printed("l")).lines[1:] == ["1,2"]


@pytest.mark.parametrize("native", ["bigint unsigned", "bit(64)"])
def test_64_bits_with_no_sign(pipelines, database, native):
    database.sql(f"create table t (i int, n {native}, v int, primary key (i, n))")
    lines = [f"{i},{n},7" for i, n in enumerate([0, 2**63, 2**64 - 1])]
    pipelines.run(rows("r", "i int64; n decimal(20,0); v int64", *lines), REPLACE)
    assert pipelines.run(READ, printed("t")).lines[1:] == lines
    keys = rows("r", "i int64; n decimal(20,0)", *(line[:-2] for line in lines), "2,-1")
    lookup = step("l", "database_lookup", input="r", table="t", keys=["i", "n"])
    assert pipelines.run(keys, lookup, printed("l")).lines[1:] == [*lines, "2,-1,"]


@pytest.mark.parametrize("native", ["date", "datetime", "timestamp null"])
def test_a_zero_date_is_null_in_conditions(pipelines, database, native):
    database.sql(
        f"""create table t (id int, gone {native}, v int);
        insert into t values (9, 0, 1), (9, '2030-01-01', 2)"""
    )
    for op, want in [("is_null", "9,1"), ("is_not_null", "9,2")]:
        test = [{"lookup_column": "gone", "op": op}]
        lookup = step(
            "l",
            "database_lookup",
            input="r",
            table="t",
            keys="id",
            conditions=test,
            fields="v",
            on_duplicate="fail",
        )
        assert pipelines.run(NINE, lookup, printed("l")).lines[1:] == [want]


def test_a_vector_travels_as_its_bytes(pipelines, database):
    if is_mariadb(database):
        database.sql("create table t (e varbinary(8)); insert into t values (x'0000803f00000040')")
    else:
        database.sql(
            "create table t (e vector(2)); insert into t values (string_to_vector('[1,2]'))"
        )
    database.sql("create table copy like t")
    done = pipelines.run(READ, step("w", "write_sql", input="t", table="copy"), printed("t"))
    assert done.lines[1:] == ["\\x0000803f00000040"]
    assert database.sql("select hex(e) from copy") == ["0000803F00000040"]


RESPELT = {
    "json": ("string", '"{""b"":1,""a"":2}"'),
    "double(10,2)": ("double", "1.234"),
    "float": ("double", "0.123456789"),
    "decimal(50,2)": ("string", "1.234"),
    "enum('red','blue')": ("string", "RED"),
    "set('a','b')": ("string", '"B,a"'),
    "time": ("string", "9:00:00.4"),
    "year": ("int64", "30"),
    "binary(3)": ("binary", "\\x01"),
    "char(4)": ("string", '"ab "'),
    "datetime": ("timestamp", "2030-01-01 00:00:00.6"),
}


@pytest.mark.parametrize("native", RESPELT)
def test_a_value_that_its_column_respells_is_the_same_value(pipelines, database, native):
    kind, value = RESPELT[native]
    database.sql(f"""create table d (id int primary key, k {native}, a {native}, version int,
        valid_from datetime(6), valid_to datetime(6))""")
    source = rows("r", f"k {kind}; a {kind}", f"{value},{value}")
    usual = {"input": "r", "table": "d", "keys": "k"}
    load = step("d", "dimension_lookup", update=True, attributes="a", **usual)
    first = pipelines.run(source, load, printed("d")).lines
    assert pipelines.run(source, load).effects("d") == {}
    assert (
        pipelines.run(source, step("d", "dimension_lookup", **usual), printed("d")).lines == first
    )


def test_an_upsert_deletes_with_no_default_database(pipelines, one_row):
    server, _, name = one_row.url.rpartition("/")
    upsert = step(
        "w", "write_sql", input="r", table=f"{name}.t", mode="upsert", keys="id", flag="f"
    )
    pipelines.run(rows("r", "id int64; f string", "1,deleted"), upsert, db=server)
    assert one_row.sql("select * from t") == []
