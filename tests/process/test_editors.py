"""What editors and shells are given: the JSON Schema, and completion in real shells."""

import json
import os
import subprocess
from contextlib import suppress

import case_files
import pytest
from sandboxes import PACKAGING, ROOT
from servers import output_of


@pytest.fixture(scope="module")
def schema(tenon, tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "pipeline.schema.json"
    path.write_text(output_of([tenon, "schema"]))
    return path


def refused(schema, files):
    """Gives the files that do not fit the schema."""
    command = [PACKAGING / "check-jsonschema", "--no-cache", "-o", "json", "--schemafile", schema]
    done = subprocess.run([*command, *files], capture_output=True, text=True)
    assert done.stdout.startswith("{"), done.stderr
    report = json.loads(done.stdout)
    assert not report.get("parse_errors")
    return {error["filename"] for error in report["errors"]}


def test_the_examples_and_the_cases_that_run_fit_the_schema(schema, tmp_path):
    files = sorted(ROOT.glob("examples/*/*.yaml"))
    assert files
    for path in ROOT.glob("tests/cases/*.cases"):
        for case in case_files.load(path):
            if case.sections.get("want exit", "0").strip() == "0":
                files.append(tmp_path / f"{case.name.replace('/', '-')}.yaml")
                files[-1].write_text(case.pipeline("sqlite:db"))
    assert refused(schema, files) == set()


ROWS = "{name: t, rows: {columns: [{name: a, type: int32}], csv: '1'}}"


def step(text, top=""):
    sink = "{name: out, write_file: {input: s, path: out.csv}}"
    return f"{top}\ntransforms: [{ROWS}, {{name: s, {text}}}, {sink}]"


def join(options, top=""):
    return step(f"join: {{left: t, right: t, keys: a, {options}}}", top)


def read(options, top=""):
    return step(f"read_file: {{path: in.csv, {options}}}", top)


GOOD = {
    "one-for-a-list": step("sort: {input: t, by: {name: a}}"),
    "scalar-for-a-message": step("sort: {input: [t], by: [a]}"),
    "both-at-once": step("sort: {input: t, by: a}"),
    "scalar-for-a-transforms-options": step("read_file: in.csv"),
    "number-for-text": step("compute: {input: t, columns: {name: 1, expr: 2.5}}"),
    "null-for-unset": join("type: null, where: ~"),
    "enum": join("type: anti"),
    "quoted-boolean": join("nulls_equal: 'TRUE'"),
    "quoted-number": read("skip_rows: '0x0'"),
    "null-as-a-word": read("null_values: [NA, NULL]"),
    "parameter-for-enum": join("type: '${p}'", "params: {p: left}"),
    "parameter-for-boolean": join("nulls_equal: '${p}'", "params: {p: {default: true}}"),
    "parameter-for-number": read("skip_rows: '${p}'", "params: {p: 0}"),
    "connections": read("", "version: 1\nconnections: {db: 'sqlite:db'}"),
}
BAD = {
    "unknown-key": join("kind: left"),
    "unknown-top-key": join("", "parameters: {}"),
    "origin": join("", "origin: {file: x}"),
    "unknown-choice": join("type: outer"),
    "protobufs-choice": join("type: JOIN_TYPE_LEFT"),
    "old-boolean": join("nulls_equal: yes"),
    "negative-count": read("skip_rows: -1"),
    "huge-count": read("skip_rows: 1.0e+30"),
    "fraction": read("skip_rows: 1.5"),
    "word-for-a-count": read("skip_rows: few"),
    "list-for-one": join("where: [a]"),
    "pairs-for-text": join("where: {a: 1}"),
    "list-of-lists": join("right_keys: [[a]]"),
    "null-item": join("right_keys: [null]"),
    "two-types": step("filter: {input: t, where: 'true'}, sort: {input: t, by: a}"),
    "no-type": step(""),
    "no-name": "transforms: [{read_file: in.csv}]",
    "list-for-a-parameter": join("", "params: {p: [1]}"),
    "null-connection": join("", "connections: {db: null}"),
    "no-mapping": "sales",
}


def test_the_schema_and_the_loader_agree(tenon, schema, tmp_path):
    (tmp_path / "in.csv").write_text("a\n1\n")
    files = {name: tmp_path / f"{name}.yaml" for name in GOOD | BAD}
    for name, text in (GOOD | BAD).items():
        files[name].write_text(text)
        done = subprocess.run([tenon, "check", files[name]], capture_output=True, text=True)
        assert done.returncode == (0 if name in GOOD else 2), (name, done.stderr)
    assert refused(schema, files.values()) == {str(files[name]) for name in BAD}


def test_the_schema_is_valid_and_describes_every_option(schema):
    output_of([PACKAGING / "check-jsonschema", "--check-metaschema", schema])
    options = []
    json.loads(
        schema.read_text(),
        object_hook=lambda found: options.extend(found.get("properties", {}).items()) or found,
    )
    assert "nulls_equal" in dict(options)
    assert [name for name, option in options if not option.get("description")] == []


SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source ./script"),
    "zsh": ([PACKAGING / "zsh", "-f", "-i"], "autoload compinit; compinit -uD; source ./script"),
}
# What is typed before the Tab key, and what the last word becomes.
LINES = {
    "tenon expl": "explain",
    "tenon run pipe": "pipeline.yaml",
    "tenon run pipeline.yaml --spill-q": "--spill-quota",
    "tenon run --quiet pipe": "pipeline.yaml",
    "tenon run --strategy br": "broadcast",
    "tenon run --strategy=br": "--strategy=broadcast",
    "tenon run --spill-dir pi": "pit/",
    "tenon run --threads pipe": "pipe",
    "tenon join a b -o pipe": "pipeline.yaml",
    "tenon join a b --type se": "semi",
    "tenon status pipe": "pipe",
    "tenon worker --adv": "--advertise",
    "tenon jobs --adv": "--adv",
    "tenon completion z": "zsh",
}


def typed_into(shell, folder):
    """Types the lines at a terminal, where `tenon` is a function that records its last word."""
    command, load = SHELLS[shell]
    keys = [load, 'tenon() { echo "${@: -1}" >> words; }', *(f"{line}\t" for line in LINES), "exit"]
    master, terminal = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "xterm"}
    with (
        subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=env, **streams),
        open(master, "r+b", buffering=0) as screen,
        suppress(OSError),  # The terminal's way to say that the shell has gone.
    ):
        os.close(terminal)
        screen.write("\n".join([*keys, ""]).encode())
        while screen.read(4096):
            pass
    return (folder / "words").read_text().splitlines()


def asked_of_fish(folder):
    def complete(line):
        script = f"source ./script; complete --do-complete '{line}'"
        offers = output_of([PACKAGING / "fish", "--no-config", "-c", script], cwd=folder)
        return offers.splitlines()[0].split("\t")[0] if offers else line.split()[-1]

    return [complete(line) for line in LINES]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_flags_choices_and_files(tenon, tmp_path, shell):
    (tmp_path / "script").write_text(output_of([tenon, "completion", shell]))
    (tmp_path / "pipeline.yaml").touch()
    (tmp_path / "pit").mkdir()
    words = asked_of_fish(tmp_path) if shell == "fish" else typed_into(shell, tmp_path)
    assert {line: word.rstrip("=/") for line, word in zip(LINES, words, strict=True)} == {
        line: word.rstrip("/") for line, word in LINES.items()
    }


def test_another_shell_is_refused(tenon):
    done = subprocess.run([tenon, "completion", "csh"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "give bash, zsh or fish" in done.stderr
