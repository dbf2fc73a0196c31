"""hop_corpus.py CHECK TENON: runs Hop's own tests, in one process and on two workers."""

import subprocess
import sys

from servers import postgres_server

MODES = [[], ["--extra-arg=--workers", "--extra-arg=2"]]


def main() -> int:
    check, tenon = sys.argv[1:]
    with postgres_server() as url:
        command = [check, "--tenon", tenon, "--postgres", url]
        statuses = [subprocess.call([*command, *mode]) for mode in MODES]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
