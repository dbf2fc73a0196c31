"""The example that joins a file, a query and a REST endpoint, with its own server."""

import shutil
import subprocess
import sys
from pathlib import Path

from case_files import MODES, TIMEOUT_SECONDS

EXAMPLE = Path(__file__).parents[2] / "examples/file-query-rest"


def test_file_query_rest(tenon: Path, tmp_path: Path) -> None:
    copy = shutil.copytree(EXAMPLE, tmp_path / "example")

    def run(*arguments: str | Path) -> str:
        command = [tenon, "run", *arguments]
        return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS)

    run(copy / "setup.yaml")
    serve = [sys.executable, copy / "serve.py", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for flags in MODES.values():
                printed = run(copy / "pipeline.yaml", "-p", f"api={url}", *flags)
                assert printed == (EXAMPLE / "expected-with-server.csv").read_text()
        finally:
            server.kill()
