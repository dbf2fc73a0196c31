"""Hop's workflows, its environments, and the check of a whole project."""

import json
import signal
import subprocess

import pytest
from cluster import PATIENCE
from hop_files import grid, hpl, hwf, step


def say(name, message=None):
    return step(name, "WRITE_TO_LOG", loglevel="Basic", logmessage=f"said {message or name}")


def call(name, kind="PIPELINE", **tags):
    return step(name, kind, filename=name + (".hpl" if kind == "PIPELINE" else ".hwf"), **tags)


def sql(name, text, **tags):
    return step(name, "SQL", connection="db", sql=text, **tags)


def assign(name, value, scope="ROOT_WORKFLOW"):
    field = {"variable_name": name, "variable_value": value, "variable_type": scope}
    return step(f"set{name}", "SET_VARIABLES", replacevars=True, fields={"field": field})


def parameters(**defaults):
    return {"parameter": [{"name": n, "default_value": v} for n, v in defaults.items()]}


def write(hop, **files):
    for name, text in files.items():
        (hop.folder / name.replace("_", ".")).write_text(text)


def said(stderr):
    return [line[5:] for line in stderr.splitlines() if line.startswith("said ")]


def run(hop, *flags, status=0):
    return said(hop.call("run", "main.hwf", *flags, status=status).stderr)


@pytest.fixture
def db(database):
    database.sql("create table t (k integer)")
    return ["--connection", f"db={database.url}"]


LOAD = hpl(
    [grid("in", "k:Integer", [1], [2]), step("out", "TableOutput", connection="db", table="t")],
    "in>out",
)
FAILS = hpl([grid("in", "a", ["x"]), step("stop", "Abort")], "in>stop")


@pytest.mark.parametrize(
    ("hops", "want", "status"),
    [
        ("start=a>b a!c", "ab", 0),
        ("start=bad>a bad!b", "b", 0),
        ("start=bad=a", "a", 0),
        ("start=bad>a", "", 1),
        ("start=bad=dummy>a", "", 1),
        ("start=bad!a>abort>b", "a", 1),
        ("start=a>b start=c", "abc", 0),
        ("start=bad start=a", "a", 1),
    ],
)
def test_hops_follow_the_outcome(hop, hops, want, status):
    actions = [*map(say, "abc"), call("bad"), step("abort", "ABORT"), step("dummy", "DUMMY")]
    write(hop, main_hwf=hwf(actions, hops), bad_hpl=FAILS)
    assert "".join(run(hop, status=status)) == want


def test_a_failure_names_each_level_and_is_reported(hop):
    inner = hwf([call("bad")], "start=bad")
    write(hop, main_hwf=hwf([call("in", "WORKFLOW")], "start=in"), in_hwf=inner, bad_hpl=FAILS)
    error = hop.call("run", "main.hwf", "-q", "--report", "r.json", status=1).stderr
    assert "bad.hpl:" in error
    assert "the workflow failed at" in error
    assert "PIPELINE 'bad'" in error
    report = json.loads((hop.folder / "r.json").read_text())
    assert (report["name"], report["state"]) == ("main", "JOB_STATE_FAILED")
    assert "bad: in" in [transform["name"] for transform in report["transforms"]]


def test_parameters_and_variables_reach_as_far_as_they_should(hop):
    inner = [
        assign("OWN", "own", "CURRENT_WORKFLOW"),
        assign("UP", "${P}${Q}", "PARENT_WORKFLOW"),
        say("a", "${P} ${Q} ${OWN}"),
    ]
    given = {"parameter": {"name": "Q", "value": "${P}!"}}
    outer = [call("in", "WORKFLOW", parameters=given), say("b", "${UP} ${OWN}")]
    write(
        hop,
        main_hwf=hwf(outer, "start=in>b", parameters=parameters(P="p")),
        in_hwf=hwf(inner, "start=setOWN>setUP>a", parameters=parameters(P="no", Q="no")),
    )
    assert run(hop) == ["p p! own", "pp! ${OWN}"]
    assert run(hop, "-p", "P=x") == ["x x! own", "xx! ${OWN}"]


def test_a_pipeline_sets_variables_for_what_follows(hop):
    field = {"field_name": "n", "variable_name": "N", "variable_type": "ROOT_WORKFLOW"}
    sets = step("set", "SetVariable", fields={"field": field | {"default_value": "none"}})
    write(hop, main_hwf=hwf([call("p"), say("a", "${N}")], "start=p>a"))
    for rows, want in [([[7]], ["7"]), ([], ["none"]), ([[1], [2]], [])]:
        hop.write([grid("in", "n:Integer", *rows), sets], "in>set")
        assert run(hop, status=0 if want else 1) == want


def test_a_loop_of_hops_runs_until_its_condition_fails(hop, db, database):
    short = step(
        "short",
        "EVAL_TABLE_CONTENT",
        connection="db",
        tablename="t",
        success_condition="rows_count_smaller",
        limit=5,
    )
    actions = [call("load"), short, step("done", "SUCCESS")]
    write(hop, main_hwf=hwf(actions, "start=load>short>load short!done"), load_hpl=LOAD)
    run(hop, *db)
    assert database.sql("select count(*) from t") == ["6"]


ROWS = hpl(
    [
        grid(
            "in",
            "k:Integer name day:Date big:BigNumber ok:Boolean",
            [1, "a,'b'", "2026/01/31 10:00:00.123", "0.123456789012345678", "Y"],
            [2, None, None, None, None],
        ),
        step("out", "RowsToResult"),
    ],
    "in>out",
)


def rows_come_back(hop, *command):
    take = step("in", "RowsFromResult")
    keep = step("out", "ParquetFileOutput", filename_base="got")
    each = {"parameter": [{"name": "K", "stream_name": "k"}, {"name": "N", "stream_name": "name"}]}
    actions = [
        call("rows"),
        call("keep"),
        call("each", "WORKFLOW", exec_per_row=True, parameters=each),
    ]
    write(
        hop,
        main_hwf=hwf(actions, "start=rows>keep>each"),
        rows_hpl=ROWS,
        keep_hpl=hpl([take, keep], "in>out"),
        each_hwf=hwf([say("a", "${K}:${N}")], "start=a", parameters=parameters(K="", N="-")),
    )
    assert said(hop.call(*command).stderr) == ["1:a,'b'", "2:-"]
    hop.write([step("in", "RowsFromResult")])
    assert hop.rows("in", "--inject", "in=got.parquet") == hop.rows("in", file="rows.hpl")


def test_result_rows_pass_whole_and_one_by_one(hop):
    rows_come_back(hop, "run", "main.hwf", "--workers", "2", "--allow-path", ".")


def test_each_pipeline_is_a_job_of_the_cluster(hop, cluster):
    cluster.start(2)
    rows_come_back(hop, "submit", "main.hwf", "--coordinator", cluster.address)
    assert sorted(job["name"] for job in cluster.ask("jobs")) == ["keep", "rows"]


def test_nothing_runs_if_the_cluster_is_out_of_reach(hop, closed_address):
    write(hop, main_hwf=hwf([say("a")], "start=a"))
    assert not said(
        hop.call("submit", "main.hwf", "--coordinator", closed_address, status=3).stderr
    )


def test_sql_and_truncation_come_between_the_loads(hop, db, database):
    script = "create table u (k integer, s varchar(9)); -- ;\ninsert into u values (${K}, 'a;b');"
    empty = step("empty", "TRUNCATE_TABLES", connection="db", fields={"field": {"name": "t"}})
    actions = [
        call("load"),
        sql("make", script, useVariableSubstitution=True),
        empty,
        call("load") | {"name": "again"},
        sql("bad", "insert into nowhere values (1)"),
        say("a"),
    ]
    write(hop, main_hwf=hwf(actions, "start=load>make>empty>again>bad!a"), load_hpl=LOAD)
    assert run(hop, *db, "-p", "K=5") == ["a"]
    assert database.sql("select count(*), max(u.k), max(s) from t, u") == ["2,5,a;b"]


def test_what_is_not_supported_is_found_before_anything_runs(hop):
    actions = [say("a"), call("p"), step("mail", "MAIL"), call("bad")]
    hop.write([grid("in", "a", ["x"]), step("java", "UserDefinedJavaClass")], "in>java")
    write(hop, main_hwf=hwf(actions, "start=a>p>mail"), bad_hpl=FAILS)
    for command in "run", "check":
        error = hop.call(command, "main.hwf", status=2).stderr
        assert not said(error)
        assert "MAIL 'mail'" in error
        assert "'java'" in error
    write(hop, main_hwf=hwf(actions, "start=a!mail"))
    assert run(hop) == ["a"]
    write(hop, main_hwf=hwf(actions, "start=bad!mail>a"))
    assert run(hop, status=1) == []


@pytest.mark.parametrize("flags", [["--dry-run"], ["--capture", "a=-"], ["--inject", "a=a.csv"]])
def test_flags_for_one_job_are_refused(hop, flags):
    write(hop, main_hwf=hwf([say("a")], "start=a"))
    assert "is for one job" in hop.call("run", "main.hwf", *flags, status=2).stderr


def test_ctrl_c_takes_no_failure_hop(hop, tenon):
    many = step("in", "RowGenerator", limit=10**12, fields={"field": {"name": "a", "nullif": "x"}})
    hop.write(
        [many, step("out", "TextFileOutput", file={"name": "o"}, compression="GZip")], "in>out"
    )
    write(hop, main_hwf=hwf([call("p"), say("a")], "start=p=a"))
    command = [tenon, "run", "main.hwf"]
    with subprocess.Popen(command, cwd=hop.folder, stderr=subprocess.PIPE, text=True) as process:
        assert "PIPELINE 'p'" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert not said(process.communicate(timeout=PATIENCE)[1])
    assert process.returncode == 130


def test_environments_give_variables(hop):
    listed = [{"name": name, "value": "json"} for name in "ABCD"]
    own = {"parentProjectName": "gone", "config": {"variables": [{"name": "C", "value": "own"}]}}
    write(
        hop,
        main_hwf=hwf(
            [call("p", run_configuration="gone"), say("a", "${A} ${B} ${C} ${D}")], "start=p>a"
        ),
        p_hpl=hpl([grid("in", "a", ["x"])], ""),
        env_json=json.dumps({"variables": listed}),
        kettle_properties="# B=no\nB : caf\\u00e9\\\n   s\n",
        **{"project-config_json": json.dumps(own)},
    )
    files = ["--environment", "env.json", "--environment", "kettle.properties"]
    assert run(hop, *files, "-p", "D=flag") == ["json cafés own flag"]
    error = hop.call("run", "main.hwf", "--environment", "gone.json", status=2).stderr
    assert "gone.json" in error


def test_a_folder_is_checked_whole(hop):
    def pipeline(*kinds):
        steps = [grid("in", "a", ["x"]), *(step(kind, kind) for kind in kinds)]
        return hpl(steps, ">".join(["in", *kinds]))

    (hop.folder / "sub").mkdir()
    write(
        hop,
        fine_hpl=LOAD,
        one_hpl=pipeline("Rest"),
        both_hpl=pipeline("Rest", "Mail"),
        main_hwf=hwf([call("fine"), call("one")], "start=fine>one"),
        good_hwf=hwf([call("fine"), step("mail", "MAIL")], "start=fine!mail"),
        **{"sub/broken_ktr": "<transformation>"},
    )
    report = json.loads(hop.call("check", ".", "--format", "json", status=2).stdout)
    assert report["pipelines"] == {"total": 4, "runnable": 1}
    assert report["workflows"] == {"total": 2, "runnable": 1}
    assert report["blockers"] == [
        {"what": "the transform Rest", "frees": 2, "blocks": 3},
        {"what": "a file that is damaged", "frees": 1, "blocks": 1},
        {"what": "the transform Mail", "frees": 0, "blocks": 1},
    ]
    text = hop.call("check", ".", status=2).stdout
    assert text.startswith("1 of 4 pipelines and 1 of 2 workflows run as they are.")
    assert "good.hwf would stop at the action MAIL" in text
