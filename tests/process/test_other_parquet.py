"""Parquet as DuckDB, Polars and pyarrow write it, and in Spark's flavour."""

import shutil
from pathlib import Path

import pytest
from file_jobs import Job, write_with

HEADER = "id,town,price,ratio,ok,day,at,list,point\n"
ROWS = """\
1,Köln,1.50,0.5,true,2026-01-31,2026-01-31 08:30:00.000250,"[1,null]","{""x"":1,""tags"":[""a""]}"
2,,-20.25,,,0001-01-01,9999-12-31 00:00:00,[],
3,Köln,,-2,false,,0001-01-01 00:00:00,,"{""x"":null,""tags"":null}"
"""
FORMS = [
    "pyarrow",
    "pages-v2",
    "plain",
    "checked",
    "lz4",
    "brotli",
    "deltas",
    "spark",
    "dictionary",
]
FORMS += ["empty-groups", "polars", "polars-categorical", "polars-enum"]


@pytest.fixture(scope="module")
def written(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_with("parquet.py", tmp_path_factory.mktemp("parquet"))


@pytest.fixture
def job(tenon: Path, tmp_path: Path, written: Path) -> Job:
    return Job(tenon, shutil.copytree(written, tmp_path / "job"))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(job: Job, form: str):
    assert job.rows(f"{form}.parquet") == HEADER + ROWS


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_duckdb_gives_the_same_rows(job: Job, version: str):
    name = job.duckdb("FROM 'pyarrow.parquet'", "t.parquet", f"(PARQUET_VERSION {version})")
    assert job.rows(name) == HEADER + ROWS


def test_all_writers_line_up_and_keep_their_nesting(job: Job):
    names = [f"{form}.parquet" for form in ["no-rows", *FORMS]]
    names.append(job.duckdb("FROM 'pyarrow.parquet'", "duckdb.parquet"))
    done = job.run(names, "--workers", "2", "--split-bytes", "1", to="all.parquet")
    assert done.returncode == 0, done.stderr
    job.duckdb("SELECT sum(list[1]) a, count(point.tags) b, count(*) c FROM 'all.parquet'", "n.csv")
    files = len(names) - 1
    assert (job.folder / "n.csv").read_text() == f"a,b,c\n{files},{files},{3 * files}\n"
    assert job.rows("all.parquet") == HEADER + ROWS * files


def test_a_dictionary_may_fill_up(job: Job):
    want = "".join(f"{n},text {n}\n" if n % 9 else f"{n},\n" for n in range(30_000))
    assert job.rows("overflow.parquet") == "n,text\n" + want


def test_other_types_ride_along(job: Job):
    assert job.rows("odd.parquet").splitlines()[1] == (
        '"{""a"":1,""b"":null}","[1.5,2]","[[""x""],[]]","[""x"",""x""]",'
        "18446744073709551615,2026-01-31 00:00:00Z,"
    )


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["local", "workers"])
@pytest.mark.parametrize("writer", ["pyarrow", "polars", "spark", "duckdb"])
def test_partitioned_folders(job: Job, writer: str, flags: list[str]):
    if writer == "duckdb":
        values = "(1, 2025, 'a/b c'), (2, 2026, NULL), (3, 2026, 'Köln')"
        query = f"FROM (VALUES {values}) t(n, year, town)"
        job.duckdb(query, "by-duckdb", "(FORMAT parquet, PARTITION_BY (year, town))")
    header, *rows = job.rows(f"by-{writer}", *flags, where="year + 1 > 2000").splitlines()
    assert (header, sorted(rows)) == ("n,year,town", ["1,2025,a/b c", "2,2026,", "3,2026,Köln"])


def test_a_delta_table_is_refused(job: Job):
    job.write("by-spark/_delta_log/0.json", "{}")
    assert "Delta table" in job.error("by-spark")
