"""One table, change log and pipeline, saved as people and their programs save them."""

import json
import subprocess
from pathlib import Path

import pytest
from file_jobs import Job

CLEAN = "id,Größe,day,price\n1,Köln,2026-01-31,1234.5\n2,Bonn,2026-02-01,7.25\n"
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)


def dated(first: str, second: str) -> str:
    return SEMICOLONS.replace("2026-01-31", first).replace("2026-02-01", second)


def priced(first: str, second: str) -> str:
    return SEMICOLONS.replace("1234.5", first).replace("7.25", second)


# Each form, and what `tenon explain` says of it.
SAME = {
    "tabs": (CLEAN.replace(",", "\t"), "delimiter tab"),
    "bars": (CLEAN.replace(",", "|"), "delimiter '|'"),
    "spaces": (CLEAN.replace(",", ", "), "and a space"),
    "sep-line": ("sep=;\n" + SEMICOLONS, "delimiter ';'"),
    "mark": (CLEAN.encode("utf-8-sig"), "byte-order mark"),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), "UTF-16LE"),
    "windows": (CLEAN.replace("\n", "\r\n").encode("cp1252"), "Windows-1252, CRLF"),
    "old-mac": (CLEAN.replace("\n", "\r"), "CR line ends"),
    "title": ("Prices,,,\n,,,\n" + CLEAN, "rows from line 4"),
    "comments": ("# Exported\n# by hand\n" + CLEAN, "rows from line 4"),
    "blank-lines": (f"\n{HEADER}{FIRST}\n  \n{SECOND}\n\n", "rows from line 3"),
    "blank-rows": (SEMICOLONS + ";;;\n;;;\n", "delimiter ';'"),
    "blank-rows-marked": (f"{HEADER}{FIRST},,,\n{SECOND}".encode("utf-8-sig"), "byte-order mark"),
    "empty-columns": (CLEAN.replace("\n", ",,\n") + ",,,,,\n", "price numeric"),
    "padded-names": (" id ,Größe ,day,price \n" + FIRST + SECOND, "id int64"),
    "decimal-comma": (priced("1234,5", "7,25"), "decimal comma"),
    "points": (priced("1.234,5", "7,25"), "thousands '.'"),
    "commas": (priced("1,234.5", "7.25"), "thousands ','"),
    "no-break-spaces": (priced("1\u00a0234,5", "7,25"), "thousands '\u00a0'"),
    "day-first": (dated("31.01.2026", "1.2.2026"), "day first"),
    "month-first": (dated("1/31/2026", "2/1/2026"), "month first"),
    "month-names": (dated("31 Jan 2026", "February 1, 2026"), "day date"),
}

# What cannot be told for sure is read as it stands, with a warning that holds these words.
WARNED = {
    "total": (CLEAN + "Total,,,1241.75\n", "skip_footer"),
    "two-headers": ("a,b,c,d\n" + CLEAN, "'id' stands among numbers"),
    "word": (CLEAN + "3,Ulm,2026-02-02,about 5\n", "'about 5' stands among numbers"),
    "padded": (CLEAN.replace("Bonn", "Bonn "), "'Bonn '"),
    "no-century": (dated("31.01.26", "01.02.26"), "no century"),
    "either-order": (dated("01/02/2026", "02/01/2026"), "day first and month first"),
    "all-quoted": ('"id","town"\n"1",""\n', "empty_is_null"),
    "empty-text-among-dates": (CLEAN + '3,Ulm,"",1\n', "'day' stays text"),
    "point-or-thousands": (priced("1.234", "725"), "'1.234' may set off thousands"),
    "no-break-thousands": (priced("1\u00a0234", "725"), "'decimal' and 'thousands'"),
    "row-of-nulls": (CLEAN + ",,,\n", "skip_empty_rows: true"),
}


@pytest.fixture
def job(tenon: Path, tmp_path: Path) -> Job:
    return Job(tenon, tmp_path)


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_clean_rows(job: Job, form: str):
    content, detected = SAME[form]
    name = job.write("Köln (copy 2)/100% #1.CSV", content)
    assert job.rows(name) == CLEAN
    assert detected in job.said(name)


def test_all_forms_line_up_on_two_workers(job: Job, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    forms = [content for content, detected in SAME.values() if "first" not in detected]
    forms.append("ID,GRÖSSE\u00a0,Day,PRICE\n" + FIRST + SECOND)
    names = [job.write(f"{i}.csv", content) for i, content in enumerate(forms)]
    want = HEADER + (FIRST + SECOND) * len(forms)
    assert job.rows(names, "--workers", "2", "--split-bytes", "40") == want


@pytest.mark.parametrize("form", WARNED)
def test_a_doubt_is_named(job: Job, form: str):
    content, words = WARNED[form]
    done = job.run(job.write("t.csv", content))
    assert (done.returncode, words in done.stderr) == (0, True), done.stderr


def test_files_may_differ_in_how_they_spell_dates(job: Job):
    forms = {"iso": CLEAN, "day": SAME["day-first"][0], "month": SAME["month-first"][0]}
    forms["either"] = WARNED["either-order"][0]
    iso, day, month, either = (job.write(f"{name}.csv", text) for name, text in forms.items())
    assert job.rows([iso, day]) == job.rows([month, iso]) == CLEAN + FIRST + SECOND
    assert "day first and month first" in job.run([iso, either]).stderr
    assert "'day' stays text" in job.run([day, month]).stderr


def test_a_clean_file_gets_no_warning(job: Job):
    assert "warning" not in job.run(job.write("t.csv", CLEAN + "007,Ulm,,\n")).stderr


def test_options_settle_doubts(job: Job):
    padded = job.write("padded.csv", CLEAN + ",,,\n")
    assert job.rows(padded) == CLEAN + ",,,\n"
    assert job.rows(padded, skip_empty_rows=True) == CLEAN
    assert "warning" not in job.run(padded, skip_empty_rows=False).stderr
    nulls = job.write("nulls.csv", SEMICOLONS + ";;;\n")
    assert "skip_empty_rows: false" in job.run(nulls).stderr
    assert job.rows(nulls, skip_empty_rows=False) == CLEAN + ",,,\n"
    fenced = job.write("fenced.csv", f"```csv\n{CLEAN}```\n")
    assert "skip_footer" in job.error(fenced)
    assert job.rows(fenced, skip_footer=1) == CLEAN
    assert job.rows(fenced, skip_footer=9, skip_rows=1) == HEADER


def test_a_point_is_doubted_only_where_nothing_settles_it(job: Job):
    doubtful = job.write("doubtful.csv", priced("1.234", "725"))
    assert job.rows(doubtful, thousands=".").splitlines()[1].endswith(",1234")
    assert "warning" not in job.run(doubtful, decimal=".").stderr
    assert "warning" not in job.run(job.write("t.csv", priced("1.234", "7.25"))).stderr


def test_empty_rows_are_named_once_and_before_the_run(job: Job):
    small = job.write("small.csv", CLEAN + ",,,\n")
    assert "skip_empty_rows" in job.said(small)
    large = job.write("large.csv", CLEAN + SECOND * 70_000 + ",,,\n")
    for name in (small, large):
        assert job.run(name).stderr.count("skip_empty_rows") == 1


def test_an_empty_file_is_named(job: Job):
    done = job.run([job.write("a.csv", CLEAN), job.write("b.csv", "")])
    assert (done.returncode, "'b.csv': it is empty" in done.stderr) == (0, True), done.stderr
    assert "'b.csv': it is empty" in job.error("b.csv", columns="id", where="price > 1")


@pytest.mark.parametrize("where", ["note = 'late'", "note like 'l%'", "id = 'A7'"])
def test_a_filter_sees_text_that_comes_after_the_sample(job: Job, where: str):
    job.write("t.csv", "id,note,n\n" + "12345678901234,,1\n" * 70_000 + "A7,late,2\n")
    done = run(
        job,
        f"""transforms:
        - {{name: t, read_file: {{path: t.csv}}}}
        - {{name: kept, filter: {{input: t, where: "{where}"}}}}
        - {{name: n, select: {{input: kept, columns: n}}}}
        - {{name: out, write_file: {{input: n, path: "-"}}}}""",
    )
    assert done.stdout == "n\n2\n", done.stderr


def test_doubts_about_json_are_named(job: Job):
    cased = job.write("t.jsonl", '{"id": 1}\n{"ID": 2}\n')
    assert "'id' and 'ID' give two columns" in job.said(cased)
    wrapped = job.write("wrapped.json", json.dumps({"items": RECORDS}, indent=2))
    assert "it gives one row" in job.said(wrapped)
    assert "warning" not in job.said(job.write("t.json", json.dumps([{"items": RECORDS}])))


@pytest.mark.parametrize(
    ("old", "options", "want"),
    [
        ("a,b\n1,2", {}, "a,b\n1,2\n3,4\n"),
        ("a,b", {}, "a,b\n3,4\n"),
        ("\ufeffa,b\r\n1,2\r\n", {}, "\ufeffa,b\r\n1,2\r\n3,4\r\n"),
        ("a,b\n1,2", {"encoding": "utf-16-le"}, "a,b\n1,2\n3,4\n"),
        ('{"a":1}', {"format": "jsonl"}, '{"a":1}\n{"a":3,"b":4}\n'),
        ("b,a\n2,1\n", {}, "b,a\n2,1\n4,3\n"),
        ("a,b,c\n", {"by_position": True}, "a,b,c\n3,4\n"),
    ],
)
def test_rows_are_appended_to_a_file_that_others_saved(job: Job, old, options, want):
    encoding = options.get("encoding", "utf-8")
    write = {"input": "t", "path": job.write("out.csv", old.encode(encoding)), "append": True}
    transforms = [
        {"name": "t", "rows": {"columns": ["a", "b"], "csv": "3,4"}},
        {"name": "out", "write_file": write | options},
    ]
    done = run(job, json.dumps({"transforms": transforms}))
    assert (job.folder / "out.csv").read_bytes().decode(encoding) == want, done.stderr


def test_times_may_have_month_names_and_halves_of_the_day(job: Job):
    text = "a;b;c\n1/31/2026 12:05 AM;31 Jan 2026 8:30;2026-01-31 12:00:01 pm\n"
    text += "2/1/2026 1:05:09 PM;Feb 1, 2026 11:59 PM;2026-02-01 01:00 PM\n"
    assert job.rows(job.write("t.csv", text)).splitlines()[1:] == [
        "2026-01-31 00:05:00,2026-01-31 08:30:00,2026-01-31 12:00:01",
        "2026-02-01 13:05:09,2026-02-01 23:59:00,2026-02-01 13:00:00",
    ]


def test_numbers_stored_as_text_are_named(job: Job):
    text = '{"a": 1, "b": "1,5", "zip": "10115"}\n{"a": "2", "b": "2,5", "zip": "80331"}'
    warnings = job.run(job.write("t.jsonl", text)).stderr
    assert "such as '2', are stored as text" in warnings
    assert "'1,5' is not a plain number" in warnings
    assert "zip" not in warnings


SAVINGS = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "unended": lambda text: text.rstrip().encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n  \n")).encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
}
RECORDS = [{"id": 1, "town": "Köln"}, {"id": 2, "town": "Bonn"}]


def json_lines(records: list[dict]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def run(job: Job, pipeline: str | bytes) -> subprocess.CompletedProcess[str]:
    command = [job.tenon, "run", job.write("My pipeline.YAML", pipeline)]
    return subprocess.run(command, cwd=job.folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("saving", SAVINGS)
def test_json_is_read_however_it_is_saved(job: Job, saving: str):
    array = json.dumps(RECORDS, ensure_ascii=False, indent=2)
    for name, text in [("t.JSONL", json_lines(RECORDS)), ("t.json", array), ("t.jsonl", array)]:
        assert job.rows(job.write(name, SAVINGS[saving](text))) == "id,town\n1,Köln\n2,Bonn\n"


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_change_log_is_read_however_it_is_saved(job: Job, saving: str):
    events = [{"op": "c", "source": {"table": "t"}, "after": record} for record in RECORDS]
    job.write("log.jsonl", SAVINGS[saving](json_lines(events)))
    done = run(
        job,
        """transforms:
        - {name: t, read_changes: {path: log.jsonl, table: t, primary_key: id}}
        - {name: out, write_file: {input: t, path: "-"}}""",
    )
    assert done.stdout == "id,town,__op\n1,Köln,insert\n2,Bonn,insert\n", done.stderr


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_pipeline_is_read_however_it_is_saved(job: Job, saving: str):
    text = """transforms:
        - {name: t, rows: {columns: town, csv: Köln}}
        - {name: out, write_file: {input: t, path: "-"}}\n"""
    done = run(job, SAVINGS[saving](text))
    if saving == "windows":
        assert "YAML:2: this is not UTF-8" in done.stderr
    else:
        assert done.stdout == "town\nKöln\n", done.stderr
