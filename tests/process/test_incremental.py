"""read_sql with `incremental` gives each row once, whatever fails in between."""

import subprocess

import pytest
from pipelines import printed, step
from servers import Database

COPIED = "select id from copy order by id"


def read(**options):
    return step("r", "read_sql", **{"table": "src", "incremental": "at"} | options)


def copy(name="w", **options):
    return step(name, "write_sql", input="r", table="copy", **options)


def add(database, **ids):
    """Each keyword is such as d5=[1, 2]: rows of the fifth day."""
    for day, numbers in ids.items():
        at = "null" if day == "never" else f"'2030-01-{int(day[1:]):02} 00:00:00'"
        database.sql(";\n".join(f"insert into src values ({id}, {at})" for id in numbers))


@pytest.fixture
def source(database):
    database.sql(
        f"create table src (id int, at {'datetime' if database.kind == 'mysql' else 'timestamp'})"
    )
    add(database, d1=[1], d2=[2, 2])
    return database


def command(pipelines, verb):
    return [pipelines.tenon, verb, pipelines.folder / "pipeline.json"]


@pytest.mark.parametrize("database", ["sqlite", "postgres", "mysql", "mariadb"], indirect=True)
@pytest.mark.parametrize(
    "what", [{}, {"table": "", "sql": "select id, at from src"}], ids=["table", "sql"]
)
@pytest.mark.parametrize("sink", ["table", "file"])
def test_rows_of_the_last_value_are_neither_skipped_nor_repeated(pipelines, source, what, sink):
    def night(*more, status=0):
        steps = [read(**what), printed("r"), *([copy()] if sink == "table" else []), *more]
        lines = pipelines.run(*steps, status=status).lines[1:]
        return sorted(int(line.split(",")[0]) for line in lines)

    assert night() == [1, 2, 2]
    assert night() == []
    add(source, d2=[2, 3], d3=[4], never=[5])
    night(step("stop", "abort", input="r", after="print"), status=1)
    assert night() == [2, 3, 4, 5]
    add(source, never=[6], d1=[7])
    assert night() == [6]
    if sink == "table":
        assert source.sql(COPIED) == list("12223456")
    first, second = (
        subprocess.run(command(pipelines, "reset"), check=True, capture_output=True, text=True)
        for _ in range(2)
    )
    assert "dropped the watermark of" in first.stderr
    assert "nothing was dropped" in second.stderr and "dropped the" not in second.stderr
    assert night() == [1, 2, 2, 2, 3, 4, 5, 6, 7]


def test_an_overlap_finds_late_rows(pipelines, source):
    add(source, d9=[3])
    pipelines.run(read(overlap="2d"), copy())
    add(source, d6=[4], d7=[5], d8=[6], d10=[7])
    assert pipelines.run(read(overlap="48 hours"), copy()).effects("w") == {"inserted": 3}
    assert source.sql(COPIED) == list("1223567")


def test_numbers_and_dates(pipelines, database):
    database.sql("create table src (id int, day date);\ninsert into src values (-5, '1960-01-01')")
    steps = [
        read(incremental="id", overlap=2),
        copy(),
        step("by_day", "read_sql", table="src", incremental="day"),
        printed("by_day"),
    ]
    pipelines.run(*steps)
    database.sql("insert into src values (-7, '1960-01-01'), (-8, '1959-12-31')")
    assert pipelines.run(*steps).lines[1:] == ["-7,1960-01-01"]
    assert database.sql(COPIED) == ["-7", "-5"]


def test_many_rows_share_the_last_value(pipelines, database):
    database.sql("create table src (id int, at int)")
    database.sql("insert into src values " + ", ".join(f"({id}, 1)" for id in range(20_000)))
    pipelines.run(read(), copy())
    database.sql("insert into src values (-1, 1)")
    assert pipelines.run(read(), copy()).effects("w") == {"inserted": 1}


@pytest.mark.parametrize("sink", ["table", "file"])
def test_runs_at_once_take_turns(pipelines, source, sink):
    pipelines.save(read(), printed("r"), *([copy()] if sink == "table" else []))
    runs = [
        subprocess.Popen(command(pipelines, "run"), stdout=subprocess.PIPE, text=True)
        for _ in range(4)
    ]
    assert sorted(len(run.communicate()[0].splitlines()[1:]) for run in runs) == [0, 0, 0, 3]
    assert [run.returncode for run in runs] == [0] * 4


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_what_would_skip_or_repeat_rows_is_refused(pipelines, source, tmp_path):
    pipelines.run(read(), copy())
    assert "tenon reset" in pipelines.run(read(incremental="id"), copy(), status=1).errors
    other = Database(f"sqlite:{tmp_path / 'other.sqlite'}")
    both = [read(), copy(), copy("more", connection="other")]
    assert "different rows" in pipelines.run(*both, other=other.url, status=1).errors
    assert "10m" in pipelines.run(read(overlap="soon"), copy(), status=2).errors
    assert (
        "'incremental'" in pipelines.run(read(incremental="", overlap=1), copy(), status=2).errors
    )
    source.sql("alter table src add column extra int")
    assert (
        pipelines.run(
            read(), printed("r"), step("x", "execute_sql", input="r", sql="select 1")
        ).lines[1:]
        == []
    )
