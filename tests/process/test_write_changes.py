"""write_sql applies a change stream, exactly once, to each kind of database."""

import json
import random
import shutil

import pytest
from change_logs import Join, append, random_events
from pipelines import rows, step
from serving import EVERY_DATABASE, ONE_DATABASE, POSTGRES, Checkpointed, Serving, served

TREE = """create table served (id bigint primary key, k bigint, v bigint,
    foreign key (k) references served (id) {})"""


@pytest.fixture
def apply(tenon, tmp_path, database):
    return Serving(tenon, tmp_path, database.url)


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
    apply(("c", 1, None, None), ("c", 2, 1, None), ("c", 3, 1, 1), ("c", 4, 2, None), keys=keys)
    apply(("d", 1), ("d", 2), ("u", 4, 2, None), keys=keys)
    assert served(database) == ["3,1,1", "4,2,"]


def test_a_delivery_that_comes_again_changes_nothing(apply, database, tmp_path):
    database.sql("create table served (id bigint, k bigint, v bigint, w bigint)")
    apply(("c", 1, 0, 0), max_deleted=0)
    # The checkpoint is left with changes that the sink does not have.
    apply(("d", 1), ("c", 2, 0, 0), ("c", 3, 0, 1), max_deleted=0, status=1)
    assert served(database) == ["1,0,0,"]
    shutil.copytree(tmp_path / "checkpoint", tmp_path / "before")
    apply()
    assert served(database) == ["2,0,0,", "3,0,1,"]

    # As if the job had died just after the sink's commit.
    shutil.rmtree(tmp_path / "checkpoint")
    (tmp_path / "before").rename(tmp_path / "checkpoint")
    database.sql("delete from served where id = 2")
    apply(("c", 4, 0, 0))
    assert served(database) == ["3,0,1,", "4,0,0,"]


@EVERY_DATABASE
@pytest.mark.parametrize("flags", ["", "--split-bytes 3000"])
def test_a_second_unique_index_and_a_cascade_see_each_change_in_turn(flags, apply, database):
    """Each change is valid where it stands. A row has a parent `k`, and a desk `v` of its own."""
    database.sql(TREE.format("on delete cascade, unique (v)") + ";\nalter table served add n int")
    rng, tree, changes = random.Random(5), {}, []
    for _ in range(400):
        key = rng.randrange(1, 25)
        if key in tree and rng.random() < 0.3:
            for child, (parent, desk) in tree.items():
                if parent == key:
                    tree[child] = (None, desk)
                    changes.append(("u", child, None, desk))
            del tree[key]
            changes.append(("d", key))
            continue
        free = sorted(set(range(26)) - {desk for _, desk in tree.values()})
        row = rng.choice([None, *(other for other in tree if other < key)]), rng.choice(free)
        changes.append(("u" if key in tree else "c", key, *row))
        tree[key] = row
    apply(*changes[:60], flags=flags)
    apply(*changes[60:], flags=flags)
    want = [f"{key},{parent or ''},{desk}" for key, (parent, desk) in sorted(tree.items())]
    assert served(database, "id, k, v") == want


@EVERY_DATABASE
@pytest.mark.parametrize("action", ["", "on delete restrict"])
def test_a_change_waits_for_those_that_make_room_for_it(action, apply, database):
    database.sql(TREE.format(action))
    apply(*(("c", key, key + 1 if key < 9 else None, 0) for key in range(1, 10)))
    assert len(served(database)) == 9
    apply(*(("d", key) for key in range(9, 1, -1)), ("u", 1, None, 1))
    assert served(database) == ["1,,1"]


@EVERY_DATABASE
@pytest.mark.parametrize("action", ["", "on delete cascade"])
def test_tables_that_a_foreign_key_ties_change_together(action, apply, database):
    database.sql(f"""create table parents (id bigint primary key, k bigint, v bigint);
        create table served (id bigint primary key, k bigint, v bigint check (v < 9),
            foreign key (k) references parents (id) {action})""")
    parents = step("up", "write_sql", input="p", table="parents", mode="upsert", keys="id")
    steps = [*apply.steps(), apply.source("p"), parents]
    apply.log(("c", 1, 0, 0), table="p")
    apply.log(("c", 10, 1, 0), ("c", 11, 1, 0))
    apply.run(*steps)
    apply.log(("c", 2, 0, 0), table="p")
    apply.log(("u", 10, 2, 0), ("d", 11))
    apply.log(("d", 1), table="p")
    apply.run(*steps)
    assert served(database) == ["10,2,0"]
    assert database.sql("select id from parents") == ["2"]

    apply.log(("c", 3, 0, 0), table="p")
    apply.log(("c", 12, 3, 9))
    assert "write_sql 'out'" in apply.run(*steps[2:], *steps[:2], status=1).errors
    assert database.sql("select id from parents") == ["2"]


@POSTGRES
def test_a_created_table_can_be_updated_under_a_publication(apply, database):
    database.sql("create publication everything for all tables")
    apply(("c", 1, 0, 0), ("c", 2, 0, 0))
    apply(("u", 1, 1, 1), ("d", 2))
    assert served(database) == ["1,1,1"]


@EVERY_DATABASE
def test_rows_trade_unique_values_unless_that_would_lose_something(apply, database):
    database.sql("create table served (id bigint primary key, k bigint unique, v bigint)")
    apply(("c", 1, 1, 0), ("c", 2, 2, 0))
    outcome = apply(("u", 1, 2, 0), ("u", 2, 1, 0), max_deleted=0)
    assert (served(database), outcome.effects("out")) == (["1,2,0", "2,1,0"], {"updated": 2})
    database.sql("alter table served add note int;\nupdate served set note = 7")
    assert "refuses the row with id = 1" in apply(("u", 1, 1, 0), ("u", 2, 2, 0), status=1).errors
    assert served(database) == ["1,2,0,7", "2,1,0,7"]


@ONE_DATABASE
def test_a_table_that_ignores_clashes_gets_its_changes_singly(apply, database):
    database.sql("create table served (id int, k int unique on conflict ignore, v int)")
    apply(("c", 1, 1, 0), ("c", 2, 2, 0))
    apply(("u", 1, 9, 0), ("u", 2, 1, 0), ("u", 1, 2, 0))
    assert served(database) == ["1,2,0", "2,1,0"]


def test_changes_that_clash_with_nothing_are_written_at_once(apply, database):
    database.sql("create table served (id bigint primary key, k bigint unique, v bigint)")
    mixed = [change for key in range(500) for change in [("c", key, key, 0), ("d", key - 2)]]
    assert apply(*mixed).counter("out", "queries") < 20
    assert served(database, "id") == ["498", "499"]


@EVERY_DATABASE
def test_a_row_that_cannot_fit_is_named_and_goes_in_once_it_can(apply, database):
    database.sql("""create table served (id bigint, k bigint, v bigint not null);
        insert into served values (0, 0, 0)""")
    errors = apply(("c", 1, 0, 0), ("c", 7, 0, None), ("c", 9, 0, 0), status=1).errors
    assert "write_sql 'out'" in errors and "refuses the row with id = 7" in errors
    assert served(database) == ["0,0,0"]
    database.sql("alter table served drop column v;\nalter table served add v bigint")
    apply()
    assert served(database) == ["0,0,", "1,0,0", "7,0,", "9,0,0"]


@EVERY_DATABASE
def test_refused_changes_are_rejected_and_leave_no_outdated_row(apply, database):
    database.sql("create table served (id int primary key, k int unique, v int check (v < 5))")
    apply.types = ("string", "string", "int64")
    apply(("c", "1", "1", 0), ("c", "2", "2", 0), ("c", "3", "3", 0), rejects=True)
    bad = [("u", "1", "1", 9), ("c", "4", "2", 0), ("c", "5", "five", 0), ("c", "six", "6", 0)]
    # Row 3 takes what row 1 had, and row 7 is soon mended.
    good = [("u", "3", "1", 1), ("c", "7", "7", 9), ("u", "7", "7", 1)]
    apply(*bad, *good, rejects=True)
    assert served(database) == ["2,2,0", "3,1,1", "7,7,1"]
    rejected = apply.rejected()
    assert list(rejected[0]) == ["id", "k", "v", "error", "position", "__op"]
    assert [(row["id"], row["k"], row["__op"]) for row in rejected] == [
        ("1", "1", "insert"),
        ("4", "2", "insert"),
        ("5", "five", "insert"),
        ("six", "6", "insert"),
    ]
    assert "'five'" in rejected[2]["error"]
    lines = [row["position"].split("log.jsonl")[1] for row in rejected]
    assert lines == [f"': line {line}" for line in range(4, 8)]

    apply(("d", "5"), ("d", "six"), ("u", "1", "8", 2), rejects=True)
    assert served(database) == ["1,8,2", "2,2,0", "3,1,1", "7,7,1"]
    assert apply.rejected() == rejected


def test_an_outdated_row_that_cannot_go_stops_the_job(apply, database):
    database.sql("""create table served (id bigint primary key, k bigint, v bigint check (v < 5));
        create table child (id bigint, foreign key (id) references served (id))""")
    apply(("c", 1, 0, 0), ("c", 2, 0, 0), rejects=True)
    database.sql("insert into child values (1)")
    errors = apply(("u", 1, 0, 9), rejects=True, status=1).errors
    assert "refuses to lose its outdated row with id = 1" in errors
    database.sql("delete from child")
    apply(rejects=True)
    assert served(database) == ["2,0,0"]
    assert [row["id"] for row in apply.rejected()] == ["1"]


@POSTGRES
def test_many_refused_rows_among_many(apply, database):
    database.sql("create table served (id int primary key, k int, v int check (v <> 0))")
    apply(*(("c", key, 0, key % 97) for key in range(20_000)), rejects=True)
    assert [int(row["id"]) for row in apply.rejected()] == list(range(0, 20_000, 97))
    assert database.sql("select count(*) from served") == ["19793"]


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


@ONE_DATABASE
def test_an_upsert_of_rows_takes_no_replace_where(pipelines):
    options = {"table": "t", "mode": "upsert", "keys": "id", "replace_where": "true"}
    steps = rows("r", "id int64", "1"), step("w", "write_sql", input="r", **options)
    assert "'replace_where' needs 'mode: replace'" in pipelines.run(*steps, status=2).errors
