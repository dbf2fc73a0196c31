"""Hop's transforms that change tables, its mappings, and Kettle's files."""

import pytest
from hop_files import grid, hpl, step, xml


def key(column, condition="=", field=None, **tags):
    return {"field": column, "condition": condition, "name": field or column, **tags}


def change(kind, keys, values=(), name="it", **tags):
    listed = [{"name": v.rstrip("!"), "update": not v.endswith("!")} for v in values]
    return step(
        name, kind, connection="db", lookup={"table": "t", "key": keys, "value": listed}, **tags
    )


@pytest.fixture
def db(database):
    database.sql("create table t (k integer, a varchar(9), b varchar(9))")
    database.sql("insert into t values (1, 'old', 'old'), (null, 'old', 'old')")
    return ["--connection", f"db={database.url}"]


def table(hop, db):
    query = "select k, a, b from t order by coalesce(k, 0), a"
    hop.write([step("t", "TableInput", connection="db", sql=query)])
    return " ".join(hop.rows("t", *db)[1:])


ROWS = grid(
    "in", "k:Integer a b", *[[k, v, v] for k, v in [(1, "p"), (2, "q"), (2, "r"), (None, "s")]]
)


@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ([key("k")], ",old,old ,s,s 1,p,old 2,r,q"),
        ([key("k", "= ~NULL")], ",s,old 1,p,old 2,r,q"),
        ([key("k", "= ~NULL"), key("b", "IS NOT NULL")], ",s,old 1,p,old 2,r,q"),
    ],
)
def test_insert_update_ends_as_if_row_by_row(hop, db, keys, want):
    hop.write([ROWS, change("InsertUpdate", keys, ["k!", "a", "b!"])], "in>it")
    assert len(hop.rows("it", *db)) == 5
    assert table(hop, db) == want


def test_an_update_minds_missing_keys(hop, db):
    hop.write([ROWS, change("Update", [key("k")], ["a"])], "in>it")
    assert "no row with these keys" in hop.error(*db, status=1)
    assert table(hop, db) == ",old,old 1,old,old"
    tags = {"error_ignored": True, "ignore_flag_field": "found"}
    hop.write([ROWS, change("Update", [key("k")], ["a"], **tags)], "in>it")
    assert hop.rows("it", *db)[1:] == ["1,p,p,true", "2,q,q,false", "2,r,r,false", ",s,s,false"]
    assert table(hop, db) == ",old,old 1,p,old"


def test_a_delete_comes_before_the_write_after_it(hop, db):
    write = step("out", "TableOutput", connection="db", table="t")
    hop.write([ROWS, change("Delete", [key("k", "BETWEEN", name2="k")]), write], "in>it>out")
    hop.call("run", "p.hpl", *db)
    assert table(hop, db) == ",old,old ,s,s 1,p,p 2,q,q 2,r,r"


def lookup(keys, **tags):
    value = {"name": "b", "rename": "found", "default": "none"}
    return step(
        "it",
        "DBLookup",
        connection="db",
        lookup={"table": "t", "key": keys, "value": value, **tags},
    )


def test_a_lookup_that_is_held_back_sees_the_writes(hop, db):
    steps = [
        ROWS,
        step("out", "TableOutput", connection="db", table="t"),
        grid("keys", "a", ["r"]),
        step("wait", "BlockUntilTransformsFinish", transforms={"transform": {"name": "out"}}),
        lookup([key("a")]),
    ]
    hop.write(steps, "in>out keys>wait>it")
    assert hop.rows("it", *db)[1:] == ["r,r"]


def test_a_lookup_sees_what_is_committed_row_by_row(hop, db):
    write = change("InsertUpdate", [key("k")], ["k", "a", "b"], name="out", commit=1)
    hop.write([grid("in", "k:Integer a b", [5, "p", "q"]), write, lookup([key("k")])], "in>out>it")
    assert hop.rows("it", *db)[1:] == ["5,p,q,q"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_new_rows_are_numbered_in_the_order_of_their_first_keys(hop, database):
    database.sql("create table t (k serial, a text, b text)")
    source = grid("in", "a b", *zip("zbzaqb", "123456", strict=True))
    hop.write([source, change("InsertUpdate", [key("a")], ["a", "b"])], "in>it")
    db = ["--connection", f"db={database.url}"]
    hop.call("run", "p.hpl", *db)
    assert table(hop, db) == "1,z,3 2,b,6 3,a,4 4,q,5"


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_a_lookup_compares_text_as_mysql_does(hop, db):
    source = grid("in", "a", ["OLD"], ["new"])
    hop.write([source, lookup([key("a")], orderby="k desc")], "in>it")
    assert hop.rows("it", *db)[1:] == ["OLD,old", "new,none"]
    hop.write([source, lookup([key("a")], fail_on_multiple=True)], "in>it")
    assert "several rows match" in hop.error(*db, status=1)


@pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)
def test_a_combination_compares_text_as_mysql_does(hop, database):
    database.sql("create table t (k integer, a varchar(9), b varchar(9) collate utf8mb4_bin)")
    database.sql("insert into t values (1, 'old', 'x')")
    source = grid("in", "a b", ["OLD", "x"], ["New", "x"], ["NEW", "x"], ["old", "X"])
    declared = {"key": [{"name": "a"}, {"name": "b"}], "return": {"name": "k"}}
    hop.write(
        [source, step("it", "CombinationLookup", connection="db", table="t", fields=declared)],
        "in>it",
    )
    db = ["--connection", f"db={database.url}"]
    assert hop.rows("it", *db)[1:] == ["OLD,x,1", "New,x,2", "NEW,x,2", "old,X,3"]
    assert table(hop, db) == "1,old,x 2,New,x 3,old,X"


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_a_dimension_compares_text_as_mysql_does(hop, database):
    database.sql("create table t (k integer, a varchar(9), v integer, f datetime, u datetime)")
    database.sql("insert into t values (7, 'old', 1, '1900-01-01', '2199-01-01')")
    dates, returned = {"from": "f", "to": "u"}, {"name": "k", "version": "v"}
    declared = {"key": {"name": "a"}, "date": dates, "return": returned}
    find = step("it", "DimensionLookup", connection="db", table="t", fields=declared)
    hop.write([grid("in", "a", ["OLD"], ["new"]), find], "in>it")
    assert hop.rows("it", "--connection", f"db={database.url}") == ["a,k", "OLD,7", "new,0"]


@pytest.mark.parametrize(
    "write",
    [
        step("it", "TableOutput", connection="db", table="t"),
        change("InsertUpdate", [key("k")], ["k", "a", "b"]),
    ],
    ids=["output", "upsert"],
)
@pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)
def test_sql_that_locks_a_table_runs_before_its_writer(hop, db, write):
    source = grid("in", "k:Integer a b", [5, "p", "q"])
    hop.write([source, write, step("sql", "ExecSql", connection="db", sql="truncate t")], "in>it")
    hop.call("run", "p.hpl", *db)
    assert table(hop, db) == "5,p,q"


@pytest.mark.parametrize("kind", ["TableOutput", "InsertUpdate", "DimensionLookup"])
@pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)
def test_values_are_cut_to_fit_as_the_database_would(hop, database, kind):
    database.sql("create table t (k int, n int, day date, id int, v int, f date, u date)")
    source = grid("in", "k:Integer n:Number day:Date", [1, 2.6, "2026/01/31 10:00:00.000"])
    declared = {
        "key": {"name": "k"},
        "date": {"from": "f", "to": "u"},
        "field": [{"name": "n"}, {"name": "day"}],
        "return": {"name": "id", "version": "v"},
    }
    tags = {"update": True, "fields": declared} if kind == "DimensionLookup" else {}
    write = change(kind, [key("k")], ["k", "n", "day"]) | {"table": "t", **tags}
    hop.write([source, write], "in>it")
    for _ in range(1 if kind == "TableOutput" else 2):
        hop.call("run", "p.hpl", "--connection", f"db={database.url}")
    assert database.sql("select n, day from t where k = 1") == ["3,2026-01-31"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_numeric_keeps_its_digits_and_a_reserved_name_its_case(hop, database):
    database.sql('create table t ("Year" integer, n numeric); insert into t values (1, 0)')
    query = "select 1 as year, 1234567890123456.78 as n"
    read = step("in", "TableInput", connection="db", sql=query)
    copy = step("copy", "TableOutput", connection="db", table="t")
    hop.write([read, change("Update", [key("Year")], ["n"]), copy], "in>it>copy")
    hop.call("run", "p.hpl", "--connection", f"db={database.url}")
    assert database.sql("select n from t") == ["1234567890123456.78"] * 2


@pytest.mark.parametrize("only_when_have_rows", [False, True])
@pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)
def test_truncating_starts_mysqls_numbers_afresh(hop, database, only_when_have_rows):
    database.sql("create table t (k integer auto_increment primary key, a char(1))")
    tags = {"truncate": True, "only_when_have_rows": only_when_have_rows}
    write = step("it", "TableOutput", connection="db", table="t", **tags)
    hop.write([grid("in", "a:Boolean", ["Y"], ["N"]), write], "in>it")
    for _ in range(2):
        hop.call("run", "p.hpl", "--connection", f"db={database.url}")
    assert database.sql("select k, a from t order by k") == ["1,1", "2,0"]


@pytest.mark.parametrize("database", ["postgres", "mysql", "mariadb"], indirect=True)
def test_truncating_never_cascades(hop, database):
    database.sql("create table t (k integer primary key)")
    database.sql("create table u (k integer, foreign key (k) references t (k) on delete cascade)")
    write = step("it", "TableOutput", connection="db", table="t", truncate=True)
    hop.write([grid("in", "k:Integer", [1]), write], "in>it")
    assert "would also change 'u'" in hop.error("--connection", f"db={database.url}")


def test_a_name_that_a_query_repeats_gets_a_suffix(hop, db):
    hop.write([step("it", "TableInput", connection="db", sql="select a, b as a, k as a from t")])
    assert hop.rows("it", *db)[0] == "a,a_1,a_2"


def test_a_mapping_passes_undeclared_fields_through(hop):
    variable = {"field": {"name": "p", "variable": "${P}${Q}"}}
    inner = [
        step("in", "MappingInput", fields={"field": {"name": "x"}}),
        step("it", "GetVariable", fields=variable),
        step("out", "MappingOutput"),
    ]
    info = {"parameters": {"parameter": [{"name": n, "default_value": "d"} for n in "PQ"]}}
    (hop.folder / "m.hpl").write_text(hpl(inner, "in>it>out", info=info))
    mappings = {
        "input": {
            "mapping": {"connector": {"parent": "a", "child": "x"}, "rename_on_output": True}
        },
        "output": {"mapping": {"connector": {"parent": "p", "child": "q"}}},
        "parameters": {"variablemapping": {"variable": "P", "input": "${V}"}},
    }
    calls = [step(n, "SimpleMapping", filename="m.hpl", mappings=mappings) for n in ("one", "it")]
    hop.write([grid("in", "a other", [1, 2]), *calls], "in>one>it")
    assert hop.rows("it", "-p", "V=v") == ["a,other,q,q_1", "1,2,vd,vd"]
    (hop.folder / "m.hpl").write_text(
        hpl([inner[0], calls[1], inner[2]], "in>it>out").replace(">a<", ">x<")
    )
    assert "let none call itself" in hop.error()


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_kettle_file_brings_its_connections(hop, db):
    place = "${Internal.Transformation.Filename.Directory}/db.sqlite"
    steps = [
        step("in", "TABLEINPUT", connection="own", sql="select k from t order by k desc"),
        step(
            "switch", "SwitchCase", fieldname="k", cases={"case": {"value": 1, "target_step": "it"}}
        ),
        step("it", "BlockingStep", pass_all_rows=True),
    ]
    hops = [{"from": a, "to": b, "enabled": True} for a, b in [("in", "switch"), ("switch", "it")]]
    connection = {
        "name": "own",
        "type": "SQLITE",
        "access": "Native",
        "database": place,
        "port": -1,
    }
    kettle = {"connection": connection, "order": {"hop": hops}, "step": steps}
    (hop.folder / "p.ktr").write_text(xml("transformation", kettle))
    assert hop.rows("it", file="p.ktr") == ["k", "1"]
