"""read_sql, write_sql and the database lookups on real SQLite, PostgreSQL and MySQL."""

import hashlib
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import case_files
import pytest
from memory import check_peak
from pipelines import Pipelines, printed, rows, step
from servers import Database

on_servers = pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
on_mysql = pytest.mark.parametrize("database", ["mysql"], indirect=True)
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

# In MySQL a timestamp has a zone, "x" is no name, a sum keeps its scale, and rows have no place.
NOT_FOR_MYSQL = ("a-table-and-a-query", "limit-and-null", "keep-their-values", "go-to-rejected")
MYSQL_CASES = [
    case
    for case in case_files.load(Path(__file__).parents[1] / "cases/databases.cases")
    if not case.name.endswith(NOT_FOR_MYSQL)
]

UUID = "123e4567-e89b-12d3-a456-426614174000"


def read(pipelines: Pipelines, table: str) -> list[str]:
    return pipelines.run(step("t", "read_sql", table=table), printed("t")).lines[1:]


def with_user(database: Database, password: str, grant: str) -> str:
    """Gives a new user's URL, whose password is ${secret:pw}."""
    user = f"u{uuid.uuid4().hex[:12]}"
    words = "password" if database.kind == "postgresql" else "identified by"
    database.sql(f"create user {user} {words} '{password}'; grant {grant} to {user}")
    parts = urlsplit(database.url)
    return f"{parts.scheme}://{user}:${{secret:pw}}@127.0.0.1:{parts.port}{parts.path}"


@on_mysql
@pytest.mark.parametrize("case", MYSQL_CASES, ids=lambda case: case.name)
def test_case_on_mysql(
    case: case_files.Case, tenon: Path, tmp_path: Path, database: Database
) -> None:
    case.check(tenon, "tiny", tmp_path, database)


def test_every_type_survives_and_is_found_as_a_key(pipelines: Pipelines) -> None:
    columns = (
        "b boolean; i int32; l int64; d double; m decimal(8,2); w decimal(38,10); s string;"
        "x binary; day date; at timestamp; z timestamptz"
    )
    lines = [
        "true,-2147483648,9223372036854775807,0.30000000000000004,-0.05,"
        "1234567890123456789012345678.0000000001,007,\\x00ff27,1000-01-01,"
        "1969-12-31 23:59:59.999999,2199-12-31 23:59:59.999000Z",
        'false,0,-9223372036854775808,1e+300,10000.10,-0.0000000001,"",\\x,9999-12-31,'
        "2031-01-02 00:00:00,1900-01-01 00:00:00Z",
        f",1,1,-2.5,0.00,0.0000000000,{'é😀' * 200},\\x5c78,2000-02-29,"
        "2000-01-01 00:00:00,2000-01-01 00:00:00Z",
        ",,,,,,,,,,",
    ]
    source = rows("r", columns, *lines)
    pipelines.run(source, step("w", "write_sql", input="r", table="t"))
    assert read(pipelines, "t") == lines

    names = [column.split()[0] for column in columns.split(";")]
    lookups = [
        step(f"by{i + 1}", "database_lookup", input=f"by{i}", table="t", keys=key, fields="i")
        for i, key in enumerate(names[1:])
    ]
    found = step("found", "select", input=lookups[-1]["name"], drop=names)
    outcome = pipelines.run(source | {"name": "by0"}, *lookups, found, printed("found"))
    assert outcome.lines[1:] == [",".join([line.split(",")[1]] * len(lookups)) for line in lines]


@on_postgres
def test_postgres_types_survive_another_database(
    pipelines: Pipelines, database: Database, mysql: str
) -> None:
    database.sql(f"""create table t (u uuid, j json, n numeric);
        insert into t values ('{UUID}', '{{"b": 1.10,  "a": []}}', 1e20), (null, '7', 0.125)""")
    table = f"t{uuid.uuid4().hex}"
    for other in ["sqlite:other.sqlite", mysql]:
        for source, target in [(("db", "t"), ("other", table)), (("other", table), ("db", "back"))]:
            pipelines.run(
                step("r", "read_sql", connection=source[0], table=source[1]),
                step("w", "write_sql", input="r", connection=target[0], table=target[1]),
                other=other,
            )
        query = "select u, pg_typeof(u), j, pg_typeof(j), trim_scale(n) from "
        assert database.sql(query + "back; drop table back") == database.sql(query + "t")


@on_postgres
def test_other_postgres_types_travel_as_text(pipelines: Pipelines, database: Database) -> None:
    database.sql(f"""create type mood as enum ('sad', 'ok'); create domain qty as int2;
        create table t (id int generated always as identity, u uuid, m mood, c char(4), a int[],
          span interval, r real, q qty, j jsonb, n numeric, till timestamp, day date);
        create table copy (like t including all);
        insert into t values (default, '{UUID}', 'ok', 'ab', '{{1}}', '1 day', 0.1, 5, '[1]', 'NaN',
          'infinity', '-infinity')""")
    assert read(pipelines, "t")[0].startswith(f"1,{UUID},ok,ab,{{1}},1 day,0.1,5,[1],NaN,")
    for mode in [{}, {"mode": "upsert", "keys": ["id", "m"]}]:
        copy = step("w", "write_sql", input="t", table="public.copy", **mode)
        pipelines.run(step("t", "read_sql", table="t"), copy)
        assert database.sql("table copy") == database.sql("table t")
    probes = rows(
        "p",
        "u string; m string; c string; r double; q int64",
        f"{UUID},ok,ab,0.1,5",
        f"{UUID.upper()},ok,ab,0.1,5",
        "no uuid,no mood,ab,1e300,70000",
    )
    lookup = step("l", "database_lookup", input="p", table="t", keys=list("umcrq"), fields="id")
    found = pipelines.run(probes, lookup, printed("l")).lines[1:]
    assert [line.rpartition(",")[2] for line in found] == ["1", "1", ""]


@on_mysql
def test_mysql_types(pipelines: Pipelines, database: Database) -> None:
    database.sql("""create table t (s varchar(9) character set latin1, big bigint unsigned, f float,
          b bit(9), span time, j json, wide decimal(45,2), e enum('x'), z timestamp(3), y year);
        insert into t values ('é', 18446744073709551615, 0.1, b'100000001', '-30:00:01', '[1]',
          1e40, 'x', from_unixtime(1.5), 2031)""")
    assert read(pipelines, "t") == [
        f"é,18446744073709551615,0.1,257,-30:00:01,[1],{10**40}.00,x,"
        "1970-01-01 00:00:01.500000Z,2031"
    ]
    probes = rows("p", "s string; f double", "é,0.1", "😀,0.1", "E,0.1")
    lookup = step("l", "database_lookup", input="p", table="t", keys=["s", "f"], fields="y")
    assert pipelines.run(probes, lookup, printed("l")).lines[1:] == [
        "é,0.1,2031",
        "😀,0.1,",
        "E,0.1,",
    ]


@on_sqlite
def test_sqlite_columns_widen_to_hold_what_is_there(
    pipelines: Pipelines, database: Database
) -> None:
    database.sql("""create table t (a integer, b integer, c, d decimal(5,1), e timestamp);
insert into t values (1, 9007199254740993, 7, 1.25, '2031-01-02T03:04:05'),
  (2.5, 0.5, '8', 2, '2031-01-02')""")
    assert read(pipelines, "t") == [
        "1,9007199254740993,7,1.25,2031-01-02 03:04:05",
        "2.5,0.5,8,2,2031-01-02 00:00:00",
    ]
    probes = rows("p", "c string; e timestamp", "7,2031-01-02 03:04:05", "8,2031-01-02")
    lookup = step("l", "database_lookup", input="p", table="t", keys=["c", "e"], fields="a")
    found = pipelines.run(probes, lookup, printed("l")).lines[1:]
    assert [line.rpartition(",")[2] for line in found] == ["1", "2.5"]


@on_sqlite
def test_sqlite_does_not_change_values_unseen(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (code string, d real)")
    write = step("w", "write_sql", input="r", table="t")
    refused = pipelines.run(rows("r", "code string", "007"), write, status=1)
    assert "'007'" in refused.errors and "TEXT" in refused.errors
    pipelines.run(rows("r", "code string; d double", "x,NaN"), write)
    assert read(pipelines, "t") == ["x,NaN"]


@on_sqlite
def test_reading_creates_no_file(pipelines: Pipelines, tmp_path: Path) -> None:
    outcome = pipelines.run(step("t", "read_sql", table="t"), printed("t"), status=2)
    assert "no file" in outcome.errors
    assert not list(tmp_path.glob("*.sqlite*"))


def test_a_large_table_is_rewritten_from_itself(pipelines: Pipelines, database: Database) -> None:
    count = 40_000
    (pipelines.folder / "in.csv").write_text(
        "k,pad\n" + "".join(f"{k},{'x' * 100}\n" for k in range(count))
    )
    upsert = {"table": "t", "mode": "upsert", "keys": "k"}
    pipelines.run(
        step("f", "read_file", path="in.csv"), step("w", "write_sql", input="f", **upsert)
    )
    outcome = pipelines.run(
        step("t", "read_sql", table="t", partition_column="k"),
        step("copy", "write_sql", input="t", table="copy"),
        step("next", "compute", input="t", columns={"name": "k", "expr": "k + 1"}),
        step("l", "database_lookup", input="next", table="t", keys="k", fields="pad"),
        step("kept", "select", input="l", columns=["k", {"name": "pad_1", "as": "pad"}]),
        step("w", "write_sql", input="kept", connection="again", **upsert),
        flags="--workers 2",
        again=database.url,
    )
    assert database.sql("select count(*), count(pad) from t") == [f"{count + 1},{count}"]
    assert database.sql("select count(distinct k) from copy") == [f"{count}"]
    assert outcome.counter("l", "queries") <= 8
    assert (outcome.counter("t", "queries") > 1) == (database.kind == "postgresql")


def test_a_large_upsert_needs_no_index(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k text, v integer)")
    for start, flag in [(0, "new"), (10_000, "changed"), (5_000, "deleted")]:
        lines = [f"{'key ' * 20}{k},{start},{flag}\n" for k in range(start, start + 20_000)]
        (pipelines.folder / "in.csv").write_text("k,v,flag\n" + "".join(lines))
        write = step("w", "write_sql", input="f", table="t", mode="upsert", keys="k", flag="flag")
        pipelines.run(step("f", "read_file", path="in.csv"), write)
    assert database.sql("select v, count(*) from t group by v order by v") == [
        "0,5000",
        "10000,5000",
    ]


def test_names_and_values_stay_text(pipelines: Pipelines, database: Database) -> None:
    table = "a\"b`c'; drop table t; -- ?"
    key, value = 'k" or 1=1 ?', "v`$1\\"
    lines = ["x' or '1'='1,a", "\\',b", "?,c", "%,d", "A,e", "a,f", "a ,g", "{NULL},h"]
    database.sql("create table t (k integer)")
    source = rows("r", f"{key} string; {value} string", *lines)
    for _ in range(2):
        write = step("w", "write_sql", input="r", table=table, mode="upsert", keys=key)
        pipelines.run(source, write)
    quoted = [name.replace('"', '""').join('""') for name in (value, table, key)]
    if database.kind == "mysql":
        quoted = [name.replace("`", "``").join("``") for name in (value, table, key)]
    query = "select {} from {} where {} = ?".format(*quoted)
    outcome = pipelines.run(
        source,
        step("l", "database_lookup", input="r", table=table, keys=key),
        step("j", "database_join", input="l", sql=query, parameters=key),
        printed("j"),
    )
    assert outcome.lines[1:] == [f"{line},{line[-1]},{line[-1]}" for line in lines]
    assert set(database.tables()) == {table, "t", "tenon_commits"}


def test_a_collation_does_not_decide_a_match(pipelines: Pipelines, database: Database) -> None:
    blind = {"sqlite": "text collate nocase", "mysql": "varchar(9)", "postgresql": "citext"}
    if database.kind == "postgresql":
        database.sql("create extension citext")
    database.sql(f"""create table t (k {blind[database.kind]}, v integer);
insert into t values ('a', 1), ('A', 2), ('b', 3)""")
    for cache in [{}, {"preload": True, "size": 1}, {"load_all": True}]:
        lookup = step("l", "database_lookup", input="p", table="t", keys="k", cache=cache)
        probes = rows("p", "k string", "A", "B", "a", "b")
        found = pipelines.run(probes, lookup, printed("l"), flags="--batch-rows 1").lines[1:]
        assert found == ["A,2", "B,", "a,1", "b,3"]


def test_a_failed_job_changes_no_table(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer);\ncreate table strict (k integer primary key)")
    database.sql("insert into t values (1);\ninsert into strict values (3)")
    source = rows("r", "k int64", "2", "3")
    writes = [
        step("w", "write_sql", input="r", table="t", mode="replace"),
        step("new", "write_sql", input="r", table="fresh"),
        step("other", "write_sql", input="r", connection="other", table="fresh"),
    ]
    last = step("last", "write_sql", input="r", table="strict")
    pipelines.run(source, *writes, last, status=1, other="sqlite:other.sqlite")
    assert database.sql("select k from t") == ["1"]
    assert set(database.tables()) - {"tenon_commits"} == {"strict", "t"}
    assert Database(f"sqlite:{pipelines.folder / 'other.sqlite'}").tables() == []


def test_a_query_cannot_write(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer);\ninsert into t values (1)")
    returning = "" if database.kind == "mysql" else " returning k"
    join = step("j", "database_join", input="p", parameters="k", sql="delete from t where k = ?")
    join["database_join"]["sql"] += returning
    status = 1 if database.kind == "postgresql" else 2
    pipelines.run(rows("p", "k int64", "1"), join, printed("j"), status=status)
    assert database.sql("select k from t") == ["1"]


@on_mysql
def test_a_table_that_cannot_roll_back_is_refused(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer) engine = MyISAM")
    write = step("w", "write_sql", input="r", table="t")
    assert "InnoDB" in pipelines.run(rows("r", "k int64", "1"), write, status=1).errors


@on_mysql
def test_a_script_of_a_plain_user_cannot_commit_early(pipelines, database) -> None:
    database.sql("create table t (k integer)")
    pipelines.url = with_user(database, "pw", "all on *")
    write = step("w", "write_sql", input="r", table="t")
    script = step("s", "execute_sql", after="w", input="r", sql="create table u (k integer)")
    outcome = pipelines.run(rows("r", "k int64", "1"), write, script, secret="pw", status=1)
    assert "would commit" in outcome.errors
    assert database.sql("select k from t") == []


@on_servers
def test_passwords(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer)")
    password = "p@ss/w:rd%41"
    pipelines.url = with_user(database, password, "select, insert on t")
    steps = [rows("r", "k int64", "1"), step("w", "write_sql", input="r", table="t")]
    pipelines.run(*steps, secret=password)  # This user may create no marker table.
    assert database.sql("select k from t") == ["1"]

    wrong = pipelines.run(*steps, secret="guess-123", status=1)
    assert "connection 'db'" in wrong.errors and "password" in wrong.errors
    assert "guess-123" not in wrong.errors + str(wrong.report)
    pipelines.url = pipelines.url.replace("${secret:pw}", "bare/word@x")
    assert "bare" not in pipelines.run(*steps, status=2).errors


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_no_server(scheme: str, tenon: Path, tmp_path: Path, closed_address: str) -> None:
    pipelines = Pipelines(tenon, tmp_path, f"{scheme}://u:hidden@{closed_address}/d")
    outcome = pipelines.run(step("t", "read_sql", table="t"), printed("t"), status=1)
    assert "cannot connect" in outcome.errors and "hidden" not in outcome.errors


@on_sqlite
def test_counters_tell_what_the_cache_did(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer, v text);\ninsert into t values (0, 'a'), (1, 'b')")
    probes = rows("p", "k int64", *(str(n % 3) for n in range(30)))
    for cache, want in [
        ({"enabled": False}, (0, 30, 5)),
        ({}, (27, 3, 1)),
        ({"size": 3}, (27, 3, 1)),
        ({"ttl_ms": 0}, (15, 15, 5)),
        ({"preload": True, "size": 9}, (29, 1, 2)),
        ({"load_all": True}, (30, 0, 1)),
    ]:
        lookup = step("l", "database_lookup", input="p", table="t", keys="k", cache=cache)
        outcome = pipelines.run(probes, lookup, printed("l"), flags="--batch-rows 6 --threads 1")
        names = ["cache_hits", "cache_misses", "queries"]
        assert tuple(outcome.counter("l", name) for name in names) == want, cache
        assert outcome.counter("l", "unmatched_rows") == 10


@on_postgres
def test_answers_larger_than_memory(pipelines: Pipelines, database: Database) -> None:
    sizes = [2, 400_000, 0, 1, 30_000, 30_001, 30_002, 2]
    query = "select g, repeat('x', 500) as pad from generate_series(1, ?::int) g"
    totals = [{"name": "n", "expr": "count(pad)"}, {"name": "total", "expr": "sum(g)"}]
    outcome = pipelines.run(
        rows("p", "size int64", *map(str, sizes)),
        step("j", "database_join", input="p", sql=query, parameters="size"),
        step("a", "aggregate", input="j", columns=totals),
        printed("a"),
        flags="--memory 160MiB --threads 2",
    )
    assert outcome.lines[1] == f"{sum(sizes)},{sum(n * (n + 1) // 2 for n in sizes)}"
    check_peak(outcome.report, 400_000 * 500 - 1)


@on_postgres
@pytest.mark.parametrize("workers", ["", "--workers 2"])
def test_a_whole_table_larger_than_memory_is_partitioned(
    workers: str, pipelines: Pipelines, database: Database
) -> None:
    database.sql(
        "create table t as select g as k, md5(g::text) as v from generate_series(1, 60000) g"
    )
    keys = [n * 7919 % 70000 for n in range(2000)]
    outcome = pipelines.run(
        rows("p", "k int64", *map(str, keys)),
        step("l", "database_lookup", input="p", table="t", keys="k", cache={"load_all": True}),
        printed("l"),
        flags=f"--memory 4MiB --threads 2 {workers}",
    )
    values = (hashlib.md5(b"%d" % k).hexdigest() if 0 < k <= 60000 else "" for k in keys)
    assert outcome.lines[1:] == [f"{k},{v}" for k, v in zip(keys, values, strict=True)]
    assert outcome.report["transforms"][1]["strategy"] == "partitioned"
    assert outcome.counter("l", "spilled_bytes") > 0
    assert outcome.counter("l", "queries") == 1


@on_servers
def test_each_connection_keeps_its_default_schema(pipelines: Pipelines, database: Database) -> None:
    schema = f"s{uuid.uuid4().hex}"
    database.sql(f"""create schema {schema}; create table t (k integer);
        create table {schema}.t (k integer);
        insert into t values (1), (2), (3); insert into {schema}.t values (1), (2), (3)""")
    other = f"{database.url}?options=-csearch_path%3D{schema}"
    if database.kind == "mysql":
        other = urlsplit(database.url)._replace(path=f"/{schema}").geturl()
    pipelines.run(
        rows("r", "k int64", "9"),
        step("w", "write_sql", input="r", table="t"),
        step("far", "execute_sql", input="r", connection="other", sql="delete from t where k < 3"),
        step("near", "execute_sql", input="r", sql="delete from t where k = 3"),
        other=other,
    )
    assert database.sql("select k from t order by k") == ["1", "2", "9"]
    assert database.sql(f"select k from {schema}.t") == ["3"]


def test_statements_run_after_the_writes(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer)")
    raise_all = step("x", "execute_sql", input="r", sql="update t set k = k + 10")
    write = step("w", "write_sql", input="r", table="t")
    pipelines.run(rows("r", "k int64", "1"), raise_all, write)
    assert database.sql("select k from t") == ["11"]


@on_postgres
def test_a_table_read_in_parts_can_be_truncated(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (k integer); insert into t values (1), (9)")
    pipelines.run(
        step("r", "read_sql", table="t", partition_column="k"),
        step("w", "write_sql", input="r", table="kept"),
        step("x", "execute_sql", input="r", sql="truncate t"),
    )
    assert database.sql("select k from kept order by k") == ["1", "9"]
    assert database.sql("select k from t") == []


@on_postgres
def test_what_only_postgres_allows(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table bare (); create table t (k integer); insert into t values (1), (2)")
    count = step("n", "aggregate", input="b", columns={"name": "n", "expr": "count(*)"})
    bare = pipelines.run(step("b", "read_sql", table="bare"), count, printed("n"), status=2)
    assert "no columns" in bare.errors

    one = rows("r", "k int64", "1")
    for copy in ["copy t to stdout", "copy t from stdin"]:
        refused = pipelines.run(one, step("x", "execute_sql", input="r", sql=copy), status=1)
        assert "use read_sql or write_sql" in refused.errors

    deletes = ["delete from t where k = ?", "delete from t where '[\"a\"]'::jsonb ?? 'a'"]
    pipelines.run(one, step("x", "execute_sql", input="r", sql=deletes, parameters="k"))
    assert database.sql("select k from t") == []


@on_postgres
def test_a_row_that_fails_its_query_is_kept(pipelines: Pipelines, database: Database) -> None:
    database.sql("""create function share(n int) returns int language plpgsql
        as $$ begin if n < 0 then raise 'below zero'; end if; return 4 / n; end $$""")
    query = {"sql": "select share(?)", "parameters": "k", "error_column": "why"}
    join = step("j", "database_join", input="r", **query)
    assert pipelines.run(rows("r", "k int64", "1", "0", "-1", "2"), join, printed("j")).lines == [
        "k,share,why",
        "1,4,",
        "0,,connection 'db': division by zero",
        "-1,,connection 'db': below zero",
        "2,2,",
    ]


@on_sqlite
def test_a_time_in_text_is_not_cut_to_a_date(pipelines: Pipelines, database: Database) -> None:
    database.sql("create table t (day date)")
    write = step("w", "write_sql", input="r", table="t")
    pipelines.run(rows("r", "day string", "2031-01-01", "2031-01-02 00:00:00"), write)
    cut = pipelines.run(rows("r", "day string", "2031-01-03 10:00:00"), write, status=1)
    assert "would lose a part" in cut.errors
    assert database.sql("select day from t") == ["2031-01-01", "2031-01-02"]


def test_an_upsert_finds_keys_that_repeat_by_the_tables_collation(
    pipelines: Pipelines, database: Database
) -> None:
    blind = {"sqlite": "text collate nocase", "mysql": "varchar(9)", "postgresql": "citext"}
    if database.kind == "postgresql":
        database.sql("create extension citext")
    database.sql(f"create table t (k {blind[database.kind]})")
    write = step("w", "write_sql", input="r", table="t", mode="upsert", keys="k")
    assert "repeated" in pipelines.run(rows("r", "k string", "a", "b", "A"), write, status=1).errors


@on_mysql
def test_a_name_that_cannot_be_commits_nothing(pipelines: Pipelines, database: Database) -> None:
    write = step("w", "write_sql", input="r", table="t" * 65)
    assert "too long" in pipelines.run(rows("r", "k int64", "1"), write, status=1).errors
    assert database.tables() == []
