"""Hop's transforms for lists of files, workbooks, JSON and XML."""

import pytest
from hop_files import grid, step


def fields(spec, **tags):
    """`spec` is such as "id:Integer name"."""
    pairs = (zip(("name", "type"), f.split(":"), strict=False) for f in spec.split())
    listed = [dict(pair) for pair in pairs]
    return {"field": [f | {tag: at[i] for tag, at in tags.items()} for i, f in enumerate(listed)]}


def keep(*names):
    return step("it", "SelectValues", fields={"field": [{"name": name} for name in names]})


@pytest.mark.parametrize("flags", [[], ["--workers", "2", "--allow-path", "."]])
def test_names_that_a_run_finds_feed_a_reader(hop, flags):
    (hop.folder / "in/deep").mkdir(parents=True)
    for name, text in {"b.csv": "2\n3\n", "deep/a.csv": "4\n", "a.csv": "1\n", "c.csv": ""}.items():
        (hop.folder / "in" / name).write_text(text)
    (hop.folder / "in/a.txt").write_text("9\n")
    where = {"name": "in", "filemask": r".*\.csv", "include_subfolders": "Y"}
    sized = {"leftvalue": "size", "function": ">", "value": {"type": "Integer", "text": 0}}
    steps = [
        step("names", "GetFileNames", file=where),
        step("sized", "FilterRows", compare={"condition": sized}),
        step(
            "read",
            "TextFileInput2",
            accept_filenames=True,
            accept_field="filename",
            passing_through_fields=True,
            separator=",",
            fields=fields("n:Integer"),
        ),
        keep("short_filename", "n"),
    ]
    hop.write(steps, "names>sized>read>it")
    assert hop.rows("it", *flags)[1:] == ["a.csv,1", "b.csv,2", "b.csv,3", "a.csv,4"]


def test_a_field_names_the_file_that_is_written(hop):
    write = step(
        "out", "TextFileOutput", fileNameInField=True, fileNameField="to", fields=fields("n")
    )
    hop.write([grid("in", "to n", ["a", 1], ["b", 2], ["a", 3]), write], "in>out")
    hop.call("run", "p.hpl")
    assert [(hop.folder / name).read_text() for name in "ab"] == ["1\n3\n", "2\n"]


def test_a_workbook_is_written_and_read(hop):
    layout = "n:Integer s d:Date ok:Boolean x:Number"
    rows = [[1, "=1+1", "2026/01/31 10:00:00.000", "Y", 1.5], [2, None, None, None, None]]
    book = {"name": "book", "extension": "xlsx", "sheetname": "Data"}
    write = step("out", "TypeExitExcelWriterTransform", header=True, file=book)
    hop.write([grid("in", layout, *rows), write], "in>out")
    written = hop.rows("in")
    read = {"file": {"name": "book.xlsx"}, "header": True, "sheets": {"sheet": {"name": "data"}}}
    hop.write([step("it", "ExcelInput", fields=fields(layout), **read)])
    assert hop.rows("it") == written
    more = {"sheetfield": "sheet", "sheetrownumfield": "row"}
    hop.write([step("it", "ExcelInput", fields=fields("n:Number"), **read, **more)])
    assert hop.rows("it")[1:] == ["1,Data,2", "2,Data,3"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_gives_a_row_for_each_match(hop, encoding):
    text = '{"a": [{"n": 1.0, "s": "é"}, {"n": "2"}, {"n": 3, "s": {"x": 1}}]}'
    (hop.folder / "t.json").write_text(text, encoding=encoding)
    declared = fields("n:Integer s", path=["$.a[*].n", "$.a[*].s"])
    hop.write([step("it", "JsonInput", file={"name": "t.json"}, fields=declared)])
    assert hop.rows("it")[1:] == ["1,é", "2,", '3,"{""x"":1}"']


def test_xml_in_a_field_gives_a_row_for_each_node(hop):
    document = '<o xmlns="urn:x" no="7"><l n="1"> a </l><l n="2"/></o>'
    declared = fields(
        "no:Integer n:Integer s",
        xpath=["../no", "@n", "."],
        element_type=["attribute", "node", "node"],
        trim_type=["none", "none", "both"],
    )
    source = {"IsInFields": True, "XmlField": "doc", "loopxpath": "/o/l"}
    steps = [grid("in", "doc", [document]), step("read", "getXMLData", fields=declared, **source)]
    hop.write([*steps, keep("no", "n", "s")], "in>read>it")
    assert hop.rows("it")[1:] == ["7,1,a", "7,2,"]


def test_xml_reads_no_outside_entity(hop):
    (hop.folder / "secret.txt").write_text("hidden")
    (hop.folder / "t.xml").write_text('<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><a>&e;</a>')
    declared = fields("s", xpath=["."])
    hop.write([step("it", "getXMLData", file={"name": "t.xml"}, loopxpath="/a", fields=declared)])
    done = hop.call("run", "p.hpl", "--capture", "it=-", status=1)
    assert "hidden" not in done.stdout + done.stderr
