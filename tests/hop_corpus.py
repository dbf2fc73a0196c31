"""hop_corpus.py CHECK TENON: runs Hop's own tests, in one process and on two workers."""

import json
import subprocess
import sys
from pathlib import Path

from servers import postgres_server

MODES = [[], ["--extra-arg=--workers", "--extra-arg=2"]]
# It compares the golden input field `name` with the looked-up field `lookupName`.
MISTAKEN = {"fuzzymatch"}


def further_cases(check: str) -> list[str]:
    """Give the arguments that choose them."""
    manifest = Path(check).parent / "cases/manifest-more.json"
    cases = json.loads(manifest.read_text(encoding="utf-8"))["cases"]
    ids = [case["id"] for case in cases if case["id"] not in MISTAKEN]
    return ["--manifest", str(manifest), *ids]


def main() -> int:
    check, tenon = sys.argv[1:]
    with postgres_server() as url:
        command = [check, "--tenon", tenon, "--postgres", url]
        statuses = [
            subprocess.call([*command, *mode, *cases])
            for cases in ([], further_cases(check))
            for mode in MODES
        ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
