"""Hop pipelines: the file, hops, copies, variables, connections, check and convert."""

import json
import re
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from hop_files import grid, step
from servers import Database, empty_database

NUMBERS = grid("in", "n:Integer", *[[n] for n in range(1, 8)])
COUNT = {"fields": {"field": {"aggregate": "rows", "type": "COUNT_ANY"}}}


def dummy(name, **tags):
    return step(name, "Dummy", **tags)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def query(name, sql, **tags):
    """A Database Join that runs its query once, as a way to see a text after expansion."""
    return [grid("one", "n:Integer", [1]), step(name, "DBJoin", sql=sql, **tags)]


def empty_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("create table t (n integer)")


def run_into_sqlite(hop):
    hop.call("run", "p.hpl", "--connection", "c=sqlite:db")
    with closing(sqlite3.connect(hop.folder / "db")) as db:
        return [n for (n,) in db.execute("select n from t order by n")]


def test_rows_are_copied_or_dealt_in_hop_order(hop):
    hop.write([NUMBERS, dummy("a"), dummy("b")], "in>b in>a")
    assert hop.rows("a") == list("n1234567")
    hop.write([{**NUMBERS, "distribute": True}, dummy("a"), dummy("b")], "in>b in>a")
    assert hop.rows("a") == list("n246")
    assert hop.rows("B", "--workers", "2") == list("n1357")


def test_each_copy_of_a_target_takes_a_turn(hop):
    hop.write([{**NUMBERS, "distribute": True}, dummy("a", copies=2), dummy("b")], "in>a in>b")
    assert hop.rows("a") == list("n12457")
    assert hop.rows("b") == list("n36")


def test_copies_multiply_sources_and_copied_rows(hop):
    source = grid("in", "n:Integer", [1], copies="${copies}")
    hop.write([source, dummy("a", copies=3)], "in>a")
    assert hop.rows("a", "-p", "copies=2") == ["n", *"1" * 6]
    assert hop.rows("a", "-p", "copies=3") == ["n", *"1" * 3]
    assert "<copies> is '${copies}'" in hop.error()


def test_each_copy_of_a_summary_has_its_own_rows(hop):
    count = step("count", "GroupBy", copies=2, **COUNT)
    hop.write([{**NUMBERS, "distribute": True}, dummy("a", copies=2), count], "in>a>count")
    assert hop.rows("count") == ["rows", "4", "3"]


def test_partitions_go_by_the_remainder(hop):
    write_json(hop.folder / "metadata/partition/three.json", {"partitionIDs": ["a", "b", "c"]})
    by = {"method": "ModPartitioner", "schema_name": "three", "field_name": "n"}
    hop.write([NUMBERS, step("count", "GroupBy", partitioning=by, **COUNT)], "in>count")
    assert hop.rows("count") == ["rows", "2", "3", "2"]


def test_partitions_know_their_ids(hop):
    write_json(hop.folder / "metadata/partition/two.json", {"partitionIDs": ["even", "odd"]})
    by = {"method": "ModPartitioner", "schema_name": "two", "field_name": "n"}
    file = {"name": "${Internal.Transform.Partition.ID}"}
    out = step("out", "TextFileOutput", partitioning=by, file=file, format="UNIX")
    hop.write([NUMBERS, out], "in>out")
    hop.call("run", "p.hpl")
    assert (hop.folder / "even").read_text().split() == list("246")


def test_copies_that_stay_apart_share_a_counter_and_a_truncated_table(hop):
    empty_sqlite(hop.folder / "db")
    columns = {"field": {"column_name": "n", "stream_name": "id"}}
    table = {"table": "t", "truncate": True, "specify_fields": True, "fields": columns}
    steps = [
        {**NUMBERS, "distribute": True},
        step("ids", "Sequence", copies=2, valuename="id", start_at=11),
        step("out", "TableOutput", copies=2, connection="c", **table),
        step("count", "GroupBy", copies=2, **COUNT),
    ]
    hop.write(steps, "in>ids>out>count")
    for _ in range(2):
        assert run_into_sqlite(hop) == [*range(11, 18)]


def test_a_table_is_truncated_before_any_output_writes_it(hop):
    empty_sqlite(hop.folder / "db")
    table = {"connection": "c", "table": "t"}
    steps = [
        {**NUMBERS, "distribute": True},
        step("adds", "TableOutput", **table),
        step("clears", "TableOutput", truncate=True, **table),
    ]
    hop.write(steps, "in>adds in>clears")
    for _ in range(2):
        assert run_into_sqlite(hop) == [*range(1, 8)]


def test_a_branch_that_no_rows_reach_is_left_out(hop):
    pick = step("pick", "SelectValues", fields={"field": {"name": "n"}})
    steps = [NUMBERS, pick, step("stray", "SortRows"), dummy("after"), dummy("out")]
    hop.write(steps, "in>out in!pick>after>out")
    done = hop.call("run", "p.hpl", "--capture", "out=-")
    assert done.stdout.split() == list("n1234567")
    assert done.stderr.count("so it does not run") == 3
    hop.write([NUMBERS, pick, step("out", "JoinRows")], "in>out in!pick>out")
    assert "'pick': no rows lead to it; add a hop" in hop.error()


def test_a_disabled_hop_is_missing_and_what_it_cuts_off_does_not_run(hop):
    steps = [NUMBERS, grid("other", "n:Integer", [9]), dummy("out"), step("odd", "NoSuchType")]
    hop.write(steps, "in>out other!out out!odd")
    assert hop.rows("out") == list("n1234567")
    assert "no transform 'other' runs" in hop.error("--capture", "other=-")


def test_inputs_line_up_by_position(hop):
    first, second = grid("a", "x y", ["1", "2"]), grid("b", "y z", ["3", "4"])
    hop.write([first, second, dummy("out")], "a>out b>out")
    assert hop.rows("out") == ["x,y", "1,2", "3,4"]
    hop.write([first, grid("b", "x y:Integer"), dummy("out")], "a>out b>out")
    assert hop.rows("out") == ["x,y", "1,2"]
    other = grid("b", "y:Integer z:Integer", [3, 4])
    hop.write([grid("a", "x y"), other, dummy("out")], "a>out b>out")
    assert hop.rows("out") == ["x,y,z", ",3,4"]
    hop.write([first, other, dummy("out")], "a>out b>out")
    assert "give them the same" in hop.error("--capture", "out=-", status=1)
    hop.write([grid("a", "x", ["0"]), {**first, "name": "b"}, dummy("out")], "a>out b>out")
    assert hop.rows("out") == ["x,y", "0,", "1,2"]


def test_rows_that_end_in_an_abort_may_have_any_layout(hop):
    stop = step("stop", "Abort", row_threshold="${most}", message="enough")
    hop.write([NUMBERS, grid("b", "x y", ["1", "2"]), dummy("all"), stop], "in>all b>all>stop")
    hop.call("run", "p.hpl", "-p", "most=8")
    assert "enough" in hop.error("-p", "most=7", status=1)


def test_variables_come_from_the_project_the_parameters_and_the_command_line(hop):
    variables = [{"name": "inherited", "value": "P"}, {"name": "emptied", "value": "P"}]
    write_json(hop.folder / "project-config.json", {"config": {"variables": variables}})
    defaults = {"inherited": "D", "emptied": "", "given": "D", "nested": "<${given}>"}
    parameters = [{"name": name, "default_value": value} for name, value in defaults.items()]
    text = "${inherited} ${emptied}|%%given%% ${nested} ${extra} ${none} ${loop} $[41,e9]"
    sql = f"select '{text} ${{Internal.Transform.Name}}' as text"
    steps = query("q", sql, connection="${db}", replace_vars=True)
    hop.write(steps, "one>q", info={"parameters": {"parameter": parameters}})
    empty_sqlite(hop.folder / "db")
    flags = ["-p", "given=G", "-p", "extra=E", "-p", "loop=${loop}", "-p", "db=c"]
    want = ["n,text", "1,P |G <G> E ${none} ${loop} Aé q"]
    assert hop.rows("q", *flags, "--connection", "c=sqlite:db") == want
    converted = hop.call("convert", "p.hpl", *flags, "--connection", "c=sqlite:db").stdout
    (hop.folder / "p.yaml").write_text(converted)
    assert hop.rows("q", file="p.yaml") == want


@pytest.mark.parametrize("manual", [False, True])
def test_a_connection_is_read_from_the_project(hop, postgres, manual, monkeypatch):
    user, password = f"hop_{int(manual)}", "p@ss/wörd, and longer than the seed"
    Database(postgres).sql(f"create user {user} password '{password}'")
    hidden = int.from_bytes(password.encode()) ^ 933910847463829827159347601486730416058
    with empty_database(postgres) as database:
        url = urlsplit(database.url)
        settings = {"username": user, "password": f"Encrypted {hidden:x}"}
        if manual:
            settings["manualUrl"] = f"jdbc:postgresql://127.0.0.1:${{port}}{url.path}?ssl=false"
        else:
            settings |= {"hostname": "127.0.0.1", "port": "${port}", "databaseName": url.path[1:]}
        kind = "GENERIC" if manual else "POSTGRESQL"
        write_json(hop.folder / "home/metadata/rdbms/my db.json", {"rdbms": {kind: settings}})
        hop.write(query("q", "select current_user::text as who", connection="my db"), "one>q")
        assert "--project" in hop.error()
        assert "needs the variable 'port'" in hop.error("--project", "home")
        flags = ["--project", "home", "-p", f"port={url.port}"]
        assert hop.rows("q", *flags) == ["n,who", f"1,{user}"]

        converted = hop.call("convert", "p.hpl", *flags)
        assert "${secret:my_db}" in converted.stdout and "longer" not in converted.stdout
        assert "TENON_SECRET_MY_DB" in converted.stderr
        (hop.folder / "p.yaml").write_text(converted.stdout)
        monkeypatch.setenv("TENON_SECRET_MY_DB", password)
        assert hop.rows("q", file="p.yaml") == ["n,who", f"1,{user}"]


def test_injected_rows_take_the_declared_types_even_of_an_unsupported_transform(hop):
    fields = [{"name": "code", "type": "String"}, {"name": "n", "type": "Integer"}]
    hop.write([step("in", "NoSuchInput", fields={"field": fields}), dummy("out")], "in>out")
    (hop.folder / "in.csv").write_text("n,extra,code\n007,x,007\n")
    assert hop.rows("out", "--inject", "in=in.csv") == ["code,n", "007,7"]
    hop.write([NUMBERS, dummy("middle"), dummy("out")], "in>middle>out")
    assert hop.rows("out", "--inject", "middle=in.csv") == ["n", "7"]


def test_check_lists_every_problem_with_its_line(hop):
    write_json(hop.folder / "metadata/rdbms/old.json", {"rdbms": {"ORACLE": {}}})
    steps = [
        NUMBERS,
        step("script", "UserDefinedJavaClass"),
        step("look", "DBLookup", connection="old", lookup={"orderby": "a + b"}),
        step("mail", "Mail"),
        dummy("spread", custom_distribution="LoadBalance"),
    ]
    hop.write(steps, "in>script>look>mail in>spread")
    lines = (hop.folder / "p.hpl").read_text().splitlines()
    found = re.findall(r"p\.hpl:(\d+): \w+ '(\w+)': (.*)", hop.error(command="check"))
    assert [name for _, name, _ in found] == ["script", "look", "look", "mail", "spread"]
    for line, name, problem in found:
        assert lines[int(line)] == f"<name>{name}</name>"
        assert "not supported" in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "p.hpl:1: "),
        ("<pipeline>\n<transform>\n</pipeline>", "p.hpl:3: the XML is malformed"),
        ("\n<workflow/>", "p.hpl:2: it is a workflow"),
        ("\n<html/>", "p.hpl:2: the root is 'html'"),
        ("<pipeline/>", "no transform runs"),
        ("<pipeline>\n<transform><name>a</name></transform></pipeline>", "p.hpl:2: "),
        ('<!DOCTYPE p [<!ENTITY e SYSTEM "e.txt">]><pipeline>&e;</pipeline>', "DOCTYPE"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(hop, text, message):
    (hop.folder / "p.hpl").write_text(text)
    assert message in hop.error()


@pytest.mark.parametrize(
    ("hops", "message"),
    [("in>a>b>a", "form a loop"), ("in>a>c in>b", "names 'c'"), ("in>a", "no rows lead to it")],
)
def test_bad_hops_are_refused(hop, hops, message):
    hop.write([NUMBERS, dummy("a"), step("b", "JoinRows")], hops)
    assert message in hop.error()


def test_converted_yaml_keeps_awkward_text(hop):
    texts = ["null", "a: b", "${x}", "it's", 'say "hi"', "two\nlines", " #", "\t\\", "é\u0085"]
    hop.write([grid("in", "a'b:String c\"d", *[[t, t] for t in texts]), dummy("o:ut")], "in>o:ut")
    (hop.folder / "p.yaml").write_text(hop.call("convert", "p.hpl").stdout)
    rows = hop.rows("o:ut")
    assert len(rows) > len(texts)
    assert hop.rows("o:ut", file="p.yaml") == rows
    assert "o:ut" in hop.call("explain", "p.hpl").stdout


def test_submit_runs_a_hop_pipeline(hop, cluster):
    file = {"name": "${Internal.Pipeline.Filename.Directory}/out", "extension": "txt"}
    hop.write([NUMBERS, step("out", "TextFileOutput", file=file, format="UNIX")], "in>out")
    cluster.start(workers=1)
    hop.call("submit", "p.hpl", "--coordinator", cluster.address)
    assert (hop.folder / "out.txt").read_text().split() == list("1234567")
