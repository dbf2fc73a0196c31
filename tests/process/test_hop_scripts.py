"""Hop's JavaScript transform."""

import pytest
from hop_files import grid, step


def script(code, fields="out", start="", **tags):
    tabs = [{"jsScript_type": n, "jsScript_script": text} for n, text in enumerate([code, start])]
    declared = [
        dict(zip(("name", "type", "replace"), f.split(":"), strict=False)) for f in fields.split()
    ]
    return step(
        "it", "ScriptValueMod", jsScripts={"jsScript": tabs}, fields={"field": declared}, **tags
    )


CALLS = {
    "lpad(s, '0', 9) + rpad('x', '-', 3)": "00Day-onex--",
    "substr(s, 4) + substr(s, 0, 1) + indexOf(s, 'o')": "oneD4",
    "initCap('mary-ann o_neil') + upper(s) + trim('  a ')": "Mary-Ann O_NeilDAY-ONEa",
    "replace(s, '(a|o)', '<$1>')": "D<a>y-<o>ne",
    "str2RegExp(s, '(.*)-(.*)')[1] + isRegExp(s, 'x', 'D.*')": "one2",
    "getDigitsOnly('a1b2') + removeDigits('a1b2')": "12ab",
    "decode(n, 1, 'a', 7, 'b', 'c') + isNum('1e3') + isEmpty(nothing)": "btruetrue",
    "num2str(1234.5, '00000.00') + ' ' + str2num('1.234,5', '#,##0.0', 'de')": "01234.50 1234.5",
    "date2str(dateAdd(d, 'm', 1), 'yyyy-MM-dd HH')": "2026-02-28 10",
    "date2str(d, 'EEEE d MMMM ww', 'pt')": "sábado 31 janeiro 05",
    "dateDiff(d, str2date('03.03.2026', 'dd.MM.yyyy'), 'd')": "30",
    "[year(d), month(d), quarter(d), week(d), getDayNumber(d, 'w')].join(' ')": "2026 0 1 5 7",
    "date2str(truncDate(d, 3), 'dd HH') + isWorkingDay(d)": "31 00false",
    "s.equals('Day-one') + ' ' + d.after(new Date(0)) + ' ' + n / 2": "true true 3.5",
    "getVariable('V', 'no') + getVariable('W', 'no')": "yesno",
    "escapeXml('<é>') + unEscapeXml('&#65;&amp;')": "&lt;&#233;&gt;A&",
    "LuhnCheck('79927398713') + '' + LuhnCheck('79927398710')": "truefalse",
}


def test_hops_functions(hop):
    row = grid("in", "s n:Integer d:Date nothing", ["Day-one", 7, "2026/01/31 10:00:00.000", None])
    code = "".join(f"var v{i} = {call};\n" for i, call in enumerate(CALLS))
    hop.write([row, script(code, " ".join(f"v{i}" for i in range(len(CALLS))))], "in>it")
    got = hop.rows("it", "-p", "V=yes")[1].split(",")[4:]
    assert dict(zip(CALLS, got, strict=True)) == CALLS


NUMBERS = grid("in", "n:Integer s", [1, "a"], [2, "b"], [3, "c"])


@pytest.mark.parametrize("flags", [[], ["--workers", "2", "--batch-rows", "1"]])
def test_variables_last_from_row_to_row(hop, flags):
    code = "var last; var before = last; last = s; sum += n; s = s + n; var half = n / 2;"
    fields = "sum:Integer before:String s:String:Y half:Integer"
    hop.write([NUMBERS, script(code + "before = before || null", fields, "var sum = 10")], "in>it")
    assert hop.rows("it", *flags) == [
        "n,s,sum,before,half",
        "1,a1,11,,0",
        "2,b2,13,a,1",
        "3,c3,16,b,1",
    ]


def test_a_script_skips_and_makes_rows(hop):
    code = """
        trans_Status = n == 2 ? SKIP_TRANSFORMATION : CONTINUE_TRANSFORMATION;
        var out = 'own';
        if (n == 3) {
          var more = createRowCopy(getOutputRowMeta().size());
          more[getInputRowMeta().size()] = 'more';
          putRow(more);
        }"""
    hop.write([NUMBERS, script(code)], "in>it")
    assert hop.rows("it")[1:] == ["1,a,own", "3,c,more", "3,c,own"]


def test_a_row_that_throws_takes_the_error_hop(hop):
    steps = [NUMBERS, script("if (n == 2) throw 'two'; var out = n"), step("bad", "Dummy")]
    hop.write(steps[:2], "in>it")
    assert "two" in hop.error("--capture", "it=-", status=1)
    error = {"source_transform": "it", "target_transform": "bad", "is_enabled": True}
    hop.write(steps, "in>it>bad", transform_error_handling={"error": error})
    (row,) = hop.rows("bad")[1:]
    assert row.startswith("2,b,1,")
    assert row.endswith(",SCR-001")


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("var out = java.util.UUID.randomUUID()", "java.util.UUID.randomUUID"),
        ("var out = new Packages.org.x.Y()", "Packages.org.x.Y"),
        ("var out = loadFileContent(s)", "loadFileContent"),
        ("for each (var out in s) {}", "not standard JavaScript"),
    ],
)
def test_what_leaves_the_script_is_refused_by_name(hop, code, named):
    hop.write([NUMBERS, script(code)], "in>it")
    assert named in hop.error(command="check")


def test_a_mention_of_java_is_no_call(hop):
    hop.write([NUMBERS, script("// java.io.File\nvar out = 'java.io.File'")], "in>it")
    assert hop.rows("it")[1] == "1,a,java.io.File"
