"""Where Kettle's steps mean something else than Hop's transforms."""

import hashlib

import pytest
from hop_files import grid, step, xml

IN = grid("in", "n:Integer s d:Date", [9, "b", "2026/01/31 00:00:00.000"], [10, None, None])


def write(hop, *steps, source=IN, loose=()):
    names = [each["name"] for each in (source, *steps)]
    hops = [{"from": a, "to": b, "enabled": True} for a, b in zip(names, names[1:], strict=False)]
    root = {"order": {"hop": hops}, "step": [source, *steps, *loose]}
    (hop.folder / "p.ktr").write_text(xml("transformation", root))


def last_values(hop, *steps, **others):
    write(hop, *steps, **others)
    return [row.rpartition(",")[2] for row in hop.rows("it", file="p.ktr")[1:]]


def test_a_hidden_step_does_not_run(hop):
    hidden = step("old", "Mail", GUI={"draw": False})
    assert len(last_values(hop, step("it", "Dummy"), loose=[hidden])) == 2


def test_a_value_that_is_mapped_in_place_keeps_its_type(hop):
    line = {"source_value": 9, "target_value": 100}
    mapper = step("map", "ValueMapper", field_to_use="n", fields={"field": line})
    twice = {"field_name": "x", "calc_type": "ADD", "field_a": "n", "field_b": "n"}
    assert last_values(hop, mapper, step("it", "Calculator", calculation=twice)) == ["200", "20"]


def test_a_sort_minds_case_by_default(hop):
    sort = step("it", "SortRows", fields={"field": {"name": "s", "ascending": True}})
    assert last_values(hop, sort, source=grid("in", "s", ["a"], ["B"])) == ["B", "a"]


def test_a_conditions_date_is_not_saved_in_its_mask(hop):
    value = {"type": "Date", "text": "2026/01/02 00:00:00.000", "mask": "dd/MM/yyyy"}
    condition = {"leftvalue": "d", "function": ">", "value": value}
    assert len(last_values(hop, step("it", "FilterRows", compare={"condition": condition}))) == 1


@pytest.mark.parametrize(
    ("tags", "texts"),
    [
        ({}, ["9b", "10null"]),
        ({"evaluationMethod": "NATIVE_STRINGS", "fieldSeparatorString": "|"}, ["9|b", "10|null"]),
        ({"oldChecksumBehaviour": False}, ["9b", "10"]),
    ],
)
def test_checksums(hop, tags, texts):
    tags = tags | {"checksumtype": "MD5", "resultfieldName": "sum", "resultType": "hexadecimal"}
    checksum = step("it", "CheckSum", fields={"field": [{"name": "n"}, {"name": "s"}]}, **tags)
    want = [hashlib.md5(text.encode()).hexdigest() for text in texts]
    assert last_values(hop, checksum | {"compatibilityMode": False}) == want
    write(hop, checksum)
    assert "<compatibilityMode>" in hop.call("check", "p.ktr", status=2).stderr


def test_fields_are_concatenated_as_for_a_file(hop):
    tags = {"separator": ";", "enclosure": "'", "enclosure_fix_disabled": False}
    concat = step(
        "it",
        "ConcatFields",
        file={"fast_dump": False},
        fields={"field": [{"name": "a", "length": 3}, {"name": "b"}]},
        ConcatFields={"targetFieldName": "all"},
        **tags,
    )
    assert last_values(hop, concat, source=grid("in", "a b", ["x", "y;z"])) == ["x  ;'y;z'"]


def test_a_script_in_compatibility_mode_has_getters(hop):
    def script(code):
        tab = {"jsScript_type": 0, "jsScript_script": code}
        return step("it", "ScriptValueMod", jsScripts={"jsScript": tab}, fields={"field": out})

    out = {"name": "out", "type": "String"}
    code = "var out = n.getInteger() % 2 + (n >= 10 ? 'x' : s.getString()) + d.isNull()"
    assert last_values(hop, script(code)) == ["1bfalse", "0xtrue"]
    write(hop, script("var out = 'n' + n"))
    assert "compatib" in hop.call("run", "p.ktr", "--capture", "it=-", status=1).stderr
