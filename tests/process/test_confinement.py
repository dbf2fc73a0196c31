"""--allow-path and --allow-host. Whatever is refused is a file or a server of the test's own."""

import json
import select
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from cluster import PATIENCE
from sites import Answer, running_site

ROWS = "n\n1\n"
EVENT = '{"op":"c","source":{"table":"t"},"after":{"n":1}}\n'


@pytest.fixture
def inside(tmp_path):
    """An allowed folder, beside one whose name starts alike. That one must stay as it is."""
    allowed, outside = tmp_path / "data", tmp_path / "data2"
    for folder in (allowed, outside):
        folder.mkdir()
        (folder / "in.csv").write_text(ROWS)
        (folder / "log.jsonl").write_text(EVENT)
    (allowed / "links").mkdir()
    (allowed / "links/file.csv").symlink_to(outside / "in.csv")
    (allowed / "folder").symlink_to("../data2")
    (allowed / "dangling.csv").symlink_to(outside / "new.csv")
    (allowed / "near.csv").symlink_to("in.csv")
    before = {file.name: file.read_text() for file in outside.iterdir()}
    yield allowed
    assert {file.name: file.read_text() for file in outside.iterdir()} == before


def pipeline(folder, source, sink=None, **top):
    sink = sink or {"write_file": {"path": "out.csv"}}
    ((kind, options),) = sink.items()
    steps = [{"name": "in", **source}, {"name": "out", kind: {"input": "in", **options}}]
    file = folder / "pipeline.json"
    file.write_text(json.dumps({"transforms": steps, **top}))
    return file


def run(tenon, *arguments, stdin=""):
    command = [tenon, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def refused(done, flag):
    return done.returncode in (1, 2) and "is not allowed" in done.stderr and flag in done.stderr


def read(path):
    return {"read_file": {"path": path}}


def write(path):
    return {"write_file": {"path": path, "format": "csv"}}


def query(sql="select 1 as n"):
    return {"read_sql": {"connection": "db", "sql": sql}}


def changes(path):
    return {"read_changes": {"path": path, "table": "t", "primary_key": "n"}}


TABLE = {"write_sql": {"connection": "db", "table": "t"}}
ESCAPES = {
    "file": (read("../data2/in.csv"), None, {}),
    "folder": (read("../data2"), None, {}),
    "glob": (read("../*/in.csv"), None, {}),
    "link to a file": (read("links/file.csv"), None, {}),
    "link in a glob": (read("links/*.csv"), None, {}),
    "link in a folder": (read("links"), None, {}),
    "link to a folder": (read("folder/in.csv"), None, {}),
    "parent of a link": (read("folder/../data2/in.csv"), None, {}),
    "output": (read("in.csv"), write("../data2/out.csv"), {}),
    "parts": (read("in.csv"), write("folder/parts/"), {}),
    "output by a link": (read("in.csv"), write("links/file.csv"), {}),
    "dangling link": (read("in.csv"), write("dangling.csv"), {}),
    "unmade folder": (read("in.csv"), write("absent/../folder/out.csv"), {}),
    "log": (changes("folder/log.jsonl"), None, {}),
    "checkpoint": (changes("log.jsonl"), write("out/"), {"checkpoint": {"path": "folder/c"}}),
    "sqlite": (read("in.csv"), TABLE, {"connections": {"db": "sqlite:../data2/db"}}),
    "sqlite by a link": (read("in.csv"), TABLE, {"connections": {"db": "sqlite:dangling.csv"}}),
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_path_outside_is_refused(tenon, inside, escape):
    source, sink, top = ESCAPES[escape]
    done = run(tenon, "run", pipeline(inside, source, sink, **top), "--allow-path", inside)
    assert refused(done, "--allow-path"), done.stderr


def test_paths_inside_are_allowed(tenon, inside, tmp_path):
    (tmp_path / "alias").symlink_to(inside)
    for source, sink, top in [
        (read("near.csv"), write("new/deeper/out.csv"), {}),
        (read("links/../i*.csv"), write("parts/"), {}),
        (read("in.csv"), TABLE, {"connections": {"db": "sqlite:db"}}),
        (changes("log.jsonl"), write("changes/"), {"checkpoint": {"path": "saved"}}),
        (changes("log.jsonl"), None, {}),
    ]:
        file = pipeline(inside, source, sink, **top)
        done = run(tenon, "run", file, "--allow-path", tmp_path / "alias")
        assert done.returncode == 0, done.stderr
    file = pipeline(inside, read("-"), write("-"))
    assert run(tenon, "run", file, "--allow-path", inside, "--workers=1", stdin=ROWS).stdout == ROWS


def test_every_command_is_confined(tenon, inside):
    file = pipeline(inside, read("folder/in.csv"))
    for words in (["check"], ["explain"], ["run", "--workers=1"]):
        assert refused(run(tenon, *words, file, "--allow-path", inside), "--allow-path"), words
    file = pipeline(inside, changes("log.jsonl"), write("out/"), checkpoint={"path": "folder"})
    assert refused(run(tenon, "reset", file, "--allow-path", inside), "--allow-path")


def test_a_worker_confines_what_is_submitted(cluster, inside, decoy, monkeypatch):
    monkeypatch.setenv("TENON_ALLOW_PATH", f"{inside / 'links'},{inside}")
    monkeypatch.setenv("TENON_ALLOW_HOST", "none")
    cluster.start(1)
    assert refused(cluster.client("submit", pipeline(inside, read("folder"))), "--allow-path")
    web = {"read_http": {"url": f"http://{decoy}/"}}
    assert refused(cluster.client("submit", pipeline(inside, web)), "--allow-host")
    cluster.output("submit", pipeline(inside, read("in.csv")))
    assert (inside / "out.csv").read_text() == ROWS


@pytest.mark.parametrize("sql", ["attach '{}' as other", "attach '{}' || '' as o"])
def test_sqlite_keeps_to_its_own_file(tenon, inside, sql):
    step = {"execute_sql": {"connection": "db", "sql": sql.format(inside / "folder/other")}}
    file = pipeline(inside, read("in.csv"), step, connections={"db": "sqlite:db"})
    done = run(tenon, "run", file)
    assert refused(done, "another file"), done.stderr


@pytest.fixture
def decoy():
    """The address of a listener that nobody may have dialled by the end."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        assert select.select([listener], [], [], 0)[0] == []


def test_http_goes_only_to_allowed_hosts(tenon, inside, decoy):
    away = f"http://{decoy}/"
    with running_site() as site:
        allowed = ["--allow-host", urlsplit(site.url).netloc]
        page = {"rows": [{"n": 1}]}

        def fetch(url):
            source = {"read_http": {"url": url, "records": "/rows", "next": "/next"}}
            return run(tenon, "run", pipeline(inside, source), *allowed)

        for url in [
            away,
            f"{site.url}@{decoy}/",
            site.serve("/moved", Answer(status=302, headers={"Location": away})),
            site.serve("/next", Answer(page | {"next": away})),
            site.serve("/link", Answer(page, headers={"Link": f'<{away}>; rel="next"'})),
        ]:
            done = fetch(url)
            assert refused(done, "--allow-host"), done.stderr
        here = site.serve("/rows", Answer(page))
        assert (
            fetch(site.serve("/near", Answer(status=302, headers={"Location": here}))).returncode
            == 0
        )


def test_databases_are_confined_by_all_of_their_urls(
    tenon, inside, postgres, decoy, monkeypatch, tmp_path
):
    server = urlsplit(postgres).netloc.removeprefix("tenon@")
    port = decoy.split(":")[1]
    file = inside / "folder/in.csv"
    # Should a check fail, libpq's defaults lead only here.
    monkeypatch.setenv("PGHOST", str(tmp_path))
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))

    def ask(url):
        flags = ["--allow-path", inside, "--allow-host", server, "--connection", f"db={url}"]
        return run(tenon, "run", pipeline(inside, query()), *flags)

    assert ask(postgres).returncode == 0
    for url in [
        f"postgresql://{decoy}/db",
        f"postgresql://{server},{decoy}/db",
        f"{postgres}?port={port}",
        f"{postgres}?host={tmp_path}",
        f"{postgres}?hostaddr=127.0.0.1&port={port}",
        f"{postgres}?service=other",
        "postgresql:///db",
        f"mysql://{decoy}/db",
    ]:
        done = ask(url)
        assert refused(done, "--allow-host"), (url, done.stderr)
    for url in [
        *[f"{postgres}?{name}={file}" for name in ("passfile", "sslrootcert", "sslkeylogfile")],
        f"mysql://{server}/db?ssl_ca={file}",
    ]:
        done = ask(url)
        assert refused(done, "--allow-path"), (url, done.stderr)
