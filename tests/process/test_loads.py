"""What a nightly load needs: an order within the job, a dimension's whole life, and rejects."""

import pytest
from pipelines import printed, rows, step

DIM = {"table": "dim", "keys": "k"}
MODES = ["", "--workers 2 --strategy partitioned", "--batch-rows 1"]


def people(*lines):
    return rows("people", "k string; city string", *lines)


def load(**options):
    usual = {"update": True, "attributes": "city", "current": "is_current"}
    return step("load", "dimension_lookup", input="people", **DIM | usual | options)


def write(name, source, table="t", **options):
    return step(name, "write_sql", input=source, table=table, **options)


def test_two_updates_need_an_order(pipelines, database):
    facts = {"input": "people", "update": True, "fields": "city", **DIM}
    refused = pipelines.run(
        people("a,Oslo"), load(), step("f", "dimension_lookup", **facts), status=2
    )
    assert "after: load" in refused.errors and database.tables() == []
    ordered = step("f", "dimension_lookup", after="load", **facts)
    assert pipelines.run(ordered, people("a,Oslo"), load(), printed("f")).lines[1:] == [
        "a,Oslo,1,Oslo"
    ]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("after", "words"), [("nobody", "no transform"), ("print", "cycle"), ("p", "cycle")]
)
def test_a_bad_after(pipelines, after, words):
    source = rows("p", "k int64", "1") | {"after": after}
    assert words in pipelines.run(source, printed("p"), status=2).errors


@pytest.mark.parametrize("flags", MODES[:2])
@pytest.mark.parametrize("cache", [{}, {"load_all": True}, {"preload": True, "size": 1}])
@pytest.mark.parametrize("kind", ["dimension_lookup", "database_lookup"])
def test_a_lookup_sees_the_dimension_that_its_job_makes(pipelines, kind, cache, flags):
    """The first night has no table yet."""
    lookup = step("l", kind, input="f", fields="city", cache=cache, **DIM)
    facts = rows("f", "k string", "b", "a", "z")
    for known, want in [(["a,Oslo"], ["", "Oslo", ""]), (["b,Rome"], ["Rome", "Oslo", ""])]:
        found = pipelines.run(facts, lookup, printed("l"), people(*known), load(), flags=flags)
        assert [line.rpartition(",")[2] for line in found.lines[1:]] == want


def test_a_lookup_that_feeds_the_update_sees_the_night_before(pipelines):
    pipelines.run(people("a,Oslo"), load())
    before = step("people", "dimension_lookup", input="new", **DIM)
    new = rows("new", "k string; city string", "a,Oslo", "b,Rome")
    found = pipelines.run(new, before, load(), printed("people"))
    assert found.lines[1:] == ["a,Oslo,1", "b,Rome,0"]


def test_a_read_sees_a_write_only_after_it(pipelines, database):
    database.sql("create table t (k bigint);\ninsert into t values (1)")
    count = "select count(*) as n from t where k > ?"
    readers = [
        step("old", "read_sql", table="t"),
        step("new", "read_sql", after="w", table="t", partition_column="k"),
        step("made", "read_sql", after=["m"], table="made"),
        step("j", "database_join", after="w", input="zero", sql=count, parameters="k"),
        step("n", "select", input="j", columns=[{"name": "n", "as": "k"}]),
    ]
    writers = [write("w", "r"), write("m", "r", "made")]
    sources = [rows("r", "k int64", "7"), rows("zero", "k int64", "0")]
    every = step("print", "write_file", input=["old", "new", "made", "n"], path="-")
    assert pipelines.run(*sources, *readers, *writers, every).lines[1:] == ["1", "1", "7", "7", "2"]


def test_statements_can_come_before_a_write(pipelines, database):
    database.sql("create table t (k int);\ninsert into t values (1)")
    clear = step("clear", "execute_sql", input="r", sql="delete from t")
    pipelines.run(rows("r", "k int64", "7"), write("w", "r", after="clear"), clear)
    assert database.sql("select k from t") == ["7"]


def test_a_replace_never_takes_the_jobs_own_rows_unasked(pipelines, database):
    database.sql("create table t (k int);\ninsert into t values (1), (20)")
    source = rows("r", "k int64", "5")
    low = write("low", "r", mode="replace", replace_where="k < 10")
    pipelines.run(source, write("more", "r"), low)
    assert database.sql("select k from t order by k") == ["5", "5", "20"]
    odd = write("odd", "r", mode="replace", replace_where="k % 2 = 1")
    assert "'after'" in pipelines.run(source, low, odd, status=1).errors
    pipelines.run(source, low, odd | {"after": "low"})
    assert database.sql("select k from t order by k") == ["5", "20"]


CURRENT = "select k from dim where is_current order by k"


@pytest.mark.parametrize("date", [{}, {"date": "day"}], ids=["undated", "dated"])
def test_a_key_leaves_and_returns(pipelines, database, date):
    def night(*keys, **options):
        source = rows(
            "people", "k string; city string; day date", *(f"{k},x,2020-01-01" for k in keys)
        )
        status = options.pop("status", 0)
        return pipelines.run(source, load(on_absent="close", **date, **options), status=status)

    first = night("a", "b", "c")
    assert first.effects("load") == {"inserted": 3}
    assert "load: 3 inserted" in first.errors and "matched" not in first.errors
    assert "close 2 keys" in night("a", max_closed=1, status=1).errors
    assert "input is empty" in night(status=1).errors
    assert database.sql(CURRENT) == ["a", "b", "c"]
    assert night("a", "c", max_closed=1).effects("load") == {"closed": 1}
    assert night("a", "c").effects("load") == {}
    assert database.sql(CURRENT) == ["a", "c"]
    assert night("a", "b", "c").effects("load") == {"versioned": 1}
    assert night("a", "b", "c").effects("load") == {}
    assert database.sql(CURRENT) == ["a", "b", "c"]
    gap = "select count(*) from dim a, dim b where a.k = b.k and a.valid_to < b.valid_from"
    assert database.sql(gap) == ["1"]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_absent_keys_are_found_in_little_memory(pipelines, database):
    path = pipelines.folder / "people.csv"
    source = step("people", "read_file", path="people.csv")
    for keys, want in [(range(300_000), "inserted"), (range(0, 300_000, 3), "closed")]:
        path.write_text("k,city\n" + "".join(f"{k},x\n" for k in keys))
        done = pipelines.run(source, load(on_absent="close"), flags="--memory 24MiB --threads 1")
        assert done.effects("load") == {want: 300_000 if want == "inserted" else 200_000}
    assert database.sql("select count(*), max(k % 3) from dim where is_current") == ["100000,0"]


@pytest.mark.parametrize("starts", ["min_year", "date"])
def test_a_placeholder_is_filled_in_place(pipelines, database, starts):
    common = {"inferred": "is_inferred", "date": "day", "starts": starts}
    early = step(
        "f",
        "dimension_lookup",
        after="load",
        input="facts",
        update=True,
        current="is_current",
        **DIM,
        **common,
    )

    def night(*known):
        source = rows(
            "people", "k string; city string; day date", *(f"{k},2030-01-01" for k in known)
        )
        facts = rows("facts", "k string; day date", "b,2030-03-03", "b,2030-02-02")
        done = pipelines.run(source, load(on_absent="close", **common), facts, early, printed("f"))
        assert done.lines[1:] == ["b,2030-03-03,2", "b,2030-02-02,2"]
        return done

    assert night("a,Oslo").effects("f")["inserted"] == 1
    assert night("a,Oslo").effects("load") == {}
    assert database.sql("select k from dim where is_inferred and is_current") == ["b"]
    assert night("a,Oslo", "b,Rome").effects("load") == {"updated": 1}
    real = "select id, city, version from dim where not is_inferred and valid_from < '2030-01-02'"
    assert database.sql(f"{real} order by id") == ["1,Oslo,1", "2,Rome,1"]


def test_a_diff_and_its_upsert_count_their_rows(pipelines, database):
    database.sql("create table t (k int, v int);\ninsert into t values (1, 1), (2, 2), (3, 3)")
    done = pipelines.run(
        step("old", "read_sql", table="t"),
        rows("new", "k int64; v int64", "1,1", "2,0", "4,4", "5,5"),
        step("d", "diff", old="old", new="new", keys="k"),
        write("w", "d", mode="upsert", keys="k", flag="flag"),
    )
    assert done.effects("d") == {"new": 2, "changed": 1, "identical": 1, "deleted": 1}
    assert done.effects("w") == {"inserted": 2, "updated": 1, "deleted": 1}
    assert "d: 2 new, 1 changed, 1 identical, 1 deleted" in done.errors


TABLES = """create table parent (id int primary key);
insert into parent values (1);
create table t (k int primary key, qty int not null check (qty > 0), p int, u varchar(9) unique,
  foreign key (p) references parent (id));
insert into t values (0, 1, 1, 'taken')"""
BAD = {3: "3,-1,1,c", 4: "4,,1,d", 11: "11,1,9,e", 12: "12,1,1,taken", 30: "30,1.5,1,f"}
every_database = pytest.mark.parametrize(
    "database", ["sqlite", "postgres", "mysql", "mariadb"], indirect=True
)


def some_bad_rows(bad):
    return rows(
        "r",
        "k int64; qty double; p int64; u string",
        *(bad.get(k, f"{k},1,1,u{k}") for k in range(1, 41)),
    )


@every_database
@pytest.mark.parametrize("flags", MODES[1:])
@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "keys": "k"}], ids=["append", "upsert"])
def test_rows_that_a_table_refuses_are_rejected(pipelines, database, mode, flags):
    database.sql(TABLES)
    done = pipelines.run(
        some_bad_rows(BAD), write("w", "r", **mode), printed("w.rejected"), flags=flags
    )
    assert done.lines[0] == "k,qty,p,u,error"
    assert [",".join(line.split(",")[:4]) for line in done.lines[1:]] == list(BAD.values())
    assert "qty" in done.lines[2].split(",", 4)[4]
    assert done.effects("w") == {"inserted": 35, "rejected": 5}
    assert done.counter("w", "rows_out") == 35
    assert database.sql("select k from t order by k") == [str(k) for k in range(41) if k not in BAD]


@every_database
@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "keys": "k"}], ids=["append", "upsert"])
def test_an_error_names_the_refused_row(pipelines, database, mode):
    database.sql(TABLES)
    for k, line in BAD.items():
        errors = pipelines.run(some_bad_rows({k: line}), write("w", "r", **mode), status=1).errors
        assert f"row {k} (k = {k}," in errors
    assert database.sql("select k from t") == ["0"]


@pytest.mark.parametrize("database", ["postgres", "mysql", "mariadb"], indirect=True)
def test_an_error_names_the_column(pipelines, database):
    kind = "inet" if database.kind == "postgresql" else "enum('10.0.0.1')"
    database.sql(f"create table t (short varchar(2), other {kind})")
    for line, column in [("abc,10.0.0.1", "short"), ("ab,nonsense", "other")]:
        source = rows("r", "short string; other string", line)
        assert f"column '{column}'" in pipelines.run(source, write("w", "r"), status=1).errors
