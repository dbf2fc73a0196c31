"""write_sql applies a change stream, exactly once, to each kind of database."""

import json
import shutil

import pytest
from change_logs import Join, append, random_events
from pipelines import Pipelines, step

ONE_DATABASE = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def apply(tenon, tmp_path, database):
    """Adds changes of rows (id, k, v) to the log, and runs the pipeline on from its checkpoint."""

    def apply(*changes, status=0, flags="", **options):
        events = []
        for op, *values in changes:
            row = dict(zip(["id", "k", "v"], values, strict=False))
            events.append((op, "t", row, None) if op == "d" else (op, "t", None, row))
        append(tmp_path / "log.jsonl", events)
        columns = [{"name": name, "type": "int64"} for name in ["id", "k", "v"]]
        sink = {"input": "t", "table": "served", "mode": "upsert", "keys": "id"} | options
        return Checkpointed(tenon, tmp_path, database.url).run(
            step(
                "t", "read_changes", path="log.jsonl", table="t", primary_key="id", columns=columns
            ),
            step("out", "write_sql", **sink),
            status=status,
            flags=flags,
        )

    return apply


class Checkpointed(Pipelines):
    def save(self, *steps, **connections):
        path = super().save(*steps, **connections)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"checkpoint": "checkpoint"}))
        return path


def served(database):
    return database.sql("select * from served order by id")


def test_the_table_ends_equal_to_the_join(tenon, tmp_path, database):
    events = list(random_events(3, 1500))
    steps = json.loads(Join().write(tmp_path, "out/").read_text())["transforms"][:-1]
    sink = step("out", "write_sql", input="joined", table="served", mode="upsert", keys="id")
    for first, end, flags in [(0, 500, ""), (500, 1500, "--workers 2 --split-bytes 9000")]:
        append(tmp_path / "log.jsonl", events[first:end])
        Checkpointed(tenon, tmp_path, database.url).run(*steps, sink, flags=flags)
        lasts = [changes[-1] for changes in Join().changes(events[:end]).values()]
        want = [",".join(row) for *row, op in lasts if op != "delete"]
        assert sorted(served(database)) == sorted(want)


@pytest.mark.parametrize("flags", ["", "--split-bytes 1"])
def test_changes_count_as_if_one_by_one(flags, apply, database):
    database.sql("create table served (id bigint, k bigint, v bigint, mark int default 0)")
    apply(("c", 1, 10, 0), ("u", 1, 11, 1), ("c", 2, 20, 0), insert_only="k", flags=flags)
    assert served(database) == ["1,10,1,0", "2,20,0,0"]
    database.sql("update served set mark = 1")
    again = [("d", 2), ("c", 2, 21, 1), ("u", 2, 22, 2)]
    apply(("u", 1, 12, 2), *again, ("c", 3, 0, 0), ("d", 3), insert_only="k", flags=flags)
    assert served(database) == ["1,10,2,1", "2,21,2,0"]


def test_keys_may_be_null(apply, database):
    keys = ["k", "v"]
    outcome = apply(
        ("c", 1, None, None), ("c", 2, 1, None), ("c", 3, 1, 1), ("c", 4, 2, None), keys=keys
    )
    assert "'keys' differ from the changes' primary key, 'id'" in outcome.errors
    apply(("d", 1), ("d", 2), ("c", 5, 2, None), keys=keys)
    assert served(database) == ["3,1,1", "5,2,"]


def test_a_delivery_that_comes_again_changes_nothing(apply, database, tmp_path):
    apply(("c", 1, 0, 0))
    database.sql(
        "alter table served rename column v to w;\nalter table served add v int check (v < 5)"
    )
    # The checkpoint is left with changes that the sink does not have.
    apply(("c", 2, 0, 0), ("c", 3, 0, 9), status=1)
    assert served(database) == ["1,0,0,"]
    shutil.copytree(tmp_path / "checkpoint", tmp_path / "before")
    database.sql("drop table served;\ncreate table served (id bigint, k bigint, v bigint)")
    apply()
    assert served(database) == ["2,0,0", "3,0,9"]

    # As if the job had died just after the sink's commit.
    shutil.rmtree(tmp_path / "checkpoint")
    (tmp_path / "before").rename(tmp_path / "checkpoint")
    database.sql("delete from served where id = 2")
    apply(("c", 4, 0, 0))
    assert served(database) == ["3,0,9", "4,0,0"]


def test_max_deleted_holds_a_delivery_back_until_it_is_raised(apply, database):
    apply(("c", 1, 0, 0), ("c", 2, 0, 0), max_deleted=1)
    outcome = apply(("d", 1), ("d", 2), ("c", 3, 0, 0), max_deleted=1, status=1)
    assert "it would delete 2 rows" in outcome.errors
    assert served(database) == ["1,0,0", "2,0,0"]
    apply(max_deleted=2)
    assert served(database) == ["3,0,0"]


@ONE_DATABASE
def test_a_table_that_is_gone_is_not_made_anew(apply, database):
    apply(("c", 1, 0, 0))
    database.sql("drop table served")
    assert "'served' is gone" in apply(("c", 2, 0, 0), status=1).errors
    assert database.tables() == ["tenon_streams"]


@ONE_DATABASE
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "append", "keys": []}, "only an upsert can apply"),
        ({"mode": "replace", "keys": []}, "only an upsert can apply"),
        ({"flag": "__op"}, "drop 'flag'"),
        ({"table": "", "table_column": "k"}, "'table_column' is not supported"),
        ({"create": False}, "has no table 'served'"),
        ({"keys": "__op"}, "no column '__op'"),
    ],
)
def test_options_that_do_not_suit_changes_are_refused(options, words, apply, database):
    database.sql("create table other (id int)")
    assert words in apply(("c", 1, 0, 0), status=2, **options).errors
    assert database.tables() == ["other"]
