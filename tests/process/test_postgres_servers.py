"""PostgreSQL as it is really set up: poolers, settings, rules, and types that respell."""

import uuid

import pytest
from pipelines import Pipelines, printed, rows, step
from servers import Database, pgbouncer

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)

READ = step("t", "read_sql", table="t")


def copy(source="t", **options):
    return step("w", "write_sql", **{"input": source, "table": "copy"} | options)


def as_new_role(database, grants):
    role = f"r{uuid.uuid4().hex[:12]}"
    database.sql(f"create role {role} login password 'p'; {grants.format(role)}")
    return database.url.replace("tenon@", f"{role}:p@")


def test_a_bare_numeric_has_any_places(pipelines, database):
    database.sql("create table t (id int, price numeric); insert into t values (1, 20)")
    twice = step("c", "compute", input="t", columns=[{"name": "twice", "expr": "price * 2"}])
    total = step("a", "aggregate", input="c", columns=[{"name": "s", "expr": "sum(price)"}])
    steps = [
        READ,
        twice,
        copy("c", mode="replace"),
        total,
        step("s", "write_sql", input="a", table="sums"),
    ]
    pipelines.run(*steps)
    database.sql("insert into t values (2, 19.490), (3, 0.1234567890123456789)")
    pipelines.run(*steps)
    want = ["1,20,40", "2,19.490,38.980", "3,0.1234567890123456789,0.2469135780246913578"]
    assert database.sql("table copy order by id") == want
    assert database.sql("select max(s) from sums") == ["39.6134567890123456789"]
    lookup = step("l", "database_lookup", input="r", table="t", keys="price")
    found = pipelines.run(rows("r", "price decimal(9,2)", "19.49", "19.00"), lookup, printed("l"))
    assert found.lines[1:] == ["19.49,2", "19.00,"]


def test_a_bare_numeric_stays_exact_elsewhere(pipelines, database, tmp_path, mysql):
    wide = "1" * 36
    database.sql(f"create table t (n numeric, wide numeric); insert into t values (1.25, {wide})")
    parquet = step("f", "write_file", input="t", path="t.parquet")
    lite = Database(f"sqlite:{tmp_path / 'other.sqlite'}")
    name = f"t{uuid.uuid4().hex}"
    mine = step("m", "write_sql", input="t", connection="my", table=name)
    pipelines.run(READ, parquet, copy(connection="lite"), mine, lite=lite.url, my=mysql)
    assert Database(mysql).sql(f"select n = 1.25, wide from {name}; drop table {name}") == [
        f"1,{wide}"
    ]
    for source in [
        step("t", "read_file", path="t.parquet"),
        step("t", "read_sql", connection="lite", table="copy"),
    ]:
        third = step("c", "compute", input="t", columns=[{"name": "n", "expr": "n * 1.1"}])
        assert pipelines.run(source, third, printed("c"), lite=lite.url).lines[1:] == [
            f"1.375,{wide}"
        ]


def test_a_joined_numeric_reaches_a_dimension_whole(pipelines, database):
    database.sql("""create table t (k text, price numeric); insert into t values ('a', 19.99);
        create table d (id serial, k text, price numeric, version int, valid_from timestamp,
          valid_to timestamp)""")
    join = step(
        "j", "database_join", input="r", sql="select price from t where k = ?", parameters="k"
    )
    load = step(
        "d", "dimension_lookup", input="j", table="d", keys="k", update=True, attributes="price"
    )
    pipelines.run(rows("r", "k string", "a"), join, load)
    assert database.sql("select price from d where id > 0") == ["19.99"]
    database.sql(f"update t set price = 0.{'3' * 40}")
    assert pipelines.run(rows("r", "k string", "a"), join, printed("j")).lines[1:] == [
        f"a,0.{'3' * 40}"
    ]


def test_a_pooler_is_left_as_it_was(tenon, tmp_path, database):
    database.sql("""create table t (id int primary key, at timestamptz);
        insert into t values (1, '2030-01-01 00:00+00');
        do $$ begin execute format('alter database %I set timezone = ''Asia/Tokyo''',
          current_database()); end $$""")
    with pgbouncer(database.url, connections=4) as url:
        pooled, pipelines = Database(url), Pipelines(tenon, tmp_path, url)
        settings = "select string_agg(name || setting, ' ') from pg_settings"
        before = pooled.sql(settings)
        join = step(
            "j",
            "database_join",
            input="t",
            sql="select at::text as shown from t where id = ?",
            parameters="id",
        )
        script = step(
            "x", "execute_sql", input="t", sql="set search_path = public; set session work_mem = 64"
        )
        steps = [READ, join, copy("j", mode="upsert", keys="id"), script]
        for flags in ["", "--workers 2"]:
            pipelines.run(*steps, flags=flags)
        assert database.sql("select shown from copy") == ["2030-01-01 00:00:00+00"]
        for _ in range(8):
            assert pooled.sql(f"insert into copy (id) values (null); {settings}") == before


def test_no_setting_of_a_role_changes_a_value(pipelines, database):
    database.sql("""create table t (span interval, days date[], reals float8[], b bytea[], w int[]);
        insert into t select '1 day 2 hours', '{2030-01-02}', '{0.30000000000000004}',
          array['\\x00'::bytea], '{1,NULL}' from generate_series(1, 3000);
        create index on t using gin (w); create table copy (like t)""")
    settings = {
        "IntervalStyle": "iso_8601",
        "DateStyle": "German",
        "extra_float_digits": -5,
        "bytea_output": "escape",
        "array_nulls": "off",
        "gin_fuzzy_search_limit": 5,
        "enable_seqscan": "off",
        "transform_null_equals": "on",
    }
    altered = "".join(f"alter role {{0}} set {name} = {value};" for name, value in settings.items())
    url = as_new_role(database, "grant all on t, copy to {0};" + altered)
    query = step("t", "read_sql", sql="select * from t where w @> '{1}' and (span = null) is null")
    lines = pipelines.run(query, copy(), printed("t"), db=url).lines[1:]
    assert lines == pipelines.run(query, printed("t")).lines[1:] and len(lines) == 3000
    assert database.sql("table copy") == database.sql("table t")


UUID = "123e4567-e89b-12d3-a456-426614174000"
RESPELT = {
    "uuid": ("string", UUID.upper().replace("-", "")),
    "inet": ("string", "10.0.0.1/32"),
    "macaddr": ("string", "08-00-2B-01-02-03"),
    "time(0)": ("string", "9:00:00.4"),
    "interval(0)": ("string", "PT90.4S"),
    "jsonb": ("string", '"{""b"":1,  ""a"":2}"'),
    "char(4)": ("string", '"ab "'),
    "varchar(2)": ("string", '"ab  "'),
    "int": ("string", "007"),
    "numeric(6,2)": ("double", "1.234"),
    "numeric(50,2)": ("decimal(9,3)", "1.234"),
    "real": ("double", "0.123456789"),
    "timestamp(0)": ("timestamp", "2030-01-01 00:00:00.6"),
    "stamp": ("timestamp", "2030-01-01 00:00:00.6"),
}


@pytest.mark.parametrize("native", RESPELT)
def test_a_value_that_its_column_respells_is_the_same_value(pipelines, database, native):
    kind, value = RESPELT[native]
    database.sql(f"""create domain stamp as timestamp(0); create table d (id serial, k {native},
        a {native}, version int, valid_from timestamp, valid_to timestamp)""")
    source = rows("r", f"k {kind}; a {kind}", f"{value},{value}")
    usual = {"input": "r", "table": "d", "keys": "k"}
    load = step("d", "dimension_lookup", update=True, attributes="a", **usual)
    first = pipelines.run(source, load, printed("d")).lines
    assert pipelines.run(source, load).effects("d") == {}
    for cache, flags in [({}, ""), ({"load_all": True}, "--workers 2 --strategy partitioned")]:
        lookup = step("d", "dimension_lookup", cache=cache, **usual)
        assert pipelines.run(source, lookup, printed("d"), flags=flags).lines == first


def test_an_inet_is_read_and_found_as_it_is_printed(pipelines, database):
    database.sql(
        "create table t (ip inet, v int); insert into t values ('10.0.0.1', 1), ('::1/64', 2)"
    )
    assert pipelines.run(READ, printed("t")).lines[1:] == ["10.0.0.1,1", "::1/64,2"]
    keys = rows("r", "ip string", "10.0.0.1", "no address", "0::1/64", "10.0.0.1/32")
    found = pipelines.run(
        keys, step("l", "database_lookup", input="r", table="t", keys="ip"), printed("l")
    )
    assert found.lines[1:] == ["10.0.0.1,1", "no address,", "0::1/64,2", "10.0.0.1/32,1"]


def test_a_key_that_the_encoding_lacks_is_a_miss(pipelines, database):
    name = f"latin_{uuid.uuid4().hex}"
    database.sql(f"create database {name} encoding 'LATIN1' template template0")
    latin = Database(f"{database.url.rpartition('/')[0]}/{name}")
    latin.sql("create table t (k text, v int); insert into t values (chr(233), 1)")
    lookup = step("l", "database_lookup", input="r", table="t", keys="k")
    found = pipelines.run(rows("r", "k string", "é", "é€"), lookup, printed("l"), db=latin.url)
    assert found.lines[1:] == ["é,1", "é€,"]


@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "keys": "id"}], ids=["append", "upsert"])
def test_rules_and_row_security_hold(pipelines, database, mode):
    database.sql("""create table copy (id int); create table audit (id int);
        create rule noted as on insert to copy do also insert into audit values (new.id);
        create table guarded (id int); alter table guarded enable row level security;
        create policy small on guarded using (id < 5)""")
    source = rows("r", "id int64", "1", "7")
    pipelines.run(source, copy("r", **mode))
    assert database.sql("table audit order by id") == ["1", "7"]
    url = as_new_role(database, "grant all on guarded to {0}")
    done = pipelines.run(source, copy("r", table="guarded", **mode), printed("w.rejected"), db=url)
    assert done.lines[1].startswith("7,") and database.sql("table guarded") == ["1"]


def test_an_upsert_into_an_identity_and_a_domain(pipelines, database):
    database.sql("""create domain name_ as text not null; create domain ip as inet not null;
        create table copy (id int generated always as identity, k int, n name_, ip ip)""")
    upsert = copy("r", mode="upsert", keys="k", flag="flag")

    def run(*lines, status=0):
        source = rows("r", "id int64; k int64; n string; ip string; flag string", *lines)
        return pipelines.run(source, upsert, status=status)

    run("5,1,a,::1,new", "6,2,b,::1,new")
    run("5,1,c,::1,changed", ",2,,,deleted")
    assert "'id' is GENERATED ALWAYS" in run("9,1,d,::1,changed", status=1).errors
    assert database.sql("table copy") == ["5,1,c,::1"]


@pytest.mark.parametrize(
    "mode", [{}, {"mode": "upsert", "keys": "é" * 40}], ids=["append", "upsert"]
)
def test_names_past_63_bytes(pipelines, database, mode):
    source = rows("r", f"{'é' * 40} int64; {'v' * 70} int64", "1,2")
    for _ in range(2):
        pipelines.run(source, copy("r", table="t" * 70, **mode))
    assert database.sql(f"table {'t' * 70}") == ["1,2"] * (1 if mode else 2)
