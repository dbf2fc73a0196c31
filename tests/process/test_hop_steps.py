"""Hop's transforms other than the joins and lookups, with its types, masks and conditions."""

import gzip
import hashlib
import sqlite3
import zlib
from contextlib import closing

import pytest
from hop_files import grid, step

DB = ["--connection", "db=sqlite:db.sqlite"]


def fields(*declared):
    return {"field": list(declared)}


def field(name, kind="String", **tags):
    return {"name": name, "type": kind, **tags}


def through(hop, source, kind, *flags, **tags):
    """Gives what one transform makes of a source called "in"; its YAML must give the same."""
    hop.write([source, step("it", kind, **tags)], "in>it")
    rows = hop.rows("it", *flags)
    (hop.folder / "p.yaml").write_text(hop.call("convert", "p.hpl", *flags).stdout)
    assert hop.rows("it", *flags, file="p.yaml") == rows
    return rows


def sql(hop, script):
    with closing(sqlite3.connect(hop.folder / "db.sqlite", isolation_level=None)) as db:
        return [row for statement in script.split(";") for row in db.execute(statement)]


def test_a_grid_reads_each_type_by_its_mask(hop):
    declared = fields(
        field("i", "Integer"),
        field("n", "Number", format="#,##0.0", decimal=",", group="."),
        field("big", "BigNumber"),
        field("d", "Date", format="dd-MM-yyyy"),
        field("t", "Timestamp"),
        field("b", "Boolean"),
        field("e", set_empty_string=True),
    )
    first = ["1.9", "1.234,5", "123456789012345678901234.25", "31-01-2026", "2026-01-31 08:30:00.5"]
    data = {"line": [{"item": [*first, "yes", "x"]}, {"item": [" ", None]}]}
    hop.write([step("in", "DataGrid", fields=declared, data=data)])
    assert hop.rows("in")[1:] == [
        "1,1234.5,123456789012345678901234.25,"
        '2026-01-31 00:00:00,2026-01-31 08:30:00.500000,true,""',
        ',,,,,,""',
    ]
    hop.write([grid("in", "n:Integer", ["1x"])])
    assert "field 'n': '1x' is not a valid Integer" in hop.error()


def test_a_sequence_over_rows_with_no_fields_wraps(hop):
    source = step("in", "RowGenerator", limit=4)
    tags = {"valuename": "n", "start_at": 5, "increment_by": 2, "max_value": 10}
    assert through(hop, source, "Sequence", **tags) == ["n", "5", "7", "9", "5"]


def test_constants_are_renamed_on_a_clash(hop):
    added = fields(field("N", "Date", format="yyyy", nullif="2026"), field("none", "Integer"))
    rows = through(hop, grid("in", "n:Integer", [1]), "Constant", fields=added)
    assert rows == ["n,N_1,none", "1,2026-01-01 00:00:00,"]


def check(left, function, text=None, kind="String", **tags):
    value = {"type": kind, "text": text, "isnull": text is None}
    return {"leftvalue": left, "function": function, "value": value, **tags}


def group(*parts, **tags):
    return {"conditions": {"condition": list(parts)}, **tags}


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        (check("n", "<", 2, "Integer"), "a"),
        (check("n", ">", None), "ab"),
        (check("n", ">=", None), "abc"),
        (check("n", "<>", "1"), "bc"),
        (check("n", "=", 1.5, "Number"), ""),
        (check("n", "=", 1.5, "BigNumber"), "a"),
        (check("n", "IN LIST", "2;3", negated=True), "ac"),
        (check("s", "IN LIST", r"x\;y;z"), "b"),
        (check("s", "LIKE", "?_%"), "a"),
        (check("s", "REGEXP", "x."), ""),
        (check("s", "ENDS WITH", "y"), "ab"),
        (check("s", "IS NULL"), "c"),
        (
            group(
                check("id", "=", "a"),
                check("id", "=", "b", operator="OR"),
                check("n", "=", 1, "Integer", operator="AND NOT"),
                check("id", "TRUE", operator="XOR"),
            ),
            "ac",
        ),
    ],
)
def test_conditions(hop, condition, kept):
    source = grid("in", "id n:Integer s", ["a", 1, "x_y"], ["b", 2, "x;y"], ["c", None, None])
    hop.write([source, step("it", "FilterRows", compare={"condition": condition})], "in>it")
    assert "".join(row[0] for row in hop.rows("it")[1:]) == kept


def test_select_values_picks_removes_and_converts(hop):
    source = grid(
        "in", "z:Number b:Date y:Integer A gone", [2.5, "2026/01/31 00:00:00.000", 42, "Y"]
    )
    meta = [
        {"name": "half", "type": "Integer"},
        {"name": "b", "type": "String", "conversion_mask": "d MMM"},
        {"name": "A", "type": "Boolean", "rename": "ok"},
        {"name": "y", "type": "String", "conversion_mask": "0000"},
    ]
    tags = {"field": {"name": "Z", "rename": "half"}, "select_unspecified": True}
    tags |= {"remove": {"name": "gone"}, "meta": meta}
    assert through(hop, source, "SelectValues", fields=tags) == [
        "half,ok,b,y",
        "3,true,31 Jan,0042",
    ]


def test_select_values_sends_failures_down_its_error_hop(hop):
    convert = step("it", "SelectValues", fields={"meta": {"name": "s", "type": "Integer"}})
    error = {"source_transform": "it", "target_transform": "bad", "is_enabled": True}
    error |= {"fields_valuename": "which", "codes_valuename": "code"}
    steps = [grid("in", "s", ["7"], ["x"], [None]), convert, step("bad", "Dummy")]
    hop.write(steps, "in>it>bad", transform_error_handling={"error": error})
    assert hop.rows("it") == ["s", "7", ""]
    assert hop.rows("bad") == ["s,which,code", "x,s,SELECT001"]


def test_a_variable_sets_the_mask_of_converted_fields_too(hop):
    dated = step("it", "SelectValues", fields={"meta": {"name": "s", "type": "Date"}})
    out = step("out", "TextFileOutput", file={"name": "out"}, format="UNIX")
    hop.write([grid("in", "s", ["1.2.2026"]), dated, out], "in>it>out")
    hop.call("run", "p.hpl", "-p", "HOP_DEFAULT_DATE_FORMAT=dd.MM.yyyy")
    assert (hop.folder / "out").read_text() == "01.02.2026\n"


def test_sorts_default_to_descending_in_any_case(hop):
    source = grid("in", "s", ["b"], [None], ["A"], ["B"], ["a"])
    assert through(hop, source, "SortRows", fields=fields({"name": "s"}))[1:] == [*"bBAa", ""]
    by = fields({"name": "s", "ascending": True})
    assert through(hop, source, "SortRows", fields=by, unique_rows=True)[1:] == ["", "A", "b"]


def test_unique_counts_adjacent_duplicates(hop):
    source = grid("in", "s", ["a"], ["A"], ["b"], ["a"])
    by = fields({"name": "s", "case_insensitive": True})
    rows = through(hop, source, "Unique", fields=by, count_rows=True, count_field="n")
    assert rows == ["s,n", "a,2", "b,1", "a,1"]


def aggregates(*kinds):
    return fields(*[{"aggregate": k, "subject": "v", "type": k, "valuefield": 2} for k in kinds])


def test_groups(hop):
    source = grid("in", "k v:Integer", ["b", 1], ["b", None], ["b", 2], ["a", 5], ["b", 6])
    by = {"group": fields({"name": "k"})}
    wanted = aggregates("AVERAGE", "COUNT_ALL", "CONCAT_COMMA", "MEDIAN")
    rows = through(hop, source, "GroupBy", fields=wanted, **by)
    assert rows[1:] == ['b,1,2,"1, 2",1.5', "a,5,1,5,5", "b,6,1,6,6"]
    rows = through(hop, source, "MemoryGroupBy", fields=aggregates("SUM", "COUNT_ANY"), **by)
    assert rows[1:] == ["a,5,1", "b,9,4"]
    numbered = {"all_rows": True, "add_linenr": True, "linenr_fieldname": "line"}
    wanted = aggregates("CUM_SUM", "CUM_AVG", "MOVING_AVG")
    rows = through(hop, source, "GroupBy", fields=wanted, **by, **numbered)
    assert rows[1:4] == ["b,1,1,1,,1", "b,,1,1,,2", "b,2,3,1.5,1.5,3"]


def test_an_empty_input(hop):
    source = grid("in", "v:Integer")
    count = aggregates("COUNT_ANY")
    assert through(hop, source, "GroupBy", fields=count) == ["COUNT_ANY"]
    assert through(hop, source, "GroupBy", fields=count, give_back_row=True)[1:] == ["0"]
    assert through(hop, source, "DetectEmptyStream") == ["v", ""]
    assert through(hop, grid("in", "v", ["x"]), "DetectEmptyStream") == ["v"]


def test_abort_and_log(hop):
    log = step("log", "WriteToLog", loglevel="Basic", logmessage="saw")
    stop = step("stop", "Abort", row_threshold="${MOST}", message="enough")
    hop.write([grid("in", "n:Integer", [1], [2]), log, stop], "in>log>stop")
    assert "saw: n = 2" in hop.call("run", "p.hpl", "-p", "MOST=2").stderr
    assert "enough" in hop.error("-p", "MOST=1", status=1)


def test_string_operations_read_the_original(hop):
    pad = {"padding_type": "left", "pad_char": "*", "pad_len": 6}
    operations = fields(
        {"in_stream_name": "s", "trim_type": "both", "lower_upper": "upper", **pad},
        {"in_stream_name": "s", "out_stream_name": "x", "mask_xml": "escapexml"},
        {"in_stream_name": "s", "out_stream_name": "d", "digits": "digits_only"},
    )
    rows = through(hop, grid("in", "s", [" a<1"]), "StringOperations", fields=operations)
    assert rows == ["s,x,d", "***A<1, a&lt;1,1"]


def test_checksums_take_values_as_java_prints_them(hop):
    source = grid("in", "s n:Number b:Boolean", ["é", 12345678, "Y"])
    text = "é1.2345678E7true".encode()
    for method, want in [
        ("SHA-256", hashlib.sha256(text).hexdigest()),
        ("CRC32", zlib.crc32(text)),
    ]:
        tags = {"checksumtype": method, "resultType": "hexadecimal", "resultfieldName": "sum"}
        assert through(hop, source, "CheckSum", **tags)[1].endswith(f",{want}")


def test_add_xml(hop):
    parts = fields(
        {"name": "n", "element": "price", "format": "0.00"},
        {"name": "s", "element": "z", "attribute": True},
        {"name": "s", "element": "unit", "attribute": True, "attributeParentName": "price"},
        {"name": "n", "element": "a", "attribute": True},
        {"name": "none"},
    )
    tags = {"valueName": "x", "file": {"omitXMLheader": True}, "fields": parts}
    rows = through(hop, grid("in", "n:Number s none", [2, "<"]), "AddXML", **tags)
    want = '<Row a="2.0" z="&lt;"><price unit="&lt;">2.00</price><none/></Row>'
    assert rows[1].replace('""', '"') == f'2,<,,"{want}"'


def test_the_structure_of_a_stream(hop):
    tags = {"outputRowcount": True, "rowcountField": "rows", "includeCommentsField": False}
    rows = through(hop, grid("in", "n:Integer s", [1], [2], [3]), "TransformMetaStructure", **tags)
    assert rows[1:] == ["1,n,Integer,-1,0,in,3", "2,s,String,-1,-1,in,3"]


def test_csv_input_goes_by_position(hop):
    (hop.folder / "t.csv").write_text('x;y\n" a ";1,5;extra\n\n""\n')
    declared = fields(field("s", trim_type="both"), field("n", "Number", decimal=","))
    tags = {"filename": "t.csv", "separator": ";", "enclosure": '"', "header": True}
    hop.write([step("in", "CSVInput", fields=declared, rownum_field="row", **tags)])
    assert hop.rows("in") == ["s,n,row", "a,1.5,1", ",,2"]


def test_csv_input_takes_file_names_from_a_field(hop):
    (hop.folder / "a.csv").write_text("x\ny\n")
    (hop.folder / "b.csv").write_text("z\n")
    tags = {"filename_field": "file", "separator": ",", "rownum_field": "row"}
    names = grid("in", "file", ["a.csv"], ["b.csv"], distribute=True)
    read = step("it", "CSVInput", fields=fields(field("s")), **tags)
    hop.write([names, read], "in>it")
    assert hop.rows("it") == ["s,row", "x,1", "y,2", "z,1"]
    (hop.folder / "names.csv").write_text("file\nb.csv\n")
    assert hop.rows("it", "--inject", "in=names.csv") == ["s,row", "z,1"]
    hop.write([names, {**read, "copies": 2}], "in>it")
    assert hop.rows("it") == ["s,row", "x,1", "y,2", "z,1"]


def text_input(hop, declared, **tags):
    files = {"file": {"name": ".", "filemask": r".*\.txt", "exclude_filemask": "x.*"}}
    usual = {"files": files, "separator": ";", "enclosure": '"', "noempty": True}
    hop.write([step("in", "TextFileInput2", fields=fields(*declared), **usual | tags)])
    return hop.rows("in")[1:]


def test_text_input_reads_the_files_of_a_mask(hop):
    for name in "bax":
        (hop.folder / f"{name}.txt").write_text(f"head\n{name};-\n;\ntotal\n")
    declared = [field("s", repeat=True), field("n", "Integer", null_string="-", if_null_value=9)]
    tags = {"header": True, "footer": True, "rownum": True, "rownum_field": "row", "limit": 3}
    rows = text_input(hop, declared, shortFileFieldName="file", **tags)
    assert rows == ["a,,1,a.txt", "a,9,2,a.txt", "b,,3,b.txt"]


def test_text_input_by_lines(hop):
    (hop.folder / "a.txt").write_text('a\\||b||1\n# note\n"c||"||x\nEND\nd||3\n')
    filters = [
        {"filter_string": "#", "filter_position": 0},
        {"filter_string": "Base64: RU5E", "filter_is_last_line": True},
    ]
    tags = {"separator": "||", "escapechar": "\\", "filters": {"filter": filters}}
    tags |= {"error_ignored": True, "error_count_field": "errors"}
    rows = text_input(hop, [field("s"), field("n", "Integer")], **tags)
    assert rows == ["a||b,1,0", "c||,,1"]
    fixed = [field("s", position=2, length=4)]
    assert text_input(hop, fixed, file_type="Fixed")[:2] == ["||b|", "note"]


def test_text_output(hop):
    source = grid("in", "s n:Number i:Integer b:Boolean", ['é"x', 1.5, 42, "Y"], [None, 2])
    written = fields(
        {"name": "s", "length": 4},
        {"name": "n", "format": "0.00", "decimal": ","},
        {"name": "i", "length": 5, "nullif": "none"},
        {"name": "b"},
    )
    tags = {"separator": ";", "enclosure": '"', "enclosure_forced": True, "header": True}
    tags |= {"format": "DOS", "encoding": "ISO-8859-1", "compression": "GZip"}
    file = {"name": "out", "extention": "txt", "append": True}
    hop.write([source, step("out", "TextFileOutput", file=file, fields=written, **tags)], "in>out")
    hop.call("run", "p.hpl")
    hop.call("run", "p.hpl")
    text = gzip.decompress((hop.folder / "out.txt.gz").read_bytes()).decode("latin-1")
    assert text == '"s";n;i;b\r\n' + '"é""x ";1,50; 00042;Y\r\n;2,00;none;\r\n' * 2


def test_parquet_goes_out_and_comes_back(hop):
    tags = {"filename_base": "t", "filename_include_copy": True}
    hop.write([grid("in", "n:Integer", [7]), step("out", "ParquetFileOutput", **tags)], "in>out")
    hop.call("run", "p.hpl")
    wanted = fields({"source_field": "n", "target_field": "s", "target_type": "String"})
    source = grid("in", "file", ["t-00.parquet"])
    rows = through(hop, source, "ParquetFileInput", filename_field="file", fields=wanted)
    assert rows == ["file,s", "t-00.parquet,7"]


def test_table_input_takes_parameters(hop):
    sql(hop, "create table t (k integer); insert into t values (1), (2), (3)")
    source = grid("in", "k:Integer", [3], [1])
    tags = {"connection": "db", "lookup": "in"}
    both = "select k from t where k in (?, ?) and '?' <> '' order by k"
    assert through(hop, source, "TableInput", *DB, sql=both, **tags) == ["k", "1", "3"]
    tags |= {"execute_each_row": True, "use_named_parameters": True, "limit": 2}
    each = "select k from t where k <= {K} order by k desc"
    assert through(hop, source, "TableInput", *DB, sql=each, **tags) == ["k", "3", "2", "1"]


def test_tables_are_written_synchronized_and_scripted(hop):
    sql(hop, "create table t (k integer, v text); insert into t values (9, 'old')")
    source = grid("in", "k:Integer v op", [1, "a", "U"], [2, "it's", "D"])
    columns = fields(*[{"column_name": name, "stream_name": name} for name in "kv"])
    output = {"table": "t", "truncate": True, "specify_fields": True, "fields": columns}
    script = {"sql": "update t set v = '?' || v where k = ?", "execute_each_row": True}
    script |= {"arguments": {"argument": [{"name": "v"}, {"name": "k"}]}}
    lookup = {"table": "t", "key": {"name": "k", "field": "k", "condition": "="}}
    lookup |= {"value": {"name": "v", "rename": "op", "update": True}}
    orders = {"order_insert": "I", "order_update": "U", "order_delete": "D"}
    synchronize = {"lookup": lookup, "operation_order_field": "op", **orders}
    for kind, tags, want in [
        ("TableOutput", output, [(1, "a"), (2, "it's")]),
        ("ExecSql", script, [(1, "aa"), (2, "it'sit's")]),
        ("SynchronizeAfterMerge", synchronize, [(1, "U")]),
    ]:
        hop.write([source, step("out", kind, connection="db", **tags)], "in>out")
        hop.call("run", "p.hpl", *DB)
        assert sql(hop, "select * from t order by k") == want


def test_options_that_are_not_built_are_all_named(hop):
    steps = [
        step("in", "RowGenerator", never_ending=True, fields=fields(field("s"))),
        step("sort", "SortRows", fields=fields({"name": "s", "collator_enabled": True})),
        step("out", "TextFileOutput", file={"name": "o", "splitevery": 5}, compression="Zip"),
        step("sum", "GroupBy", fields=aggregates("COUNT_ANY")),
        step("table", "TableInput", connection="db", copies=2, jdbc_partition_column="k"),
    ]
    hop.write(steps, "in>sort>out>sum")
    error = hop.error("-p", "HOP_AGGREGATION_ALL_NULLS_ARE_ZERO=Y", command="check")
    options = ["<never_ending>", "<collator_enabled>", "<splitevery>", "'Zip'"]
    for option in [*options, "NULLS_ARE_ZERO", "<jdbc_partition_column>"]:
        assert option in error
