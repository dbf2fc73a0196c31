"""Hop's joins and lookups, option by option."""

import csv
import itertools
import json
import random

import pytest
from hop_files import grid, step

SPREAD = ["--workers", "2", "--strategy", "partitioned", "--batch-rows", "3"]
SQLITE_AND_POSTGRES = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)
OUT = step("out", "Dummy")
BAD = step("bad", "Dummy")


def sort(name, *fields, ascending=True, case_sensitive=True):
    by = [{"name": f, "ascending": ascending, "case_sensitive": case_sensitive} for f in fields]
    return step(name, "SortRows", fields={"field": by})


def merge_join(kind, left="a", right="b", keys=("k", "k")):
    sides = {"transform1": left, "transform2": right}
    return step(
        "j", "MergeJoin", join_type=kind, keys_1={"key": keys[0]}, keys_2={"key": keys[1]}, **sides
    )


def errors_to_bad(**tags):
    error = {"source_transform": "j", "target_transform": "bad", "is_enabled": True, **tags}
    return {"transform_error_handling": {"error": error}}


def use(database):
    return ["--connection", f"db={database.url}"]


@pytest.mark.parametrize("kind", ["INNER", "LEFT OUTER", "RIGHT OUTER", "full outer"])
def test_merge_join_gives_the_rows_of_a_real_merge_in_its_order(hop, kind):
    dice = random.Random(kind)
    a = [(dice.choice(["", *"abcde"]), dice.choice("xy"), f"a{i}") for i in range(30)]
    b = [(dice.choice(["", *"cdefg"]), f"b{i}") for i in range(20)]
    steps = [grid("a", "k s v", *a), grid("b", "K w", *b), sort("sa", "k", "s"), sort("sb", "k")]
    hop.write([*steps, merge_join(kind, "sa", "sb"), OUT], "a>sa>j b>sb>j>out")
    want = ["k,s,v,K_1,w"]
    for key in sorted({row[0] for row in a + b}):
        left = sorted((row for row in a if row[0] == key), key=lambda row: row[1])
        right = [row for row in b if row[0] == key]
        if not left and kind in ("RIGHT OUTER", "full outer"):
            left = [("", "", "")]
        elif not right and kind in ("LEFT OUTER", "full outer"):
            right = [("", "")]
        want += [",".join(one + other) for one in left for other in right]
    assert hop.rows("out") == want
    assert hop.rows("out", *SPREAD) == want
    converted = hop.call("convert", "p.hpl", "--capture", "out=-").stdout
    assert converted.count(" sort:") == 1
    (hop.folder / "p.yaml").write_text(converted)
    assert hop.call("run", "p.yaml").stdout.splitlines() == want


def test_a_sort_stays_only_where_a_result_shows_it(hop):
    inputs = [grid("a", "k", ["b"], ["a"]), grid("b", "k", ["a"]), sort("sa", "k"), sort("sb", "k")]
    hop.write([*inputs, step("d", "Dummy"), merge_join("INNER", "d", "sb")], "a>sa>d>j b>sb>j")
    assert " sort:" not in hop.call("convert", "p.hpl").stdout
    assert hop.rows("d") == ["k", "a", "b"]


def test_merge_join_follows_the_flags_of_the_sort_before_it(hop):
    flags = {"ascending": False, "case_sensitive": False}
    inputs = [grid("a", "k", ["a"], [""], ["B"]), grid("b", "k", ["b"], ["A"], ["c"])]
    sorts = [sort("sa", "k", **flags), sort("sb", "k", **flags)]
    hop.write([*inputs, *sorts, merge_join("FULL OUTER", "sa", "sb")], "a>sa>j b>sb>j")
    assert hop.rows("j") == ["k,k_1", ",c", "B,b", "a,A", ","]


def test_the_right_key_takes_the_left_one_s_type(hop):
    inputs = [grid("a", "k:Integer", [7], [8]), grid("b", "id", ["007"], ["9"])]
    hop.write([*inputs, merge_join("INNER", keys=("k", "id"))], "a>j b>j")
    assert hop.rows("j") == ["k,id", "7,007"]
    hop.write([*inputs, merge_join("INNER", keys=("k", "ib"))], "a>j b>j")
    assert "did you mean 'id'" in hop.error()


def test_multiway_merge_join_turns_its_first_input_fastest(hop):
    a = grid("a", "id:Integer v", [1, "a1"], [1, "a2"], [2, "a3"])
    b = grid("b", "id:Integer v", [1, "b1"], [1, "b2"], [3, "b3"])
    c = grid("c", "n:Integer", [1], [3])
    listed = {"transforms": {"transform": ["a", "b", "c"]}, "keys": {"key": ["id", "id", "n"]}}
    join = step("j", "MultiwayMergeJoin", join_type="FULL OUTER", **listed)
    hop.write([a, b, c, join], "c>j b>j a>j")
    pairs = [f"1,a{i},1,b{j},1" for j in (1, 2) for i in (1, 2)]
    assert hop.rows("j", *SPREAD) == ["id,v,id_1,v_1,n", *pairs, "2,a3,,,", ",,3,b3,3"]
    hop.write([a, b, c, {**join, "join_type": "INNER"}], "c>j b!j a>j")
    assert hop.rows("j") == ["id,v,n", "1,a1,1", "1,a2,1"]


def test_join_rows_loops_over_its_main_input_first(hop):
    inputs = [grid(name, "v", [f"{name}1"], [f"{name}2"]) for name in "abc"]
    hop.write([*inputs, step("j", "JoinRows", main="c")], "a>j b>j c>j")
    rows = [",".join(row) for row in itertools.product(*([f"{n}1", f"{n}2"] for n in "cab"))]
    assert hop.rows("j", *SPREAD) == ["v,v_1,v_2", *rows]
    same = {"condition": {"leftvalue": "v", "function": "=", "rightvalue": "v_1"}}
    inputs = [grid("a", "v n", ["", "1"], ["x", "2"]), grid("b", "V", ["y"], [""])]
    hop.write([*inputs, step("j", "JoinRows", compare=same)], "a>j b>j")
    assert hop.rows("j") == ["v,n,V_1", ",1,"]


def merge_rows(**tags):
    sides = {"reference": "a", "compare": "b", "keys": {"key": "k"}, "flag_field": "flag"}
    return step("j", "MergeRows", **sides, **tags)


def test_merge_rows_pairs_repeats_and_passes_fields_through(hop):
    a = grid("a", "k v note", ["1", "x", "a1"], ["1", "y", "a2"], ["1", "z", "a3"], ["3", "", "a4"])
    b = grid(
        "b", "k v note", ["", "w", "b0"], ["1", "x", "b1"], ["1", 'q"/\t', "b2"], ["3", "", ""]
    )
    passed = [
        {"sourceField": "note", "renameTo": "was", "referenceField": True},
        {"sourceField": "note"},
    ]
    tags = {"diff-field": "diff", "passthrough-fields": {"passthrough-field": passed}}
    hop.write([a, b, merge_rows(values={"value": "v"}, **tags)], "a>j b>j")
    header, *rows = csv.reader(hop.rows("j", *SPREAD))
    assert header == ["k", "v", "note", "diff", "flag", "was", "note_1"]
    changes = [json.loads(row.pop(3))["changes"] for row in rows]
    assert changes == [[], [], [{"v": {"from": "y", "to": 'q"/\t'}}], [], []]
    assert rows == [
        ["", "w", "b0", "new", "", "b0"],
        ["1", "x", "b1", "identical", "a1", "b1"],
        ["1", 'q"/\t', "b2", "changed", "a2", "b2"],
        ["1", "z", "a3", "deleted", "a3", ""],
        ["3", "", "", "identical", "a4", ""],
    ]


def test_merge_rows_aligns_layouts_only_if_asked(hop):
    inputs = [grid("a", "k:Integer x", [1, "p"], [2, "q"]), grid("b", "y K", ["r", "01"])]
    hop.write([*inputs, merge_rows(align_input_layouts=True)], "a>j b>j")
    assert hop.rows("j") == ["k,x,y,flag", "1,,r,identical", "2,q,,deleted"]
    hop.write([*inputs, merge_rows()], "a>j b>j")
    assert "align_input_layouts" in hop.error()


def test_merge_rows_after_an_unsupported_input_reports_only_that(hop):
    passed = {"passthrough-field": {"sourceField": "x", "referenceField": True}}
    diff = merge_rows(align_input_layouts=True, **{"passthrough-fields": passed})
    hop.write([step("a", "NoSuchInput"), grid("b", "k"), diff], "a>j b>j")
    assert "NoSuchInput 'a'" in hop.error() and "'j'" not in hop.error()


def xml_join(targets, **tags):
    a = grid("a", "doc", *targets)
    b = grid("b", "id part", ["it's", "<p>é€</p>"], ["2", "<q><empty/></q>"])
    sides = {"targetXmlTransform": "a", "sourceXmlTransform": "b"}
    fields = {"targetXmlField": "doc", "sourceXmlField": "part", "valueXmlField": "all"}
    return [a, b, step("j", "XMLJoin", joinCompareField="id", **sides, **fields, **tags)]


def test_xml_join(hop):
    def result():
        return [row[1] for row in csv.reader(hop.rows("j")[1:])]

    first = ['<r><o id="n2"/><o id="nit\'s"/></r>']
    tags = {"targetXPath": "//o[@id='n?']", "complexJoin": True, "omitXmlHeader": True}
    hop.write(xml_join([first, ["<other/>"]], **tags), "a>j b>j")
    assert result() == ['<r><o id="n2"><q><empty/></q></o><o id="nit\'s"><p>é€</p></o></r>']
    tags = {"targetXPath": "/r", "encoding": "ISO-8859-1", "omitNullValues": True}
    hop.write(xml_join([["<r/>"]], **tags), "a>j b>j")
    assert result() == ['<?xml version="1.0" encoding="ISO-8859-1"?><r><p>é&#8364;</p></r>']
    hop.write(xml_join([], **tags), "a>j b>j")
    assert result() == []
    hop.write(xml_join([["<s/>"]], **tags), "a>j b>j")
    assert "finds no node" in hop.error(status=1)


def test_stream_lookup_converts_keys_and_has_defaults(hop):
    a = grid("a", "k:Number", [1.6], [""], [5])
    b = grid("b", "id:Integer k n:Integer ok:Boolean", [2, "x", 1, "Y"], [2, "y", "", "Y"], [])
    values = [
        {"name": "k", "rename": "k", "default": "${fallback}", "type": "String"},
        {"name": "n", "rename": "n", "default": "many", "type": "Integer"},
        {"name": "n", "rename": "m", "default": "-1", "type": "Integer"},
        {"name": "ok", "rename": "ok", "type": "Boolean"},
    ]
    lookup = {"key": {"name": "k", "field": "id"}, "value": values}
    hop.write([a, b, step("j", "StreamLookup", lookup=lookup, **{"from": "b"})], "b>j a>j")
    want = ["k,k_1,n,m,ok", "1.6,y,,,true", ",,,,", "5,none,,-1,false"]
    assert hop.rows("j", "-p", "fallback=none", *SPREAD) == want


@pytest.mark.parametrize(
    ("storage", "found"),
    [
        ({}, "null"),
        ({"preserve_memory": True}, ""),
        ({"preserve_memory": True, "sorted_list": True}, "null"),
    ],
)
def test_a_stream_lookups_storage_decides_whether_empty_text_finds_null(hop, storage, found):
    empty = step("a", "Constant", fields={"field": {"name": "k", "set_empty_string": True}})
    lookup = {"key": {"name": "k", "field": "k"}, "value": {"name": "v"}}
    join = step("j", "StreamLookup", lookup=lookup, **{"from": "b"}, **storage)
    hop.write([grid("n", "n", [1]), empty, grid("b", "k v", [None, "null"]), join], "b>j n>a>j")
    assert hop.rows("j")[1] == f'1,"",{found}'


def test_a_default_keeps_its_places(hop):
    inputs = [grid("a", "k", ["x"], ["y"]), grid("b", "k n:BigNumber", ["x", 2])]
    value = {"name": "n", "default": "1.25", "type": "BigNumber"}
    lookup = {"key": {"name": "k", "field": "k"}, "value": value}
    hop.write([*inputs, step("j", "StreamLookup", lookup=lookup, **{"from": "b"})], "b>j a>j")
    assert hop.rows("j") == ["k,n", "x,2.00", "y,1.25"]


RATES = """create table rates (code varchar(9), since integer, rate varchar(9));
insert into rates values ('a', 1, ' 10'), ('a', 5, '50'), ('b', 1, '7'), (null, 1, '0'),
  ('a', null, '99')"""
ASKED = grid("a", "code day:Number", ["a", 4.6], ["b", 0], ["", 2], ["c", 2])
BY_CODE = {"field": "code", "condition": "=", "name": "code"}


def db_lookup(keys, values, cache=(), **tags):
    lookup = {"table": "rates", "key": keys, "value": values, **tags}
    return step("j", "DBLookup", connection="db", lookup=lookup, **dict(cache))


@SQLITE_AND_POSTGRES
def test_database_lookup_with_conditions_an_order_and_defaults(hop, database):
    database.sql(RATES)
    keys = [BY_CODE, {"field": "since", "condition": "<=", "name": "day"}]
    values = [
        {"name": "rate", "type": "Integer", "default": "-1"},
        {"name": "since", "rename": "day", "type": "String", "default": "never"},
    ]
    hop.write([ASKED, db_lookup(keys, values, orderby="since DESC")], "a>j")
    misses = ["b,0,-1,never", ",2,-1,never", "c,2,-1,never"]
    assert hop.rows("j", *use(database)) == ["code,day,rate,day_1", "a,4.6,50,5", *misses]

    load_all = {"cache": True, "cache_load_all": True}
    trimmed = {"name": "rate", "trim_type": "both"}
    tags = {"orderby": "since desc", "eat_row_on_failure": True}
    hop.write([ASKED, db_lookup(BY_CODE, trimmed, load_all, **tags)], "a>j")
    last = "10" if database.kind == "postgresql" else "99"
    assert hop.rows("j", *use(database))[1:] == [f"a,4.6,{last}", "b,0,7", ",2,0"]


@SQLITE_AND_POSTGRES
def test_database_lookup_sends_misses_and_repeats_to_its_error_hop(hop, database):
    database.sql(RATES)
    steps = [ASKED, db_lookup(BY_CODE, {"name": "rate"}, fail_on_multiple=True), OUT, BAD]
    hop.write(steps, "a>j>out j>bad", **errors_to_bad(codes_valuename="code", nr_valuename="n"))
    assert hop.rows("out", *use(database)) == ["code,day,rate", "b,0,7"]
    rejected = ["a,4.6,1,DBLOOKUPD001", ",2,1,DBL001", "c,2,1,DBL001"]
    assert hop.rows("bad", *use(database)) == ["code,day,n,code_1", *rejected]
    for limit, status in [
        ({"max_errors": 3}, 0),
        ({"max_errors": 2}, 1),
        ({"max_pct_errors": 75}, 0),
        ({"max_pct_errors": 74}, 1),
        ({"max_pct_errors": 74, "min_pct_rows": 5}, 0),
    ]:
        hop.write(steps, "a>j>out j>bad", **errors_to_bad(**limit))
        assert ("rows failed" in hop.error(*use(database), status=status)) == bool(status)
    hop.write(steps, "a>j>out j!bad", **errors_to_bad())
    assert "several rows" in hop.error(*use(database), status=1)


@POSTGRES
def test_database_lookup_converts_keys_to_the_table_s_types(hop, database):
    database.sql(
        "create table rates (n numeric(5,2), d date, z timestamptz, t text, b char(1), v int);"
        "insert into rates values (0.1, '2026-01-31', '2026-01-31 00:00Z', '7', 'Y', 1)"
    )
    day = "2026/01/31 00:00:00.000"
    row = grid("a", "n:Number d:Date z:Date t:Integer b:Boolean", [0.1, day, day, 7, "Y"])
    keys = [{"field": name, "condition": "=", "name": name} for name in "ndztb"]
    hop.write([row, db_lookup(keys, [{"name": name} for name in "vnd"])], "a>j")
    assert hop.rows("j", *use(database))[1].endswith(",true,1,0.1,2026-01-31 00:00:00")


@POSTGRES
def test_database_lookup_defaults_keep_their_places_or_are_blank(hop, database):
    database.sql("create table rates (code text, big numeric(20), n int)")
    values = [{"name": "big", "default": "1.25"}, {"name": "n", "default": " "}]
    hop.write([grid("a", "code", ["x"]), db_lookup(BY_CODE, values)], "a>j")
    assert hop.rows("j", *use(database)) == ["code,big,n", "x,1.25,"]


def db_join(sql, **tags):
    return step(
        "j", "DBJoin", connection="db", sql=sql, parameter={"field": {"name": "code"}}, **tags
    )


@SQLITE_AND_POSTGRES
def test_database_join(hop, database):
    database.sql(RATES)
    sql = 'select rate as "CODE" from rates where code = ? and since > 0 order by since desc'
    hop.write([ASKED, db_join(sql)], "a>j")
    assert hop.rows("j", *use(database)) == ["code,day,CODE_1", "a,4.6,50", "a,4.6, 10", "b,0,7"]
    hop.write([ASKED, db_join(sql, rowlimit=1, outer_join=True, cache=True, cache_size=1)], "a>j")
    assert hop.rows("j", *use(database))[1:] == ["a,4.6,50", "b,0,7", ",2,", "c,2,"]
    (hop.folder / "q.sql").write_text("select rate from rates where code = ? and since = 5")
    hop.write([ASKED, db_join(sql, sql_from_file="q.sql")], "a>j")
    assert hop.rows("j", *use(database))[1:] == ["a,4.6,50"]


@POSTGRES
def test_database_join_sends_a_failing_row_to_its_error_hop(hop, database):
    rows = grid("a", "code:Integer", [5], [0], [2], [0], [1])
    steps = [rows, db_join("select 10 / ?::int as share"), OUT, BAD]
    hop.write(steps, "a>j>out j>bad", **errors_to_bad())
    assert hop.rows("out", *use(database)) == ["code,share", "5,2", "2,5", "1,10"]
    header, *rejected = csv.reader(hop.rows("bad", *use(database)))
    assert header == ["code", "error_row", "error_description", "error_code"]
    assert [(r[0], "by zero" in r[2], r[3]) for r in rejected] == [("0", True, "DBJOIN001")] * 2


DIMENSION = """create table dim (tk integer, v integer, since timestamp, till timestamp,
  code text, city text, mail text, latest boolean)"""


def dimension(fields, method="tablemax", **tags):
    spec = {
        "key": {"name": "id", "lookup": "code"},
        "date": {"name": "day", "from": "since", "to": "till"},
        "field": fields,
        "return": {"name": "tk", "rename": "key", "creation_method": method, "version": "v"},
    }
    return step("j", "DimensionLookup", connection="db", table="dim", fields=spec, **tags)


def visits(*rows):
    dated = [[key, day and f"2026/01/{day:02} 00:00:00.000", *rest] for key, day, *rest in rows]
    return grid("a", "id day:Date city mail", *dated)


def last_cells(rows, count=1):
    return [",".join(row.split(",")[-count:]) for row in rows]


@POSTGRES
def test_dimension_is_updated_and_then_looked_up(hop, database):
    database.sql(DIMENSION)
    fields = [
        {"name": "city", "lookup": "city", "update": "Insert"},
        {"name": "mail", "lookup": "mail", "update": "Punch through"},
        {"lookup": "latest", "update": "LastVersion"},
    ]
    rows = visits(["a", 1, "Oslo", "m"], ["a", "", "Rome", "m"], ["a", 9, "Bern", "n"])
    steps = [rows, dimension(fields, update=True, min_year=2000, max_year=2099), BAD]
    hop.write(steps, "a>j>bad", **errors_to_bad())
    assert last_cells(hop.rows("j", *use(database))) == ["key", "1", "2"]
    assert database.sql(
        "select tk, v, since::date, till::date, city, mail, latest from dim order by 1"
    ) == [
        "0,1,,,,,",
        "1,1,2000-01-01,2026-01-09,Oslo,n,f",
        "2,2,2026-01-09,2099-12-31,Bern,n,t",
    ]
    fields = [{"name": "city", "lookup": "city"}, {"name": "n", "lookup": "v"}]
    for preload in (False, True):
        rows = visits(["a", 8], ["a", 9], ["b", 9])
        hop.write([rows, dimension(fields, preload_cache=preload)], "a>j")
        found = last_cells(hop.rows("j", *use(database)), 3)
        assert found == ["key,city_1,n", "1,Oslo,1", "2,Bern,2", "0,,"]


@POSTGRES
@pytest.mark.parametrize(
    ("alternative", "starts"),
    [("sysdate", "2026-01-05"), ("null", ""), ("column_value", "2026-01-05")],
)
def test_dimension_keys_from_a_sequence_and_other_starts(hop, database, alternative, starts):
    database.sql(f"{DIMENSION}; create sequence keys start 40")
    tags = {
        "sequence": "keys",
        "unknown_row_check_disabled": True,
        "use_start_date_alternative": True,
        "start_date_alternative": alternative,
        "start_date_field_name": "day",
    }
    hop.write([visits(["a", 5], ["a", 6]), dimension([], "sequence", update=True, **tags)], "a>j")
    assert last_cells(hop.rows("j", *use(database))) == ["key", "40", "40"]
    assert database.sql("select tk, since::date from dim") == [f"40,{starts}"]


@SQLITE_AND_POSTGRES
def test_combination_lookup_stores_hop_s_hash(hop, database):
    database.sql("create table junk (n integer, word text, size integer, hashcode bigint)")
    fields = {
        "key": [{"name": "w", "lookup": "word"}, {"name": "n", "lookup": "size"}],
        "return": {"name": "n"},
    }
    rows = grid("a", "w n:Integer other", ["ab", 3, "x"], ["", 3, "y"], ["ab", 3, "z"])
    tags = {"replace": True, "crc": True, "crcfield": "hashcode", "fields": fields}
    hop.write([rows, step("j", "CombinationLookup", connection="db", table="junk", **tags)], "a>j")
    assert hop.rows("j", *use(database)) == ["other,n", "x,1", "y,2", "z,1"]
    hashes = [(31 + 31 * ord("a") + ord("b")) * 31 + 3, 31 * 31 + 3]
    assert database.sql("select * from junk order by 1") == [
        f"1,ab,3,{hashes[0]}",
        f"2,,3,{hashes[1]}",
    ]
